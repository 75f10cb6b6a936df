"""Runs a suite's judges: concurrently, on redacted evidence, and once for equal content.

A judge only adds checks to a trial, so it can fail one and never rescue one. Whatever keeps it from giving a
score is a check with the status `error`.
"""

import asyncio
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from gate.grade.never.leak import RULE as LEAK
from gate.judges.calibration import calibration_status
from gate.judges.client import JudgeClient, JudgeError, key_variable
from gate.judges.criteria import (
    TOOL_CORRECTNESS,
    Criterion,
    criteria_for,
    lists_calls,
    model_criteria,
    production_criteria,
    wording_criteria,
)
from gate.judges.evidence import Evidence, evidence_for
from gate.judges.metrics import build_metric, measure, metric_classes
from gate.masking.redact import Redactor
from gate.model.base import Model
from gate.model.case import Case
from gate.model.config import Price
from gate.model.evidence import Trial
from gate.model.excerpts import REWORDED, is_prose
from gate.model.grades import Check
from gate.model.judging import UNSCORED, JudgeConfig, Judgement, JudgeStatus
from gate.model.pricing import price
from gate.model.problems import GateError, Problem
from gate.model.text import counted, shorten
from gate.model.tools import Tool
from gate.store.replies import Key, Replies, Reply

Alike = Callable[[str], str]  # takes out of a text what differs between trials by chance alone


class Score(Model):
    value: float | None = Field(ge=0, le=1)
    reason: str


class Usage(NamedTuple):
    calls: int
    cost_usd: float | None


