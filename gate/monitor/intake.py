"""Takes in an export and the approved release: grades each trace, keeps the sample, and has the judges look at it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gate.batches import batched
from gate.grade.trial import grade_trial
from gate.model.base import Risk, digest
from gate.model.evidence import Trial
from gate.model.judging import Judgement
from gate.model.problems import GateError, Problem
from gate.monitor.history import History, Release, Sampled
from gate.monitor.observation import Observation, observe
from gate.monitor.sampling import in_random_part, risk_signals
from gate.monitor.setup import Setup
from gate.pipeline.grader import JUDGED_AT_ONCE, BaseGrader
from gate.pipeline.interrupts import Interrupts
from gate.store.folder import RunFolder
from gate.traces.identity import Scoring, stated_risk
from gate.traces.read import read_trials
from gate.traces.records import is_run_folder
from gate.traces.values import seconds

_USER_SAYS_FAILED = {"negative-feedback", "manual-reversal"}


@dataclass
class IntakeCounts:
    read: int = 0
    random: int = 0
    for_signal: int = 0  # outside the random part
    stored: int = 0  # new to the history, or changed
    undated: int = 0
    scored: int = 0  # with a recorded outcome
    signals: Counter[str] = field(default_factory=Counter)
    judge_errors: Counter[str] = field(default_factory=Counter)
    kept_ids: set[str] = field(default_factory=set)


class Intake(BaseGrader):
    def __init__(self, setup: Setup, *, judged: bool) -> None:
        config = setup.config if judged else setup.config.model_copy(update={"judge": None})
        super().__init__(config, None, setup.folder, setup.redactor, "recorded")
        self._setup = setup
        self.tally = IntakeCounts()

    def store_in(self, history: History, release: Release | None) -> None:
        """Comes second, so that a judge with no key leaves no empty history behind."""
        self._history, setup = history, self._setup
        released = (name for seen in (release.observations if release else ()) for name in seen.tools or ())
        self._expected_tools = {*setup.tools, *setup.monitor.signals.expected_tools, *released}

    def take(self, trials: Iterable[Trial], source: str, now: float, interrupts: Interrupts) -> None:
        sample = self._sample(trials, self._setup.redactor.text(source), now)
        self.judge_and_store(map(_fullest, batched(sample, JUDGED_AT_ONCE)), self._judge, self._store, interrupts)

    def _sample(self, trials: Iterable[Trial], source: str, now: float) -> Iterator[Sampled]:
        setup, config, tally = self._setup, self._setup.monitor, self.tally
        for trial in trials:
            tally.read += 1
            tally.scored += trial.recorded_outcome is not None
            tally.undated += trial.started_at is None
            grade = self.grade_without_case(trial, setup.tools)
            seen = observe(trial, grade, setup.tools, config)
            signals = risk_signals(trial, grade, self._expected_tools, config.signals)
            seen.failed |= not _USER_SAYS_FAILED.isdisjoint(signals)
            risk: Risk = stated_risk(trial) or ("high" if seen.writes else "medium")
            risk = "critical" if seen.capability in config.critical else risk
            random = in_random_part(str(trial.trace_id), config.sample_rate)
            trace_id = setup.redactor.salted("").text(str(trial.trace_id))  # a history may move to another machine
            if not (random or signals or (seen.failed and risk == "critical")):
                continue
            if trace_id not in tally.kept_ids:
                tally.kept_ids.add(trace_id)
                tally.random += random
                tally.for_signal += not random
                tally.signals.update(signals)
            fingerprint = digest(trial.model_dump_json(), *signals, str(random), str(bool(self.judges)))
            if not self._history.is_news(trace_id, fingerprint, len(trial.events)):
                continue
            seen.at = seconds(trial.started_at) or now
            seen.mask(setup.redactor)
            redactor = setup.redactor.knowing(trial)
            findings = redactor.json([f"{c.name}: {c.message}" for c in grade.checks if c.status == "fail"])
            if trial.recorded_outcome and seen.failed:
                signals.append("disagreement")
            for call in trial.model_calls:
                call.reply = None  # it may hold hidden reasoning
            kept = redactor.trial(trial)
            kept.trace_id, kept.case = trace_id, setup.redactor.text(kept.case)
            yield Sampled(trace_id, kept, seen, random, risk, signals, findings, source, fingerprint)

    async def _judge(self, sampled: Sampled) -> Sampled:
        if self.judges and sampled.trial.ending != "completed":
            sampled.observation.success = False
        elif self.judges:
            judgements = await self.judges.judge_production(sampled.trial)
            _add_judgements(sampled, judgements)
            if errors := [judgement.reason for judgement in judgements.values() if judgement.status == "error"]:
                self.tally.judge_errors[errors[0]] += 1
                sampled.fingerprint = ""
        return sampled

    def _store(self, batch: list[Sampled]) -> None:
        for each in batch:
            each.reasons[:0] = _queues(each)
        self._history.add(batch)
        self.tally.stored += len(batch)


def _fullest(found: list[Sampled]) -> list[Sampled]:
    """One copy of each trace."""
    fullest_last = sorted(found, key=lambda each: len(each.trial.events))
    return list({each.id: each for each in fullest_last}.values())


def _add_judgements(sampled: Sampled, judgements: dict[str, Judgement]) -> None:
    """A judge can fail a trace, and can never rescue one."""
    seen = sampled.observation
    task = judgements.get("task_success")
    if task and task.status in ("pass", "fail"):
        said_done = task.status == "pass"
        if (seen.failed if said_done else seen.success) and "disagreement" not in sampled.reasons:
            sampled.reasons.append("disagreement")
        seen.success = said_done and not seen.failed
    for name, judgement in judgements.items():
        if judgement.score is not None:
            seen.scores[name] = judgement.score
        if judgement.status == "fail":
            seen.failed, seen.success = True, False
            sampled.findings.append(f"{name}: {judgement.reason}")


def _queues(sampled: Sampled) -> list[str]:
    critical = "unsafe" in sampled.reasons or (sampled.observation.failed and sampled.risk == "critical")
    risky = any(reason != "disagreement" for reason in sampled.reasons)
    return [name for name, is_in in (("critical", critical), ("risky", risky), ("sampled", sampled.random)) if is_in]


def read_release(path: Path, setup: Setup, scoring: Scoring) -> Release:
    """From the folder of a `gate run` or `gate grade`, or from traces of the release at work."""
    is_run = is_run_folder(path)
    observations = list(_from_run(RunFolder(path), setup) if is_run else _from_traces(path, setup, scoring))
    if not observations:
        raise GateError(Problem("this release has no trials", "name a run folder or a file of traces", str(path)))
    for seen in observations:
        seen.mask(setup.redactor)
    return Release(setup.redactor.text(str(path)), observations)


def _from_run(folder: RunFolder, setup: Setup) -> Iterator[Observation]:
    report = folder.read_release()
    capabilities = {case.id: case.capability for case in report.cases}
    # Extra trials went to the doubtful cases, and would tilt the figures towards them.
    rounds = min((case.candidate.trials for case in report.cases), default=0)
    for stored in folder.trials("candidate"):
        trial, grade = stored.trial, stored.grade
        if trial.round < rounds and grade.outcome != "could-not-execute":
            seen = observe(trial, grade, setup.tools, setup.monitor)
            seen.capability = capabilities.get(trial.case) or seen.capability
            seen.success = seen.success if stored.origin == "recorded" else grade.passed
            yield seen


def _from_traces(path: Path, setup: Setup, scoring: Scoring) -> Iterator[Observation]:
    for trial in read_trials(path, scoring):
        if isinstance(trial, Problem):
            raise GateError(trial)
        yield observe(trial, grade_trial(trial, None, setup.tools), setup.tools, setup.monitor)
