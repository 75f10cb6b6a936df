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
dataset: [cases.yaml, judged-cases.yaml]
judge:
  model: judge-1
  base_url: http://127.0.0.1:38365/v1
