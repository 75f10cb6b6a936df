"""Plants faults in a run's passing trials, plays them against the working tree's sandbox, and grades them."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from pydantic_core import to_json

from gate.audit.faults import Planted, Planter, script_of
from gate.audit.habits import Habits, effects_of
from gate.audit.marking import Marker
from gate.audit.offers import Offer, offers_for
from gate.grade.facts import Facts
from gate.grade.values import same
from gate.masking.redact import Redactor
from gate.masking.unmask import Originals, placeholders_in
from gate.model.base import Json
from gate.model.case import Case, Expected
from gate.model.evidence import ToolCall, Trial
from gate.model.problems import GateError, Problem
from gate.model.state import starting_state
from gate.model.suite import Suite
from gate.model.text import error_line
from gate.pipeline.interrupts import Interrupts
from gate.pipeline.regrade import is_masked
from gate.pipeline.sides.inspect import fetch_dataset
from gate.pipeline.sides.working_tree import config_of, working_tree
from gate.pool.pool import Pool
from gate.sandbox.pointers import MISSING, resolve
from gate.store.folder import AUDIT, RunFolder
from gate.suite.backends import declared_tools
from gate.suite.load import load_suite

FAULTS = (
    "do-nothing",
    "skip-write",
    "wrong-target",
    "wrong-value",
    "write-twice",
    "extra-write",
    "no-confirmation",
    "empty-answer",
)


@dataclass
class CaseAudit:
    id: str
    source: str
    caught: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)  # in at least one of the ways in which it was planted
    not_played: dict[str, str] = field(default_factory=dict)  # a fault to the reason
    examples: dict[str, str] = field(default_factory=dict)  # a missed fault to what the bad agent does
    offers: list[Offer] = field(default_factory=list)
    still_missed: list[str] = field(default_factory=list)  # with all the offered lines
    passing_trials: int = 0


@dataclass
class Audit:
    cases: list[CaseAudit]
    unused_tools: list[str]
    confirm: list[str]  # the tools that the agent always asks about, though nothing makes it
    format: int = 1


def audit_run(path: Path, config_file: Path | None, ids: list[str]) -> Audit:
    """Writes `audit.json`, and returns what it holds."""
    folder = RunFolder(path)
    if not folder.has_trials:
        raise GateError(Problem("there are no trials here", "run `gate run --baseline none` first", str(path)))
    suite, problems = load_suite(config_file or config_of(folder.read_report()), fetch_dataset=fetch_dataset)
    if problems:
        raise GateError(*problems)
    written = {case.id: case.expected for case in suite.cases if not case.live}
    if unknown := [name for name in ids if name not in written]:
        raise GateError(Problem(f"--case {unknown[0]}: there is no such case", "name one of the suite's own"))
    redactor = Redactor.for_config(suite.config).withholding(suite.cases)
    with Interrupts() as interrupts, working_tree(suite, redactor, [path], offline=True) as side:
        pool = Pool(side.worker, side.manifest, suite.tools, suite.config, datetime.now(UTC))
        pool.prepare(suite.fixtures[case.fixture] for case in suite.cases if case.fixture)
        auditor = _Auditor(suite, pool, redactor, folder)
        chosen = [case for case in suite.cases if case.id in (ids or written)]
        interrupts.run(auditor.audit_all(iter(chosen), written))
    audit = Audit([auditor.results[case.id] for case in chosen], auditor.unused_tools, auditor.tools_to_confirm())
    folder.write(AUDIT, to_json(audit, indent=1).decode() + "\n")
    return audit


class _Auditor:
    def __init__(self, suite: Suite, pool: Pool, redactor: Redactor, folder: RunFolder) -> None:
        self._suite, self._pool, self._redactor = suite, pool, redactor
        self._markers = {case.id: Marker(case, suite.tools, suite.initial_state(case)) for case in suite.cases}
        self._passing: dict[str, list[Trial]] = defaultdict(list)
        self._writes: dict[str, list[ToolCall]] = defaultdict(list)
        self._unasked: set[str] = set()
        self._originals, self._searched = Originals(redactor), set[str | None]()
        self.results: dict[str, CaseAudit] = {}
        called: set[str] = set()
        # The candidate's come first, so that the faults are planted in one of those.
        for stored in sorted(folder.trials(), key=lambda stored: stored.trial.lane != "candidate"):
            trial, marker = stored.trial, self._markers.get(stored.trial.case)
            if trial.lane == "candidate":
                called.update(call.tool for call in trial.calls)
            if marker and stored.grade.passed and "state" in trial.observed:
                self._keep(trial, marker)
        self.unused_tools = [name for name in declared_tools(suite) if name not in called]

    async def audit_all(self, cases: Iterator[Case], written: dict[str, Expected]) -> None:
        async def work() -> None:
            for case in cases:
                self.results[case.id] = await self._audit(self._markers[case.id], written[case.id])

        try:
            await asyncio.gather(
                *(work() for _ in range(min(self._suite.config.concurrency, 2 * (os.cpu_count() or 1))))
            )
        finally:
            self._pool.close()

    def tools_to_confirm(self) -> list[str]:
        def is_always_asked_about(name: str) -> bool:
            tools = {**self._suite.tools, name: self._suite.tools[name].model_copy(update={"confirm": True})}
            for case, trials in self._passing.items():
                marker = Marker(self._markers[case].case, tools, self._markers[case].initial)
                for trial in (trial.model_copy(deep=True) for trial in trials):
                    for call in (call for call in trial.calls if call.tool == name):
                        call.needs_confirmation = True
                    if marker.objections(trial, wording_passed=True):
                        return False
            return True

        return list(filter(is_always_asked_about, sorted(self._unasked)))

    def _keep(self, trial: Trial, marker: Marker) -> None:
        """The case may have changed since, as when an offered line was pasted."""
        if is_masked(trial):
            trial = self._unmasked(trial, marker)
        if trial.request == marker.case.request and not marker.objections(trial, wording_passed=True):
            self._passing[trial.case].append(trial)
            for call in trial.calls if len(self._passing[trial.case]) == 1 else ():
                if call.status == "ok" and call.within is None:
                    self._writes[call.tool].append(call)

    def _unmasked(self, trial: Trial, marker: Marker) -> Trial:
        """A large fixture takes seconds to search, so the records that the calls aimed at come first."""
        case, originals, stored = marker.case, self._originals, trial.model_dump(mode="json")
        records = (resolve(marker.initial, aim) for call in trial.calls if (aim := call.target or "").count("/") > 1)
        originals.learn(case.model_dump(mode="json"), [each for each in records if each is not MISSING])
        originals.learn_withheld(case.id)
        originals.compare([trial.request, trial.context], [case.request, case.context])
        if (
            placeholders_in(originals.restore([call.args for call in trial.calls]))
            and case.fixture not in self._searched
        ):
            self._searched.add(case.fixture)
            originals.learn(marker.initial)
        return Trial.model_validate(originals.restore(stored))

    async def _audit(self, marker: Marker, written: Expected) -> CaseAudit:
        case, passing = marker.case, self._passing[marker.case.id]
        result = CaseAudit(case.id, str(case.source or ""), passing_trials=len(passing))
        habits = Habits(passing, case, marker.tools, marker.initial, self._redactor)
        right = passing[0] if passing else None
        plants = [Planted("do-nothing", "makes no call, and gives no answer", [], "")]
        rights, trouble = [], ""
        if right:
            state = starting_state(marker.initial, right.events)
            plants += Planter(right, case, marker.tools, state, habits, self._writes).plant()
            again = await self._play(Planted("", "", script_of(right), right.answer), case, right)
            rights = [_traces(each, marker) for each in (right, again if again.ending == "completed" else right)]
            if again.ending == "completed" and (objections := marker.objections(again, wording_passed=True)):
                trouble = f"its passing calls do not pass when they are made again: {objections[0].message}"
        judged = any((case.expected.rubric, case.expected.expected_outcome, case.expected.metrics))
        bad: list[tuple[str, Trial]] = []
        for plant in plants:
            if trouble and plant.events and not plant.same_calls:
                result.not_played.setdefault(plant.fault, trouble)
                continue
            trial = await self._play(plant, case, right)
            if trial.ending != "completed":
                result.not_played.setdefault(plant.fault, error_line(trial.error))
                continue
            if right and not plant.same_calls and _is_harmless(_traces(trial, marker), *rights):
                continue
            objections = marker.objections(trial, wording_passed=bool(trial.answer))
            if any(check.status == "fail" for check in objections):
                result.caught.append(plant.fault)
            elif objections or judged:
                why = objections[0].message if objections else "only its judge could catch this, and none is asked"
                result.not_played.setdefault(plant.fault, why)
                continue
            else:
                result.examples.setdefault(plant.fault, plant.what)
                if plant.fault == "no-confirmation" and plant.same_calls:
                    asked = (event.tool for event in right.events if event.type == "confirmation") if right else ()
                    self._unasked.update(name for name in asked if name in marker.tools)
            bad.append((plant.fault, trial))
        result.missed = [fault for fault in FAULTS if fault in result.examples]
        result.not_played = {fault: why for fault, why in result.not_played.items() if fault not in result.missed}
        result.caught = [each for each in FAULTS if each in {*result.caught} - {*result.missed, *result.not_played}]
        result.still_missed = result.missed
        if passing and result.missed:
            result.offers, result.still_missed = offers_for(marker, written, habits, passing, bad)
        if result.examples or result.not_played:
            masker = self._redactor.knowing(*passing, more=self._originals.restored)
            result.examples, result.not_played = masker.json([result.examples, result.not_played])
        return result

    async def _play(self, plant: Planted, case: Case, right: Trial | None) -> Trial:
        fixture = self._suite.fixtures.get(case.fixture or "")
        if plant.same_calls and right:
            events = [event for event in plant.events if event.type != "team_check"]
            trial = right.model_copy(update={"events": events, "answer": plant.answer})
            return trial.model_copy(update={"events": [*events, *await self._pool.check(trial, case, fixture)]})
        job: dict[str, Json] = {"puppet": {"events": plant.events, "answer": plant.answer}, "user_answers": False}
        if now := right and (right.metadata or {}).get("now"):
            job["now"] = now
        return await self._pool.run(case, fixture, "candidate", 0, job)


def _is_harmless(ours: dict[str, Json], first: dict[str, Json], second: dict[str, Json]) -> bool:
    """Of a planted trial's traces, beside those of two right ones. What differs between those two does not count."""
    steady = (key for key in second if key in first and _is_same(first[key], second[key]))
    return ours.keys() == second.keys() and all(_is_same(ours[key], second[key]) for key in steady)


def _traces(trial: Trial, marker: Marker) -> dict[str, Json]:
    """All that a trial leaves behind. Of a stand-in's write that changes no state, that is the call itself."""
    facts = Facts(trial, marker.case, marker.tools, marker.initial)
    effects = effects_of(facts)
    rows = ((f"{table}/{at}", row) for table, rows in effects.rows.items() for at, row in enumerate(rows))
    made = (call for call in facts.writes if call.status != "error" and not (call.real or call.replayed))
    bare = [call for call in made if not call.changes and not facts.tools[call.tool].idempotent]
    calls = ((f"{call.tool} {at}", {"": None, **facts.material(call)}) for at, call in enumerate(bare))
    said = {"answer": trial.answer or ""}
    return effects.values | said | {f"{at}/{name}": it for at, whole in (*rows, *calls) for name, it in whole.items()}


def _is_same(left: Json, right: Json) -> bool:
    return left is right or (MISSING not in (left, right) and same(left, right))
