"""Settings for watching production."""

from pydantic import Field

from gate.model.base import Model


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
