"""Holds a run against the approved release, or the default branch's best recent revision, where it looks worse."""

import asyncio
import os
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gate.checkout.git import Git
from gate.checkout.project import Project
from gate.model.decision import Finding
from gate.model.problems import GateError, Problem
from gate.model.trend import Revision, Scores
from gate.pipeline.sides.prepare import Prepared
from gate.pipeline.sides.side import Side
from gate.pipeline.trials.execution import Execution, Track
from gate.store.cache import TrendFile
from gate.store.files import cache_dir
from gate.store.folder import RunFolder
from gate.verdict import slide
from gate.verdict.comparison import Comparison, settle

OLDEST = timedelta(days=90)


class SlideWatch:
    def __init__(
        self, prepared: Prepared, comparison: Comparison, execution: Execution, track_of: Callable[[Side], Track]
    ) -> None:
        self._prepared, self._comparison, self._execution, self._track_of = prepared, comparison, execution, track_of
        self._project, self._policy = prepared.workspace.project, prepared.suite.policy
        self._keys = {case: version.key for case, version in prepared.plan.candidate.items()}
        repository = os.environ.get("GITHUB_REPOSITORY") or str(self._project.root)  # a runner's folder may vary
        self._file = TrendFile(cache_dir(), repository, self._project.config_path)
        self.findings: list[Finding] = []

    def mention(self, waived: Collection[str]) -> None:
        """For a change: what the default branch's last run found."""
        for last in slide.still_counting(self._file.read(), waived)[-1:]:
            if last.slide:
                message = f"On the default branch, at {last.commit[:7]}: {last.slide.message}"
                update = {"message": message, "severity": "warn", "blocking": False, "origin": "inherited"}
                self.findings.append(last.slide.model_copy(update=update))

    async def against_release(self, folder: Path) -> None:
        side = RunFolder(folder).read_release().run.candidate
        explained = self._comparison.cases_with_blocks()
        then: Scores = {}
        trials = self._comparison.trials("baseline")
        slide.add_scores(then, ((self._keys[each.case], each) for each in trials if each.case not in explained))
        if side and side.commit and slide.is_in_doubt(then, self._scores(), self._policy, release=True):
            what = "the approved release"
            if side.uncommitted_changes:
                self._leave_unconfirmed(side.commit, then, what, "it had uncommitted changes")
            else:
                await self._rematch(side.commit, then, what, release=True)

    async def against_best(self, waived: Collection[str]) -> None:
        """Does nothing unless this is a commit of the default branch."""
        project, now = self._project, datetime.now(UTC)
        if not project.head or not _is_on_default_branch(project):
            return
        revisions = [each for each in slide.still_counting(self._file.read(), waived) if now - each.at < OLDEST]
        ancestors = set(Git(project.root).records("log", "-z", "--format=%H", "-10000", project.head)) - {project.head}
        best = slide.best_of([each for each in revisions if each.commit in ancestors], self._scores())
        if best and slide.is_in_doubt(best.scores, self._scores(), self._policy, release=False):
            await self._rematch(best.commit, best.scores, "the best recent revision", release=False)
        newest = Revision(commit=project.head, at=now, scores=self._scores())
        for finding in self.findings:
            if best and finding.severity == "block":
                newest.slide, newest.since = finding, best.commit
        self._file.write(slide.with_revision(revisions, newest, best))

    def _scores(self) -> Scores:
        return slide.scores_of(self._keys, self._comparison)

    async def _rematch(self, commit: str, then: Scores, what: str, *, release: bool) -> None:
        try:
            self._execution.add_baseline(await asyncio.to_thread(self._load, commit))
        except GateError as error:
            self._leave_unconfirmed(commit, then, what, error.problems[0].message.splitlines()[0])
            return
        rematch = slide.Rematch(self._keys, then, self._comparison, release=release)
        await settle(rematch, self._execution.run_batch)
        self.findings += filter(None, [rematch.finding(commit, what)])

    def _leave_unconfirmed(self, commit: str, then: Scores, what: str, why: str) -> None:
        self.findings.append(slide.unconfirmed(commit, what, why, self._keys, then, self._comparison))

    def _load(self, commit: str) -> Track:
        revision = self._prepared.earlier_revision(commit)
        if not revision.runs:
            raise GateError(Problem("its agent does not load", ""))
        return self._track_of(revision.side)


def _is_on_default_branch(project: Project) -> bool:
    try:
        return project.default_baseline() == project.head
    except GateError:
        return False
