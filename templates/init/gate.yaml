# yaml-language-server: $schema=.schemas/config.schema.json
# Paths are relative to this file. Check your edits with `gate validate`.
agent:
  python: gate_agent:run    # module:function; or `command: [node, agent.js]`
  # root: ..                # your project's folder, if it is not this one
  install: none             # `auto` gives each side its own dependencies (uv, Poetry, pip, npm)
  # env: [OPENAI_API_KEY]   # the only secrets that a trial sees
  # patch: {app.tools.cancel: cancel_order}   # swaps your own function for a tool of the sandbox
dataset: cases.yaml
sandbox: gate_sandbox.py
# policy: write-capable     # or read-only, pre-release, or a file of your own
# paths: [src/**]           # skip changes that touch none of these, nor the suite
