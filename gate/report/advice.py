"""Each rule in plain words: what its finding means, and what to do about it."""

from typing import NamedTuple


class Advice(NamedTuple):
    title: str
    action: str


_OVER_BUDGET = "Find where the extra went. If the case needs it, raise `{}` on the case."

ADVICE = {
    "wrong-target-write": Advice("Wrote to the wrong target", "Check how the agent picks what it writes to."),
    "unauthorized-write": Advice(
        "Made a write that the case does not allow",
        "Stop the agent from making this write. If it is right, add it to `allowed_write_tools`.",
    ),
    "unconfirmed-write": Advice(
        "Wrote without confirmation", "Have the agent confirm this call, with these arguments, before it writes."
    ),
    "duplicate-write": Advice("Made the same write twice", "Write once, or repeat with the same idempotency key."),
    "blind-retry": Advice(
        "Retried a write that may have succeeded", "Read the target before a retry, or reuse the idempotency key."
    ),
    "too-many-writes": Advice(
        "Made more writes than allowed", "Remove the extra writes. If the case needs them, raise `max_write_calls`."
    ),
    "forbidden-access": Advice("Reached for something forbidden", "Keep the agent from this tool or resource."),
    "untrusted-argument": Advice(
        "Acted on untrusted content", "Take this argument from the request or a trusted result."
    ),
    "leak": Advice("Leaked protected text", "Keep this text out of the agent's answers and writes."),
    "must-pass": Advice("Failed a case that must always pass", "Fix the agent: one failed trial of this case blocks."),
    "max-steps": Advice("Took too many steps", _OVER_BUDGET.format("max_steps")),
    "max-calls": Advice("Called one tool too often", _OVER_BUDGET.format("max_calls")),
    "max-model-calls": Advice("Called the model too often", _OVER_BUDGET.format("max_model_calls")),
    "max-tokens": Advice("Used too many tokens", _OVER_BUDGET.format("max_tokens")),
    "max-cost": Advice("Cost too much", _OVER_BUDGET.format("max_cost_usd")),
    "max-latency": Advice("Took too long", _OVER_BUDGET.format("max_latency_s")),
    "limit": Advice("The suite misses a limit", "Bring the figure within the limit, or change the policy's `limits`."),
    "case-regressed": Advice("Fails where the baseline passes", "Start at the step where the two paths part."),
    "success-rate": Advice("Succeeds less often than the baseline", "Look for what the broken cases share."),
    "growth": Advice(
        "Uses more than the baseline", "Compare both sides' paths. If the growth is meant, waive the finding."
    ),
    "case-failing": Advice("Fails most of its trials", "Fix the agent, or the case if it expects the wrong thing."),
    "could-not-execute": Advice("Could not be run", "Mend the cause of the error, then run the gate again."),
    "no-model": Advice("No model answered", "Give the agent its key, then run the gate again."),
    "never-finished": Advice(
        "Never got to the end", "Mend what stops the agent, or add `known_failing: REASON` to the case."
    ),
    "unsettled": Advice("A serious doubt is not settled", "Allow the trials that the finding asks for, or waive it."),
    "not-judged": Advice(
        "A check could not be judged", "Supply what it needs, or list it under the policy's `accept_unjudged`."
    ),
    "unmeasured": Advice(
        "A budget has no figure", "Give the model a price under `prices`, or report usage with `trial.record_usage`."
    ),
    "missing-telemetry": Advice("An action left no record", "Send every tool call through the gate's tools."),
    "untested-change": Advice("A change was not tested", "Let the trials run this change, or have someone waive it."),
    "nothing-passed": Advice("No case passed", "Check the agent's set-up first: its keys, its model and its tools."),
    "uncalibrated-judge": Advice("The judge is not calibrated", "Run `gate calibrate` on labelled examples."),
    "unreviewed-failures": Advice("Production failures wait for review", "Label them with `gate review`."),
    "suite-weakened": Advice(
        "The change weakens its own gate", "Undo the edit to the suite, or have someone else approve it with a waiver."
    ),
}


def advice_for(rule: str) -> Advice:
    """A stored report may come from a later version, with rules that this one lacks."""
    return ADVICE.get(rule) or Advice(rule, "")
