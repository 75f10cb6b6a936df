"""From a dotted name to the plain functions that do a tool's work, under whatever wraps them."""

import functools
import importlib
import inspect
import types
from collections.abc import Iterator
from typing import Any

from gate.worker.frameworks.registry import is_a


class PatchError(Exception):
    pass


def look_up(target: str) -> Any:
    """`package.module.name` or `package.module:name`. An agent's or a graph's tools count as its attributes."""
    first, *rest = target.replace(":", ".").split(".")
    found, path = _imported(first), first
    if found is None:
        raise PatchError(f"there is no module {first}")
    for part in rest:
        inner = getattr(found, part, None)
        if inner is None and hasattr(found, "__path__"):
            inner = _imported(f"{path}.{part}")
        if inner is None:
            inner = tools_of(found).get(part)
        if inner is None:
            import difflib

            close = difflib.get_close_matches(part, [*dir(found), *tools_of(found)], 1)
            raise PatchError(f"{path} has no {part}" + "".join(f"; did you mean {name}?" for name in close))
        found, path = inner, f"{path}.{part}"
    return found


def functions_of(tool: Any) -> list[types.FunctionType]:
    """The innermost ones, so that the agent's own decorators (retries, permissions, approvals) stay at work."""
    if is_a(tool, "langchain_core.tools.base:BaseTool"):
        given = [function for name in ("func", "coroutine") if (function := getattr(tool, name, None))]
        methods = [getattr(tool, name) for name in ("_run", "_arun")]
        inner = given or [method for method in methods if not method.__module__.startswith("langchain_core.")]
    elif is_a(tool, "pydantic_ai.tools:Tool"):
        inner = [tool.function]
    elif inspect.ismethod(tool):
        inner = [tool.__func__]
    elif isinstance(tool, functools.partial):
        inner = [tool.func]
    elif hasattr(tool, "__wrapped__"):
        inner = [tool.__wrapped__]
    elif inspect.isfunction(tool):
        if inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool):
            raise PatchError("it is a generator; patch the function that it gets its data from")
        return [tool]
    elif is_a(tool, "agents.tool:FunctionTool"):
        raise PatchError("this FunctionTool wraps no function; patch the function that its on_invoke_tool calls")
    elif not isinstance(tool, type) and inspect.isfunction(call := inspect.getattr_static(tool, "__call__", None)):
        inner = [call]
    else:
        raise PatchError(f"it is a {type(tool).__name__}, not a Python function or a framework's tool")
    return list(dict.fromkeys(function for each in inner for function in functions_of(each)))


def name_of(tool: Any) -> str | None:
    """The name that a model would be given."""
    name = getattr(tool, "name", None)
    return name if isinstance(name, str) else getattr(tool, "__name__", None)


def tools_of(holder: Any) -> dict[str, Any]:
    """Of a graph, an agent, a toolset or a collection, by name."""
    return {name_of(tool) or "": tool for tool in _tools(holder, set())}


def _tools(holder: Any, seen: set[int]) -> Iterator[Any]:
    if id(holder) in seen:
        return
    seen.add(id(holder))
    inside: list[Any] = []
    if is_a(holder, "langgraph.pregel.main:Pregel"):
        inside = [node.bound for node in holder.nodes.values()]
    elif is_a(holder, "langgraph.prebuilt.tool_node:ToolNode"):
        yield from holder.tools_by_name.values()
    elif is_a(holder, "agents.agent:Agent"):
        nested = [getattr(tool, "_agent_instance", None) for tool in holder.tools]
        yield from (tool for tool, agent in zip(holder.tools, nested, strict=True) if agent is None)
        inside = [*holder.handoffs, *nested]
    elif is_a(holder, "pydantic_ai.agent.abstract:AbstractAgent"):
        inside = list(holder.toolsets)
    elif is_a(holder, "pydantic_ai.toolsets.function:FunctionToolset"):
        yield from holder.tools.values()
    elif is_a(holder, "pydantic_ai.toolsets.abstract:AbstractToolset"):
        inside = [getattr(holder, "wrapped", None), *getattr(holder, "toolsets", ())]
    elif isinstance(holder, (list, tuple, dict)):
        yield from filter(name_of, holder.values() if isinstance(holder, dict) else holder)
    for each in inside:
        yield from _tools(each, seen)


def _imported(name: str) -> types.ModuleType | None:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        return None
