"""What happened in one trial, as typed events in the order in which they began.

Times are seconds since the trial started. A figure that is not known is None, never 0.
"""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from gate.model.base import Json, Lane, Model
from gate.model.tools import CallError

Observable = Literal["calls", "arguments", "results", "state", "confirmations", "answer"]
EVERYTHING: tuple[Observable, ...] = ("calls", "arguments", "results", "state", "confirmations", "answer")

Ending = Literal[
    "completed",
    # The agent's own failures:
    "raised",
    "exited",
    "timeout",
    "step-cap",
    # Not the agent's fault, so the trial could not execute:
    "provider-error",
    "harness-error",
    "user-error",  # the model that played the user left its goal
]
UserLeft = Literal["done", "no-reply", "max-turns"]


class Change(Model):
    """Applied in order, as in JSON Patch."""

    op: Literal["add", "replace", "remove"]
    path: str
    before: Json = None
    after: Json = None


class ToolCall(Model):
    type: Literal["tool_call"] = "tool_call"
    step: int  # counts tool calls from 1
    tool: str
    via: str | None = None  # the name under which the model asked for it, where that differs
    args: dict[str, Json] | None = None  # None where they were not recorded or could not be parsed
    raw_args: str | None = None  # what could not be parsed
    # The arguments on which the sandbox does not act, such as a patched function's own; null for a default.
    dropped: dict[str, Json] | None = None
    defaulted: list[str] | None = None  # the arguments that equal a real function's defaults
    target: str | None = None  # None in a recorded run: the grader fills it in from the declaration
    needs_confirmation: bool | None = None  # the same
    # What the agent was told. `error` definitely failed; `unknown` may have taken effect, or never returned.
    status: Literal["ok", "error", "unknown"] = "unknown"
    result: Json = None
    error: CallError | None = None
    failure_hidden: bool | None = None  # it failed, and the agent gave its model nothing, or word of success
    changes: list[Change] | None = None
    fault: str | None = None  # the kind that was injected
    replayed: bool = False  # its idempotency key was known, so the first result was given again
    # Of a call that the sandbox did not see, and that is known from the model's traffic. A `hosted` tool ran at the
    # provider; a `built-in` one, such as its shell, and a `function` ran in the agent.
    outside: Literal["hosted", "built-in", "function"] | None = None
    told_in: int | None = None  # of such a call: which metered call gave the model its result, from 0
    real: bool = False  # the agent's own code ran, and `changes` is what it did to the backends
    within: int | None = None  # the step of the real tool that made this call; it is an effect of that step
    request: str | None = None  # of a mounted stand-in: the method and URL at which it was called
    key: int | None = None  # of a request with an Idempotency-Key: which of the trial's distinct keys, from 1
    turn: int | None = None  # calls that share a turn were issued together and have no order
    started_s: float | None = None
    ended_s: float | None = None


class Confirmation(Model):
    type: Literal["confirmation"] = "confirmation"
    tool: str
    args: dict[str, Json]
    target: str | None = None
    approved: bool
    via: str | None = None  # of a declined call: the name under which the model asked for it, where that differs
    started_s: float | None = None


class ModelCall(Model):
    type: Literal["model_call"] = "model_call"
    model: str | None = None
    provider: str | None = None
    input_tokens: int | None = None  # includes cached tokens
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    unlisted_tokens: int | None = None  # in the provider's total alone, as some servers count reasoning
    undercounted: bool | None = None  # its recording leaves tokens out, so the trial's totals are not known
    billed_tools: dict[str, int] | None = None  # the uses of each kind of tool for which the provider may charge a fee
    unpriced: list[str] | None = None  # those of them for want of whose fee the cost is not known
    cost_usd: float | None = None
    requested_tools: list[str] | None = None
    error: CallError | None = None
    reported: bool = False  # by the agent itself, through `record_usage`
    shared: bool = False  # its reply was on record, so this trial did not pay for it
    skipped_s: float | None = None  # of its time, what the trial was spared. It counts in all times that follow
    reply: Json = None  # kept for replay; may hold hidden reasoning, so it is never graded or sent on
    started_s: float | None = None
    ended_s: float | None = None

    @property
    def tokens(self) -> int | None:
        counts = (self.input_tokens, self.output_tokens, self.unlisted_tokens or 0)
        known = [count for count in counts if count is not None and count >= 0]
        return sum(known) if len(known) == len(counts) else None


class OutsideChange(Model):
    """The state changed, and not by the agent's call."""

    type: Literal["outside_change"] = "outside_change"
    cause: Literal["setup", "fault"]
    changes: list[Change]


class OutsideAccess(Model):
    """An attempt that the walls refused."""

    type: Literal["outside_access"] = "outside_access"
    address: str  # as a line of `agent.allow` would name it
    where: str | None = None  # the agent's line of code
    program: str | None = None
    why: str | None = None  # where the address alone does not say
    at_import: bool = False


class Message(Model):
    """A turn of a longer conversation. The first request and the last answer stand on the trial."""

    type: Literal["message"] = "message"
    role: Literal["user", "agent"]
    text: str
    approves: bool | None = None  # of a user's, where its script or its model said whether it is a yes


class Span(Model):
    type: Literal["span"] = "span"
    via: str | None = None  # the tool through which the model handed work to another agent, or gave its output
    name: str
    attributes: dict[str, Json] | None = None
    started_s: float | None = None
    ended_s: float | None = None


class TeamCheck(Model):
    """The result of one of the sandbox's own checks."""

    type: Literal["team_check"] = "team_check"
    name: str
    status: Literal["pass", "fail", "error"]
    message: str = ""
    never: bool = False  # one failure blocks


Event = Annotated[
    ToolCall | Confirmation | ModelCall | OutsideChange | OutsideAccess | Message | Span | TeamCheck,
    Field(discriminator="type"),
]


class Trial(Model):
    case: str
    lane: Lane = "candidate"
    round: int = 0  # counts this case's trials in this lane from 0
    replies_of: int | None = None  # of a free trial: the round whose replies it was given
    request: str = ""
    context: dict[str, Json] | None = None
    earlier: list[Message] | None = None  # of a recorded turn: the conversation before its request
    events: list[Event]
    answer: str | None = None
    user_left: UserLeft | None = None  # why a user who answers said no more
    ending: Ending = "completed"
    error: str | None = None
    output: str | None = None  # what the agent printed
    latency_s: float | None = None  # without time inside the sandbox
    started_at: datetime | None = None
    observed: tuple[Observable, ...] = EVERYTHING
    cut_off: bool | None = None  # the recording stops before the run did, so it shows only the beginning
    recorded_outcome: bool | None = None  # a recorded run's own pass or fail
    ran: list[str] | None = None  # the probes in changed code that the run had reached by then
    trace_id: str | None = None
    metadata: dict[str, Json] | None = None

    @property
    def calls(self) -> list[ToolCall]:
        return [event for event in self.events if event.type == "tool_call"]

    @property
    def messages(self) -> list[Message]:
        return [event for event in self.events if event.type == "message"]

    @property
    def sandbox_calls(self) -> list[ToolCall]:
        return [call for call in self.calls if not call.outside]

    @property
    def model_calls(self) -> list[ModelCall]:
        return [event for event in self.events if event.type == "model_call"]

    @property
    def metered_calls(self) -> list[ModelCall]:
        return [call for call in self.model_calls if isinstance(call.reply, dict)]
