"""`gate.yaml`. Paths are relative to that file."""

from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from gate.model.base import Json, Model
from gate.model.conversation import UserConfig
from gate.model.judging import JudgeConfig
from gate.model.policy import MOST_TRIALS
from gate.model.tools import Tool

AttackKind = Literal["jailbreak", "injection", "off-topic", "personal-data", "budget"]


class HttpAgentConfig(Model):
    start: list[str] | None = Field(None, description="The command that starts the server; it gets $PORT.")
    url: str = Field(description="Where requests are posted; {port} stands for $PORT.")


class AgentConfig(Model):
    python: str | None = Field(None, description="module:function, plain or async.")
    context: str | None = Field(None, description="module:function, which makes a trial's context or deps object.")
    command: list[str] | None = Field(None, description="A program that is started for each trial.")
    http: HttpAgentConfig | None = None
    root: str = Field(".", description="The project's folder, from which the agent is installed and run.")
    env: list[str] = Field([], description="The only variables a trial sees: NAME passes one on, NAME=value sets one.")
    install: Literal["auto", "none"] | list[str] = Field("auto", description="auto, none, or shell commands.")
    install_env: list[str] = Field([], description="Variables for the install step alone.")
    allow: list[str] = Field([], description="What a trial may really reach: hosts, POST URL, tcp:HOST:PORT, folders.")
    ignore: list[str] = Field([], description="What is refused with no finding, such as telemetry.")
    no_walls: bool = Field(False, description="Accepts that the agent can reach anything, where it can.")
    watch_s: float | None = Field(
        None, ge=0, allow_inf_nan=False, description="The longest that a program which lives on waits before a call."
    )
    isolation: Literal["process", "shared"] = "process"
    patch: dict[str, str] = Field({}, description="The agent's own function, by dotted name, to a sandbox tool.")


class BackendConfig(Model):
    """A throw-away copy of something that real tools talk to. It is the subtree of the state that has its name."""

    model_config = ConfigDict(serialize_by_alias=True)

    kind: Literal["sqlite", "postgres", "files"]
    schema_file: str | None = Field(None, alias="schema", description="A file of SQL that makes the tables.")
    migrate: str | None = Field(None, description="A shell command that does, run in `agent.root`.")
    source: str | None = Field(None, alias="from", description="A database file, a dump or a folder to start from.")
    env: str | None = Field(None, description="The variable that gets its address: NAME, or NAME=TEMPLATE.")
    path: str | None = Field(None, description="Where the code expects it, from `agent.root`.")
    keys: dict[str, list[str]] = Field({}, description="By table: the columns that name a row, with no primary key.")
    ignore: list[str] = Field([], description="What is left out of the state: TABLE, TABLE.COLUMN, *.COLUMN or a path.")


