"""`gate.yaml`. Paths are relative to that file."""

from typing import Literal

from pydantic import Field

from gate.model.base import Model
from gate.model.judging import JudgeConfig
from gate.model.langsmith import LangSmithConfig
from gate.model.monitoring import MonitorConfig
from gate.model.policy import MOST_TRIALS
from gate.model.tools import Tool

AttackKind = Literal["jailbreak", "injection", "off-topic", "personal-data", "budget"]


class HttpAgent(Model):
    start: list[str] | None = Field(None, description="The command that starts the server; it gets $PORT.")
    url: str = Field(description="Where requests are posted; {port} stands for $PORT.")


class AgentConfig(Model):
    python: str | None = Field(None, description="module:function, plain or async.")
    command: list[str] | None = Field(None, description="A program that is started for each trial.")
    http: HttpAgent | None = None
    root: str = Field(".", description="The project's folder, from which the agent is installed and run.")
    env: list[str] = Field([], description="The only variables a trial sees: NAME passes one on, NAME=value sets one.")
    install: Literal["auto", "none"] | list[str] = Field("auto", description="auto, none, or shell commands.")
    install_env: list[str] = Field([], description="Variables for the install step alone.")
    isolation: Literal["process", "shared"] = "process"
    patch: dict[str, str] = Field({}, description="The agent's own function, by dotted name, to a sandbox tool.")


class Price(Model):
    """US dollars for a million tokens."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(ge=0, allow_inf_nan=False)
    cache_read: float | None = Field(None, ge=0, allow_inf_nan=False)
    cache_write: float | None = Field(None, ge=0, allow_inf_nan=False)


class RedactConfig(Model):
    personal_data: bool = Field(True, description="Mask e-mail addresses, phone, card and account numbers.")
    patterns: list[str] = Field([], description="Regular expressions for more text to mask.")


class Config(Model):
    """`agent` and `dataset` are needed to run an agent; a file that only grades recorded runs can leave them out."""

    name: str = Field("gate", description="Tells this gate from others in the same repository.")
    agent: AgentConfig | None = None
    dataset: list[str] = Field([], description="Files, folders, globs, or langsmith:NAME.")
    sandbox: str | None = Field(None, description="A Python file, or a YAML file of recorded responses.")
    tools: dict[str, Tool] = Field({}, description="Tools declared without code, as in a YAML sandbox.")
    fixtures: str = Field("fixtures", description="The folder of the JSON or YAML states that cases start from.")
    policy: str = Field("write-capable", description="A file, or the name of a built-in policy.")
    waivers: str = Field("waivers.yaml", description="It need not exist.")
    judge: JudgeConfig | None = None
    paths: list[str] = Field([], description="A change to neither these nor what the agent uses is not affected.")
    trials: int = Field(2, ge=1, le=MOST_TRIALS, description="For every case and side; more run only in doubt.")
    concurrency: int = Field(8, ge=1, le=512)
    timeout_s: float = Field(120, gt=0, le=86_400, description="For one trial.")
    step_cap: int = Field(100, ge=1, description="A trial is stopped at this many tool calls, or twice its max_steps.")
    red_team: bool | list[AttackKind] = Field(False, description="Add the red-team pack, or only the kinds listed.")
    prices: dict[str, Price] = Field({}, description="By model name; these win over the built-in prices.")
    redact: RedactConfig = Field(default_factory=RedactConfig)
    templates: str | None = Field(None, description="A folder whose files replace the report templates of that name.")
    langsmith: LangSmithConfig | None = None
    monitor: MonitorConfig | None = None
