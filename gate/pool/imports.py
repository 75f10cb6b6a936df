"""The imports of one side: one for each round that can be evidence.

Trials that fork from one import share whatever it drew, from the order of its sets to a random choice of prompt. They
are then one observation many times over, and the verdict's tests need a case's trials to be independent. No test rests
on a round that an earlier run used, so those rounds take turns on the imports of the first ones.
"""

import asyncio
import contextlib
import os
import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gate.pool.slot import Slot
from gate.pool.worker import COPY, Worker
from gate.worker.folders import changed_files

MOST_IDLE, MOST_KEPT = 2, 12
AHEAD = 3


class Import:
    """A worker and its slots."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.idle: list[Slot] = []
        self.slots: dict[Slot, set[str]] = {}  # each with the cases that may have left something in its process

    def take_idle(self, case: str) -> Slot | None:
        """One in which the trial cannot find what an earlier trial of its case left."""
        for place in reversed(range(len(self.idle))):
            if case not in self.slots[self.idle[place]]:
                return self.idle.pop(place)
        return None

    def discard(self, slot: Slot) -> None:
        slot.close()
        self.slots.pop(slot, None)
        if slot.room:
            self.worker.vacate(slot.room)

    def close_slots(self) -> None:
        self.idle.clear()
        for slot in list(self.slots):
            self.discard(slot)


class LaterImport:
    """Loads in a thread from the start, and can be closed at any point."""

    def __init__(self, first: Worker, round: int) -> None:
        self.trials = 0  # that are under way, or waiting for it
        self.used = False
        self._first, self._round = first, round
        self._import: Import | None = None
        self._copy: Path | None = None
        self._closed, self._lock = False, threading.Lock()
        thread = ThreadPoolExecutor(1)  # the loop's own few would all be waiting for imports
        self.loaded = asyncio.wrap_future(thread.submit(self._load))
        thread.shutdown(wait=False)
        self.loaded.add_done_callback(lambda task: task.cancelled() or task.exception())  # no trial may come to ask

    @property
    def is_spoilt(self) -> bool:
        """It was started ahead, and trials have since changed the files that it runs from."""
        return self.loaded.done() and not self._copy and _has_written(self._first)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._import:
                self._import.close_slots()
                self._import.worker.close()
            if self._copy:
                self._first.remove_copy(self._copy)

    def _load(self) -> Import:
        """Once files beside the code have changed, an import there could read a trial's, or rewrite them under one."""
        export = self._first.plan.export
        if not _has_written(self._first):
            loaded = self._start(None)
            if not _has_written(self._first):
                return loaded
        return self._start(Path(f"{export}{COPY}{os.urandom(4).hex()}"))

    def _start(self, copy: Path | None) -> Import:
        with self._lock:
            if self._closed:
                raise EOFError("the import is no longer wanted")
            if self._import:
                self._import.worker.close()
            self._copy = copy
            self._import = started = Import(self._first.another(self._round, copy))
        started.worker.load_like(self._first)
        return started


class Imports:
    def __init__(self, first: Worker, usual_rounds: int) -> None:
        self._first, self._usual_rounds = Import(first), usual_rounds
        self._later: dict[int, LaterImport] = {}
        self._newest = 0
        self.old_rounds = 0  # no test rests on a round below this
        self._homes: dict[int, int] = {}  # for each old round, the round in whose worker it runs
        agent = first.plan.agent
        self._forks = bool(agent and agent.python)
        # A command, or a server that serves one trial, starts anew anyway.
        self._repeats = bool(
            agent and (agent.python or (agent.isolation == "shared" and agent.http and agent.http.start))
        )

    def seed_of(self, round: int) -> int:
        """The round whose order of sets this one has, and whose replies its import gets."""
        return round % self._usual_rounds if round < self.old_rounds else round

    def expect(self, round: int) -> None:
        """Starts the import of one of the first rounds, so that its trials need not wait for it."""
        if self._repeats and 0 < (round := self.seed_of(round)) < min(self._usual_rounds, AHEAD):
            self._start(round)

    @contextlib.asynccontextmanager
    async def of_round(self, round: int) -> AsyncIterator[Import]:
        if not self._repeats or not (round := self._home_of(round)):
            yield self._first
            return
        own = self._start(round)
        if not own.used and own.is_spoilt:
            self._later.pop(round).close()
            own = self._start(round)
        own.trials += 1
        if not own.used:
            own.used = True
            self._close_idle()
            self._look_ahead(round)
        try:
            yield await asyncio.shield(own.loaded)
        finally:
            own.trials -= 1

    def close(self) -> None:
        self._first.close_slots()
        while self._later:
            self._later.popitem()[1].close()

    def _home_of(self, round: int) -> int:
        """A round needs a worker of its own where its case could have left something in a server or a file."""
        if (seed := self.seed_of(round)) != round and round not in self._homes:
            self._homes[round] = seed if self._forks and not _has_written(self._first.worker) else round
        return round if seed == round else self._homes[round]

    def _start(self, round: int) -> LaterImport:
        if round not in self._later:
            self._later[round] = LaterImport(self._first.worker, self.seed_of(round))
        return self._later[round]

    def _look_ahead(self, round: int) -> None:
        """A doubt asks for its rounds one by one, and would wait for each import in turn."""
        if round > max(self.old_rounds + self._usual_rounds, self._newest):
            self._newest = round
            for coming in range(round + 1, round + 1 + AHEAD):
                self._start(coming)

    def _close_idle(self) -> None:
        """The history's rounds come case by case, so their imports stay."""
        kept = min(self.old_rounds, MOST_KEPT)
        idle = [round for round, each in self._later.items() if round >= kept and each.used and not each.trials]
        for round in idle[:-MOST_IDLE]:
            self._later.pop(round).close()


def _has_written(first: Worker) -> bool:
    """Whether the agent has, beside its code."""
    return any(changed_files(str(first.plan.export), first.started_ns))
