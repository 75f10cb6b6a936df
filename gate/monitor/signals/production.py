"""What the monitor's history says now. Reading it changes nothing."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from gate.model.config import Alerts
from gate.monitor.history import DAY, History
from gate.monitor.signals.alerts import check_alerts
from gate.monitor.signals.drift import check_drift
from gate.monitor.signals.readings import Reading


@dataclass(frozen=True, slots=True)
class Production:
    until: datetime  # the end of the window
    traces: int  # sampled at random in it
    alerts: list[Reading]
    drift: list[Reading]
    release: str | None
    capabilities: list[str]


def read_production(history: History, config: Alerts) -> Production:
    """The window ends with the newest trace, so that a late export is judged as on its day."""
    now = time.time()
    end = history.latest(now, config.min_traces) or now
    start = end - config.window_days * DAY
    earlier = history.observations(start - config.reference_days * DAY, start)
    window, release = history.observations(start, end), history.release()
    return Production(
        until=datetime.fromtimestamp(end, UTC),
        traces=len(window),
        alerts=list(check_alerts(earlier, window, config)),
        drift=list(check_drift(release.observations, window, config)) if release else [],
        release=release.name if release else None,
        capabilities=sorted({seen.capability for seen in window}),
    )
