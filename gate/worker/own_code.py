"""Makes sure that a side runs its own files, though the environment may point at the user's checkout."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

_NOT_OWN = ("gate", "sitecustomize", "__main__", "__mp_main__")


class ForeignCode(BaseException):
    """No ImportError, which an agent might catch and carry on."""


class OwnCode:
    """An import finder that turns whatever would be loaded from the checkout to the same place in the export."""

    def __init__(self, checkout: str, export: str) -> None:
        self._checkout = os.path.join(checkout, "")
        self._export = os.path.join(export, "")
        self._copies = dict(_installed_copies(self._checkout))
        self.asked_for: dict[str, None] = {}  # every module, in the order in which its import began

    def install(self) -> None:
        sys.path[:] = [self._exported(entry) or entry for entry in sys.path]
        sys.meta_path.insert(0, self)

    def holds(self, file: str) -> bool:
        return os.path.realpath(file).startswith(self._export)

    def strays(self) -> list[str]:
        return [file for file in _loaded_files() if self._exported(file)]

    def loaded(self) -> list[str]:
        return [file[len(self._export) :] for file in _loaded_files() if file.startswith(self._export)]

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        self.asked_for[name] = None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None or spec.origin is None or name.startswith("gate."):
            return spec
        if name in self._copies and spec.origin.startswith(self._copies[name]):
            raise ForeignCode(
                f"{name} is installed as a copy of the checkout, so both sides would run the same code;"
                " install it with `pip install -e`, or use `install: auto`"
            )
        exported = self._exported(spec.origin)
        if exported is None:
            return spec
        folder = os.path.dirname(exported)
        own = PathFinder.find_spec(name, [os.path.dirname(folder) if spec.submodule_search_locations else folder])
        if own is None:
            raise ModuleNotFoundError(f"{name} is in the checkout, but not among this side's files", name=name)
        return own

    def _exported(self, path: str) -> str | None:
        if "-packages" in path or path.startswith((self._export, os.path.join(sys.base_prefix, "lib"))):
            return None
        inside = os.path.join(path, "").startswith(self._checkout)
        return os.path.join(self._export, path[len(self._checkout) :]) if inside else None


def installed_packages() -> list[str]:
    """The path of each one's .dist-info folder, whose name holds its version."""
    folders = [folder for folder in sys.path if folder.endswith("-packages") and os.path.isdir(folder)]
    return [f"{folder}/{entry}" for folder in folders for entry in os.listdir(folder) if entry.endswith(".dist-info")]


def local_packages() -> set[str]:
    """The top-level modules that were installed from a folder, and so are a team's own."""
    return {name for name, _ in _installed_copies("/")}


def _loaded_files() -> Iterator[str]:
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] not in _NOT_OWN and isinstance(module, type(sys)):
            file = vars(module).get("__file__")
            if isinstance(file, str):
                yield file


def _installed_copies(checkout: str) -> Iterator[tuple[str, str]]:
    """The top-level modules that `pip install .` copied out of the checkout, each with the folder that it is in."""
    for package in installed_packages():
        if not os.path.exists(f"{package}/direct_url.json"):
            continue
        with open(f"{package}/direct_url.json", encoding="utf-8") as stream:
            source = json.load(stream)
        copied = "dir_info" in source and not source["dir_info"].get("editable")
        if copied and f"{source['url']}/".startswith(f"file://{checkout}"):
            with open(f"{package}/RECORD", encoding="utf-8") as record:
                for line in record:
                    yield line.split(",")[0].split("/")[0].removesuffix(".py"), os.path.dirname(package)
