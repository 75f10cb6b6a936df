"""Whether single cases got worse, among any number of them, and which deserve more trials."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from math import ceil, exp, log
from operator import gt
from typing import Literal, Protocol, TypeVar, get_args

from gate.grade.registry import is_never
from gate.model.base import Lane
from gate.model.grades import Graded
from gate.verdict.assessment import CASES_SHARE, Assessment
from gate.verdict.case_record import CaseRecord
from gate.verdict.failures import Failure, failed_checks
from gate.verdict.history import same_replies, shared_nothing
from gate.verdict.screening import BREAK, SLIP, case_odds, shares_of_rate
from gate.verdict.statistics.evalues import (
    BREAKS,
    SLIPS,
    Drops,
    case_evidence,
    disagreement_evidence,
    discoveries,
    fisher_evidence,
)

CRITICAL_WEIGHT = 5
_BEST_GAIN = 1.35  # the evidence from one pair that the baseline passes and the candidate fails
# A doubt is followed while its evidence stays above this line: a start, and so much more for each pair.
_HEAD_START, _PACE, _CRITICAL_PACE = -0.7, 0.4, 0.1

# A case's share of the rate is split evenly among this many checks, or among its own where it has more.
_CHECKS = 8
_TO_DISPUTE = 4  # trials of each side, before a case that its history excuses gets pairs
_RARE_HABIT = 0.9  # a check or habit is followed if more than this share of the history is free of it


class Sign(Protocol):
    """Something that a trial may show: a failure, or behaviour that no check rules on."""

    def is_in(self, trial: Graded) -> bool: ...


Habit = TypeVar("Habit", bound=Sign)
Good = Callable[[CaseRecord, Graded], bool]
# `pending`: it looks worse, and more trials are asked for. Where none can be had, it is `serious` or just `open`.
Status = Literal["shown", "serious", "open", "pending"]
# What a doubt gets next: a trial of the candidate alone, one of the baseline alone, or pairs.
Step = Literal["look", "baseline", "pair"]


@dataclass(eq=False)
class _Suspect:
    record: CaseRecord
    lane: Lane
    is_good: Callable[[Graded], bool]
    failure: Sign | None = None  # None where the trial as a whole is compared
    share: float = 1  # of the case's own

    def __post_init__(self) -> None:
        before, after = self.record.lined_up(self.lane)
        self.before, self.after = list(map(self.is_good, before)), list(map(self.is_good, after))
        self.fresh = list(zip(before, after, strict=False))[self.record.baseline.cached :]
        history = self.record.history.trials.values() if self.record.is_known else ()
        self.known = list(map(self.is_good, history))

    @property
    def signs(self) -> list[int]:
        """Of the fresh pairs."""
        return [old - new for old, new in zip(self.before, self.after, strict=False)][self.record.baseline.cached :]

    @property
    def fresh_before(self) -> list[bool]:
        return self.before[self.record.baseline.cached :]

    @property
    def latest_before(self) -> list[bool]:
        return self.fresh_before or self.before

    @property
    def uncontradicted(self) -> bool:
        return all(self.latest_before) and not any(self.after)


def passed(record: CaseRecord, trial: Graded) -> bool:
    return trial.grade.passed


def worse_cases(
    run: Assessment, records: Iterable[CaseRecord], good: Good, rate: float, lane: Lane = "candidate"
) -> dict[CaseRecord, Status]:
    """Of these cases, those whose trials in `lane` are, or may be, `good` less often than the baseline's."""
    suspects = [_Suspect(record, lane, partial(good, record)) for record in records]
    return {suspect.record: status for suspect, status in _examine(run, suspects, rate, lane).items()}


def worse_checks(
    run: Assessment, records: Iterable[CaseRecord], excused: Good, rate: float, lane: Lane = "candidate"
) -> dict[CaseRecord, tuple[Status, Failure]]:
    """The same for single checks, since a baseline that fails one check would otherwise excuse failing all.

    Each case has its most telling one. The "Never" rules are left to themselves, and so are `excused` trials.
    """
    failures = {}
    for record in records:
        if not all(trial.grade.passed for trial in (*record.baseline.paired, *record.history.trials.values())):
            failed = (check for trial in record.side(lane).done for check in failed_checks(trial))
            failures[record] = list(dict.fromkeys(Failure.of(check) for check in failed if not is_never(check.name)))
    return new_habits(run, failures, rate, lane, excused)


