"""A case that never gets to its end shows nothing, whatever the baseline does."""

from gate.model.text import counted
from gate.verdict.assessment import Assessment, RunRule, sentence
from gate.verdict.case_record import CaseRecord
from gate.verdict.failures import why_unfinished
from gate.verdict.rules.case_failing import ENOUGH_TRIALS, MARKER
from gate.verdict.rules.never import failing_cases

_ENOUGH_FOR_MOST = 4  # trials, where most of the suite ends so


def check_finishing(run: Assessment) -> None:
    undecided = (each for each in failing_cases(run) if each not in run.explained and each not in run.in_doubt)
    stuck = [
        each for each in undecided if not each.info.known_failing and all(map(why_unfinished, each.candidate.done))
    ]
    most = 2 * len(stuck) > run.trial_set.suite_size
    enough = _ENOUGH_FOR_MOST if most else ENOUGH_TRIALS + 4 * run.trial_set.doublings
    for record in stuck:
        spared = record.rules.failing == "warn" and not most
        if not spared and not run.ask_until(record, enough):
            _report(run, record, most)


def _report(run: Assessment, record: CaseRecord, most: bool) -> None:
    ours, theirs = record.candidate.done, [trial for trial in record.baseline.done if why_unfinished(trial)]
    # A cap can leave so few trials that bad luck would explain them.
    if most or len(ours) + len(theirs) >= ENOUGH_TRIALS // 2 or run.trial_set.rules_out_chance(len(ours)):
        check = why_unfinished(ours[0])
        assert check
        message = f"None of its {counted(len(ours), 'trial')} got to the end: {sentence(check.message)} {MARKER}"
        inherited = 0 < len(theirs) == len(record.baseline.done)
        run.find("never-finished", record, message, inherited=inherited, trial=ours[0], check=check)
        run.explained.add(record)


NEVER_FINISHED = RunRule(
    id="never-finished",
    kind="evidence",
    rank=30,
    title="Never got to the end",
    advice="Mend what stops the agent, or add `known_failing: REASON` to the case.",
    on_cases=check_finishing,
    excused_unless_enforced=True,
)
