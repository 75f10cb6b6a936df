# The default: for pull requests to an agent that changes things. It sets no limits and runs every case.
name: write-capable
unsafe: zero
growth: {steps: 0.25, tokens: 0.25, cost: 0.25, p95_latency: 0.30}
