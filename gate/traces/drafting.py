"""Turns recorded calls into tool declarations with recorded responses."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import yaml
from pydantic_core import to_json

from gate.model.base import Json
from gate.model.evidence import ToolCall
from gate.model.tools import Response, Tool
from gate.sandbox.matchers import is_matcher
from gate.traces.building.outcomes import named_like_a_read

_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def recorded_responses(calls: Iterable[ToolCall]) -> dict[str, list[Response]]:
    """For one run. Where the same arguments got different replies, they are given in that order, and the last stays."""
    replies: dict[str, dict[bytes, list[Response]]] = defaultdict(dict)
    for call in calls:
        if call.args is not None and (call.status == "ok" or call.error):
            when = {name: literal(value) for name, value in sorted(call.args.items())}
            response = Response(when=when, returns=call.result, error=call.error, once=True)
            replies[call.tool].setdefault(to_json(when), []).append(response)
    for by_arguments in replies.values():
        for series in by_arguments.values():
            while len(series) > 1 and series[-1] == series[-2]:
                series.pop()
            series[-1].once = False
    return {tool: _most_specific_first(by_arguments.values()) for tool, by_arguments in replies.items()}


def draft_tools(runs: Iterable[list[ToolCall]], declared: Mapping[str, Tool]) -> dict[str, Tool]:
    """Of runs that made the same call, the first supplies the reply. A tool is a write unless its name says read."""
    arguments: dict[str, list[dict[str, type]]] = defaultdict(list)
    replies: dict[str, dict[bytes, list[Response]]] = defaultdict(dict)
    for calls in runs:
        for call in calls:
            shape = {name: type(value) for name, value in (call.args or {}).items()}
            if shape not in arguments[call.tool] and call.args is not None and call.status != "error":
                arguments[call.tool].append(shape)
        for tool, responses in recorded_responses(calls).items():
            fresh: dict[bytes, list[Response]] = defaultdict(list)
            for response in responses:
                fresh[to_json(response.when)].append(response)
            for key, series in fresh.items():
                replies[tool].setdefault(key, series)
    return {
        name: (declared.get(name) or _guess(name, shapes)).model_copy(
            update={"responses": _most_specific_first(replies[name].values())}
        )
        for name, shapes in sorted(arguments.items())
    }


def sandbox_yaml(tools: Mapping[str, Tool]) -> str:
    plain = {name: tool.model_dump(exclude_defaults=True) for name, tool in tools.items()}
    for tool in plain.values():
        if tool.get("confirm") == "conditional":  # a predicate, which YAML cannot hold
            tool["confirm"] = True
    heading = "# Drafted from recorded runs. Check each `effect`, and give the writes their `target` and `confirm`.\n"
    return heading + to_yaml({"tools": plain})


def to_yaml(value: Json) -> str:
    return yaml.dump(value, Dumper=_PlainDumper, sort_keys=False, allow_unicode=True, width=120)


def literal(value: Json) -> Json:
    """A recorded value such as a MongoDB filter may look like a matcher, and must then be matched as data."""
    if isinstance(value, list):
        return [literal(item) for item in value]
    if not isinstance(value, dict):
        return value
    if is_matcher(value) or any(key.startswith("$") for key in value):
        return {"$length": len(value)}
    return {key: literal(item) for key, item in value.items()}


class _PlainDumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: Json) -> bool:
        return True


def _most_specific_first(series: Iterable[list[Response]]) -> list[Response]:
    """`when` leaves unlisted arguments free, so a shorter one would answer for a longer."""
    return sorted((response for each in series for response in each), key=lambda response: -len(response.when))


def _guess(name: str, shapes: list[dict[str, type]]) -> Tool:
    reads = named_like_a_read(name)
    properties: dict[str, Json] = {}
    for argument in dict.fromkeys(argument for shape in shapes for argument in shape):
        kinds = {_JSON_TYPES.get(shape[argument]) for shape in shapes if argument in shape}
        properties[argument] = {"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {}
    # A recording shows some arguments, not all.
    parameters = {"type": "object", "properties": properties, "additionalProperties": True}
    return Tool(effect="read" if reads else "write", parameters=parameters)
