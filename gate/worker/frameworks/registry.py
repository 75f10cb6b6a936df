"""Which module of each framework is adapted, and which of its objects can be run as an agent."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

from gate.worker.failures import Ended
from gate.worker.import_hooks import NOT_FOUND, Hook, after_import
from gate.worker.toolbox import Active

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
# A module that is adapted, and one that always imports it. Without the first, it has moved in this release.
_IMPORTED_BY = {
    "langgraph.pregel.main": "langgraph.pregel",
    "pydantic_ai.toolsets.function": "pydantic_ai.agent",
    "pydantic_ai.tool_manager": "pydantic_ai.agent",
    "pydantic_ai.agent.abstract": "pydantic_ai.agent",
}
_AGENTS = {
    "langgraph.pregel.main:Pregel": "graphs",
    "agents.agent:Agent": "openai_agents",
    "pydantic_ai.agent.abstract:AbstractAgent": "pydantic_agents",
}


def adapt_frameworks() -> None:
    after_import({module: _lazily(adapter) for module, adapter in _ADAPTED.items()})


def framework_notes() -> list[str]:
    """For the report: what gate would have adapted, and this release of a framework lacks."""
    moved = [name for name, importer in _IMPORTED_BY.items() if importer in sys.modules and name not in sys.modules]
    return [_gap(missing)] if (missing := NOT_FOUND + moved) else []


def _gap(missing: list[str]) -> str:
    return (
        f"This release of the agent's framework has no {', '.join(missing)}, so approval steps, and calls that the"
        " framework turns down itself, may be missing from the record. gate's docs/agents.md names the tested releases."
    )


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
            known = len(NOT_FOUND)
            _ours(adapter)(module)
            if Active.session and NOT_FOUND[known:]:  # too late for a note in the report
                cure = "To run all the same, import the framework at the top of the agent's module."
                raise Ended("harness-error", f"{_gap(NOT_FOUND[known:])} {cure}")

    return adapt


def _ours(name: str) -> Any:
    module, _, function = name.partition(":")
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)
