"""`trial.tools`: the sandbox's tools as ordinary functions."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gate.sandbox.declarations import CONFIRMATION_TOOL, Args, ToolSpec
from gate.sandbox.errors import ToolError
from gate.sandbox.session import Session, parse_arguments


class Active:
    """The trial that this process is running. There is one at a time, so whatever was built at import can find it."""

    session: Session | None = None


def active_session() -> Session:
    if Active.session is None:
        raise RuntimeError("sandbox tools can be called only during a trial, not at import")
    return Active.session


def request_confirmation(tool: str, arguments: dict[str, Any]) -> dict[str, bool]:
    """Ask the user to approve one call before making it. Give the tool's name and the exact arguments."""
    try:
        args = parse_arguments(arguments)
    except ValueError as error:
        raise ToolError(f"the arguments cannot be read: {error}", "invalid-arguments") from None
    return {"approved": active_session().confirm(tool, args)}


class Toolbox:
    def __init__(self, tools: Mapping[str, ToolSpec]) -> None:
        self._functions = {name: _function(tool) for name, tool in tools.items()}
        if any(tool.declared.get("confirm") for tool in tools.values()):
            self._functions[CONFIRMATION_TOOL] = request_confirmation
        vars(self).update(self._functions)

    def __iter__(self) -> Iterator[Callable[..., Any]]:
        return iter(self._functions.values())

    def __len__(self) -> int:
        return len(self._functions)

    def __contains__(self, name: object) -> bool:
        return name in self._functions

    def __getitem__(self, name: str) -> Callable[..., Any]:
        """A call to a tool that does not exist is on record too."""
        return self._functions.get(name) or (lambda *_, **args: active_session().call(name, args))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]


def _function(tool: ToolSpec) -> Callable[..., Any]:
    name, positional = tool.name, tool.positional

    def function(*values: Any, **named: Any) -> Any:
        args: Args = named
        if values:
            names = [*positional, *(f"#{index + 1}" for index in range(len(positional), len(values)))]
            args = {**dict(zip(names, values, strict=False)), **named}
        return active_session().call(name, args)

    signature = tool.signature
    function.__name__ = function.__qualname__ = name
    function.__doc__ = tool.declared.get("description") or name.replace("_", " ")
    function.__signature__ = signature  # type: ignore[attr-defined]
    hints = {**{p.name: p.annotation for p in signature.parameters.values()}, "return": signature.return_annotation}
    function.__annotations__ = {key: hint for key, hint in hints.items() if hint is not inspect.Parameter.empty}
    return function
