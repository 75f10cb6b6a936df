"""The one place where a pass is earned.

Every case, trial, check, budget and changed file of a run is accounted for here. It is settled if it went well, if a
rule vouched for it, if a finding stands for it, or if a marker accepts it. Whatever is left is open, and gives a
finding that allows no verdict. So a new outcome, check or standing that no rule knows cannot pass.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from gate.model.comparison import ChangedFile
from gate.model.decision import Decision
from gate.model.grades import Check, Graded
from gate.model.text import counted, listed
from gate.verdict.assessment import Assessment, RunRule, sentence
from gate.verdict.case_record import CaseRecord

# These remark on a trial whose outcome did not hang on them, or say that nobody set it a task. They are no checks.
_REMARKS = frozenset({"no-recorded-response", "tool-crashed", "task"})


def decide_without_trials(files: Iterable[ChangedFile], *, shard: bool) -> Decision | None:
    """None unless the agent is shown to use none of the files: trials must then decide."""
    if any(file.standing != "unused" for file in files):
        return None
    return Decision(verdict="partial" if shard else "pass")


def check_files(run: Assessment) -> None:
    for file in run.facts.changed_files:
        if file.standing not in ("tested", "unused"):
            run.find("untested-change", f":{file.path}", file.why)


def check_cases(run: Assessment) -> None:
    for record in run.cases:
        vouched = run.vouched.get(record, ())
        if left := sorted({each for each in _to_settle(record) if each not in vouched}):
            run.find("unsettled", record, f"Nothing shows that this case is no worse in: {listed(left)}.")


def check_checks(run: Assessment) -> None:
    unjudged: defaultdict[str, dict[CaseRecord, Check]] = defaultdict(dict)
    for record in run.cases:
        for check in _unjudged_checks(record):
            if check.name not in run.policy.accept_unjudged:
                unjudged[check.name].setdefault(record, check)
    for name, by_case in unjudged.items():
        record, check = next(iter(by_case.items()))
        run.find(
            "not-judged",
            f":{name}",
            f"`{name}` was not judged in {counted(len(by_case), 'case')} ({listed(each.id for each in by_case)}): "
            f"{sentence(check.message)} To do without it, add `accept_unjudged: [{name}]` to "
            "the policy.",
            trial=next(each for each in record.candidate.all if check in each.grade.checks),
        )


def _to_settle(record: CaseRecord) -> Iterator[str]:
    """The names under which rules vouch: a trial's outcome, a failed check's name, a budget's figure."""
    if not record.candidate.done:
        yield "could-not-execute"
        return
    yield from record.info.budgets
    if record.info.max_calls:
        yield "max_calls"
    for trial in record.candidate.all:
        if not trial.grade.passed:
            yield trial.grade.outcome
        for check in trial.grade.checks:
            if check.status not in ("not-judged", "error"):
                yield check.name


def is_unjudged(check: Check) -> bool:
    return check.status in ("not-judged", "error") and check.name not in _REMARKS


def _unjudged_checks(record: CaseRecord) -> Iterator[Check]:
    """A grader's error in a trial that failed anyway hides nothing, if the same check was judged in another."""
    done = record.candidate.done
    for trial in done:
        for check in trial.grade.checks:
            made_up_for = check.status == "error" and any(_judges(each, check.name) for each in done)
            if is_unjudged(check) and not made_up_for:
                yield check
    # A trial that was lost for want of evidence may be the bad one, so the others do not make up for it.
    for trial in record.candidate.all if done else ():
        if any(check.name == "nothing-judged" for check in trial.grade.checks):
            yield from (
                each for each in trial.grade.checks if each.status == "not-judged" and each.name not in _REMARKS
            )


def _judges(trial: Graded, name: str) -> bool:
    grade = trial.grade
    return name in grade.passed_checks or any(check.name == name and check.status == "fail" for check in grade.checks)


UNSETTLED = RunRule(
    id="unsettled",
    kind="evidence",
    rank=40,
    title="A serious doubt is not settled",
    advice="Allow the trials that the finding asks for, or waive it.",
    on_run=check_cases,
    excused_unless_enforced=True,
)


NOT_JUDGED = RunRule(
    id="not-judged",
    kind="evidence",
    rank=50,
    title="A check could not be judged",
    advice="Supply what it needs, or list it under the policy's `accept_unjudged`.",
    on_run=check_checks,
)


UNTESTED_CHANGE = RunRule(
    id="untested-change",
    kind="evidence",
    rank=80,
    title="A change was not tested",
    advice="Let the trials run this change, or have someone waive it.",
    on_shard=check_files,
    excused_unless_enforced=True,
)
