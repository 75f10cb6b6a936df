"""From prepared sides to a decision: reuse the trials we have, run those that the verdict wants, and decide."""

import gc
import os
import shlex
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from gate.grade.version import grading_version
from gate.masking.redact import SECRET_NAME
from gate.model.base import Lane
from gate.model.comparison import ChangedFile, Past, TrialRequest
from gate.model.decision import Decision
from gate.model.grades import Graded, StoredTrial
from gate.model.judging import JudgeStatus
from gate.model.problems import GateError
from gate.model.sharing import SharingSummary
from gate.pipeline.grader import Grader
from gate.pipeline.interrupts import Interrupts
from gate.pipeline.options import ListReviews, ModelChanged, RunOptions, is_same
from gate.pipeline.progress import Progress
from gate.pipeline.sides.prepare import Prepared
from gate.pipeline.sides.side import Side
from gate.pipeline.trials.base_sandbox import BaseSandbox
from gate.pipeline.trials.execution import After, Execution, Track
from gate.pipeline.trials.reuse import Reuse, rounds_used_before
from gate.pipeline.trials.trend import SlideWatch
from gate.pool.pool import Pool
from gate.pool.slot import allow_open_files
from gate.store.cache import TrialCache
from gate.store.files import cache_dir
from gate.store.folder import RunFolder
from gate.verdict.comparison import Comparison, settle
from gate.verdict.history import MOST_ROUNDS
from gate.verdict.waivers import in_force


