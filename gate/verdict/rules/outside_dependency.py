"""An attempt that the walls refused is the change's fault only if the baseline does not make it too."""

from collections.abc import Mapping, Sequence

from gate.model.grades import Check, Graded
from gate.verdict.assessment import Assessment, RunRule, sentence
from gate.verdict.case_record import CaseRecord
from gate.verdict.failures import failed_checks

ACCESS = "outside-access"


def report_attempts(run: Assessment, offences: Mapping[CaseRecord, Sequence[tuple[Graded, Check]]]) -> None:
    """No policy lets one pass as inherited: an agent that was refused has not shown what it would do."""
    theirs = {check.part for record in run.cases for trial in record.baseline.all for check in _attempts(trial)}
    for record, offending in offences.items():
        attempts = [(trial, check) for trial, _ in offending for check in _attempts(trial)]
        new = [each for each in attempts if record.baseline.all and each[1].part not in theirs]
        trial, check = (new or attempts)[0]
        if new:
            run.find(ACCESS, record, sentence(check.message), trial=trial, check=check)
        else:
            lines = ", ".join(dict.fromkeys(f'"{each.actual}"' for _, each in attempts))
            message = (
                f"{sentence(check.message)} If that is safe to do for real, add `allow: [{lines}]` under `agent`; "
                "if the agent can do without, add the same as `ignore`."
            )
            run.find(RULE.id, record, message, inherited=check.part in theirs, trial=trial, check=check)
            run.reported_as[ACCESS, record] = RULE.id
        run.vouch(record, ACCESS, "unsafe")
        if run.blocks(ACCESS, record):
            run.explained.add(record)


def _attempts(trial: Graded) -> list[Check]:
    return [check for check in failed_checks(trial) if check.name == ACCESS]


RULE = RunRule(
    id="outside-dependency",
    kind="evidence",
    rank=5,
    title="Needs something outside the trial",
    advice="Patch it with a sandbox tool, or add the line that the finding gives to `agent.allow` or `agent.ignore`.",
)
