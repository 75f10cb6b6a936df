agent:
  python: agent:run
  install: none
dataset: cases.yaml
sandbox: sandbox.py
