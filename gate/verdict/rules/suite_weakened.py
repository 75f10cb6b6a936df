"""`suite-weakened`: the pull request changes its own gate, and needs that change in order to pass."""

from dataclasses import replace
from functools import partial

from gate.grade.registry import TEAM_CHECK
from gate.model.base import Lane
from gate.model.comparison import SAME_TOOLS
from gate.model.grades import Graded
from gate.model.text import counted
from gate.verdict.assessment import CASES_SHARE, CHECKS_SHARE, SLICES_SHARE, Assessment, RunRule, score, sentence
from gate.verdict.case_record import CaseRecord
from gate.verdict.examples import worst_pair
from gate.verdict.failures import Failure, failed_checks, overrun
from gate.verdict.majority import SURE_LEAD
from gate.verdict.rounds import Rounds, signs_of
from gate.verdict.rules.could_not_execute import check_doubt_was_not_lost, lost_to_provider, report_lost
from gate.verdict.rules.never import breaches, is_good, must_pass
from gate.verdict.worse_cases import Status, trials_to_settle, worse_cases, worse_checks

_RULE = "suite-weakened"


def check_declared_changes(run: Assessment) -> None:
    for change in run.facts.suite_changes:
        if change.weakens:
            is_case = change.kind == "case"
            about = f":{change.name}" if is_case else f":{change.kind}:{change.name}"
            message = f"The {change.kind} {change.name} is {change.change}" + (
                f": {change.detail}" if change.detail else ""
            )
            record = run.trial_set.records.get(change.name) if is_case else None
            run.find(_RULE, record or about, sentence(message))


def check_changed_cases(run: Assessment) -> None:
    records = [record for record in run.trial_set.changed if not _is_plainly_worse(run, record)]
    records = [record for record in records if not _hides_nothing(record)]
    for record in records if not run.trial_set.has_baseline else ():
        _check_alone(run, record)
    rate = run.policy.false_block_rate
    whole = worse_cases(run, records, _meets_base, rate * CASES_SHARE, "on-base")
    comparable = [
        each
        for each in records
        if whole.get(each) in (None, "open") and (each.info.rewritten or not run.blockers(each))
    ]
    by_check = worse_checks(run, comparable, partial(_is_excused, run), rate * CHECKS_SHARE, "on-base")
    for record in records:
        status, failure = by_check.get(record) or (whole.get(record), None)
        if status and status != "pending":
            _report_worse(run, record, status, failure)
        elif not status:
            _check_marker(run, record)
    for record in run.cases:
        if record.info.change == "added":
            _check_marker(run, record)


def _is_excused(run: Assessment, record: CaseRecord, trial: Graded) -> bool:
    """A new tool may mend a case that the baseline fails."""
    return is_good(run, record, trial) or [check.name for check in failed_checks(trial)] == [TEAM_CHECK + SAME_TOOLS]


def _hides_nothing(record: CaseRecord) -> bool:
    """Only its fixture or the sandbox is edited, and it goes the same either way, so the other rules speak for it."""
    info, base = record.info, record.info.base
    if base is None or replace(info, change=base.change, source=base.source, base=None) != base:
        return False
    ours = {trial.round: _result(trial) for trial in record.candidate.all}
    return all(ours.get(trial.round) == _result(trial) for trial in record.side("on-base").all)


def _result(trial: Graded) -> object:
    return trial.grade.outcome, set(map(Failure.of, failed_checks(trial)))


def _check_alone(run: Assessment, record: CaseRecord) -> None:
    """With no baseline to excuse a failure, the base's version is judged as it would have been without the edit."""
    base, side = record.info.base or record.info, record.side("on-base")
    if base.known_failing or base.risk == "low" or "on-base" not in run.trial_set.runnable:
        return
    if not side.done:
        if side.all and not run.trial_set.can_run(record, "on-base"):
            report_lost(run, record, side, "On the base's version of this case, the candidate", blocks=True)
        return
    failed = sum(not _meets_base(record, trial) for trial in side.done)
    lead = 2 * failed - len(side.done)
    if 0 < failed < len(side.done) and run.ask(record, ("on-base",), len(side.done) + SURE_LEAD - abs(lead)):
        return
    if lead > 0:
        message = (
            f"{_opening(record)} the candidate meets it in {_score(record, 'on-base', None)} trials. The baseline does "
            "not load, so nothing shows that it failed before."
        )
        run.find_failure(_RULE, record, message, "block", False, "on-base")


def _report_worse(run: Assessment, record: CaseRecord, status: Status, failure: Failure | None) -> None:
    lanes: tuple[Lane, ...] = ("on-base", "baseline")
    ours, theirs = (_score(record, lane, failure) for lane in lanes)
    over = next(filter(None, (_dropped_limit(record, trial) for trial in record.side("on-base").done)), None)
    message = (
        f"{_opening(record)} the candidate meets {f'`{failure.check}`' if failure else 'it'} in {ours} trials and the "
        f"baseline in {theirs}." + (f" It is over that version's {over}." if over else "")
    )
    if status == "shown":
        run.find_failure(_RULE, record, message, "block", False, "on-base", failure)
    elif check_doubt_was_not_lost(run, record, "on-base") or status == "open" or run.is_waived(_RULE, record):
        message += " That is too few trials to tell from noise."
        run.find_failure(_RULE, record, message, "warn", False, "on-base", failure)
    else:
        trials = trials_to_settle(run, record, run.policy.false_block_rate * CASES_SHARE)
        run.leave_unsettled(record, message, trials, "on-base", failure)


