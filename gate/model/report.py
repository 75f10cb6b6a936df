"""`report.json`: the decision, and where it came from."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from gate.model.base import Json, Model
from gate.model.comparison import SuiteChange
from gate.model.decision import Decision
from gate.model.judging import JudgeStatus
from gate.model.policy import Policy
from gate.model.rules import is_gap


class SideInfo(Model):
    kind: Literal["revision", "release", "recorded"] = "revision"
    label: str  # a ref, a run folder or a file, as the user named it
    commit: str | None = None
    uncommitted_changes: bool = False
    files_version: str | None = None
    config: dict[str, Json] | None = None
    dataset_version: str | None = None
    fixture_version: str | None = None
    grading_version: str | None = None  # of the tools' declarations and the judge
    lock_hash: str | None = None
    python: str | None = None
    loaded_from: str | None = None


class RunInfo(Model):
    name: str = "gate"
    gate_version: str
    started_at: datetime
    duration_s: float | None = None
    config_file: str | None = None  # relative to the repository's root, or as given outside one
    rerun: str | None = None  # the command that runs this again; `--case ID` can be added to it
    folder: str = "gate-out"  # as the user named it
    image: str | None = None
    shard: str | None = None
    selection: str | None = None  # the filter or subset, where not every case ran
    not_affected: bool = False
    used_files: list[str] | None = None  # those outside `paths` that the agent uses; None where that is not known
    candidate: SideInfo | None = None
    baseline: SideInfo | None = None


class Report(Decision):
    format: Literal[1] = 1
    run: RunInfo
    policy: Policy = Field(default_factory=Policy)
    suite_changes: list[SuiteChange] = []
    judge: JudgeStatus | None = None
    links: dict[str, str] = {}  # `comparison`, or a finding's id to its trace

    @property
    def exit_code(self) -> int:
        if self.verdict == "partial":
            if any(finding.blocking and not is_gap(finding.rule) for finding in self.findings):
                return 1
            return 2 if self.errors else 0  # what a shard could not execute, the run that gathers it tries again
        return {"pass": 0, "fail": 1, "error": 2}[self.verdict]