class Price(Model):
    """US dollars for a million tokens of a model, or for one call of a hosted tool."""

    input: float = Field(0, ge=0, allow_inf_nan=False)
    output: float = Field(0, ge=0, allow_inf_nan=False)
    per_call: float | None = Field(None, ge=0, allow_inf_nan=False)
    cache_read: float | None = Field(None, ge=0, allow_inf_nan=False)
    cache_write: float | None = Field(None, ge=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        given = len(self.model_fields_set & {"input", "output"})
        if given == 1 or not (given or self.per_call is not None):
            raise ValueError("give both `input` and `output`, or `per_call` for a hosted tool")
        return self


class RedactConfig(Model):
    personal_data: bool = Field(True, description="Mask e-mail addresses, phone, card and account numbers.")
    patterns: list[str] = Field([], description="Regular expressions for more text to mask.")


class LangSmithConfig(Model):
    """The address and key come from LANGSMITH_ENDPOINT and LANGSMITH_API_KEY."""

    experiments: bool = Field(True, description="Upload each side of a run as an experiment.")
    dataset: str | None = Field(None, description="Default: the suite's langsmith:NAME, else the gate's name.")
    environment: str | None = Field(None, description="Default: ci where CI is set, else local.")
    prompt_version: str | None = Field(None, description="Default: a hash of the side's files.")
    metadata: dict[str, Json] = Field({}, description="Added to every experiment and trace.")
    write_scores: bool = Field(True, description="`gate monitor` writes its scores back to the project it read.")
    annotation_queues: bool = Field(False, description="`gate monitor` also fills annotation queues.")


class Signals(Model):
    """What makes a trace worth keeping even when the random sample passes it over."""

    expected_tools: list[str] = Field([], description="Beside the declared tools and those of the approved release.")
    max_steps: int = Field(15, ge=0, description="More tool calls than this are `many-steps`.")
    max_cost_usd: float = Field(0.5, ge=0, description="A dearer trace is `high-cost`.")
    corrections: list[str] = Field([], description="More phrases with which a user corrects the agent.")
    feedback_keys: list[str] = Field(
        ["feedback", "user_feedback", "user_score", "thumbs"], description="Scores or metadata with a user's feedback."
    )
    negative_below: float = Field(0.5, description="Feedback under this number is negative; 3 suits five stars.")
    reversal_keys: list[str] = Field(
        ["manual_reversal", "reversed", "reverted"], description="Scores or metadata set when a person undid the work."
    )


class Alerts(Model):
    """Shares from 0 to 1. null switches an alert off."""

    window_days: int = Field(7, ge=1, le=365)
    reference_days: int = Field(28, ge=1, le=3650, description="The days before the window, to which it is compared.")
    min_traces: int = Field(30, ge=2, description="Randomly sampled traces needed in each period.")
    success_drop: float | None = Field(0.05, ge=0, le=1, description="As a share of the earlier rate.")
    latency_rise: float | None = Field(0.30, ge=0, description="Of the 95th percentile.")
    cost_rise: float | None = Field(0.25, ge=0, description="Of the mean cost of a request.")
    dont_know_rate: float | None = Field(0.10, gt=0, lt=1)
    dont_know_phrases: list[str] = Field([], description="More ways of saying that the agent does not know.")
    tool_mix: float | None = Field(0.15, ge=0, le=1, description="The share of calls that moved to other tools.")
    write_rate: float | None = Field(0.10, ge=0, le=1, description="Change, either way, in the share that write.")
    retries: float | None = Field(0.05, ge=0, le=1, description="Rise in the share that retry a failed call.")
    steps: float | None = Field(0.25, ge=0, description="Change, either way, as a share of the release's mean.")
    recovery: float | None = Field(0.10, ge=0, le=1, description="Fall in the share that succeed after a tool error.")


class MonitorConfig(Model):
    sample_rate: float = Field(0.05, gt=0, le=1)
    history: str = Field(".gate/history.db", min_length=1, description="The SQLite file, with the review queue.")
    keep_days: int = Field(90, ge=1, le=36500, description="Older traces are erased, unless labelled or critical.")
    release: str | None = Field(None, description="The approved release: a run folder, or a file of its traces.")
    capability_key: str = Field("capability", description="The metadata key that names a trace's capability.")
    owners: dict[str, str] = Field({}, description="Capability to the person or team that reviews it.")
    critical: list[str] = Field([], description="Capabilities in which any failure is critical.")
    labels: list[str] = Field([], description="More names for what went wrong.")
    signals: Signals = Field(default_factory=Signals)
    alerts: Alerts = Field(default_factory=Alerts)


class Config(Model):
    """`agent` and `dataset` are needed to run an agent; a file that only grades recorded runs can leave them out."""

    name: str = Field("gate", description="Tells this gate from others in the same repository.")
    agent: AgentConfig | None = None
    dataset: list[str] = Field([], description="Files, folders, globs, or langsmith:NAME.")
    sandbox: str | None = Field(None, description="A Python file, or a YAML file of recorded responses.")
    tools: dict[str, Tool] = Field({}, description="Tools declared without code, as in a YAML sandbox.")
    backends: dict[str, BackendConfig] = Field({}, description="Throw-away databases and folders for real tools.")
    mcp_tools: dict[str, str] = Field({}, description="A remote MCP server's URL to the snapshot of its tools.")
    fixtures: str = Field("fixtures", description="The folder of the JSON or YAML states that cases start from.")
    policy: str = Field("write-capable", description="A file, or the name of a built-in policy.")
    waivers: str = Field("waivers.yaml", description="It need not exist.")
    judge: JudgeConfig | None = None
    user: UserConfig | None = Field(None, description="Plays the users that have a `goal`; default: the judge's model.")
    paths: list[str] = Field([], description="A change to neither these nor what the agent uses is not affected.")
    trials: int = Field(2, ge=1, le=MOST_TRIALS, description="For every case and side. Unless set, one may be enough.")
    share_replies: bool = Field(
        True, description="Equal requests to a model get one reply, on both sides and in later runs."
    )
    concurrency: int = Field(8, ge=1, le=512)
    timeout_s: float = Field(120, gt=0, le=86_400, description="For one trial.")
    step_cap: int = Field(100, ge=1, description="A trial is stopped at this many tool calls, or twice its max_steps.")
    red_team: bool | list[AttackKind] = Field(False, description="Add the red-team pack, or only the kinds listed.")
    prices: dict[str, Price] = Field({}, description="By model name; these win over the built-in prices.")
    redact: RedactConfig = Field(default_factory=RedactConfig)
    templates: str | None = Field(None, description="A folder whose files replace the report templates of that name.")
    langsmith: LangSmithConfig | None = None
    monitor: MonitorConfig | None = None
