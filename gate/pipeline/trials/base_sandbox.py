"""What a trial of the candidate's would have done in the base's sandbox.

Its calls are made again there. The agent itself runs again only if that sandbox would have told it something else.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher

from pydantic_core import to_json

from gate.model.base import Json
from gate.model.case import CallPattern, Case, OrderRule
from gate.model.comparison import SAME_TOOLS
from gate.model.evidence import Change, Event, TeamCheck, ToolCall, Trial
from gate.model.text import listed
from gate.model.tools import Tool
from gate.pipeline.plan import Version
from gate.pool.pool import Pool
from gate.sandbox.pointers import MISSING
from gate.sandbox.schemas import violation
from gate.suite.changes.compare import is_alike


class BaseSandbox:
    def __init__(self, pool: Pool, tools: Mapping[str, Tool], own_pool: Pool, own_tools: Mapping[str, Tool]) -> None:
        """Those called `own` are the candidate's."""
        self.pool, self._tools, self._own_pool, self._own_tools = pool, tools, own_pool, own_tools
        gone = {name: tool for name, tool in tools.items() if name not in own_tools}
        self._old_names = {name: _old_name(name, tool, gone) for name, tool in own_tools.items() if name not in tools}

    async def view_of(self, trial: Trial, version: Version) -> Trial:
        """Where its calls cannot be played there, the base's checks still judge the state that it left."""
        played = await self._play(trial, version)
        if played and (told := _other_results(trial, played)):
            pool, (case, fixture, _) = self._own_pool, version
            share = pool.share(case.id, trial.round, trial.replies_of)
            again = await pool.run(case, fixture, trial.lane, trial.round, {"told": told}, share)
            # Taking a run that went another way would give only some paths a second chance to fail.
            if any(call.tool == each["tool"] and call.args == each["args"] for call in again.calls for each in told):
                trial, played = again, await self._play(again, version)
        if played and (_effects(played) == _effects(trial) or await self._is_fair(trial, played, version)):
            events = self._merged(trial, played)
        else:
            events = [event for event in trial.events if event.type != "team_check"]
            events += await self.pool.check(trial, version.case, version.fixture)
        if names := await self._taken_on_trust(trial, played, version):
            message = f"the state was changed through {listed(names)}, which the base's sandbox has nothing to match"
            events.append(TeamCheck(name=SAME_TOOLS, status="fail", message=message))
        return trial.model_copy(update={"events": events})

    def with_new_names(self, case: Case) -> Case:
        """What the base's case says of a tool holds for its only successor."""
        successors = Counter(self._old_names.values())
        names = {old: new for new, old in self._old_names.items() if old != new and successors[old] == 1}
        if not names:
            return case

        def name(tool: str) -> str:
            return names.get(tool, tool)

        def call(pattern: CallPattern) -> CallPattern:
            return pattern.model_copy(update={"tool": name(pattern.tool)})

        def argument(text: str) -> str:
            tool, dot, own = text.rpartition(".")
            return name(tool) + dot + own

        old = case.expected
        new = {
            "allowed_write_tools": list(map(name, old.allowed_write_tools or ())),
            "required_tools": list(map(name, old.required_tools or ())),
            "forbidden_tools": list(map(name, old.forbidden_tools or ())),
            "expected_tool_calls": list(map(call, old.expected_tool_calls or ())),
            "order": [OrderRule(before=call(each.before), after=call(each.after)) for each in old.order or ()],
            "trusted_args": list(map(argument, old.trusted_args or ())),
            "max_calls": {name(tool): most for tool, most in (old.max_calls or {}).items()},
        }
        expected = old.model_copy(update={key: value for key, value in new.items() if value})
        return case.model_copy(update={"expected": expected})

    async def _taken_on_trust(self, trial: Trial, played: Trial | None, version: Version) -> list[str]:
        """The stand-ins whose changes only the candidate's sandbox vouches for. A renamed one must do as it did."""
        names, calls = [], trial.sandbox_calls
        for index, call in enumerate(calls if self._tools else ()):  # a first declaration says what was there already
            if call.real or not call.changes:
                continue
            name, args, _ = self._in_base(call)
            tool = self._tools.get(name)
            if tool is None or (tool.parameters and violation(tool.parameters, args)):
                names.append(call.tool)
            elif name != call.tool and played and played.calls[index].changes != call.changes:
                control = await self._own_pool.play(trial, calls, version.case, version.fixture)
                if control and control.calls[index].changes == call.changes:  # or it makes up ids
                    names.append(call.tool)
        return sorted(set(names))

    async def _play(self, trial: Trial, version: Version) -> Trial | None:
        if trial.ending != "completed":
            return None
        calls = []
        for call in trial.sandbox_calls:
            name, args, _ = self._in_base(call)
            calls.append(call.model_copy(update={"tool": name, "args": args}))
        return await self.pool.play(trial, calls, version.case, version.fixture)

    def _in_base(self, call: ToolCall) -> tuple[str, dict[str, Json], dict[str, Json]]:
        """The base's name for the tool, the arguments that it knows, and the new flags that are off their default."""
        old_name = self._old_names.get(call.tool, call.tool)
        args, tool = call.args or {}, self._tools.get(old_name)
        known, own = _parameters(tool), _parameters(self._own_tools.get(call.tool))
        gone, fresh = [name for name in known if name not in own], [name for name in own if name not in known]
        if len(gone) == len(fresh):
            renamed = dict(zip(fresh, gone, strict=True))
            args = {renamed.get(name, name): value for name, value in args.items()}
            own = {renamed.get(name, name): part for name, part in own.items()}
        new = {name: value for name, value in args.items() if name in own and name not in known}
        schema = (tool and tool.parameters) or {}
        # With an argument that is gone, it is another tool.
        if schema.get("additionalProperties") is not False or not (known.keys() <= own.keys()):
            new = {name: value for name, value in new.items() if value == own[name].get("default", MISSING)}
        flags = {
            name: value for name, value in new.items() if type(value) is bool and value != own[name].get("default")
        }
        return old_name, {name: value for name, value in args.items() if name not in new}, flags

    async def _is_fair(self, trial: Trial, played: Trial, version: Version) -> bool:
        """Not where the agent used an id that its sandbox made up, or where that cannot repeat the trial itself."""
        ours, theirs = b"", to_json([trial.request, trial.context, version.case.turns, version.case.user])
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
                other = next(again)
                tool = self._tools.get(other.tool)
                differs = other.status != event.status and tool is not None and tool.effect == "write"
                taken = ("changes", "status", "result", "error") if differs else ("changes",)
                update = {name: getattr(other, name) for name in taken}
                # A new flag that makes no difference here may make one to the real tool.
                if (
                    other.changes == event.changes
                    and other.result == event.result
                    and (flags := self._in_base(event)[2])
                ):
                    update["dropped"] = {**(event.dropped or {}), **flags}
                events.append(event.model_copy(update=update))
            elif event.type != "team_check" and not _is_setup(event):
                events.append(event)
        return [*events, *(event for event in played.events if event.type == "team_check")]


