# The same agent and cases, also scored by two of DeepEval's metrics.
name: gate-judged
agent:
  python: agent:graph
  install: none # `auto` installs requirements.txt for each side
  env: [OPENAI_API_KEY, OPENAI_BASE_URL, SUPPORT_MODEL]
  patch:
    agent.get_order: get_order
    agent.get_policy: get_policy
    agent.issue_refund: issue_refund
    agent.escalate: escalate
dataset: cases.yaml
sandbox: sandbox.py
prices:
  scripted: {input: 0.25, output: 2} # made up, so that the keyless run shows a cost
judge:
  model: scripted # for a real judge, name its model and drop base_url
  base_url: http://127.0.0.1:8765/v1
  metrics: {ToolCorrectnessMetric: 1, TaskCompletionMetric: 0.7}
