"""Whether a case's typical trial is bad, where its trials may disagree."""

from collections.abc import Sequence
from dataclasses import dataclass

from gate.model.policy import Severity
from gate.verdict.assessment import Assessment
from gate.verdict.case_record import CaseRecord

# Trials that disagree are run until the bad ones lead, or trail, by this many.
SURE_LEAD = 4


@dataclass(frozen=True)
class Ruling:
    severity: Severity
    caveat: str = ""


def rule_on(
    run: Assessment, record: CaseRecord, bad: Sequence[bool], what: str, severity: Severity = "block"
) -> Ruling | None:
    """None if the typical trial is good, or more trials are on their way. What can only warn gets no more trials.

    Trials may agree by chance, so that lead is sought where they can be had, unless the case is blocked anyway.
    """
    lead = 2 * sum(bad) - len(bad)
    if not any(bad) or lead <= -SURE_LEAD:
        return None
    if severity == "warn":
        return Ruling("warn") if lead > 0 else None
    held, blockers = len(record.candidate.done), run.blockers(record)
    fewest = max(record.rules.first, run.trial_set.trials, 0 if blockers else SURE_LEAD)
    if held < fewest and run.ask(record, ("candidate",), fewest):
        return None
    if all(bad) or lead >= SURE_LEAD:
        return Ruling("block")
    more = SURE_LEAD - abs(lead)
    if (not blockers and run.ask(record, ("candidate",), held + more)) or lead < 0:
        return None
    critical = record.rules.risk == "critical"
    if lead > 0 and not critical:
        doubt = f"{sum(bad)} of its {len(bad)} trials are {what}."
        if blockers:
            run.find("unsettled", record, f"{doubt} Waive this too if that is accepted.", behind=blockers)
        else:
            run.leave_unsettled(record, doubt, 2 * more)
    return Ruling("block" if critical else "warn", " Its trials disagree, and no more were run.")
