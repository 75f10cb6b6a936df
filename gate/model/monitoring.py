"""Settings for watching production."""

from gate.model.base import Model


class MonitorConfig(Model):
    sample_rate: float = 0.05
