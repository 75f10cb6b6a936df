"""Whether single cases got worse, among any number of them, and which deserve more trials."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import ceil, log
from typing import Literal

from gate.model.base import Lane
from gate.model.grades import Graded
from gate.verdict.evidence import BREAKS, SLIPS, case_evidence, discoveries, fisher_evidence
from gate.verdict.records import CaseRecord
from gate.verdict.review import CASES_SHARE, Review

CRITICAL_WEIGHT = 5
_BEST_GAIN = 1.35  # the evidence from one pair that the baseline passes and the candidate fails
# A doubt is followed while its evidence stays above this line: a start, and so much more for each pair.
_HEAD_START, _PACE, _CRITICAL_PACE = -0.7, 0.4, 0.1

Good = Callable[[CaseRecord, Graded], bool]
# `open`: it looks worse, and no more trials can be had. `pending`: more are asked for.
Status = Literal["shown", "open", "pending"]


@dataclass
class _Suspect:
    record: CaseRecord
    before: list[bool]
    after: list[bool]

    @property
    def fresh_before(self) -> list[bool]:
        return self.before[self.record.baseline.cached :]

    @property
    def uncontradicted(self) -> bool:
        return all(self.before) and not any(self.after)


def passed(record: CaseRecord, trial: Graded) -> bool:
    return trial.grade.passed


def worse_cases(
    review: Review, records: Iterable[CaseRecord], good: Good, rate: float, lane: Lane = "candidate"
) -> dict[CaseRecord, Status]:
    """Of these cases, those whose trials in `lane` are, or may be, `good` less often than the baseline's."""
    suspects = []
    for record in records:
        after = [good(record, trial) for trial in record.side(lane).done]
        before = [good(record, trial) for trial in record.baseline.paired]
        if not all(after) and any(before):
            suspects.append(_Suspect(record, before, after))
    if not suspects:
        return {}
    ledger = review.ledger
    total_weight = ledger.suite_size + (CRITICAL_WEIGHT - 1) * ledger.critical_cases
    shares = {each.record: log(_weight(each.record) / total_weight) for each in suspects}
    paired = ledger.runnable >= {lane, "baseline"}
    evidence = {
        each.record: shares[each.record] + (_paired_evidence(each) if paired else _single_look(review, each, lane))
        for each in suspects
    }
    shown = discoveries(evidence, rate)
    statuses: dict[CaseRecord, Status] = {}
    for suspect in suspects:
        record = suspect.record
        if record in shown:
            statuses[record] = "shown"
        elif _keeps_pace(suspect) if paired else _looks_broken(suspect):
            lanes: tuple[Lane, ...] = (lane, "baseline") if paired else (lane,)
            held = min(len(record.side(each).paired) for each in lanes)
            needed = ceil((-log(rate) - evidence[record]) / _BEST_GAIN) if paired else held
            asked = review.ask(record, lanes, held + max(1, min(held // 2, needed)))
            statuses[record] = "pending" if asked else "open"
    _settle_unanimous(review, [each for each in suspects if statuses.get(each.record) == "open"], statuses)
    return statuses


def _weight(record: CaseRecord) -> int:
    return CRITICAL_WEIGHT if record.rules.risk == "critical" else 1


def _paired_evidence(suspect: _Suspect) -> float:
    return _evidence_from(suspect, suspect.record.baseline.cached)[1]


def _evidence_from(suspect: _Suspect, start: int) -> tuple[float, float]:
    drops = SLIPS if suspect.record.rules.risk == "critical" else BREAKS
    return case_evidence(tuple(zip(suspect.before[start:], suspect.after[start:], strict=False)), drops)


def _single_look(review: Review, suspect: _Suspect, lane: Lane) -> float:
    """A baseline that cannot be run again is compared once, when the candidate has all the trials it may get."""
    before, after = suspect.fresh_before, suspect.after
    if lane in review.ledger.runnable:
        if len(after) < suspect.record.rules.most:
            return 0.0
        after = after[: suspect.record.rules.most]
    return fisher_evidence(sum(before), len(before), sum(after), len(after))


def _keeps_pace(suspect: _Suspect) -> bool:
    """Giving up can only lose a block, so this rule has no bearing on false blocks: it trades trials for power."""
    record = suspect.record
    if not any(suspect.after) and 2 * sum(suspect.before) >= len(suspect.before):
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


def _settle_unanimous(review: Review, suspects: list[_Suspect], statuses: dict[CaseRecord, Status]) -> None:
    """A cap or a fixed baseline can stop the trials before the evidence outweighs the number of cases.

    A case that no trial has contradicted then counts if flaky cases would rarely look like this by chance. A critical
    case is held against the critical ones alone, and if nothing in the run is flaky, against just one.
    """
    suspects = [each for each in suspects if each.uncontradicted and each.fresh_before]
    if not suspects:
        return
    steady = not any(side.flaky for record in review.ledger.records.values() for side in record.sides.values())
    for suspect in suspects:
        before, after = len(suspect.fresh_before), len(suspect.after)
        likeliest = before / (before + after)
        by_chance = likeliest**before * (1 - likeliest) ** after
        rivals = review.ledger.critical_cases if suspect.record.rules.risk == "critical" else review.ledger.suite_size
        if by_chance * (1 if steady else rivals / CASES_SHARE) <= review.policy.false_block_rate:
            statuses[suspect.record] = "shown"
