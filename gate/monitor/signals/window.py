"""The readings that the history gives now. It is only read."""

from gate.model.config import Alerts
from gate.monitor.history import DAY, History
from gate.monitor.signals.alerts import check_alerts
from gate.monitor.signals.drift import check_drift
from gate.monitor.signals.readings import Reading


def current_readings(history: History, alerts: Alerts, now: float) -> tuple[float, list[Reading]]:
    """The window ends with the newest trace, so that a late export is judged as on its day. That end comes first."""
    end = history.latest(now, alerts.min_traces) or now
    start = end - alerts.window_days * DAY
    window = history.observations(start, end)
    readings = list(check_alerts(history.observations(start - alerts.reference_days * DAY, start), window, alerts))
    if release := history.release():
        readings += check_drift(release.observations, window, alerts)
    return end, readings