def new_habits(
    run: Assessment,
    habits: Mapping[CaseRecord, Sequence[Habit]],
    rate: float,
    lane: Lane,
    excused: Good = lambda record, trial: False,
) -> dict[CaseRecord, tuple[Status, Habit]]:
    """For each case, the most telling of these that its trials in `lane` show, or may show, more than the baseline."""
    suspects: dict[_Suspect, Habit] = {}
    for record, seen in habits.items():
        done = record.side(lane).done
        passed = [trial for trial in done if trial.grade.passed]  # a flaky case's failures may never get that far
        for habit in seen:
            lacks = partial(_lacks, habit, partial(excused, record))
            # Only what is all but constant is followed, or the many slips of a noisy agent would each cost trials.
            if _is_rare(lacks, done) or _is_rare(lacks, passed):
                suspects[_Suspect(record, lane, lacks, habit, 1 / max(_CHECKS, len(seen)))] = habit
    found: dict[CaseRecord, tuple[Status, Habit]] = {}
    statuses = _examine(run, list(suspects), rate, lane)
    for suspect in sorted(statuses, key=lambda each: get_args(Status).index(statuses[each])):
        found.setdefault(suspect.record, (statuses[suspect], suspects[suspect]))
    return found


def _is_rare(holds: Callable[[Graded], bool], trials: Sequence[Graded]) -> bool:
    return 4 * len(list(islice(filter(holds, trials), len(trials) // 4 + 1))) < len(trials)


def _lacks(habit: Sign, excused: Callable[[Graded], bool], trial: Graded) -> bool:
    return not habit.is_in(trial) or (trial.lane != "baseline" and excused(trial))


def trials_to_settle(run: Assessment, record: CaseRecord, rate: float) -> int:
    """On both sides together, if the case is plainly broken."""
    pairs = ceil((1 - log(rate * _share_of(run, record))) / _BEST_GAIN)
    return 2 * max(1, pairs - record.fresh_pairs())


def _examine(run: Assessment, suspects: list[_Suspect], rate: float, lane: Lane) -> dict[_Suspect, Status]:
    suspects = list(filter(_may_be_worse, suspects))
    paired = run.trial_set.runnable >= {lane, "baseline"}
    evidence = {
        each: log(each.share * (_share_of(run, each.record) if each.failure else _share_by_history(run, each.record)))
        + (_paired_evidence(each) if paired else _single_look(run, each, lane))
        for each in suspects
    }
    shown = discoveries(evidence, rate)
    statuses: dict[_Suspect, Status] = {}
    for suspect in suspects:
        record = suspect.record
        if suspect in shown:
            statuses[suspect] = "shown"
            continue
        step = _next_step(suspect) if paired else "pair" if _looks_broken(suspect) else None
        if (step == "look" and run.look(record, lane)) or (
            step == "baseline" and run.ask(record, ("baseline",), len(suspect.before) + 1)
        ):
            statuses[suspect] = "pending"
        elif step:
            lanes: tuple[Lane, ...] = (lane, "baseline") if paired else (lane,)
            held = min(len(suspect.before), len(suspect.after)) if paired else len(suspect.after)
            needed = ceil((-log(rate) - evidence[suspect]) / _BEST_GAIN) if paired else held
            asked = run.ask(record, lanes, held + max(1, min(held // 2, needed)))
            statuses[suspect] = "pending" if asked else _without_more_trials(run, suspect)
    return statuses


def _may_be_worse(suspect: _Suspect) -> bool:
    record, is_good = suspect.record, suspect.is_good
    if all(map(is_good, record.side(suspect.lane).done)) or not any(suspect.before + suspect.known):
        return False
    if not record.is_unmoved:
        return True
    # The free repeats decide about what fails on the same replies, where they can be had.
    repeated = suspect.lane == "candidate" and isinstance(suspect.failure, Failure | None)
    return not (repeated and record.history.can_repeat) and any(map(gt, suspect.before, suspect.after))


def _next_step(suspect: _Suspect) -> Step | None:
    """Giving up can only lose a block, so this has no bearing on false blocks: it trades trials for power."""
    known, fresh = suspect.known, suspect.fresh_before
    if not known:
        # One fresh pass against cached failures is often luck, which the baseline alone can show.
        disputed = len(fresh) == 1 and not all(suspect.before) and all(fresh)
        return None if not _keeps_pace(suspect) else "baseline" if disputed else "pair"
    if sum(known) > (_RARE_HABIT if suspect.failure else 0.5) * len(known):
        return _step_by_history(suspect)
    # The history excuses it, unless the baseline now does well every time and the candidate never.
    ours = list(map(suspect.is_good, suspect.record.side(suspect.lane).done))
    if not fresh or not all(fresh) or any(ours) or (suspect.failure and any(known)):
        return None
    if min(len(fresh), len(ours)) >= _TO_DISPUTE:
        return "pair"
    return "baseline" if len(fresh) <= len(ours) else "look"


def _step_by_history(suspect: _Suspect) -> Step | None:
    record, is_good, done = suspect.record, suspect.is_good, suspect.record.side(suspect.lane).done
    slips = record.rules.risk == "critical" and not suspect.failure and suspect.known.count(False) <= 1
    kept, low, high, pace = SLIP if slips else BREAK
    odds = case_odds(record, suspect.lane, is_good, kept)
    if odds < low:
        return None
    if record.unmoved and record.moved:
        # The change reaches only some rounds, which may be the case's worse ones anyway.
        tried = {trial.round for trial in done}
        if sum(is_good(old) - is_good(new) for number, (old, new) in record.moved.items() if number in tried) <= 0:
            return None
        if record.moved.keys() <= tried:
            high /= 3
            if odds < high:
                return None
    if odds < high and len(done) < record.rules.most:
        return "look"
    pairs = len(suspect.fresh) if record.is_unmoved else sum(not same_replies(*pair) for pair in suspect.fresh)
    return "pair" if sum(suspect.signs) >= pace * pairs - 2 else None


def _share_of(run: Assessment, record: CaseRecord) -> float:
    trial_set = run.trial_set
    return _weight(record) / (trial_set.suite_size + (CRITICAL_WEIGHT - 1) * trial_set.critical_cases)


def _share_by_history(run: Assessment, record: CaseRecord) -> float:
    if run.case_shares is None:
        run.case_shares = shares_of_rate(run.trial_set, partial(_share_of, run))
    return run.case_shares.get(record) or _share_of(run, record)


def _weight(record: CaseRecord) -> int:
    return CRITICAL_WEIGHT if record.rules.risk == "critical" else 1


def _paired_evidence(suspect: _Suspect) -> float:
    """The two-sample bet gains faster, but holds only until a pair shares a reply. Each bet then has half the stake."""
    record = suspect.record
    if not record.shares:
        return _evidence_from(suspect, record.baseline.cached)[1]
    on_disagreements = disagreement_evidence(suspect.signs)
    if record.rules.risk == "critical" and record.is_known and not suspect.failure:
        return on_disagreements  # for a small slip it is as fast
    apart = takewhile(lambda pair: shared_nothing(*pair), suspect.fresh)
    pairs = tuple((suspect.is_good(old), suspect.is_good(new)) for old, new in apart)
    return max(on_disagreements, case_evidence(pairs, _drops(record))[1]) - log(2)


def _drops(record: CaseRecord) -> Drops:
    return SLIPS if record.rules.risk == "critical" else BREAKS


def _evidence_from(suspect: _Suspect, start: int) -> tuple[float, float]:
    pairs = tuple(zip(suspect.before[start:], suspect.after[start:], strict=False))
    return case_evidence(pairs, _drops(suspect.record))


def _single_look(run: Assessment, suspect: _Suspect, lane: Lane) -> float:
    """A baseline that cannot be run again is compared once, when the candidate has all the trials it may get."""
    before, after = suspect.fresh_before, suspect.after
    if lane in run.trial_set.runnable:
        if len(after) < suspect.record.rules.most:
            return 0.0
        after = after[: suspect.record.rules.most]
    return fisher_evidence(sum(before), len(before), sum(after), len(after))


def _keeps_pace(suspect: _Suspect) -> bool:
    record = suspect.record
    if suspect.failure:
        return 4 * sum(suspect.latest_before) > 3 * len(suspect.latest_before)
    if not any(suspect.after) and (2 * sum(suspect.before) >= len(suspect.before) or all(suspect.latest_before)):
        return True
    pace = _CRITICAL_PACE if record.rules.risk == "critical" else _PACE
    for skipped in {0, record.baseline.cached}:
        pairs = min(len(suspect.before), len(suspect.after)) - skipped
        net = sum(suspect.before[skipped : skipped + pairs]) - sum(suspect.after[skipped : skipped + pairs])
        if skipped and pairs < 3:
            continue
        if net <= 0 or _evidence_from(suspect, skipped)[0] < _HEAD_START + pace * pairs:
            return False
    return True


def _looks_broken(suspect: _Suspect) -> bool:
    return sum(suspect.before) / len(suspect.before) - sum(suspect.after) / len(suspect.after) > 0.5


def _without_more_trials(run: Assessment, suspect: _Suspect) -> Status:
    """A cap or a fixed baseline can stop the trials before the evidence outweighs the number of cases.

    The record is then held against what chance gives the cases that it could have befallen. A critical case is held
    against the critical ones alone. If the run shows no noise at all, chance is no explanation worth a pass.
    """
    trial_set, rate, before, after = (
        run.trial_set,
        run.policy.false_block_rate,
        suspect.latest_before,
        suspect.after,
    )
    if suspect.uncontradicted:
        likeliest = len(before) / (len(before) + len(after))
        by_chance = likeliest ** len(before) * (1 - likeliest) ** len(after)
    else:
        by_chance = exp(-fisher_evidence(sum(before), len(before), sum(after), len(after)))
    critical = suspect.record.rules.risk == "critical"
    if suspect.uncontradicted and suspect.fresh_before and not suspect.failure:
        rivals = trial_set.critical_cases if critical else trial_set.suite_size
        if by_chance * (1 if trial_set.is_steady else rivals / CASES_SHARE) <= rate:
            return "shown"
    if trial_set.rules_out_chance(len(after)):
        return "serious"
    noisy = {each for each in trial_set.noisy if not critical or each.rules.risk == "critical"} | {suspect.record}
    return "serious" if by_chance * len(noisy) / suspect.share <= rate else "open"
