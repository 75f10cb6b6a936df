"""Hooks an HTTP library once the agent imports it. An agent that imports none loads nothing more of this package."""

import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_ADAPTERS = {"httpx": "on_httpx", "httpx2": "on_httpx", "requests": "on_requests", "aiohttp": "on_aiohttp"}


class Metered:
    """The job whose agent is at work. What a set-up or a check asks of a model is not the agent's."""

    job: Mapping[str, Any] | None = None


def install() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())
    for name in _ADAPTERS.keys() & sys.modules.keys():
        _hook(sys.modules[name])


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _ADAPTERS else None
        if spec is None or spec.loader is None or not spec.submodule_search_locations:
            return None
        execute = spec.loader.exec_module

        def execute_and_hook(module: ModuleType) -> None:
            execute(module)
            _hook(module)

        spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec


def _hook(library: ModuleType) -> None:
    import_module(f"gate.worker.metering.{_ADAPTERS[library.__name__]}").hook(library)
