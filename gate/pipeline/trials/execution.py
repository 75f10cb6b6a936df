"""Runs the trials that the verdict asks for, grades them and stores them."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from gate.gateway.share import Share
from gate.gateway.sharing import Sharing
from gate.grade.prose import words_of
from gate.model.base import Lane, digest
from gate.model.comparison import TrialRequest
from gate.model.evidence import Trial
from gate.model.grades import Graded, StoredTrial
from gate.model.judging import UNSCORED
from gate.model.problems import GateError, Problem
from gate.model.tools import Tool
from gate.pipeline.grader import Grader
from gate.pipeline.plan import Plan, Version
from gate.pipeline.progress import Progress
from gate.pipeline.trials.base_sandbox import BaseSandbox
from gate.pipeline.trials.outage import ProviderWatch
from gate.pipeline.trials.queue import TrialQueue
from gate.pipeline.trials.sharing_log import SharingLog
from gate.pool.pool import Pool
from gate.store.cache import TrialCache
from gate.store.folder import RunFolder
from gate.worker.failures import UNBOUNDED

QUICK_TRIAL_S = 0.03

After = Callable[[Graded], Sequence[TrialRequest]]


@dataclass
class Track:
    """What runs and grades one lane."""

    pool: Pool
    tools: Mapping[str, Tool]
    key: str
    cache: TrialCache | None = None
    history: TrialCache | None = None
    is_stored: bool = True  # in the run folder


class Execution:
    def __init__(
        self,
        plan: Plan,
        tracks: Mapping[Lane, Track],
        grader: Grader,
        progress: Progress,
        concurrency: int,
        base_sandbox: BaseSandbox | None,
        sharing: Sharing | None,
        folder: RunFolder,
        rounds_used: int | None,
    ) -> None:
        """`base_sandbox` is given where the change has touched the sandbox."""
        self._plan, self._tracks, self._grader, self._progress = plan, dict(tracks), grader, progress
        self._folder, self._rounds_used = folder, rounds_used
        self._concurrency, self._base_sandbox = concurrency, base_sandbox
        self._provider = ProviderWatch(len(plan.cases))
        self._sharing, self.log = sharing, SharingLog()
        self._unbounded: GateError | None = None  # another trial in its place would only hide it
        # Of the batch under way:
        self.finished: list[Graded] = []
        self._queue = TrialQueue()
        self._regraded: set[TrialRequest] = set()
        self._after: After | None = None

    def key_of(self, case: str, lane: Lane) -> str | None:
        track, version = self._tracks.get(lane), self._plan.version(case, lane)
        return f"{track.key}-{version.key}" if track and version else None

    def add_baseline(self, track: Track) -> None:
        """An earlier revision, for a run that has no baseline of its own to run."""
        self._tracks["baseline"] = replace(track, is_stored=False)
        self._tracks["candidate"].pool.imports.old_rounds = self._rounds_used or 0  # the others may now be evidence

    async def run_batch(self, requests: Sequence[TrialRequest], after: After | None = None) -> list[Graded]:
        """`after` is told of each trial as it ends, and the trials that it returns join the batch."""
        self._queue, self._regraded, self._after = TrialQueue(), set(), after
        self._progress.planned(self._enqueue(requests, by_round=False))
        try:
            async with asyncio.TaskGroup() as tasks:
                await self._staff(tasks)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        if halt := self._halt:  # the trials under way have ended, so that none of their writes is lost
            raise halt
        finished, self.finished = self.finished, []
        return finished

    def close(self) -> None:
        if self._base_sandbox and all(each.pool is not self._base_sandbox.pool for each in self._tracks.values()):
            self._base_sandbox.pool.close()
        for track in self._tracks.values():
            track.pool.close()
            for cache in filter(None, (track.cache, track.history)):
                cache.close()

    @property
    def _no_key(self) -> GateError | None:
        """Other rounds may not stand in for one that is off record, since they would be chosen by its path."""
        return (self._sharing and self._sharing.no_key) or self._grader.no_key

    @property
    def _halt(self) -> GateError | None:
        if self._sharing and (change := self._sharing.versions.change):
            return GateError(Problem(change, "run with --no-cache"))
        return self._no_key or self._unbounded or self._provider.outage

    def _enqueue(self, requests: Sequence[TrialRequest], *, by_round: bool) -> int:
        asked = set(requests) if self._plan.base else set()
        regraded = {request for request in asked if request.lane == "on-base" and self._can_regrade(request, asked)}
        pending = [request for request in requests if request not in regraded] if regraded else requests
        self._regraded |= regraded
        for lane, round in {(request.lane, request.round) for request in pending}:
            self._tracks[lane].pool.imports.expect(round)
        self._queue.add(pending, by_round=by_round)
        return len(pending)

    async def _staff(self, tasks: asyncio.TaskGroup) -> None:
        """Adds slots while trials wait on something. Trials that only compute gain nothing from more than the cores."""
        places = min(self._concurrency, 2 * (os.cpu_count() or 1))
        working: set[asyncio.Task[None]] = set()
        while working or (self._queue and not self._halt):
            wanted = 0 if self._halt else min(places - len(working), len(self._queue))
            working |= {tasks.create_task(self._work()) for _ in range(wanted)}
            before, may_grow = len(self.finished), self._after or (self._queue and places < self._concurrency)
            _, working = await asyncio.wait(working, timeout=QUICK_TRIAL_S if may_grow else None)
            if len(working) == places and len(self.finished) - before < places / 2:
                places = min(self._concurrency, 4 * places)

    def _can_regrade(self, request: TrialRequest, asked: set[TrialRequest]) -> bool:
        if request._replace(lane="candidate") not in asked:
            return False
        return self._plan.base[request.case].looks_like(self._plan.candidate[request.case])

    async def _work(self) -> None:
        regraded = self._regraded
        for request in self._queue:
            case, lane, round, replies_of = request
            version = self._plan.version(case, lane)
            assert version
            probing = self._provider.has_failed and await self._provider.back_off(case, lane)
            if self._halt:
                return
            pool = self._tracks[lane].pool
            share = pool.share(case, round, replies_of)
            trial = await pool.run(version.case, version.fixture, lane, round, share=share)
            self.log.add(trial, share)
            if trial.ending == "harness-error" and trial.error and trial.error.startswith(UNBOUNDED):
                message, _, cure = trial.error.rpartition("; ")
                self._unbounded = GateError(Problem(message, cure))
            self._progress.finished(await self._keep(trial, version, share))
            if regraded and lane == "candidate" and request._replace(lane="on-base") in regraded:
                await self._keep(trial.model_copy(update={"lane": "on-base"}), self._plan.base[case], share, pays=False)
            if replies_of is None:
                self._provider.saw(trial, probing)

    async def _keep(self, trial: Trial, version: Version, share: Share | None, *, pays: bool = True) -> Graded:
        track, (case, fixture, key) = self._tracks[trial.lane], version
        paid = [
            call
            for call in trial.model_calls
            if pays and not call.shared and not call.error and not (share and share.free)
        ]
        if trial.lane == "on-base" and self._base_sandbox:
            trial = await self._base_sandbox.view_of(trial, version)
            case = self._base_sandbox.with_new_names(case)
        grade = await self._grader.grade(trial, case, track.tools, track.pool.initial_state(fixture), share)
        grade.paid, grade.paid_usd = len(paid), round(sum(call.cost_usd or 0 for call in paid), 12)
        if share:
            grade.draw = share.draw
            if grade.draw and share.prompts:
                # Its requests are stored nowhere, so with them in the hash nobody can guess at a masked answer.
                requests = sorted(request for request, _ in share.prompts)
                grade.said = digest(*requests, *words_of(share.alike(trial.answer or "")))[:16]
            is_unjudged = grade.outcome == "could-not-execute" and any(
                UNSCORED in each.message for each in grade.checks
            )
            grade.off_record = share.free and bool(share.stopped or is_unjudged)
        stored = StoredTrial(key=f"{track.key}-{key}", rounds_used=self._rounds_used, trial=trial, grade=grade)
        if self._no_key and grade.outcome == "could-not-execute":  # `--resume` has to meet it again
            return stored.graded()
        # The history can be played again for free, so of that only what a finding may point to is kept.
        if track.is_stored and (trial.replies_of != trial.round or grade.outcome == "unsafe"):
            stored = self._folder.add(stored)
        else:
            stored = self._folder.redactor.stored(stored)
        if (
            track.cache
            and trial.replies_of is None
            and (grade.paid or not grade.draw)  # a replay adds no history
            and grade.outcome != "could-not-execute"
            and all(check.status != "error" for check in grade.checks)
        ):
            track.cache.add(stored)
        graded = stored.graded()
        self.finished.append(graded)
        if following := self._after and self._after(graded):
            self._progress.total += self._enqueue(following, by_round=True)
        return graded
