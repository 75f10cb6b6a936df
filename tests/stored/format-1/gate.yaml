name: tickets
agent:
  python: agent:run
  install: none
  env: [OPENAI_BASE_URL]
sandbox: sandbox.py
policy: policy.yaml
prices:
  desk-1: {input: 2, output: 8, cache_read: 1}
redact:
  patterns: ['EMP-\d+']
dataset: cases.yaml
monitor:
  sample_rate: 1
  history: history.db
  keep_days: 36500
  owners: {closing: desk}
  critical: [closing]
  labels: [rude]
