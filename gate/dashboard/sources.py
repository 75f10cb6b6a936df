"""All that the pages read. What is slow to work out is kept until its file changes."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from gate.dashboard.runs import Run, RunIndex, Stamp, stamp_of
from gate.dashboard.waivers import Standing, standings
from gate.langsmith.experiments import Experiment, latest
from gate.model.config import Config
from gate.model.problems import GateError
from gate.monitor.history import open_history
from gate.monitor.setup import Setup
from gate.monitor.signals.production import Day, Production, daily_trends, read_production
from gate.suite.config import load_config
from gate.suite.waivers import load_waivers

MOST_EXPERIMENTS = 60
LANGSMITH_EVERY_S = 60


@dataclass(frozen=True)
class Options:
    folder: str
    config: str | None
    history: str
    langsmith: str | None  # a dataset, or empty for all; None leaves LangSmith alone
    hosts: list[str]
    read_only: bool


class Sources:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.runs = RunIndex(Path(options.folder))
        file = Path(options.config) if options.config else None
        config = load_config(file) if file else Config()
        self.setup = Setup(config, file.parent if file else self.runs.folder, history_override=Path(options.history))
        self._waivers = file.parent / config.waivers if file else None

    def stamp(self) -> object:
        """Differs once there is something new to show."""
        return self.runs.stamps(), stamp_of(self.setup.history), self._waivers and stamp_of(self._waivers)

    def waivers(self, gate: str, runs: list[Run]) -> list[Standing]:
        """The waivers file speaks only for the gate that names it."""
        file = self._waivers if gate == self.setup.config.name else None
        return standings(load_waivers(file) if file and file.exists() else None, runs, datetime.now(UTC).date())

    def production(self) -> Production:
        return _production(self, stamp_of(self.setup.history))

    def days(self, capability: str | None) -> list[Day]:
        return _days(self, stamp_of(self.setup.history), capability)

    def experiments(self) -> list[Experiment]:
        found = _experiments(self.options.langsmith or None, int(time.time() // LANGSMITH_EVERY_S))
        if isinstance(found, GateError):
            raise GateError(*found.problems)
        return found


@lru_cache(maxsize=1)
def _production(sources: Sources, _stamp: Stamp | None) -> Production:
    with open_history(sources.setup.history) as history:
        return read_production(history, sources.setup.monitor.alerts)


@lru_cache(maxsize=16)
def _days(sources: Sources, _stamp: Stamp | None, capability: str | None) -> list[Day]:
    with open_history(sources.setup.history) as history:
        return daily_trends(history, capability)


@lru_cache(maxsize=1)
def _experiments(dataset: str | None, _period: int) -> list[Experiment] | GateError:
    """A failure is kept too, so that a service in trouble is not asked again at every click."""
    try:
        return latest(MOST_EXPERIMENTS, dataset)
    except GateError as error:
        return error
