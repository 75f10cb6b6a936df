"""The code that `agent.patch` keeps from running: a patched function's body, and all that only such bodies use."""

import ast
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gate.checkout.usage.code_graph import CodeGraph, Part, calls, strings_in
from gate.checkout.usage.definitions import TOP, Definitions, Function, parse
from gate.model.tools import Manifest, PatchedFunction


@dataclass(frozen=True)
class Unrun:
    file: str
    name: str
    patch: PatchedFunction
    is_body: bool = False


class PatchedCode(CodeGraph):
    def __init__(self, root: Path, manifest: Manifest, import_paths: Sequence[str]) -> None:
        super().__init__(root, import_paths)
        self._manifest = manifest
        self._bodies: dict[PatchedFunction, list[ast.stmt]] = {}
        self._whole: dict[PatchedFunction, list[str]] = {}
        self._defaults: dict[PatchedFunction, dict[str, ast.expr]] = {}  # of the arguments that its body uses
        self._running: set[Part] = set()
        for file in manifest.own_files:
            self._take_out_setters(file)

    def unrun(self, loaded: Collection[str], entry: str) -> list[Unrun]:
        """`loaded` are the files that trials imported, and `entry` is the agent, as `module:name`."""
        loaded = {*self._manifest.own_files, *(file for file in loaded if file.endswith(".py"))}
        everything = [(file, name) for file in sorted(loaded) for name in self._module(file).parts]
        sandbox = [part for part in everything if part[0] in self._manifest.sandbox_files[:1]]
        # A sandbox's read may call the function that it stands in for, and then gets the real one.
        called = {used for part in sandbox for used in self._uses(part)}
        called |= {used for part in called if part[1] in self._module(part[0]).imports for used in self._uses(part)}
        behind: dict[Part, PatchedFunction] = {}
        bodies, live = [], [*sandbox, *self._resolve("", 0, entry.replace(":", "."))]
        live.append((self._manifest.loaded_from or "", entry.partition(":")[2].partition(".")[0]))
        for patch in self._manifest.patched:
            self._module(patch.file)
            defaults = [node for name, node in self._defaults.get(patch, {}).items() if name in patch.unpassed]
            used = list(self._named_in(patch.file, [*self._bodies.get(patch, []), *defaults]))
            if not patch.writes and (patch.file, patch.name) in called:
                live += used
                continue
            bodies.append(Unrun(patch.file, patch.name, patch, is_body=True))
            live.append((patch.file, patch.name))
            behind = dict.fromkeys(self._closure(used), patch) | behind
        live += [part for part in everything if part[1] == TOP or (part not in behind and self._acts(part))]
        # A module that is handed on whole, as in `client = api`, does not by that run what is behind its patches.
        named = {name for file, part in everything for name in _attributes(self._module(file).parts[part])}
        spared = {part for part in everything if part[1] not in named and (part in behind or "getattr" not in named)}
        running = self._running = self._closure(live, spared, behind)
        return bodies + [Unrun(*part, patch) for part, patch in sorted(behind.items()) if part not in running]

    def is_unchanged(self, code: Unrun, before: "PatchedCode", moved_from: Iterable[str]) -> bool:
        """Whether the other side has the same code there or, failing that, in a file that it may have come from."""
        if parse(self._root / code.file) is None:
            return False
        ours = self._versions(code, code.file)
        if before._versions(code, code.file):
            places = [(code, code.file)]
        else:
            places = [(code, file) for file in moved_from]
            places += [(replace(code, name=old.name), old.file) for old in self._renamed_from(code, before)]
        return any(old in ours for place in places for old in before._versions(*place))

    def _renamed_from(self, code: Unrun, before: "PatchedCode") -> Iterator[PatchedFunction]:
        """The functions that stood for the same tool, or for one that was renamed with them."""
        tools = {patch.tool for patch in self._manifest.patched} - {code.patch.tool}
        return (old for old in before._manifest.patched if code.is_body and old.tool not in tools)

    def lacks(self, code: Unrun) -> bool:
        """Of the other side's code: whether it is gone from here, while the function that used it is not."""
        patched = {(patch.file, patch.name) for patch in self._manifest.patched}
        if not code.is_body:  # the function may have been renamed
            patched |= {(each.file, code.patch.name) for each in self._manifest.patched if each.tool == code.patch.tool}
        return (code.patch.file, code.patch.name) in patched and not self._versions(code, code.file)

    def strings(self, code: Unrun) -> set[str]:
        nodes = self._bodies.get(code.patch, []) if code.is_body else self._module(code.file).parts.get(code.name, [])
        return strings_in(nodes)

    def running_strings(self) -> set[str]:
        """Of all that `unrun` last found to run."""
        return strings_in(node for file, name in self._running for node in self._module(file).parts.get(name, []))

    def _versions(self, code: Unrun, file: str) -> list[object]:
        module = self._module(file)
        if not code.is_body:
            found = module.imports.get(code.name), _dumps(module.parts.get(code.name, []))
            return [found] if code.name in module.imports or code.name in module.parts else []
        patches = [patch for patch in self._bodies if (patch.file, patch.name) == (file, code.name)]
        if patches:
            versions = [(self._whole[patch], self._defaults[patch]) for patch in patches]
            versions += [(_dumps(self._bodies[patch]), self._defaults[patch]) for patch in patches]
        else:
            tree = parse(self._root / file)
            nodes = [node for name, node in _functions(tree) if name == code.name] if tree else []
            versions = [(_dumps(node.body), _used_defaults(node)) for node in nodes]
        unpassed = code.patch.unpassed
        return [(body, {name: ast.dump(each[name]) for name in unpassed if name in each}) for body, each in versions]

    def _define(self, file: str, tree: ast.Module) -> Definitions:
        """A patched function's body is taken out, so that what is left is what runs."""
        module = Definitions.of(tree)
        patches = [patch for patch in self._manifest.patched if patch.file == file]
        for _, node in list(_functions(tree)) if patches else ():
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            for patch in (patch for patch in patches if patch.line == first):
                self._defaults[patch] = _used_defaults(node)
                unrun = [self._defaults[patch].get(name) for name in patch.unpassed]
                node.args.defaults = [each for each in node.args.defaults if each not in unrun]
                node.args.kw_defaults = [each for each in node.args.kw_defaults if each not in unrun]
                if isinstance(node, ast.Lambda):
                    self._whole[patch], self._bodies[patch] = _dumps(node.body), [ast.Expr(node.body)]
                    node.body = ast.Constant(None)
                else:
                    self._whole[patch] = _dumps(node.body)
                    self._bodies[patch], node.body = node.body, []
        return module

    def _take_out_setters(self, file: str) -> None:
        """`api.URL = ...` is used by whatever uses `URL`, and so does not run by merely being imported."""
        module = self._module(file)
        for node in list(module.parts.get(TOP, [])):
            target = node.targets[0] if isinstance(node, ast.Assign) else None
            if isinstance(target, ast.Attribute) and (owner := ast.unparse(target.value)) in module.imports:
                dots, source = module.imports[owner]
                for changed in self._resolve(file, dots, f"{source}.{target.attr}"):
                    name = f"{target.attr} ="
                    module.parts[TOP].remove(node)
                    module.parts.setdefault(name, []).append(node)
                    self._setters.setdefault(changed, []).append((file, name))

    def _acts(self, part: Part) -> bool:
        """Whether it can take effect though nothing names it: by a decorator, a call at import, or a base class."""
        module = self._module(part[0])
        owner, _, member = part[1].partition(".")
        if member and any(isinstance(node, ast.expr) for node in module.parts[owner]):
            return True
        return any(
            bool(node.decorator_list) if isinstance(node, Function) else calls(node) for node in module.parts[part[1]]
        )


