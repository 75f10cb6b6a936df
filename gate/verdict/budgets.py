"""The limits that a case sets for its typical trial."""

from collections.abc import Sequence

from gate.model.grades import Graded
from gate.model.metrics import METRICS
from gate.model.text import counted
from gate.verdict.assessment import Assessment
from gate.verdict.failures import ROUNDING, overcalled
from gate.verdict.majority import rule_on
from gate.verdict.records import CaseRecord


def check_budgets(assessment: Assessment) -> None:
    for record in assessment.trial_set.cases:
        info = record.info
        if record.candidate.done:
            for name, budget in info.budgets.items():
                _check_metric(assessment, record, name, budget)
                assessment.vouch(record, name)
            if info.max_calls:
                _check_calls(assessment, record)
                assessment.vouch(record, "max_calls")


def is_measured(trials: Sequence[Graded], metric: str) -> bool:
    """A failed trial may have ended before it had a figure. A passed one without a figure could be hiding any."""
    missing = [trial for trial in trials if metric not in trial.grade.metrics]
    return len(missing) < len(trials) and not any(trial.grade.passed for trial in missing)


def how_to_measure(metric: str) -> str:
    return {
        "cost": " Give the model a price under `prices:`, or report the cost with trial.record_usage.",
        "tokens": " Report them with trial.record_usage.",
        "model_calls": " Report them with trial.record_usage.",
    }.get(metric, "")


def _check_metric(assessment: Assessment, record: CaseRecord, name: str, budget: float) -> None:
    done, allowed = record.candidate.done, budget * ROUNDING
    for trial in done:
        if trial.grade.metrics.get(name, allowed + 1) > allowed:
            break
    else:
        return
    metric = METRICS[name]
    if not is_measured(done, name):
        message = f"The case sets max_{metric.key}, but there is no figure for it.{how_to_measure(name)}"
        assessment.find("unmeasured", record, message, expected=f"at most {metric.show(budget)}", actual="unknown")
    trials = sorted((each for each in done if name in each.grade.metrics), key=lambda each: each.grade.metrics[name])
    before = [each.grade.metrics[name] > allowed for each in record.baseline.latest if name in each.grade.metrics]
    inherited = 2 * sum(before) > len(before)
    over = [each.grade.metrics[name] > allowed for each in trials]
    ruling = rule_on(
        assessment, record, over, f"over max_{metric.key}", "warn" if inherited and name == "latency" else "block"
    )
    if ruling and metric.rule:
        typical = trials[len(trials) // 2]
        actual = metric.show(typical.grade.metrics[name])
        assessment.find(
            metric.rule,
            record,
            f"{metric.label}: {actual}, over the limit of {metric.show(budget)} "
            f"in {sum(over)} of {counted(len(over), 'trial')}.{ruling.caveat}",
            severity=ruling.severity,
            inherited=inherited,
            trial=typical,
            expected=f"at most {metric.show(budget)}",
            actual=actual,
        )


def _check_calls(assessment: Assessment, record: CaseRecord) -> None:
    done = record.candidate.done
    if not any(trial.grade.path for trial in done) and not is_measured(done, "steps"):
        assessment.find("unmeasured", record, "The case sets max_calls, but the trials do not show their tool calls.")
    over = [(trial, found) for trial in done if (found := overcalled(record.info, trial))]
    if ruling := rule_on(assessment, record, [index < len(over) for index in range(len(done))], "over max_calls"):
        trial, (tool, calls, limit) = over[0]
        before = sum(overcalled(record.info, each) is not None for each in record.baseline.done)
        assessment.find(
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
