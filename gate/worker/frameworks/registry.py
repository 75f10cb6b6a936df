"""Which module of each framework is adapted, and which of its objects can be run as an agent."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

from gate.worker.import_hooks import Hook, after_import

_ADAPTED = {
    "langchain_core.tools.base": "langchain:adapt_tools",
    "langchain_core.utils.function_calling": "langchain:adapt_schemas",
    "langgraph.prebuilt.tool_node": "langchain:adapt_tool_node",
    "langgraph.pregel.main": "graphs:adapt_graphs",
    "langgraph.types": "interrupts:adapt_interrupt",
    "agents.tool": "openai_agents:adapt_tools",
    "agents.agent": "openai_agents:adapt_agent",
    "agents.run": "openai_agents:adapt_runner",
    "pydantic_ai.toolsets.function": "pydantic_agents:adapt_toolset",
    "pydantic_ai.tool_manager": "pydantic_agents:adapt_validation",
    "pydantic_ai.agent.abstract": "pydantic_agents:adapt_agent",
}
_AGENTS = {
    "langgraph.pregel.main:Pregel": "graphs",
    "agents.agent:Agent": "openai_agents",
    "pydantic_ai.agent.abstract:AbstractAgent": "pydantic_agents",
}


def adapt_frameworks() -> None:
    after_import({module: _lazily(adapter) for module, adapter in _ADAPTED.items()})


def is_a(value: Any, name: str) -> bool:
    """`isinstance` for a `module:Class` that may never have been imported."""
    module, _, kind = name.partition(":")
    found = getattr(sys.modules.get(module), kind, None)
    return isinstance(found, type) and isinstance(value, found)


def is_agent(value: Any) -> bool:
    return any(is_a(value, kind) for kind in _AGENTS)


def driver_for(agent: Any) -> Callable[[str, Any], Any] | None:
    """A function of a request and a trial, where `agent` is a framework's own."""
    for kind, module in _AGENTS.items():
        if is_a(agent, kind):
            driver: Callable[[str, Any], Any] = _ours(f"{module}:driver")(agent)
            return driver
    return None


def _lazily(adapter: str) -> Hook:
    def adapt(module: Any) -> None:
        # A team's own package may be named `agents` too.
        if not module.__name__.startswith("agents.") or "agents.run_context" in sys.modules:
            _ours(adapter)(module)

    return adapt


def _ours(name: str) -> Any:
    module, _, function = name.partition(":")
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)
