"""The approved release, as the figures that production is held against."""

from collections.abc import Iterator
from pathlib import Path

from gate.grade.trial import grade_trial
from gate.model.problems import GateError, Problem
from gate.monitor.history import Release
from gate.monitor.observation import Observation, observe
from gate.monitor.setup import Setup
from gate.store.folder import RunFolder
from gate.traces.identity import Scoring
from gate.traces.read import read_trials
from gate.traces.records import is_run_folder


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
