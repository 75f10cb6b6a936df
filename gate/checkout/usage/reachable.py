"""The Python code that an agent could come to run, whether or not a trial did. It errs on the side of too much."""

import ast
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from gate.checkout.usage.code_graph import Part, calls, strings_in
from gate.checkout.usage.definitions import TOP, Definitions, Function
from gate.checkout.usage.mentions import is_spelled
from gate.checkout.usage.patched_code import PatchedCode
from gate.model.tools import Manifest

# Any other decorator may hand its function to a framework.
_REGISTERS_NOTHING = re.compile(
    r"(\w+\.)?((static|class|abstract)method|(cached_)?property|setter|(lru_)?cache|(async)?contextmanager"
    r"|dataclass|overload|override|final|wraps|retry)(\(.*)?"
)
_MAIN = "<main>"


class Reachable(PatchedCode):
    """What only a patched function's body uses is left out, as `PatchedCode` speaks for that."""

    def __init__(self, root: Path, manifest: Manifest, import_paths: Sequence[str], loaded: Collection[str]) -> None:
        """`loaded` are the files that trials imported or started."""
        self._loaded = sorted({*manifest.own_files, *loaded})
        folders = map(posixpath.dirname, self._loaded)  # a script's folder is on the path, as is one that it adds
        beside = [folder or "." for folder in folders if not (root / folder / "__init__.py").exists()]
        super().__init__(root, manifest, list(dict.fromkeys([*import_paths, *beside])))
        texts = ((root / file).read_bytes() for file in self._loaded if (root / file).is_file())
        self._lists_subclasses = any(re.search(rb"__subclasses__|__init_subclass__|metaclass", text) for text in texts)

    def parts(self, entry: str, settings: Collection[str], ran: Collection[Part], files: Collection[str]) -> set[Part]:
        """`entry` is a Python agent's `module:name`, and `files` are those that code may name by a string."""
        manifest = self._manifest
        imported = {*manifest.sandbox_files[:1], manifest.loaded_from}
        for file in self._loaded:
            module = self._module(file)
            sources = (*module.imports.values(), *module.starred)
            imported |= {place for source in sources for place, _ in self._resolve(file, *source)}
        live = [*ran, *((file, name) for file in manifest.sandbox_files[:1] for name in self._module(file).parts)]
        live += self._resolve("", 0, entry.replace(":", "."))
        live.append((manifest.loaded_from or "", entry.partition(":")[2].partition(".")[0]))
        for file in self._loaded:
            live += self._on_import(file)
            if file not in imported and not file.endswith("__init__.py"):  # a script or a plug-in
                live += self._started(file)
        found: set[Part] = set()
        while not found.issuperset(live):
            classes = {(file, name.partition(".")[0]) for parts in self._members.values() for file, name in parts}
            members = sum(map(len, self._members.values()))
            found = self._closure(live, behind=classes) | set(live)
            strings = {*settings, *strings_in(node for part in found for node in self._nodes(part))}
            for file in (file for file in files if is_spelled(file, strings) and file not in manifest.own_files):
                live += self._started(file)
            live += [part for file in {file for file, _ in found} for part in self._on_import(file)]
            live += self._called_by_others(found)
            if members < sum(map(len, self._members.values())):  # the closure has read more files
                found = set()
        return found

    def part_of(self, file: str, name: str) -> Part:
        """An inner function goes with what holds it, and so does a method such as `__init__`."""
        steps, parts = name.split("."), self._module(file).parts
        return file, next((each for each in (".".join(steps[:2]), steps[0]) if each in parts), _MAIN)

    def _define(self, file: str, tree: ast.Module) -> Definitions:
        module = super()._define(file, tree)
        module.parts[_MAIN] = list(module.main)
        return module

    def _nodes(self, part: Part) -> list[ast.AST]:
        return self._module(part[0]).parts.get(part[1], [])

    def _on_import(self, file: str) -> Iterator[Part]:
        module = self._module(file)
        for name, nodes in module.parts.items():
            if kind := module.classes.get(name):
                acts = _acts(kind) or bool(kind.keywords or (kind.bases and self._lists_subclasses))
            else:
                acts = name == TOP or (name != _MAIN and "." not in name and any(map(_acts, nodes)))
            if acts:
                yield file, name

    def _started(self, file: str) -> list[Part]:
        module = self._module(file)
        return [(file, name) for name in ([_MAIN, TOP] if module.main else module.parts)]

    def _called_by_others(self, found: set[Part]) -> Iterator[Part]:
        """The methods of a class in use that a base class, a decorator or a computed name can call."""
        computing = {part[0] for part in found if any(map(_computes_names, self._nodes(part)))}
        near = {
            place
            for file in computing
            for source in self._module(file).imports.values()
            for place, _ in self._resolve(file, *source)
        }
        for file, owner in found:
            module = self._module(file)
            if owner in module.classes:
                is_open = bool(module.classes[owner].bases) or file in computing or file in near
                for name, nodes in module.parts.items():
                    if name.startswith(f"{owner}.") and (is_open or any(map(_acts, nodes))):
                        yield file, name


def _acts(node: ast.AST) -> bool:
    """Whether it can take effect though nothing names it."""
    if isinstance(node, Function | ast.ClassDef):
        return not all(_REGISTERS_NOTHING.fullmatch(ast.unparse(each)) for each in node.decorator_list)
    return calls(node)


def _computes_names(node: ast.AST) -> bool:
    return any(
        isinstance(each, ast.Call)
        and (name := ast.unparse(each.func).rpartition(".")[2]) in ("getattr", "getmembers", "dir", "methodcaller")
        and not (name == "getattr" and len(each.args) > 1 and isinstance(each.args[1], ast.Constant))
        for each in ast.walk(node)
    )