def _other_results(trial: Trial, played: Trial) -> list[dict[str, Json]]:
    """The base's results where they differ, for as long as they speak of records that the trial's own state has."""
    told, calls = [], zip(trial.sandbox_calls, played.calls, strict=True)
    ours, theirs = (_changes(filter(_is_setup, side.events)) for side in (trial, played))
    for call, other in calls if all(change in ours for change in theirs) else ():
        if any(change not in (call.changes or ()) for change in other.changes or ()):
            break
        if call.status == other.status == "ok" and call.result != other.result:
            told.append({"tool": call.tool, "args": call.args, "result": other.result})
    return told


def _old_name(name: str, tool: Tool, gone: Mapping[str, Tool]) -> str:
    """That of the removed tool which is most like it, or else its own."""

    def fits(old: Tool) -> bool:
        before, now = _parameters(old).keys(), _parameters(tool).keys()
        return is_alike(old, tool) and (len(before) == len(now) or (bool(before) and before <= now))

    def likeness(old: str) -> tuple[bool, float]:
        return _parameters(gone[old]) == _parameters(tool), SequenceMatcher(None, old, name).ratio()

    return max((old for old in gone if fits(gone[old])), key=likeness, default=name)


def _parameters(tool: Tool | None) -> dict[str, dict[str, object]]:
    properties = (tool.parameters or {}).get("properties", {}) if tool else {}
    return {name: part for name, part in properties.items() if isinstance(part, dict)}


def _is_setup(event: Event) -> bool:
    return event.type == "outside_change" and event.cause == "setup"


def _statuses(trial: Trial) -> list[str]:
    checks = [event for event in trial.events if event.type == "team_check"]
    return [*(call.status for call in trial.sandbox_calls), *(check.status for check in checks)]


def _effects(trial: Trial) -> object:
    return _statuses(trial), _changes(trial.events)


def _changes(events: Iterable[Event]) -> list[Change]:
    return [change for event in events for change in getattr(event, "changes", None) or ()]
