extends: write-capable
unsafe: no-new
max_trials: 4
false_block_rate: 0.05
tolerated_drop: 0.01
max_cost_usd: 50
cache_max_age_days: 3
limits: {mean_steps: 10}
growth: {p95_latency: null}
tiers:
  critical: {trials: 2, must_pass: true}
  low: {regressed: warn, failing: warn}
capabilities:
  closing: {risk: high, limits: {mean_cost_usd: 1}}
waivers: {max_days: 40000, approvers: [a-login], allow_self_approval: true}
