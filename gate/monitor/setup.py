"""What the production commands take from gate.yaml."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gate.masking.redact import Redactor
from gate.model.config import Config, MonitorConfig
from gate.model.tools import Tool
from gate.store.files import masking_salt


@dataclass
class Setup:
    config: Config
    folder: Path
    tools: dict[str, Tool] = field(default_factory=dict)
    history_override: Path | None = None

    @cached_property
    def monitor(self) -> MonitorConfig:
        return self.config.monitor or MonitorConfig()

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor.for_config(self.config).for_production().salted(masking_salt())

    @property
    def history(self) -> Path:
        return self.history_override or self.folder / self.monitor.history
