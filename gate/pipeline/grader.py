"""What becomes of a trial once it has run, here or elsewhere: it is judged, graded and stored."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TypeVar

from gate.gateway.share import Share
from gate.grade.trial import grade_trial
from gate.masking.redact import Redactor
from gate.model.base import Json
from gate.model.case import Case
from gate.model.config import Config
from gate.model.evidence import Trial
from gate.model.grades import Grade, Origin, StoredTrial
from gate.model.judging import JudgeStatus, needs_judge
from gate.model.pricing import add_prices
from gate.model.problems import GateError
from gate.model.suite import Suite
from gate.model.tools import Tool
from gate.pipeline.interrupts import Interrupts
from gate.pipeline.regrade import is_masked, unmasked, without_guesses
from gate.pool.model_calls import blame_provider
from gate.store.files import cache_dir
from gate.store.folder import RunFolder
from gate.store.replies import Replies

JUDGED_AT_ONCE = 64

Run = TypeVar("Run")
Judged = TypeVar("Judged")


def import_judges(suite: Suite) -> None:
    """Ahead of a `Grader`, where a case is sure to need them. They take as long to import as most agents."""
    if any(case.user and case.user.goal for case in suite.cases):
        import_module("openai")
    config = suite.config.judge
    if judged := [case for case in suite.cases if needs_judge(case, config)]:
        from gate.judges.criteria import criteria_for
        from gate.judges.metrics import metric_classes

        if any(criteria_for(case, config) for case in judged):
            metric_classes()


class BaseGrader:
    """What is the same wherever trials end up: `Grader` stores them in a run folder, and the monitor in its history."""

    def __init__(
        self,
        config: Config,
        cases: Sequence[Case] | None,
        rules: Path,
        redactor: Redactor,
        origin: Origin,
        scores: Replies | None = None,
        *,
        from_record: bool = False,
    ) -> None:
        """`cases` holds every version of a case that may be graded, and is None for production.

        `rules` is the folder of the calibration, and `scores` where the judge's are kept, if not in the usual cache.
        """
        self._config, self._origin = config, origin
        self.judges = None
        # Any recorded run may turn out to be a conversation, whose wording the judge is to read.
        always = cases is None or (origin == "recorded" and cases)
        if (config.judge and always) or any(needs_judge(case, config.judge) for case in cases or ()):
            from gate.judges.runner import Judges  # slow to import, and most suites need none

            redactor = redactor.for_production() if origin == "recorded" else redactor
            self.judges = Judges(config.judge, rules, scores or Replies(cache_dir()), redactor, config.prices)
            self.judges.prepare(cases, from_record=from_record)

    def grade_without_case(self, trial: Trial, tools: Mapping[str, Tool]) -> Grade:
        self._complete(trial, tools)
        return grade_trial(trial, None, tools)

    def _complete(self, trial: Trial, tools: Mapping[str, Tool]) -> None:
        """Fills in what a recording leaves to the suite."""
        add_prices(trial, self._config.prices)
        if "state" not in trial.observed:
            from gate.traces.building.outcomes import settle_outcomes

            settle_outcomes(trial.calls, tools)

    def judge_and_store(
        self,
        batches: Iterable[list[Run]],
        judge: Callable[[Run], Awaitable[Judged]],
        store: Callable[[list[Judged]], None],
        interrupts: Interrupts,
    ) -> None:
        """Recorded runs are not held: a batch is judged at once, and stored whole or not at all."""

        async def take(batch: list[Run]) -> None:
            store(await asyncio.gather(*map(judge, batch)))

        for batch in batches:
            interrupts.run(take(batch))


class Grader(BaseGrader):
    def __init__(
        self,
        suite: Suite,
        cases: Sequence[Case],
        rules: Path,
        folder: RunFolder,
        origin: Origin,
        scores: Replies | None = None,
        *,
        from_record: bool = False,
    ) -> None:
        super().__init__(suite.config, cases, rules, folder.redactor, origin, scores, from_record=from_record)
        self._suite, self._folder = suite, folder
        self.user = None
        if origin == "fresh" and any(case.user and case.user.goal for case in cases):
            from gate.judges.user import SimulatedUser

            self.user = SimulatedUser(suite.config, folder.redactor, from_record=from_record)

    async def grade(
        self, trial: Trial, case: Case, tools: Mapping[str, Tool], state: Json, share: Share | None = None
    ) -> Grade:
        if self._origin == "recorded":
            self._complete(trial, tools)
        alike = share.alike if share else str
        judged, passes = await self.judges.judge(trial, case, tools, alike) if self.judges else (None, [])
        if self._origin == "recorded" and is_masked(trial):
            whole, redactor = unmasked(trial, case, state, self._folder.redactor)
            grade = grade_trial(whole, case, tools, state, judged, passes)
            return redactor.grade(without_guesses(grade, whole, [*passes, *(check.name for check in judged or ())]))
        grade = grade_trial(trial, case, tools, state, judged, passes)
        if self._origin == "fresh" and grade.outcome == "incorrect" and blame_provider(trial, went_wrong=True):
            grade = grade_trial(trial, case, tools, state, judged, passes)
        if self.user and case.user and case.user.goal and await self.user.sets_aside(trial, case, grade, share):
            return grade_trial(trial, case, tools, state, judged, passes)
        return grade

    def store(self, trial: Trial, grade: Grade, key: str) -> StoredTrial:
        """Returns the trial as it was written, masked."""
        return self._folder.add(StoredTrial(key=key, origin=self._origin, trial=trial, grade=grade))

    @property
    def no_key(self) -> GateError | None:
        """Whether the judge or the simulated user needed a key that the run lacks."""
        return next((each.no_key for each in (self.judges, self.user) if each and each.no_key), None)

    def judge_status(self) -> JudgeStatus | None:
        return self.judges.status(self._suite.cases) if self.judges else None
