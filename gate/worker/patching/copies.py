"""A file that is imported a second time, as `src.app.api` beside `app.api`, defines its real functions anew."""

import os
import sys
import types
from collections.abc import Sequence
from importlib.machinery import PathFinder
from typing import Any


class SecondCopy(BaseException):
    """No ImportError, which an agent might catch and carry on."""


class SingleCopies:
    """An import finder that finds nothing, and refuses the files of patched functions."""

    def __init__(self) -> None:
        self._modules: dict[str, str] = {}
        self._last_names: set[str] = set()

    def guard(self, function: types.FunctionType) -> None:
        name, file = function.__globals__.get("__name__"), function.__globals__.get("__file__")
        if not name or not file or (file := os.path.realpath(file)) in self._modules:
            return
        if not self._modules:
            sys.meta_path.insert(0, self)
        self._modules[file] = name
        self._last_names.add(_last(name))
        for other, module in list(sys.modules.items()):
            theirs = getattr(module, "__file__", None) if _last(other) == _last(name) else None
            if theirs and vars(module) is not function.__globals__ and os.path.realpath(theirs) == file:
                raise _second_copy(name, other)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> None:
        spec = PathFinder.find_spec(name, path) if _last(name) in self._last_names else None
        if spec and spec.origin and (first := self._modules.get(os.path.realpath(spec.origin))):
            raise _second_copy(first, name)


def _last(name: str) -> str:
    return name.rpartition(".")[2]


def _second_copy(first: str, second: str) -> SecondCopy:
    return SecondCopy(
        f"agent.patch swaps functions of {first}, but that file is imported again as {second}, where the real ones"
        " would run; name it the same way in agent.python, agent.patch and every import"
    )
