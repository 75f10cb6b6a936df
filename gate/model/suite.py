"""Everything that one revision's gate files say."""

from dataclasses import dataclass, field
from pathlib import Path

from gate.model.base import Json
from gate.model.case import Case
from gate.model.config import Config
from gate.model.policy import Policy
from gate.model.tools import Tool
from gate.model.waivers import Waiver


@dataclass(frozen=True)
class Fixture:
    data: Json
    digest: str
    json_file: Path | None = None  # set where the file is plain UTF-8 JSON, which a worker then reads itself


@dataclass
class Suite:
    config_file: Path
    config: Config
    policy: Policy
    waivers: list[Waiver] = field(default_factory=list)
    cases: list[Case] = field(default_factory=list)
    fixtures: dict[str, Fixture] = field(default_factory=dict)
    tools: dict[str, Tool] = field(default_factory=dict)
    checks: list[str] = field(default_factory=list)  # names of the sandbox's own checks
    files: list[Path] = field(default_factory=list)  # every file that was read, and the sandbox
    dataset_version: str = ""
    fixture_version: str = ""
    sandbox_version: str = ""

    def initial_state(self, case: Case) -> Json:
        return self.fixtures[case.fixture].data if case.fixture else {}
