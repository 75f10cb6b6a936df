"""Takes in an export: grades every trace by the rules, keeps the sample, and has the judges look at it."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

from gate.grade.trial import grade_trial
from gate.model.base import Risk, digest
from gate.model.evidence import Trial
from gate.model.judging import Judgement
from gate.monitor.history import History, Release, Sampled
from gate.monitor.observation import observe
from gate.monitor.sampling import in_random_part, risk_signals
from gate.monitor.setup import Setup
from gate.traces.building.calls import add_prices
from gate.traces.identity import stated_risk
from gate.traces.values import seconds

if TYPE_CHECKING:
    from gate.judges.runner import Judges

_BATCH = 64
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


class Intake:
    def __init__(self, setup: Setup, history: History, release: Release | None, judges: "Judges | None") -> None:
        self._setup, self._history, self._judges = setup, history, judges
        released = (name for seen in (release.observations if release else ()) for name in seen.tools or ())
        self._expected_tools = {*setup.tools, *setup.monitor.signals.expected_tools, *released}
        self.tally = IntakeCounts()

    def take(self, trials: Iterable[Trial], source: str, now: float) -> None:
        sample = self._sample(trials, self._setup.redactor.text(source), now)
        with asyncio.Runner() as runner:
            while found := list(islice(sample, _BATCH)):
                fullest_last = sorted(found, key=lambda each: len(each.trial.events))
                batch = list({each.id: each for each in fullest_last}.values())
                if self._judges:
                    runner.run(self._judge(self._judges, batch))
                for each in batch:
                    each.reasons[:0] = _queues(each)
                self._history.add(batch)
                self.tally.stored += len(batch)

    def _sample(self, trials: Iterable[Trial], source: str, now: float) -> Iterator[Sampled]:
        setup, config, tally = self._setup, self._setup.monitor, self.tally
        for trial in trials:
            tally.read += 1
            tally.scored += trial.recorded_outcome is not None
            tally.undated += trial.started_at is None
            add_prices(trial, setup.config.prices)
            grade = grade_trial(trial, None, setup.tools)
            seen = observe(trial, grade, setup.tools, config)
            signals = risk_signals(trial, grade, self._expected_tools, config.signals)
            seen.failed |= not _USER_SAYS_FAILED.isdisjoint(signals)
            risk: Risk = stated_risk(trial) or ("high" if seen.writes else "medium")
            risk = "critical" if seen.capability in config.critical else risk
            random = in_random_part(str(trial.trace_id), config.sample_rate)
            trace_id = setup.redactor.text(str(trial.trace_id))
            if not (random or signals or (seen.failed and risk == "critical")):
                continue
            if trace_id not in tally.kept_ids:
                tally.kept_ids.add(trace_id)
                tally.random += random
                tally.for_signal += not random
                tally.signals.update(signals)
            fingerprint = digest(trial.model_dump_json(), *signals, str(random), str(bool(self._judges)))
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

    async def _judge(self, judges: "Judges", batch: list[Sampled]) -> None:
        finished = [each for each in batch if each.trial.ending == "completed"]
        verdicts = await asyncio.gather(*(judges.judge_production(each.trial) for each in finished))
        for each, judgements in zip(finished, verdicts, strict=True):
            _add_judgements(each, judgements)
            if errors := [judgement.reason for judgement in judgements.values() if judgement.status == "error"]:
                self.tally.judge_errors[errors[0]] += 1
                each.fingerprint = ""
        for each in batch:
            if each.trial.ending != "completed":
                each.observation.success = False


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
