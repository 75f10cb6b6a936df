"""The limits that a case sets for its typical trial."""

from collections.abc import Iterable, Sequence
from math import inf

from gate.model.grades import Graded
from gate.model.metrics import METRICS
from gate.model.policy import Severity
from gate.model.text import counted
from gate.verdict.assessment import Assessment, RunRule
from gate.verdict.case_record import CaseRecord
from gate.verdict.failures import is_over, overcalled
from gate.verdict.majority import rule_on


def _budget_rule(id: str, rank: int, title: str, metric: str | None) -> RunRule:
    """`metric` is None for `max_calls`, which holds each tool apart."""

    def check(run: Assessment) -> None:
        for record in run.cases:
            if metric in record.info.budgets and record.candidate.done:
                _check_metric(run, record, id, metric, record.info.budgets[metric])
                run.vouch(record, metric)
            elif metric is None and record.info.max_calls and record.candidate.done:
                _check_calls(run, record)
                run.vouch(record, "max_calls")

    key = METRICS[metric].key if metric else "calls"
    advice = f"Find where the extra went. If the case needs it, raise `max_{key}`, and have that edit waived."
    return RunRule(id=id, kind="limit", rank=rank, title=title, advice=advice, on_cases=check)


def is_measured(trials: Sequence[Graded], metric: str) -> bool:
    """A failed trial may have ended before it had a figure. A passed one without a figure could be hiding any."""
    missing = [trial for trial in trials if metric not in trial.grade.metrics]
    return len(missing) < len(trials) and not any(trial.grade.passed for trial in missing)


def how_to_measure(metric: str, trials: Iterable[Graded] = ()) -> str:
    if metric == "cost" and (tools := sorted({tool for each in trials for tool in each.grade.unpriced})):
        lines = ", ".join(f"{tool}: {{per_call: DOLLARS}}" for tool in tools)
        return f" A hosted tool's fee is not known: add `{lines}` under `prices:`, with 0 if it is free."
    return {
        "cost": " Give the model a price under `prices:`, or report the cost with trial.record_usage.",
        "tokens": " Report them with trial.record_usage.",
        "model_calls": " Report them with trial.record_usage.",
    }.get(metric, "")


def _check_metric(run: Assessment, record: CaseRecord, rule: str, name: str, budget: float) -> None:
    done = record.candidate.done
    if not any(is_over(trial.grade.metrics.get(name, inf), budget) for trial in done):
        return
    metric = METRICS[name]
    if not is_measured(done, name):
        message = f"The case sets max_{metric.key}, but there is no figure for it.{how_to_measure(name, done)}"
        run.find("unmeasured", record, message, expected=f"at most {metric.show(budget)}", actual="unknown")
    trials = sorted((each for each in done if name in each.grade.metrics), key=lambda each: each.grade.metrics[name])
    before = [
        is_over(each.grade.metrics[name], budget) for each in record.baseline.latest if name in each.grade.metrics
    ]
    inherited = 2 * sum(before) > len(before)
    over = [is_over(each.grade.metrics[name], budget) for each in trials]
    severity: Severity = "warn" if inherited and name == "latency" else "block"
    if ruling := rule_on(run, record, over, f"over max_{metric.key}", severity):
        typical = trials[len(trials) // 2]
        actual = metric.show(typical.grade.metrics[name])
        run.find(
            rule,
            record,
            f"{metric.label}: {actual}, over the limit of {metric.show(budget)} "
            f"in {sum(over)} of {counted(len(over), 'trial')}.{ruling.caveat}",
            severity=ruling.severity,
            inherited=inherited,
            trial=typical,
            expected=f"at most {metric.show(budget)}",
            actual=actual,
        )


def _check_calls(run: Assessment, record: CaseRecord) -> None:
    done = record.candidate.done
    if not any(trial.grade.path for trial in done) and not is_measured(done, "steps"):
        run.find("unmeasured", record, "The case sets max_calls, but the trials do not show their tool calls.")
    over = [(trial, found) for trial in done if (found := overcalled(record.info, trial.grade))]
    bad = [index < len(over) for index in range(len(done))]
    if ruling := rule_on(run, record, bad, "over max_calls"):
        trial, (tool, calls, limit) = over[0]
        before = sum(overcalled(record.info, each.grade) is not None for each in record.baseline.done)
        run.find(
            "max-calls",
            record,
            f"{counted(calls, 'call')} of {tool}, over the limit of {limit} "
            f"in {len(over)} of {counted(len(done), 'trial')}.{ruling.caveat}",
            severity=ruling.severity,
            inherited=2 * before > len(record.baseline.done),
            trial=trial,
            expected=f"at most {limit} calls of {tool}",
            actual=f"{calls} calls",
        )


MAX_STEPS = _budget_rule("max-steps", 10, "Took too many steps", "steps")
MAX_CALLS = _budget_rule("max-calls", 20, "Called one tool too often", None)
MAX_MODEL_CALLS = _budget_rule("max-model-calls", 30, "Called the model too often", "model_calls")
MAX_TOKENS = _budget_rule("max-tokens", 40, "Used too many tokens", "tokens")
MAX_COST = _budget_rule("max-cost", 50, "Cost too much", "cost")
MAX_LATENCY = _budget_rule("max-latency", 60, "Took too long", "latency")
# The budgets above and the policy's limits make its findings.
UNMEASURED = RunRule(
    id="unmeasured",
    kind="evidence",
    rank=60,
    title="A budget has no figure",
    advice="Give the model or hosted tool a price under `prices`, or report usage with `trial.record_usage`.",
)
