"""LangChain's tools, which LangGraph runs."""

import contextlib
from collections.abc import Iterator
from typing import Any

from gate.sandbox.errors import ToolError
from gate.worker.frameworks.calls import as_text, asked_as, call_as_asked, error_text, record_rejected
from gate.worker.frameworks.interrupts import note_origin
from gate.worker.import_hooks import around
from gate.worker.toolbox import is_sandbox_tool, offered_as


def adapt_tools(module: Any) -> None:
    @around(module, "BaseTool.run")
    def run(original: Any, tool: Any, given: Any, *args: Any, **named: Any) -> Any:
        try:
            with _running(tool, given):
                return original(tool, given, *args, **named)
        except ToolError as error:
            return _error_message(error, tool, named.get("tool_call_id"))

    @around(module, "BaseTool.arun")
    async def arun(original: Any, tool: Any, given: Any, *args: Any, **named: Any) -> Any:
        try:
            with _running(tool, given):
                return await original(tool, given, *args, **named)
        except ToolError as error:
            return _error_message(error, tool, named.get("tool_call_id"))

    @around(module, "BaseTool._parse_input")
    def parse(original: Any, tool: Any, given: Any, *args: Any, **named: Any) -> Any:
        try:
            return original(tool, given, *args, **named)
        except ValueError as error:
            record_rejected(tool.name, _from_model(tool, given), error, tool)
            raise


def adapt_schemas(module: Any) -> None:
    @around(module, "convert_to_openai_function")
    def convert(original: Any, function: Any, **named: Any) -> Any:
        if is_sandbox_tool(function):
            function = dict(zip(("name", "description", "parameters"), offered_as(function), strict=True))
        return original(function, **named)


def adapt_tool_node(module: Any) -> None:
    @around(module, "ToolNode.__init__")
    def create(original: Any, node: Any, tools: Any, **named: Any) -> None:
        original(node, [_native(tool) if is_sandbox_tool(tool) else tool for tool in tools], **named)

    @around(module, "ToolNode._validate_tool_call")
    def validate(original: Any, node: Any, call: Any) -> Any:
        message = original(node, call)
        if message is not None:
            record_rejected(call["name"], call["args"], message.content, None)
        return message


def _native(function: Any) -> Any:
    from langchain_core.tools import StructuredTool

    name, description, parameters = offered_as(function)

    class SandboxTool(StructuredTool):  # type: ignore[misc]
        def _to_args_and_kwargs(self, given: Any, tool_call_id: Any) -> Any:
            return (given,), {}  # an argument may have a name that LangChain uses itself, such as `config`

    def call(given: Any) -> str:
        return as_text(call_as_asked(name, given))

    return SandboxTool(name=name, description=description, args_schema=parameters, func=call)


@contextlib.contextmanager
def _running(tool: Any, given: Any) -> Iterator[None]:
    try:
        with asked_as(tool.name):
            yield
    except Exception as error:
        if type(error).__name__ == "GraphInterrupt":
            note_origin(error.args[0], tool.name, _from_model(tool, given))
        raise


def _from_model(tool: Any, given: Any) -> Any:
    """Without the state, the store and whatever else the graph has injected."""
    return tool._filter_injected_args(given) if isinstance(given, dict) else given


def _error_message(error: ToolError, tool: Any, call_id: str | None) -> Any:
    from langchain_core.messages import ToolMessage

    if call_id is None:  # called by the agent's own code, not for a model
        raise error
    return ToolMessage(error_text(error), tool_call_id=call_id, name=tool.name, status="error")
