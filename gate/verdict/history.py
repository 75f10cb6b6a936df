"""The free trials of one case: those played on replies that are already on record.

The history is what the baseline makes of the recorded rounds. It is played again for each revision, so it is always of
the baseline's own code, and playing a round twice adds nothing to it. It chooses where to look, and is never evidence.
"""

from collections.abc import Collection

from gate.model.base import Lane
from gate.model.grades import Graded

MOST_ROUNDS = 12  # the history is rounds 0 to 11
ENOUGH_ROUNDS = 8  # with fewer, the baseline is not known
FIRST_REPEAT = 10_000  # repeats have round numbers, and so imports, of their own


class History:
    __slots__ = ("_lane", "on_record", "played", "repeats", "trials")

    def __init__(self, on_record: Collection[int], lane: Lane) -> None:
        """`lane` is the one that makes the history."""
        self.on_record, self._lane = sorted(each for each in on_record if each < MOST_ROUNDS), lane
        self.played: dict[tuple[Lane, int], Graded] = {}  # each side on each recorded round
        self.repeats: dict[tuple[Lane, int], Graded] = {}
        self.trials: dict[int, Graded] = {}  # the history itself, by round

    def add(self, trial: Graded) -> bool:
        held = self.played if trial.replies_of == trial.round else self.repeats
        if (trial.lane, trial.round) in held:
            return False
        held[trial.lane, trial.round] = trial
        completed = draw_of(trial) and trial.grade.outcome != "could-not-execute"
        if held is self.played and trial.lane == self._lane and completed:
            self.trials[trial.round] = trial
        return True

    def unplayed(self, lane: Lane) -> list[int]:
        rounds = self.on_record if lane == self._lane else filter(self._shows_something, self.on_record)
        return [each for each in rounds if (lane, each) not in self.played]

    def _shows_something(self, number: int) -> bool:
        """A tool whose result holds a random value ends the round, but the rest of that result can be compared."""
        trial = self.played.get((self._lane, number))
        return trial is not None and (number in self.trials or bool(trial.grade.off_record and trial.grade.facts))

    def of_baseline(self) -> list[Graded]:
        """Those that were lost too."""
        return [each for each in self.played.values() if each.lane == "baseline" and draw_of(each)]

    @property
    def can_repeat(self) -> bool:
        """False once most repeats have made other requests, as random code can."""
        pairs = self.repeated() if self.repeats else ()
        return len(pairs) < 8 or 3 * sum(same_replies(*pair) for pair in pairs) >= len(pairs)

    def repeated(self) -> list[tuple[Graded, Graded]]:
        """(baseline, candidate), in order."""
        rounds = sorted(
            each for lane, each in self.repeats if lane == "baseline" and ("candidate", each) in self.repeats
        )
        return [(self.repeats["baseline", each], self.repeats["candidate", each]) for each in rounds]


def draw_of(trial: Graded) -> str | None:
    return None if trial.grade.off_record else trial.grade.draw


def same_replies(old: Graded, new: Graded) -> bool:
    return draw_of(old) is not None and draw_of(old) == draw_of(new)


def shared_nothing(old: Graded, new: Graded) -> bool:
    """Each paid for all its calls, so the two are as independent as they would be without sharing."""
    own = (trial.grade.paid >= trial.grade.metrics.get("model_calls", 1) for trial in (old, new))
    return all(own) and not same_replies(old, new)
