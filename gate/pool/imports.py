"""The imports of one side: one for each round.

Trials that fork from one import share whatever it drew, from the order of its sets to a random choice of prompt. They
are then one observation many times over, and the verdict's tests need a case's trials to be independent.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from gate.pool.slot import Slot
from gate.pool.worker import Worker
from gate.worker.folders import changed_files

MOST_IDLE = 2


class Import:
    """A worker and its slots."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.idle: list[Slot] = []
        self.slots: set[Slot] = set()
        self.trials = 0  # that are under way, or waiting for it

    def close_slots(self) -> None:
        for slot in self.slots:
            slot.close()


class Imports:
    def __init__(self, first: Worker) -> None:
        self._first = Import(first)
        self._later: dict[int, tuple[Import, asyncio.Task[bool]]] = {}
        agent = first.plan.agent
        # A command, or a server that serves one trial, starts anew anyway.
        self._repeats = bool(
            agent and (agent.python or (agent.isolation == "shared" and agent.http and agent.http.start))
        )

    @contextlib.asynccontextmanager
    async def of_round(self, round: int) -> AsyncIterator[Import]:
        if round and round not in self._later and self._can_repeat():
            self._close_idle()
            new = Import(self._first.worker.another(round))
            self._later[round] = new, asyncio.create_task(self._load(new.worker))
        if round not in self._later:
            yield self._first
            return
        own, loaded = self._later[round]
        own.trials += 1
        try:
            yield own if await loaded else self._first
        finally:
            own.trials -= 1

    def close(self) -> None:
        self._first.close_slots()
        for round in list(self._later):
            self._close(round)

    async def _load(self, worker: Worker) -> bool:
        await asyncio.to_thread(worker.load_like, self._first.worker)
        return self._can_repeat()

    def _can_repeat(self) -> bool:
        """Not once files beside the code have changed: an import could read a trial's, or rewrite them under one."""
        first = self._first.worker
        self._repeats = self._repeats and not any(changed_files(str(first.plan.export), first.started_ns))
        return self._repeats

    def _close_idle(self) -> None:
        for round in [round for round, (each, _) in self._later.items() if not each.trials][:-MOST_IDLE]:
            self._close(round)

    def _close(self, round: int) -> None:
        done, _ = self._later.pop(round)
        done.close_slots()
        done.worker.close()
