"""Swaps a function's code, not its name. So the swap holds wherever the function was imported, wrapped or bound."""

import inspect
import types
from collections.abc import Mapping
from contextvars import ContextVar
from enum import Enum
from typing import Any

from gate.sandbox.declarations import Args, ToolSpec
from gate.sandbox.encoding import plain
from gate.sandbox.real_calls import as_json
from gate.sandbox.schemas import Schema, convert
from gate.worker.frameworks.reach import name_of
from gate.worker.patching.approval_steps import asks_for_approval
from gate.worker.patching.forwarding import forwarding_code
from gate.worker.patching.signatures import drift, model_schema, model_signature
from gate.worker.real_steps import Step
from gate.worker.toolbox import RUNNING, active_session, call_tool

_VALUES = (str, int, float, type(None), list, tuple, dict, Enum)
_SERVING: ContextVar["Patch | None"] = ContextVar("serving", default=None)


class Patch:
    def __init__(self, target: str, tool: str, function: types.FunctionType, holder: Any) -> None:
        self.target, self.tool, self.function, self.holder = target, tool, function, holder
        self.name = name_of(holder) or function.__name__
        self._whole, self._signature = inspect.signature(function), model_signature(function)
        self._schema = model_schema(self._signature)
        self._defaults = {
            name: part["default"] for name, part in self._schema["properties"].items() if "default" in part
        }
        self._with_artifact = getattr(holder, "response_format", None) == "content_and_artifact"
        self.real = types.FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        self._accepted: Mapping[str, Any] | None = None
        self._optional: set[str] = set()
        self.asks_first = asks_for_approval(function)
        hook = self._call_async if inspect.iscoroutinefunction(function) else self._call
        function.__code__ = forwarding_code(function, hook)

    def fit(self, tool: ToolSpec) -> list[str]:
        """Returns how the two signatures differ."""
        self._accept(tool.schema)
        return list(drift(self._schema, tool))

    def _accept(self, schema: Schema) -> None:
        if schema.get("additionalProperties") is False:
            self._accepted = schema.get("properties", {})
        self._optional = set(schema.get("properties", ())) - set(schema.get("required", ()))

    def arguments(self, given: Args) -> Args:
        """What the sandbox gets. The function's own defaults hold, and its `None` stands for "not given"."""
        return {
            name: value
            for name, value in {**given, **{k: v for k, v in self._defaults.items() if k not in given}}.items()
            if (self._accepted is None or name in self._accepted)
            and not (value is None and name in self._defaults and name in self._optional)
        }

    def unpassed(self) -> list[str]:
        accepted = self._signature.parameters if self._accepted is None else self._accepted
        return [name for name in self._whole.parameters if name not in accepted]

    def _call(self, values: Args) -> Any:
        if not self._is_step(values):
            return self._call_real(values)
        if self._stands_in():
            return self._call_sandbox(values)
        return self._step(values).run(lambda: self._call_real(values))

    async def _call_async(self, values: Args) -> Any:
        if not self._is_step(values):
            return await self._call_real(values)
        if self._stands_in():
            return self._call_sandbox(values)
        return await self._step(values).run_async(lambda: self._call_real(values))

    def _stands_in(self) -> bool:
        return not active_session().live

    def _is_step(self, values: Args) -> bool:
        """A sandbox's read may use the very function that it stands in for, such as a retriever."""
        session = active_session()
        serves_itself = _SERVING.get() is self and not session.tools[self.tool].writes
        return not serves_itself and not (session.live and RUNNING.get())

    def _step(self, values: Args) -> Step:
        def read(value: Any) -> tuple[Any, bool]:
            return as_json(value[0] if self._with_artifact and isinstance(value, tuple) else value), False

        args = self._from_model(values)
        simple = (name for name in self._defaults if name in args and isinstance(args[name], _VALUES))
        defaulted = tuple(name for name in simple if args[name] == self._defaults[name])
        return Step(self.tool, args, self.name, self._native, read, self.asks_first, defaulted)

    def _call_real(self, values: Args) -> Any:
        bound = inspect.BoundArguments(self._whole, values)
        return self.real(*bound.args, **bound.kwargs)

    def _call_sandbox(self, values: Args) -> Any:
        token = _SERVING.set(self)
        try:
            return self._native(call_tool(self.tool, self._from_model(values), self.name, self._dropped(values)))
        finally:
            _SERVING.reset(token)

    def _native(self, result: Any) -> Any:
        """JSON as what the function would return."""
        if self._with_artifact:
            return tuple(result) if isinstance(result, list) and len(result) == 2 else (result, None)
        try:
            return convert(self._signature.return_annotation, result)
        except (ValueError, TypeError, AttributeError):  # such as a reply that a fault has garbled
            return result

    def _dropped(self, values: Args) -> Args:
        """None stands for a default. An object, such as a client, says nothing that could be compared."""
        return {
            name: None if name in self._defaults and value == self._defaults[name] else plain(value)
            for name, value in self._given(values).items()
            if self._accepted is not None and name not in self._accepted and isinstance(value, _VALUES)
        }

    def _from_model(self, values: Args) -> Args:
        return self.arguments(self._given(values))

    def _given(self, values: Args) -> Args:
        given: Args = {}
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                given.update(values[name])
            elif parameter.kind is not parameter.VAR_POSITIONAL and (
                name in self._defaults or values[name] is not parameter.default
            ):
                given[name] = values[name]
        return given