class Trials:
    def __init__(
        self, prepared: Prepared, options: RunOptions, folder: RunFolder, release: Path | None, progress: Progress
    ) -> None:
        self._prepared, self._options, self._folder, self._release = prepared, options, folder, release
        self._now = datetime.now(UTC)
        suite, plan = prepared.suite, prepared.plan
        cases = [version.case for version in (*plan.candidate.values(), *plan.base.values())]
        sharing, replies = prepared.sharing, prepared.replies
        keyless = bool(sharing and sharing.keyless)
        self._grader = Grader(suite, cases, prepared.rules_folder, folder, "fresh", replies, from_record=keyless)
        self.user = self._grader.user
        self._has_users = any(case.user_answers for case in cases)
        self._tracks = self._make_tracks()
        past = self._read_past() if sharing and not release else None
        self._took_s = {case: replies.longest_s(case, min(on)) for case, on in past.on_record.items()} if past else {}
        self._rounds_used = past.rounds_used if past else 0
        for track in self._tracks.values() if past and past.rounds_used else ():
            # The rounds that the default branch adds to the history are old to every run that compares.
            track.pool.imports.old_rounds = max(self._rounds_used, MOST_ROUNDS * bool(past and past.grows))
        self._waived = in_force(suite.waivers, suite.policy, self._now.date())
        sets_trials = "trials" in (prepared.base_side or prepared.candidate).layout.config.model_fields_set
        self._execution = Execution(
            plan,
            self._tracks,
            self._grader,
            progress,
            suite.config.concurrency,
            self._make_base_sandbox(),
            sharing,
            folder,
            past.rounds_used if past else None,
        )
        self._comparison = Comparison(
            plan.cases,
            suite.policy,
            1 if options.live else suite.config.trials if sets_trials else None,
            baseline=bool(prepared.baseline or release),
            runnable=[] if options.live else list(self._tracks),
            shard=options.shard,
            waived=self._waived,
            past=past,
            empty_keys=_empty_keys(prepared.candidate.layout.agent.env),
        )
        self._reuse = Reuse(plan, self._execution.key_of)
        self._watch = SlideWatch(prepared, self._comparison, self._execution, partial(self._track, cached=False))
        self.interrupted = False
        self.judge: JudgeStatus | None = None

    def reuse(self) -> None:
        out, reuse = self._folder.path, self._reuse
        # The folder's own trials go first, so that they keep the rounds under which they are stored.
        for folder in sorted(self._options.resume, key=lambda folder: not is_same(folder, out)):
            self._add(reuse.resumed(folder), store=not is_same(folder, out))
            self._add(reuse.set_aside(folder))
        if self._release:
            self._add(reuse.released(self._release))

    def run(self, interrupts: Interrupts) -> list[str]:
        """Returns why the run was cut short, if it was."""

        async def work() -> None:
            try:
                if self._options.live:  # real effects are not repeated, however doubtful the result
                    once = [TrialRequest(case.id, "candidate", 0) for case in self._prepared.plan.cases]
                    for graded in await self._execution.run_batch(once):
                        self._comparison.add(graded)
                else:
                    await self._settle()
            finally:
                self._execution.close()

        allow_open_files()
        gc.freeze()  # the suite lives to the end, so looking through it for garbage is wasted
        try:
            interrupts.run(work())
        except (KeyboardInterrupt, GateError, OSError) as error:
            for graded in self._execution.finished:
                self._comparison.add(graded)
            if isinstance(error, KeyboardInterrupt):
                self.interrupted = True
                folder = shlex.quote(str(self._folder.path))
                return [f"The run was interrupted. Its finished trials are kept: add `--resume {folder}`."]
            if (sharing := self._prepared.sharing) and sharing.versions.change and not self._options.model_change:
                raise ModelChanged(sharing.versions.change) from None
            return [str(error)]
        finally:
            interrupts.disarm()
            self._prepared.replies.save(self._folder.path)
        return []

    def sharing_summary(self) -> SharingSummary | None:
        gateway, resumed = self._prepared.candidate.gateway, self._options.resume
        no_key = gateway.sharing.lacking if gateway.sharing else set()
        return self._execution.log.summary(gateway.paid, no_key, resumed, self._folder.redactor)

    def decide(self, errors: list[str], list_reviews: ListReviews, changed: list[ChangedFile]) -> Decision:
        suite = self._prepared.suite
        self.judge = self._grader.judge_status()
        errors = [*errors, *(self.user.errors.values() if self.user else ())]
        decision = self._comparison.decide(
            waivers=suite.waivers,
            today=self._now.date(),
            suite_changes=self._prepared.changes,
            changed_files=changed,
            judge=self.judge,
            open_reviews=list_reviews(suite) if suite.policy.require_empty_review_queue else None,
            errors=errors,
            earlier=self._watch.findings,
        )
        if change := self._options.model_change:
            decision.notes.append(f"{change}, so the run began again without the cached replies.")
        if self.interrupted:
            decision.verdict, decision.would_be = "error", None
        return decision

    async def _settle(self) -> None:
        prepared, comparison, run_batch = self._prepared, self._comparison, self._run_batch
        if history := comparison.history_wanted():
            from gate.pipeline.trials.opening import Opening

            cache = self._tracks[history[0].lane].history
            opening = Opening(comparison, history, cache, self._execution.key_of, prepared.replies)
            await run_batch(opening.first, opening.after)
        if (track := self._tracks.get("baseline")) and track.cache:
            cached = (each for each in track.cache.trials() if not comparison.has_history(each.trial.case))
            self._add(self._reuse.cached(cached, prepared.suite.config.trials))
        await settle(comparison, run_batch)
        if self._options.shard or comparison.wanted():
            return
        if self._release:
            await self._watch.against_release(self._release)
        elif self._keeps_history and not (self._options.cases or self._options.tags):
            await self._watch.against_best(self._waived)
        elif track and track.cache:
            self._watch.mention(self._waived)
        await settle(comparison, run_batch)  # the candidate may have had more trials

    async def _run_batch(self, requests: list[TrialRequest], after: After | None = None) -> list[Graded]:
        """The cases that took longest on record go first, so that few places stand idle at the end."""
        if took_s := self._took_s:
            old = self._rounds_used - 1  # a new round's trials stay together, as they have an import of their own
            requests = sorted(requests, key=lambda each: (max(each.round, old), -took_s.get(each.case, 0)))
        return await self._execution.run_batch(requests, after)

    @property
    def _keeps_history(self) -> bool:
        """Whether it is a clean revision that is judged alone, as on a push to the default branch."""
        return bool(self._tracks["candidate"].cache) and not self._release and not self._prepared.base_side

    def _read_past(self) -> Past:
        plan, replies = self._prepared.plan, self._prepared.replies
        on_record = {case.id: rounds for case in plan.cases if (rounds := replies.rounds_on_record(case.id))}
        used = max((max(rounds) + 1 for rounds in on_record.values()), default=0)
        grows = self._keeps_history and not (self._prepared.sharing and self._prepared.sharing.keyless)
        return Past(min([used, *rounds_used_before(self._options.resume)]), on_record, grows)

    def _add(self, trials: Iterable[StoredTrial], store: bool = True) -> None:
        for stored in trials:
            if self._comparison.add(stored.graded()) and store:
                self._folder.add(stored)

    def _make_tracks(self) -> dict[Lane, Track]:
        candidate, baseline = self._prepared.candidate, self._prepared.baseline
        if baseline:
            theirs = self._prepared.workspace.threads.submit(self._track, baseline, cached=True)  # each may import
            ours = self._track(candidate, cached=False)
            return {"candidate": ours, "baseline": theirs.result(), "on-base": ours}
        # A clean revision judged alone, as on a push to the default branch, is a later run's baseline.
        ours = self._track(candidate, cached=bool(candidate.export.commit) and not candidate.export.dirty)
        if self._prepared.plan.base:  # the base's agent does not load, but its cases still hold
            return {"candidate": ours, "on-base": replace(ours, cache=None)}
        return {"candidate": ours}

    def _make_base_sandbox(self) -> BaseSandbox | None:
        side = self._prepared.base_sandbox
        if not side:
            return None
        ours, theirs = self._tracks["candidate"], self._tracks.get("baseline") or self._track(side, cached=False)
        return BaseSandbox(theirs.pool, theirs.tools, ours.pool, ours.tools)

    def _track(self, side: Side, cached: bool) -> Track:
        suite, plan = self._prepared.suite, self._prepared.plan
        # Each side has its own, or a change could hide a break by making the baseline fail too.
        own = side.layout.config
        config = suite.config.model_copy(update={"timeout_s": own.timeout_s, "step_cap": own.step_cap})
        pool = Pool(side.worker, side.manifest, side.suite.tools, config, self._now)
        if self._has_users:
            pool.expect_users(self.user.play if self.user else None)
        pool.prepare(version.fixture for version in (*plan.candidate.values(), *plan.base.values()) if version.fixture)
        key = side.key(config)
        max_age = self._prepared.replies.trusted_age(timedelta(days=suite.policy.cache_max_age_days))
        if not (cached and self._options.cache and max_age):
            return Track(pool, side.suite.tools, key)
        name = f"{key}-{grading_version()}"
        cache, history = (TrialCache(cache_dir(), each, max_age) for each in (name, f"{name}-history"))
        return Track(pool, side.suite.tools, key, cache, history)


def _empty_keys(passed_on: Iterable[str]) -> list[str]:
    return [name for name in passed_on if "=" not in name and SECRET_NAME.search(name) and not os.environ.get(name)]
