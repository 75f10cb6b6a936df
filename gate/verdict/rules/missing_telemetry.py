"""A tool that the model asked for and the sandbox never saw."""

from gate.model.grades import Check, Graded
from gate.verdict.assessment import Assessment, RunRule
from gate.verdict.failures import failed_checks


def check_telemetry(run: Assessment) -> None:
    for record in run.cases:
        for trial in record.candidate.all:
            if trial.grade.checks and (check := _missing_telemetry(trial)):
                inherited = any(map(_missing_telemetry, record.baseline.all))
                run.find("missing-telemetry", record, check.message, inherited=inherited, trial=trial, check=check)
                run.vouch(record, check.name)


def _missing_telemetry(trial: Graded) -> Check | None:
    return next((check for check in failed_checks(trial) if check.name == "missing-telemetry"), None)


MISSING_TELEMETRY = RunRule(
    id="missing-telemetry",
    kind="evidence",
    rank=70,
    title="An action left no record",
    advice="Send every tool call through the gate's tools.",
    on_cases=check_telemetry,
)
