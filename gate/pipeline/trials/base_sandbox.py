"""What a trial of the candidate's would have done in the base's sandbox. It costs no model call."""

from collections.abc import Mapping

from pydantic_core import to_json

from gate.model.evidence import Event, ToolCall, Trial
from gate.model.tools import Tool
from gate.pipeline.plan import Version
from gate.pool.pool import Pool


class BaseSandbox:
    def __init__(self, pool: Pool, tools: Mapping[str, Tool], own_pool: Pool, own_tools: Mapping[str, Tool]) -> None:
        """Those called `own` are the candidate's."""
        self.pool, self._tools, self._own_pool, self._own_tools = pool, tools, own_pool, own_tools

    async def events(self, trial: Trial, version: Version) -> list[Event]:
        """Where its calls cannot be played there, the base's checks still judge the state that it left."""
        if trial.ending == "completed":
            calls = [self._without_new_defaults(call) for call in trial.sandbox_calls]
            played = await self.pool.play(trial, calls, version.case, version.fixture)
            if played and (_effects(played) == _effects(trial) or await self._is_fair(trial, played, version)):
                return self._merged(trial, played)
        events = [event for event in trial.events if event.type != "team_check"]
        return [*events, *await self.pool.check(trial, version.case, version.fixture)]

    def _without_new_defaults(self, call: ToolCall) -> ToolCall:
        known, own = _parameters(self._tools.get(call.tool)), _parameters(self._own_tools.get(call.tool))
        defaults = {name: part["default"] for name, part in own.items() if name not in known and "default" in part}
        args = {name: value for name, value in (call.args or {}).items() if (name, value) not in defaults.items()}
        return call.model_copy(update={"args": args})

    async def _is_fair(self, trial: Trial, played: Trial, version: Version) -> bool:
        """Not where the agent used an id that its sandbox made up, or where that cannot repeat the trial itself."""
        ours, theirs = b"", to_json([trial.request, trial.context, version.case.turns])
        for call, again in zip(trial.sandbox_calls, played.calls, strict=True):
            texts = [to_json(value)[1:-1] for value in (call.args or {}).values() if isinstance(value, str)]
            if again.status != call.status and any(text in ours and text not in theirs for text in texts):
                return False
            ours += to_json(call.result)
            theirs += to_json([call.args, again.result])
        control = await self._own_pool.play(trial, trial.sandbox_calls, version.case, version.fixture)
        return control is not None and _statuses(control) == _statuses(trial)

    def _merged(self, trial: Trial, played: Trial) -> list[Event]:
        """The state is the base's. What the agent was told stays, unless the base's sandbox refuses a write."""
        events: list[Event] = list(filter(_is_setup, played.events))
        again = iter(played.calls)
        for event in trial.events:
            if event.type == "tool_call" and not event.outside:
                other, tool = next(again), self._tools.get(event.tool)
                differs = other.status != event.status and tool is not None and tool.effect == "write"
                taken = ("changes", "status", "result", "error") if differs else ("changes",)
                events.append(event.model_copy(update={name: getattr(other, name) for name in taken}))
            elif event.type != "team_check" and not _is_setup(event):
                events.append(event)
        return [*events, *(event for event in played.events if event.type == "team_check")]


def _parameters(tool: Tool | None) -> dict[str, dict[str, object]]:
    properties = (tool.parameters or {}).get("properties", {}) if tool else {}
    return {name: part for name, part in properties.items() if isinstance(part, dict)}


def _is_setup(event: Event) -> bool:
    return event.type == "outside_change" and event.cause == "setup"


def _statuses(trial: Trial) -> list[str]:
    checks = [event for event in trial.events if event.type == "team_check"]
    return [*(call.status for call in trial.sandbox_calls), *(check.status for check in checks)]


def _effects(trial: Trial) -> object:
    return _statuses(trial), [change for event in trial.events for change in getattr(event, "changes", None) or ()]
