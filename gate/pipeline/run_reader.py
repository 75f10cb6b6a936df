"""Reads the recorded runs of each side, from traces or from a run folder, and finds the case of each."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from gate.grade.spoken.approval import asks_in_words
from gate.masking.redact import Redactor
from gate.model.base import Lane
from gate.model.evidence import Trial
from gate.model.grades import Grade
from gate.model.problems import GateError, Problem
from gate.model.suite import Suite
from gate.pipeline.regrade import own_grade
from gate.store.folder import RunFolder
from gate.traces.building.calls import asks_through_tool
from gate.traces.identity import CaseFinder, Scoring, input_id
from gate.traces.read import Unreadable, read_trials
from gate.traces.records import is_run_folder

RecordedRun = tuple[Trial, Grade | None]  # with the grade that it keeps, if any


class RunReader:
    def __init__(
        self, candidate: Path, baseline: Path | None, scoring: Scoring, suite: Suite, redactor: Redactor
    ) -> None:
        self._candidate, self._baseline, self._scoring = candidate, baseline, scoring
        self._suite, self._redactor = suite, redactor
        self._cases = {case.id: case for case in suite.cases}
        self._finder = CaseFinder(suite.cases)
        self._asking: dict[Path, bool] = {}
        self.unreadable = Unreadable()
        self.stored_outcomes: Counter[tuple[str, Lane, str]] = Counter()

    def candidate(self) -> Iterator[RecordedRun]:
        return self._placed(self._read(self._candidate), "candidate", ())

    def baseline(self, known: Container[str], with_runs: Container[str]) -> Iterator[RecordedRun]:
        """`known` holds every case so far. A run folder's own baseline is read for the cases `with_runs`."""
        runs: Iterable[RecordedRun] = ()
        if self._baseline:
            runs = self._read(self._baseline)
        elif folder := run_folder(self._candidate):
            runs = (run for run in self._stored(folder, "baseline") if run[0].case in with_runs)
        return self._placed(runs, "baseline", known)

    def _read(self, path: Path) -> Iterator[RecordedRun]:
        runs: Iterable[RecordedRun]
        if folder := run_folder(path):
            runs = self._stored(folder, "candidate")
        else:
            runs = ((trial, None) for trial in self.unreadable.sift(read_trials(path, self._scoring)))
        empty, scored = True, False
        for run in runs:
            empty, scored = False, scored or run[0].recorded_outcome is not None
            yield run
        if empty:
            cure = "docs/traces.md lists the formats; a trace needs an agent, model or tool span"
            raise GateError(*self.unreadable.first, Problem("there is no run of an agent here", cure, str(path)))
        if (outcome := self._scoring.outcome) and not scored:
            raise GateError(Problem(f"no run has a score or metadata named {outcome!r}", "check --outcome", str(path)))

    def _stored(self, folder: RunFolder, lane: Lane) -> Iterator[RecordedRun]:
        """A run folder keeps its own grades, unless there is a suite to grade it again."""
        side = folder.read_report().run.candidate if self._cases and folder.has_report else None
        for stored in folder.trials(lane):
            self.stored_outcomes[stored.trial.case, lane, stored.grade.outcome] += 1
            if case := self._cases.get(stored.trial.case):
                yield stored.trial, own_grade(stored, case, self._suite, side.grading_version if side else None)
            else:
                yield stored.trial, None if self._cases else stored.grade

    def _placed(self, runs: Iterable[RecordedRun], lane: Lane, known: Container[str]) -> Iterator[RecordedRun]:
        for trial, grade in runs:
            self._mask_names(trial)
            unnamed = trial.case == input_id(trial.request)
            if self._cases or (lane == "baseline" and (unnamed or input_id(trial.request) in known)):
                trial.case = self._finder.find(trial) or trial.case
            elif lane == "candidate":
                self._finder.learn(trial.case, trial.request)
            trial.lane = lane
            yield trial, grade

    def _mask_names(self, trial: Trial) -> None:
        """Whoever recorded a run named it, perhaps after a user's address, and reports are laid out by these names."""
        mask = self._redactor.text
        trial.trace_id = trial.trace_id and mask(trial.trace_id)
        if trial.case not in self._cases:
            trial.case = mask(trial.case)

    def expect_confirmations(self, trial: Trial) -> None:
        """If any run of this agent, or of its baseline, shows a request, then a run that shows none made none."""
        tools = self._suite.tools
        if "confirmations" in trial.observed or "calls" not in trial.observed:
            return
        if any(call.tool in tools and tools[call.tool].confirm for call in trial.calls):
            sides = [self._baseline, self._candidate if trial.lane == "candidate" else None]
            if any(map(self._shows_asking, filter(None, sides))):
                trial.observed = (*trial.observed, "confirmations")

    def _shows_asking(self, path: Path) -> bool:
        """Reads ahead, as far as the first run that asks: runs are graded as they are read, and not held."""
        if path not in self._asking:
            runs: Iterable[Trial | Problem]
            if folder := run_folder(path):
                runs = (each.trial for each in folder.trials("candidate"))
            else:
                runs = read_trials(path, self._scoring)
            self._asking[path] = any(
                asks_through_tool(run) or asks_in_words(run) for run in runs if isinstance(run, Trial)
            )
        return self._asking[path]


def run_folder(path: Path) -> RunFolder | None:
    folder = path.parent if path.name == "trials.jsonl" else path
    return RunFolder(folder) if is_run_folder(folder) else None
