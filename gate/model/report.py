"""`report.json`: the decision, and where it came from."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field

from gate.model.base import Json, Model
from gate.model.comparison import SuiteChange
from gate.model.conversation import UserStatus
from gate.model.coverage import Coverage
from gate.model.decision import Decision
from gate.model.judging import JudgeStatus
from gate.model.policy import Policy
from gate.model.sharing import SharingSummary


class SideInfo(Model):
    kind: Literal["revision", "release", "recorded"] = "revision"
    label: str  # a ref, a run folder or a file, as the user named it
    commit: str | None = None
    uncommitted_changes: bool = False
    files_version: str | None = None
    agent_version: str | None = None  # of those files with the variables, packages and settings that they ran under
    config: dict[str, Json] | None = None
    dataset_version: str | None = None
    fixture_version: str | None = None
    grading_version: str | None = None  # of the tools' declarations and the judge
    sandbox_version: str | None = None
    lock_hash: str | None = None
    python: str | None = None
    loaded_from: str | None = None
    walls: str | None = None  # which stood: kernel, audit hooks or none


class RunInfo(Model):
    name: str = "gate"
    gate_version: str
    started_at: datetime
    duration_s: float | None = None
    config_file: str | None = None  # relative to the repository's root, or as given outside one
    rerun: str | None = None  # the command that runs this again; `--case ID` can be added to it
    resume: str | None = None  # of a run that was cut short: the command that finishes it
    folder: str = "gate-out"  # as the user named it
    image: str | None = None
    shard: str | None = None
    selection: str | None = None  # the filter or subset, where not every case ran
    not_affected: bool = False
    used_files: list[str] | None = None  # those outside `paths` that the agent uses; None where that is not known
    candidate: SideInfo | None = None
    baseline: SideInfo | None = None


class StoredWaiverRules(Model):
    model_config = ConfigDict(extra="allow")

    rules: list[str] | None = None


class StoredPolicy(Model):
    """The policy as it was. Only what reports act on is named, so the policy's own keys are free to change."""

    model_config = ConfigDict(extra="allow")

    name: str = ""
    enforce: bool = True
    waivers: StoredWaiverRules = Field(default_factory=StoredWaiverRules)

    @classmethod
    def of(cls, policy: Policy) -> "StoredPolicy":
        return cls.model_validate(policy.model_dump(mode="json"))


class Report(Decision):
    format: Literal[1] = 1
    run: RunInfo
    published_at: datetime | None = None  # when it was decided again, with the base's rules and the comments
    policy: StoredPolicy = Field(default_factory=lambda: StoredPolicy.of(Policy()))
    user: UserStatus | None = None
    coverage: Coverage | None = None
    suite_changes: list[SuiteChange] = []
    judge: JudgeStatus | None = None
    sharing: SharingSummary | None = None
    links: dict[str, str] = {}  # `comparison`, or a finding's id to its trace
