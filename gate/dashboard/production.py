"""What the monitor's history says now. Reading it changes nothing."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from gate.model.config import Alerts
from gate.monitor.history import DAY, History
from gate.monitor.signals.readings import Reading
from gate.monitor.signals.window import current_readings


@dataclass(frozen=True, slots=True)
class Production:
    until: datetime  # the end of the window
    traces: int  # sampled at random in it
    alerts: list[Reading]
    drift: list[Reading]
    release: str | None
    capabilities: list[str]


def read_production(history: History, config: Alerts) -> Production:
    end, readings = current_readings(history, config, time.time())
    window, release = history.observations(end - config.window_days * DAY, end), history.release()
    return Production(
        until=datetime.fromtimestamp(end, UTC),
        traces=len(window),
        alerts=[reading for reading in readings if ":" not in reading.id],
        drift=[reading for reading in readings if ":" in reading.id],  # these name a capability
        release=release.name if release else None,
        capabilities=sorted({seen.capability for seen in window}),
    )
