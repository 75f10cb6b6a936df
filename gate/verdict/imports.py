"""Whether a difference between the sides is the code's, and not the luck of an import.

The trials of a round fork from one import, so what that draws can move every case at once. However many cases a round
has, it is a single observation of that.
"""

from collections.abc import Collection, Mapping, Sequence
from math import sqrt
from statistics import fmean, stdev

from gate.verdict.records import CaseRecord
from gate.verdict.rounds import Rounds

FEWEST_IMPORTS = 4


def outlasts_imports(
    rounds: Rounds, differences: Mapping[CaseRecord, Sequence[float]], without: Collection[CaseRecord] = ()
) -> bool:
    """A t-test over the rounds, of a difference that the pooled pairs show. It asks for the rounds that it lacks."""
    if not rounds.review.ledger.can_pair:
        return True
    counted = (each for each in rounds.records if each in differences and each not in without)
    fresh = [differences[each][each.baseline.cached :] for each in counted]
    by_round = [sum(values[turn] for values in fresh if len(values) > turn) for turn in range(rounds.depth)]
    if rounds.depth >= FEWEST_IMPORTS and fmean(by_round) > _bar(rounds.depth) * stdev(by_round) / sqrt(rounds.depth):
        return True
    # Where the policy allows no more rounds, those that there are must agree.
    return not rounds.ask_for_another() and min(by_round) > 0


def _bar(rounds: int) -> float:
    """Near the point that Student's t passes once in 200 times, since the test is repeated after each round."""
    return 2.5 + 10 / (rounds - 1)
