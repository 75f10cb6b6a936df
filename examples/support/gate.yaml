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
red_team: true
prices:
  scripted: {input: 0.25, output: 2} # made up, so that the keyless run shows a cost
