"""What becomes of a trial once it has run, here or elsewhere: it is judged, graded and stored."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from gate.grade.trial import grade_trial
from gate.judges.setup import make_judges
from gate.model.base import Json
from gate.model.case import Case
from gate.model.evidence import Trial
from gate.model.grades import Grade, Origin, StoredTrial
from gate.model.judging import JudgeStatus, needs_judge
from gate.model.suite import Suite
from gate.model.tools import Tool
from gate.pipeline.regrade import is_masked, unmasked, without_guesses
from gate.pool.model_calls import blame_provider
from gate.store.folder import RunFolder


class Grader:
    def __init__(
        self, suite: Suite, cases: Sequence[Case], rules: Path, folder: RunFolder, origin: Origin, *, cache: bool = True
    ) -> None:
        """`cases` holds every version of a case that may be graded, and `rules` is the folder of the calibration."""
        self._suite, self._folder, self._origin = suite, folder, origin
        self._judges = None
        if any(needs_judge(case, suite.config.judge) for case in cases):
            redactor = folder.redactor.for_production() if origin == "recorded" else folder.redactor
            self._judges = make_judges(suite.config, rules, redactor, cases, cache=cache)

    async def grade(self, trial: Trial, case: Case, tools: Mapping[str, Tool], state: Json) -> Grade:
        judged, passes = await self._judges.judge(trial, case, tools) if self._judges else (None, [])
        if self._origin == "recorded" and is_masked(trial):
            whole, redactor = unmasked(trial, case, state, self._folder.redactor)
            grade = grade_trial(whole, case, tools, state, judged, passes)
            return redactor.grade(without_guesses(grade, whole, [*passes, *(check.name for check in judged or ())]))
        grade = grade_trial(trial, case, tools, state, judged, passes)
        if self._origin == "fresh" and grade.outcome == "incorrect" and blame_provider(trial, went_wrong=True):
            return grade_trial(trial, case, tools, state, judged, passes)
        return grade

    def store(self, trial: Trial, grade: Grade, key: str) -> StoredTrial:
        """Returns the trial as it was written, masked."""
        return self._folder.add(StoredTrial(key=key, origin=self._origin, trial=trial, grade=grade))

    def judge_status(self) -> JudgeStatus | None:
        return self._judges.status(self._suite.cases) if self._judges else None