class Judges:
    """`folder` is where the calibration file is looked for. With no `cache`, scores are shared within the run only."""

    def __init__(
        self,
        config: JudgeConfig | None,
        folder: Path,
        cache: Replies | None,
        redactor: Redactor | None = None,
        prices: Mapping[str, Price] | None = None,
    ) -> None:
        self._config = config
        self._folder = folder
        self._cache = cache  # of scores, by a hash of the model, the question and the evidence
        self._redactor = redactor or Redactor.for_config(None)
        self._prices = prices or {}
        self._chat: JudgeClient | None = None
        self._threads = ThreadPoolExecutor(config.concurrency if config else 1)
        self._asked: dict[Key, asyncio.Future[Score]] = {}
        self._wording: dict[str, str] = {}  # as `model_criteria` gives them, but known only once they are asked
        self.no_key: GateError | None = None  # a score was needed that only the model could give
        self._cached = self._trials = self._ungraded = 0

    def problems(self, cases: Iterable[Case]) -> list[Problem]:
        """What is wrong with the suite's criteria. No model is called."""
        found: dict[str, Problem | None] = {}
        problems = []
        for case in cases:
            place = (case.source.file, case.source.line) if case.source else (None, None)
            for criterion in criteria_for(case, self._config):
                if criterion.kind == TOOL_CORRECTNESS and not lists_calls(case):
                    message = f"case {case.id} asks for ToolCorrectness and lists no calls"
                    problems.append(Problem(message, "add `expected_tool_calls` or `required_tools`", *place))
                if criterion.identity not in found:
                    defect = self._defect(criterion)
                    found[criterion.identity] = defect and Problem(f"case {case.id}: {defect[0]}", defect[1], *place)
        return problems + [problem for problem in found.values() if problem]

    def prepare(self, cases: Sequence[Case] | None = None, *, from_record: bool = False) -> None:
        """Refuses, before any agent runs, a suite that could not be judged. It also gets the slow import over with.

        Production has no `cases`, and always needs the model. A run that is `from_record` tries without a key.
        """
        if problems := self.problems(cases or ()):
            raise GateError(*problems)
        needs_model = cases is None or model_criteria(cases, self._config)
        if self._config and needs_model and not from_record and (problem := _missing_key(self._config)):
            raise GateError(problem)

    async def judge(
        self, trial: Trial, case: Case, tools: Mapping[str, Tool], alike: Alike = str
    ) -> tuple[list[Check], list[str]]:
        """The checks that did not pass, and the names of those that did. An unfinished trial has failed already."""
        criteria = criteria_for(case, self._config)
        if self._config and trial.ending == "completed":
            wording = wording_criteria(trial, case, tools, self._config)
            self._wording |= {criterion.identity: case.id for criterion in wording}
            criteria += wording
        if not criteria or trial.ending != "completed":
            return [], []
        judgements = await asyncio.gather(*(self.assess(each, trial, case, tools, alike) for each in criteria))
        if trial.replies_of is None:
            self._trials += 1
            self._ungraded += any(judgement.status == "error" for judgement in judgements)
        checks, passed = [], []
        for criterion, judgement in zip(criteria, judgements, strict=True):
            if judgement.status == "pass":
                passed.append(criterion.name)
            elif judgement.status == "fail":
                message = f"{criterion.name} scored {judgement.score:.2f}: {judgement.reason}"
                least = f"a score of at least {criterion.threshold:g}"
                checks.append(Check(criterion.name, "fail", message, least, f"{judgement.score:.2f}"))
            else:
                message = f"{criterion.name} has no score: {judgement.reason}"
                checks.append(Check(criterion.name, judgement.status, message))
        return checks, passed

    async def judge_production(self, trial: Trial) -> dict[str, Judgement]:
        """`task_success` and `faithfulness`, for a trace that has no case."""
        criteria = production_criteria(self._config) if self._config else {}
        judgements = await asyncio.gather(*(self.assess(criterion, trial, None, {}) for criterion in criteria.values()))
        return dict(zip(criteria, judgements, strict=True))

    async def assess(
        self, criterion: Criterion, trial: Trial, case: Case | None, tools: Mapping[str, Tool], alike: Alike = str
    ) -> Judgement:
        needed = {TOOL_CORRECTNESS: ("calls", "arguments"), "Faithfulness": ("answer", "results")}
        if unseen := [part for part in needed.get(criterion.kind, ("answer",)) if part not in trial.observed]:
            return Judgement("not-judged", None, f"the record does not show the {unseen[0]}")
        if trial.cut_off:
            return Judgement("not-judged", None, "the record does not show the end of the run")
        in_doubt = "results" not in trial.observed and any(call.status == "unknown" for call in trial.calls)
        if in_doubt and criterion.kind == TOOL_CORRECTNESS:
            return Judgement("not-judged", None, "the record does not show whether the calls succeeded")
        try:
            evidence = self._redactor.knowing(trial).json(evidence_for(criterion, trial, case, tools))
            if case and criterion.check == LEAK.id:
                evidence["rubric"] += f" {self._confidential(case)}"
            score = await self._score(criterion, evidence, alike, free=trial.replies_of is not None)
        except Exception as error:  # a metric can raise anything, and that is never the agent's failure
            reason = str(error) if isinstance(error, JudgeError) else f"{type(error).__name__}: {error}"
            return Judgement("error", None, self._safe(f"the judge failed: {reason}"))
        if criterion.check == LEAK.id:  # the judge's reason would retell the text
            score = score.model_copy(update={"reason": REWORDED})
        if score.value is None:
            return Judgement("not-judged", None, score.reason)
        return Judgement("pass" if score.value >= criterion.threshold else "fail", score.value, score.reason)

    def _confidential(self, case: Case) -> str:
        """The judge has to read these texts, but not the keys and personal data in them."""
        texts = map(Redactor.for_config(None).text, filter(is_prose, case.expected.must_not_leak or ()))
        return json.dumps([" ".join(map(self._redactor.text, text.split())) for text in texts], ensure_ascii=False)

    @property
    def usage(self) -> Usage:
        calls = self._chat.calls if self._chat else []
        costs = [price(call, self._prices) for call in calls]
        return Usage(len(calls), None if None in costs else sum(cost or 0.0 for cost in costs))

    def status(self, cases: Iterable[Case]) -> JudgeStatus | None:
        """None where no model has a vote."""
        if self._config is None or not (criteria := model_criteria(cases, self._config) | self._wording):
            return None
        status = calibration_status(self._config, self._folder, criteria)
        status.calls, status.cost_usd = self.usage
        status.cached = self._cached
        if self._ungraded:
            status.summary += f" It graded {self._trials - self._ungraded:,} of {counted(self._trials, 'trial')}."
        return status

    def _defect(self, criterion: Criterion) -> tuple[str, str] | None:
        try:
            build_metric(criterion, None)
        except JudgeError as error:
            return str(error), "docs/judges.md lists the metrics and their options"
        if criterion.needs_model and self._config is None:
            return f"{criterion.name} needs a judge", "add `judge: {model: NAME}` to gate.yaml"
        return None

    async def _score(self, criterion: Criterion, evidence: Evidence, alike: Alike, *, free: bool) -> Score:
        content = json.dumps(evidence, sort_keys=True, ensure_ascii=False)
        if self._config and len(content) > self._config.max_characters:
            raise JudgeError(f"the evidence has {len(content):,} characters, more than `judge.max_characters`")
        key = Key.of_anyone("\0".join((self._judge_identity, criterion.question, alike(content))))
        if asked := self._asked.get(key):
            score = await asked
        elif (known := self._cached_score(key)) is not None:
            score = known
        else:
            if free and criterion.needs_model:
                raise JudgeError(UNSCORED)
            if self._config and criterion.needs_model and (problem := _missing_key(self._config)):
                self.no_key = GateError(problem)
                raise JudgeError(problem.message)
            metric_classes()
            if self._config and not self._chat:
                self._chat = JudgeClient(self._config)
            loop = asyncio.get_running_loop()
            self._asked[key] = loop.run_in_executor(self._threads, self._measure, key, criterion, evidence)
            try:
                return await self._asked[key]
            except BaseException:
                del self._asked[key]  # a later trial with the same evidence gets a fresh try
                raise
        self._cached += criterion.needs_model
        return score

    def _measure(self, key: Key, criterion: Criterion, evidence: Evidence) -> Score:
        value, reason = measure(criterion, evidence, self._chat)
        score = Score(value=value, reason=self._safe(reason))
        if self._cache:
            self._cache.add(key, Reply(status=200, headers=[], body=score.model_dump_json().encode()))
        return score

    def _cached_score(self, key: Key) -> Score | None:
        reply = self._cache.get(key) if self._cache else None
        return Score.model_validate_json(reply.body) if reply else None

    @cached_property
    def _judge_identity(self) -> str:
        from importlib.metadata import version

        judge = self._config.model_dump_json(include={"model", "provider", "base_url"}) if self._config else ""
        return judge + version("deepeval")

    def _safe(self, text: str) -> str:
        """A server's error can quote the key that it was sent."""
        variable = self._config and key_variable(self._config)
        if key := os.environ.get(variable or "", "").strip():
            text = text.replace(key, f"[{variable}]")
        return shorten(self._redactor.text(text), 1000)


def _missing_key(config: JudgeConfig) -> Problem | None:
    variable = key_variable(config)
    if not variable or os.environ.get(variable):
        return None
    cure = "set it, or name another variable under `judge.api_key_env`"
    return Problem(f"the judge {config.model} needs a key in {variable}, which is empty", cure)
