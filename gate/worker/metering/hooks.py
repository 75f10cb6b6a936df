"""Hooks an HTTP library once the agent imports it. An agent that imports none loads nothing more of this package."""

from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from gate.worker.import_hooks import after_import

_ADAPTERS = {"httpx": "on_httpx", "httpx2": "on_httpx", "requests": "on_requests", "aiohttp": "on_aiohttp"}


class Metered:
    """The job whose agent is at work. What a set-up or a check asks of a model is not the agent's."""

    job: Mapping[str, Any] | None = None


def install() -> None:
    after_import(dict.fromkeys(_ADAPTERS, _hook))


def _hook(library: ModuleType) -> None:
    if hasattr(library, "__path__"):  # not a requests.py of the agent's own
        import_module(f"gate.worker.metering.{_ADAPTERS[library.__name__]}").hook(library)
