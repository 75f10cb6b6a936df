"""Adapts a library as soon as the agent has imported it, whether at the top of a file or during a trial."""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Hook = Callable[[Any], None]

NOT_FOUND: list[str] = []  # what `around` was asked for, and the library lacks


def after_import(hooks: Mapping[str, Hook]) -> None:
    """Each hook gets its module once, before the code that imported it goes on."""
    waiting = {name: hook for name, hook in hooks.items() if name not in sys.modules}
    for name in hooks.keys() - waiting.keys():
        hooks[name](sys.modules[name])
    sys.meta_path.insert(0, _Finder(waiting))


def around(module: ModuleType, path: str) -> Callable[[Callable[..., Any]], None]:
    """Puts `wrapper(original, ...)` in the place of a `function` or `Class.method`, or adds that to `NOT_FOUND`."""

    def install(wrapper: Callable[..., Any]) -> None:
        import inspect

        kind, _, name = path.rpartition(".")
        owner = getattr(module, kind, None) if kind else module
        original = getattr(owner, name, None) if owner else None
        if original is None:
            NOT_FOUND.append(f"{module.__name__}.{path}")
            return

        def plain(*args: Any, **named: Any) -> Any:
            return wrapper(original, *args, **named)

        async def awaited(*args: Any, **named: Any) -> Any:
            return await wrapper(original, *args, **named)

        setattr(owner, name, functools.wraps(original)(awaited if inspect.iscoroutinefunction(wrapper) else plain))

    return install


class _Finder:
    def __init__(self, hooks: dict[str, Hook]) -> None:
        self._hooks = hooks
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._hooks or name in self._finding:
            return None
        self._finding.add(name)  # another finder may ask all the others too
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._finding.discard(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: ModuleType) -> None:
                execute(module)
                if hook := self._hooks.pop(module.__name__, None):
                    hook(module)

            spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec
