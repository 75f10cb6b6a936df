"""Which parts of a side's Python code name which others."""

import ast
import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from gate.checkout.usage.definitions import TOP, Definitions, Function, parse

Part = tuple[str, str]  # a file, and a name that it defines or imports


class CodeGraph:
    def __init__(self, root: Path, import_paths: Sequence[str]) -> None:
        self._root, self._import_paths = root, import_paths
        self._module = cache(self._read)
        self._find = cache(self._find_module)
        self._members: dict[str, set[Part]] = {}
        self._setters: dict[Part, list[Part]] = {}

    def _read(self, file: str) -> Definitions:
        tree = parse(self._root / file) if file.endswith(".py") else None
        module = self._define(file, tree) if tree else Definitions()
        for name in module.parts:
            if "." in name:
                self._members.setdefault(name.partition(".")[2], set()).add((file, name))
        return module

    def _define(self, file: str, tree: ast.Module) -> Definitions:
        return Definitions.of(tree)

    def _closure(
        self, parts: Iterable[Part], spared: Collection[Part] = (), behind: Collection[Part] = ()
    ) -> set[Part]:
        """`spared` are used only where they are named, and not by handing on their module.

        A method of a class in `behind` is used only once that class is, since `words.update` is no `Client.update`.
        """
        found, pending = set(), list(parts)
        waiting: dict[Part, list[Part]] = {}
        while pending:
            file, name = part = pending.pop()
            owner = file, name.partition(".")[0]
            if owner != part and owner in behind and owner not in found:
                waiting.setdefault(owner, []).append(part)
            elif part not in found:
                found.add(part)
                pending += [*self._uses(part, spared), *waiting.pop(part, ())]
        return found

    def _uses(self, part: Part, spared: Collection[Part] = ()) -> Iterator[Part]:
        file, name = part
        module = self._module(file)
        yield from self._named_in(file, module.parts.get(name, []), spared)
        yield from self._setters.get(part, ())
        if TOP in module.parts:
            yield file, TOP
        if name in module.imports:
            yield from (used for used in self._resolve(file, *module.imports[name]) if used[1])

    def _named_in(self, file: str, nodes: Sequence[ast.AST], spared: Collection[Part] = ()) -> Iterator[Part]:
        module, pending = self._module(file), list(nodes)
        local = {each for node in nodes for each in _local_names(node)}
        while pending:
            node = pending.pop()
            chain: list[str] = []
            while isinstance(node, ast.Attribute):
                chain.insert(0, node.attr)
                node = node.value
            if isinstance(node, ast.Name) and node not in local:
                yield from self._look_up(file, node.id)
                if node.id in module.imports:
                    dots, source = module.imports[node.id]
                    for place, name in self._resolve(file, dots, ".".join([source, *chain])):
                        # A module that is handed on whole, as to `getattr`, may have any of its names used.
                        whole = ((place, each) for each in self._module(place).parts if (place, each) not in spared)
                        yield from [(place, name)] if name else whole
                elif node.id == "globals":
                    yield from ((file, name) for name in module.parts)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isidentifier():
                chain.append(node.value)
            pending += ast.iter_child_nodes(node)
            yield from [member for name in chain for member in self._members.get(name, ())]

    def _look_up(self, file: str, name: str) -> Iterator[Part]:
        module = self._module(file)
        if name in module.parts or name in module.imports:
            yield file, name
        for dots, source in module.starred:
            yield from self._resolve(file, dots, f"{source}.{name}".lstrip("."))

    def _resolve(self, file: str, dots: int, dotted: str) -> Iterator[Part]:
        """The side's own module that holds this, with the name in it; no name for the module itself."""
        names = dotted.split(".")
        beside = posixpath.normpath(posixpath.join(file, *[".."] * dots))
        for length in range(len(names), -1 if dots else 0, -1):
            if found := self._find((beside,) if dots else tuple(self._import_paths), "/".join(names[:length])):
                self._module(found)
                yield found, "".join(names[length : length + 1])
                return

    def _find_module(self, folders: tuple[str, ...], path: str) -> str | None:
        places = (posixpath.normpath(posixpath.join(folder, path)) for folder in folders)
        files = (posixpath.normpath(place + ending) for place in places for ending in ("/__init__.py", ".py"))
        return next((file for file in files if (self._root / file).is_file()), None)


def _local_names(function: ast.AST) -> Iterator[ast.Name]:
    """Where a function means an argument or a variable of its own, and not what its module has under that name."""
    if isinstance(function, Function):
        nodes = [node for statement in function.body for node in ast.walk(statement)]
        own = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
        own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        own -= {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        yield from (node for node in nodes if isinstance(node, ast.Name) and node.id in own)


def strings_in(nodes: Iterable[ast.AST]) -> set[str]:
    constants = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Constant))
    return {each.value for each in constants if isinstance(each.value, str)}


def calls(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Call) for each in ast.walk(node))
