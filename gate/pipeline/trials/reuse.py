"""Trials we already have: from a run cut short or a shard, from the cache, or from an approved release."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from gate.model.base import Lane
from gate.model.grades import Origin, StoredTrial
from gate.model.problems import GateError, Problem
from gate.pipeline.plan import Plan
from gate.store.folder import RunFolder, earlier_runs

KeyOf = Callable[[str, Lane], str | None]


class Reuse:
    """Gives each trial a round of its own, and takes none twice."""

    def __init__(self, plan: Plan, key_of: KeyOf) -> None:
        self._plan, self._key_of = plan, key_of
        self._rounds: set[tuple[str, Lane, int]] = set()
        self._seen: set[object] = set()
        self._counts: Counter[tuple[str, Lane]] = Counter()

    def resumed(self, folder: Path) -> Iterator[StoredTrial]:
        if not (folder / "trials.jsonl").is_file():
            raise GateError(Problem("there are no trials to resume here", "name a run's --out folder", str(folder)))
        for stored in RunFolder(folder).trials():
            trial = stored.trial
            # The release is read anew, and free trials are played again.
            if trial.case in self._plan.unselected or stored.origin == "release" or trial.replies_of is not None:
                continue
            key = self._key_of(trial.case, trial.lane)
            if stored.key != key:
                same_code = key is None or stored.key.partition("-")[0] == key.partition("-")[0]
                what = "another suite or baseline" if same_code else "other code, settings or dependencies"
                message = f"the {trial.lane}'s trial of {trial.case} comes from {what}"
                raise GateError(Problem(message, "resume only runs of this same change, or run afresh", str(folder)))
            yield from self._resume(stored)

    def set_aside(self, folder: Path) -> Iterator[StoredTrial]:
        """A run that stopped before its first trial does not hide the one before it, as far as that still fits."""
        if RunFolder(folder).has_trials:
            return
        for run in earlier_runs(folder)[-1:]:
            for stored in RunFolder(run).trials():
                if stored.trial.replies_of is None and stored.key == self._key_of(stored.trial.case, stored.trial.lane):
                    yield from self._resume(stored)

    def cached(self, trials: Iterable[StoredTrial], most: int) -> Iterator[StoredTrial]:
        served = {case for case, lane in self._counts if lane == "baseline"}
        for stored in trials:
            case = stored.trial.case
            if (
                case not in served
                and self._counts[case, "baseline"] < most
                and stored.key == self._key_of(case, "baseline")
            ):
                yield from self._take(stored, "baseline", "cache", 0)

    def released(self, folder: Path) -> Iterator[StoredTrial]:
        for stored in RunFolder(folder).trials("candidate"):
            trial = stored.trial
            trial.case = self._plan.renamed.get(trial.case, trial.case)
            if trial.case in self._plan.candidate:
                yield from self._take(stored, "baseline", "release", trial.round)

    def _resume(self, stored: StoredTrial) -> Iterator[StoredTrial]:
        origin: Origin = "cache" if stored.origin == "cache" else "resumed"
        return self._take(stored, stored.trial.lane, origin, stored.trial.round)

    def _take(self, stored: StoredTrial, lane: Lane, origin: Origin, round: int) -> Iterator[StoredTrial]:
        trial = stored.trial
        identity = (trial.case, lane, trial.started_at, trial.latency_s)
        if identity in self._seen:
            return
        self._seen.add(identity)
        while (trial.case, lane, round) in self._rounds:
            round += 1
        self._rounds.add((trial.case, lane, round))
        self._counts[trial.case, lane] += 1
        trial.lane, trial.round, stored.origin = lane, round, origin
        yield stored


def rounds_used_before(folders: Iterable[Path]) -> Iterator[int]:
    """When each of these runs began. What they used themselves is this run's own, and so still new."""
    for folder in folders:
        known = (stored.rounds_used for stored in RunFolder(folder).trials() if stored.origin != "cache")
        yield from islice((each for each in known if each is not None), 1)