def _functions(tree: ast.AST, owner: str = "") -> Iterator[tuple[str, Function | ast.Lambda]]:
    """Each with its `__qualname__`."""
    for node in ast.iter_child_nodes(tree):
        inside = owner
        if isinstance(node, Function | ast.Lambda):
            name = owner + getattr(node, "name", "<lambda>")
            inside = f"{name}.<locals>."
            yield name, node
        elif isinstance(node, ast.ClassDef):
            inside = f"{owner}{node.name}."
        yield from _functions(node, inside)


def _used_defaults(function: Function | ast.Lambda) -> dict[str, ast.expr]:
    args = function.args
    pairs = [
        *zip(reversed([*args.posonlyargs, *args.args]), reversed(args.defaults), strict=False),
        *zip(args.kwonlyargs, args.kw_defaults, strict=False),
    ]
    used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    return {arg.arg: default for arg, default in pairs if default and arg.arg in used}


def _attributes(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """The names that this code may look up on an object, and `getattr` if it can look up any."""
    for each in (each for node in nodes for each in ast.walk(node)):
        if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Load):
            yield each.attr
        elif isinstance(each, ast.Constant) and isinstance(each.value, str):
            yield each.value
        elif isinstance(each, ast.Name) and each.id in ("getattr", "getmembers", "vars"):
            yield "getattr"


def _dumps(nodes: Sequence[ast.AST] | ast.AST) -> list[str]:
    return [ast.dump(node) for node in ([nodes] if isinstance(nodes, ast.AST) else nodes)]
