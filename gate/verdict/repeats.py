"""Free trials of both sides on the replies of one round, each from a new import. They tell a fault from random code."""

from collections.abc import Sequence
from typing import NamedTuple

from gate.model.comparison import TrialRequest
from gate.model.grades import Graded
from gate.verdict.assessment import Assessment
from gate.verdict.case_record import CaseRecord
from gate.verdict.history import FIRST_REPEAT

MOST_REPEATS, _AT_ONCE = 72, 4
# A doubt is followed while the worse repeats, less twice the better ones, keep this pace.
_PACE, _SLACK = 0.1, 1.3


class Repeat(NamedTuple):
    before: Graded
    after: Graded
    sign: int  # 1 where the candidate did worse


def is_early(record: CaseRecord, number: int) -> bool:
    """Of the history or the first rounds. Only these raise a doubt, so that no repeat changes a doubt's share."""
    return number < max(record.used, record.rules.first)


def lead(repeats: Sequence[Repeat]) -> float:
    return sum(min(each.sign, 2 * each.sign) - _PACE for each in repeats)


def keeps_pace(rounds: int, made: Sequence[Repeat]) -> bool:
    """A doubt that several rounds raised gets more slack."""
    return lead(made) >= -_SLACK - rounds / 2 + 0.5


def ask_for_repeats(run: Assessment, record: CaseRecord, rounds: Sequence[int], made: Sequence[Repeat]) -> None:
    best = max(rounds, key=lambda number: lead([each for each in made if each.after.replies_of == number]))
    first = FIRST_REPEAT + len(record.history.repeated())
    run.in_doubt.add(record)
    for number in range(first, first + _AT_ONCE):
        asked = [TrialRequest(record.id, lane, number, best) for lane in ("candidate", "baseline")]
        run.repeats += [each for each in asked if (each.lane, number) not in record.history.repeats]
    run.repeats.sort(key=lambda request: request.round)
