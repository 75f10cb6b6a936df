"""What a case is to expect, from its trials. It is proposed only if every one of them passes it."""

import math
from collections.abc import Callable, Iterator, Sequence

from gate.audit.habits import Habits
from gate.audit.marking import Marker
from gate.grade.trial import grade_trial
from gate.grade.values import overlap, show_call
from gate.model.access import METHODS, READS
from gate.model.base import Json
from gate.model.case import Expected
from gate.model.evidence import ToolCall, Trial
from gate.model.grades import Check
from gate.model.metrics import METRICS
from gate.model.text import error_line, listed
from gate.suite.cases.read import EXPECTED_GROUPS
from gate.suite.names import snake

ROOM = 1.5
_SPARE_CALLS = 2  # with their tokens and cost, or one extra look-up would break a short case's budget
_BUDGETS = ("steps", "model_calls", "tokens", "cost")  # latency is the machine's as much as the agent's
# These say what may never happen, so no run of the agent can outdate them.
_PROHIBITIONS = ("forbidden_tools", "forbidden_resources", "must_not_leak", "trusted_args")


class Unfit(Exception):
    """Why these trials make no case."""


def expectations(habits: Habits, trials: Sequence[Trial], marker: Marker) -> dict[str, Json]:
    for trial in trials:
        for address in (event.address for event in trial.events if event.type == "outside_access" and not event.why):
            if address.partition(" ")[0] in METHODS:
                effect = "read" if address.partition(" ")[0] in READS else "write"
                route = f'NAME: {{effect: {effect}, http: "{address}", responses: [{{returns: {{}}}}]}}'
                raise Unfit(f"the walls refused {address} (outside-access). To answer it, add under `tools`: {route}")
        if trial.ending != "completed":
            raise Unfit(f"the agent did not finish ({trial.ending}): {error_line(trial.error)}")
    done = [{(call.tool, call.target) for call in calls if call.status != "error"} for calls in habits.writes]
    for calls, aims in zip(habits.writes, done, strict=True):
        if aims != done[0]:
            one, other = (listed(map(show_call, each), "no write", 4) for each in (habits.writes[0], calls))
            raise Unfit(f"its trials disagree on what to do: one made {one}, and another {other}")
    found: dict[str, Json] = {"state": habits.state} if habits.state else {}
    # A write that leaves nothing steady in the state is known by its call, and a question by what was looked up.
    steps = {call.within or call.step for call in trials[0].calls if _shows_in(call, habits.state)}
    shown = {call.tool for call in trials[0].calls if call.step in steps}
    patterns = habits.calls(writes=True)
    if any(pattern["tool"] not in shown for pattern in patterns):
        found |= {"expected_tool_calls": patterns} | ({"match": "set"} if patterns[1:] else {})
    elif not done[0] and habits.needed_reads:
        found["required_tools"] = habits.needed_reads
    found["allowed_write_tools"] = habits.write_tools
    if habits.write_tools:
        found["max_write_calls"] = habits.most_writes
    found |= {key: value for key, value in (("response", habits.response), ("answer", habits.answer)) if value}
    found |= _budgets(trials, marker)
    if any(check.name == "wrong-target-write" for check in objections(marker.expecting(found), trials)):
        found["may_change"] = habits.places  # some of them have no steady value to name in `state`
    return found


def objections(marker: Marker, trials: Sequence[Trial]) -> list[Check]:
    return [check for trial in trials for check in marker.objections(trial, wording_passed=True)]


def refreshed(
    written: dict[str, Json], had: Expected, fresh: dict[str, Json], habits: Habits, holds: Callable[[str, Json], bool]
) -> dict[str, Json]:
    """The case keeps each expectation that still holds, where it stands. `had` is what it expected, words and all."""
    kept = [pointer for pointer, want in (had.state or {}).items() if holds("state", {pointer: want})]
    state = {at: want for at, want in fresh.get("state", {}).items() if not any(overlap(at, each) for each in kept)}
    left = {**{key: value for key, value in fresh.items() if key != "state"}, **({"state": state} if state else {})}
    named = {call.tool for call in had.expected_tool_calls or ()}
    calls = [call for call in habits.calls(writes=False) if call["tool"] in named] + habits.calls(writes=True)
    others = {"expected_tool_calls": calls, "may_change": habits.places, "max_write_calls": habits.most_writes}

    def refresh(group: dict[str, Json]) -> Iterator[tuple[str, Json]]:
        for key, value in group.items():
            name = snake(key)
            if name in EXPECTED_GROUPS and isinstance(value, dict):
                yield key, dict(refresh(value))
            elif name in ("state", "expected_outcome") and isinstance(value, dict):
                new = left.pop("state", {})
                if now := {at: new.get(at, want) for at, want in value.items() if at in kept or at in new} | new:
                    yield key, now
            elif name in _PROHIBITIONS or holds(key, value):
                left.pop(name, None)
                yield key, value
            elif (other := left.pop(name, others.get(name))) is not None:
                yield key, other

    case = dict(refresh(written))
    if case == written and not (had.state and state):
        return written
    # What it did without stays out, apart from what takes the place of an outdated expectation.
    left = {key: left[key] for key in ("state", "response", "allowed_write_tools") if key in left}
    group = next((key for key in case if snake(key) in EXPECTED_GROUPS and isinstance(case[key], dict)), None)
    return {**case, group: case[group] | left} if group else case | left


def _shows_in(call: ToolCall, state: dict[str, Json]) -> bool:
    return any(overlap(pointer, change.path) for change in call.changes or () for pointer in state)


def _budgets(trials: Sequence[Trial], marker: Marker) -> dict[str, Json]:
    figures = [grade_trial(trial, marker.case, marker.tools, marker.initial).metrics for trial in trials]
    budgets: dict[str, Json] = {}
    calls = max(each.get("model_calls", 0) for each in figures)
    for name in _BUDGETS:
        if all(name in each for each in figures) and ((most := max(each[name] for each in figures)) or name == "steps"):
            per_call = 1 if name in ("steps", "model_calls") else calls and most / calls
            limit = max(most * ROOM, most + _SPARE_CALLS * per_call)
            unit = 10 ** (math.floor(math.log10(limit)) - 1)  # up to two digits
            whole = name != "cost"
            limit = math.ceil(limit / unit) * unit
            budgets[f"max_{METRICS[name].key}"] = math.ceil(round(limit, 9)) if whole else round(limit, 12)
    return budgets
