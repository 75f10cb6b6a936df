# For the last run before a release: more trials, all of them fresh, and no failure of a critical case.
name: pre-release
extends: write-capable
tiers:
  low: {trials: 3, regressed: block}
  medium: {trials: 3}
  high: {trials: 3}
  critical: {trials: 5, must_pass: true}
cache_max_age_days: 0
max_judge_false_pass: 0.10
require_empty_review_queue: true
waivers: {max_days: 30}
