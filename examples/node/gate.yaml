agent:
  command: [node, agent.mjs]
dataset: cases.yaml
sandbox: sandbox.py