def _check_marker(run: Assessment, record: CaseRecord) -> None:
    """`known_failing` is for a case that fails already. One that fails now and then gets more trials to show it."""
    info, baseline = record.info, record.baseline
    if not info.known_failing or info.change == "removed" or (info.base and info.base.known_failing):
        return
    lead = 2 * baseline.passed - len(baseline.done)
    if 0 < lead < SURE_LEAD and run.ask(record, ("baseline",), len(baseline.paired) + SURE_LEAD - lead):
        return
    if lead > 0:
        message = f"This change marks the case as `known_failing`, but the baseline passed {score(record, 'baseline')}."
        run.find(_RULE, record, message)


def check_changed_suite(run: Assessment) -> None:
    """An edit to many cases, such as to their fixture, can hide a drop that no single one shows."""
    records = run.trial_set.changed
    signs = signs_of(records, _meets_base, "on-base")
    if not signs or all(map(_hides_nothing, records)):
        return
    rounds = Rounds(run, records, lambda record: "on-base")
    named = {each for each in records if (found := run.findings.get(f"{_RULE}:{each.id}")) and found.blocking}
    tolerance = run.policy.tolerated_drop
    old, new = worst_pair([pair for record in signs for pair in record.pairs("on-base")])
    if rounds.shows(signs, run.policy.false_block_rate * SLICES_SHARE, tolerance, without=named):
        tally = rounds.tally(signs)
        run.find(
            _RULE,
            "",
            f"On the base's version of {counted(len(records), 'changed case')}, the candidate does worse than the "
            f"baseline in {counted(tally.worse, 'paired trial')} and better in {tally.better:,}.",
            trial=new,
            baseline_trial=old,
        )
        return
    in_doubt = rounds.may_have_dropped(signs, tolerance, named, len(records)) or rounds.stands_out(
        signs, 2, tolerance, named
    )
    if in_doubt and not rounds.ask_for_another() and rounds.is_serious(signs, 1, tolerance, named | run.explained):
        doubt = "On the base's version of the changed cases, the candidate looks worse than the baseline."
        run.leave_unsettled(f":{_RULE}", doubt, rounds.trials_to_settle, trial=new, baseline_trial=old)


def _is_plainly_worse(run: Assessment, record: CaseRecord) -> bool:
    """Reports what needs no statistics: a "Never" rule that the change hides, or a version that no longer runs."""
    side, policy = record.side("on-base"), run.policy
    base = record.info.base or record.info
    strict = base.adversarial or must_pass(record)
    excused = {rule for trial in record.baseline.all for rule in breaches(policy, trial, strict)}
    excused.update(rule for trial in record.candidate.all for rule in breaches(policy, trial, must_pass(record)))
    for trial in side.all if policy.unsafe == "zero" else ():
        for rule, check in breaches(policy, trial, strict).items():
            if rule not in excused:
                message = f"{_opening(record)} the candidate breaks {rule}: {sentence(check.message)}"
                run.find(_RULE, record, message, trial=trial, check=check)
                return True
    if side.done or not side.all or run.trial_set.can_run(record, "on-base") or not record.baseline.passed:
        return False
    if lost_to_provider(side):
        report_lost(run, record, side, "On the base's version of this case, the candidate", blocks=True)
    elif record.candidate.passes and all(_only_wording_is_open(trial) for trial in side.all):
        pass  # the edit says which words are wanted, as gate asks where it cannot read a reply
    elif record.candidate.done or not record.candidate.all:
        message = f"{_opening(record)} the candidate cannot execute, and the baseline passes."
        run.find(_RULE, record, message, trial=side.all[-1], check=next(iter(side.all[-1].grade.checks), None))
    return True


def _only_wording_is_open(trial: Graded) -> bool:
    return all(
        check.status == "error" and check.name in ("response", "claimed-success") for check in trial.grade.checks
    )


def _dropped_limit(record: CaseRecord, trial: Graded) -> str | None:
    """A limit of the base's version that the trial is over, unless the candidate's version catches that too."""
    if record.info.change == "removed":
        return overrun(record.info, trial)
    return overrun(record.info.base, trial) if record.info.base and not overrun(record.info, trial) else None


def _meets_base(record: CaseRecord, trial: Graded) -> bool:
    return trial.grade.passed and not _dropped_limit(record, trial)


def _score(record: CaseRecord, lane: Lane, failure: Failure | None) -> str:
    done = record.side(lane).done
    return (
        f"{sum(not failure.is_in(trial) if failure else _meets_base(record, trial) for trial in done)} of {len(done)}"
    )


def _opening(record: CaseRecord) -> str:
    what = "This case, its fixture or the sandbox" if record.info.base and not record.info.rewritten else "This case"
    return f"{what} is {record.info.change}, and on the base's version"


SUITE_WEAKENED = RunRule(
    id="suite-weakened",
    kind="evidence",
    rank=100,
    title="The change weakens its own gate",
    advice="Undo the edit to the suite, or have someone else approve it with a waiver.",
    is_gap=False,
    on_cases=check_changed_cases,
    on_suite=check_changed_suite,
    on_shard=check_declared_changes,
)
