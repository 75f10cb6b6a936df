"""Gives a change's Python code its old names back, so that a rename, a move or a new constant compares as equal."""

import ast
import copy
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from gate.checkout.usage.definitions import Definitions, Function

Trees = Mapping[str, ast.Module]

_NAME_FIELDS: dict[type, str] = {
    ast.Name: "id",
    ast.arg: "arg",
    ast.Attribute: "attr",
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler), "name"),
}


def shape(function: Function) -> str:
    """The same under any name of its own, and any names of its variables."""
    plain = copy.deepcopy(function)
    _rename(plain, {name: str(number) for number, name in enumerate(_variables(plain))}, only_variables=True)
    plain.name = ""
    return ast.dump(plain)


def undo_local_renames(old: Function, new: Function) -> None:
    before, now = _variables(old), _variables(new)
    gone, fresh = [name for name in before if name not in now], [name for name in now if name not in before]
    _rename(new, dict(zip(fresh, gone, strict=False)), only_variables=True)


def undo_moves(before: Trees, now: Trees) -> None:
    """`module.name` becomes `name`, where that name has moved to another file."""
    old, new = ({(name, path) for name, path, _ in _defined(trees)} for trees in (before, now))
    moved = {name for name, _ in old - new} & {name for name, _ in new - old}
    for tree in (*before.values(), *now.values()) if moved else ():
        _Unqualified(moved, set(Definitions.of(tree).imports)).visit(tree)


def undo_renames(before: Trees, now: Trees) -> None:
    """A definition is renamed if its name is gone, and the same code stands under a new one."""
    old, new = ({name for name, _, _ in _defined(trees)} for trees in (before, now))
    masks = dict.fromkeys(old ^ new, "")
    gone: defaultdict[str, list[str]] = defaultdict(list)
    for name, _, node in _defined(before):
        if name not in new:
            gone[_masked(node, masks)].append(name)
    renamed = {
        name: same.pop(0)
        for name, _, node in (_defined(now) if gone else ())
        if name not in old and (same := gone.get(_masked(node, masks)))
    }
    for tree in now.values() if renamed else ():
        _rename(tree, renamed)


def fill_in_constants(trees: Trees) -> None:
    """So that an edit to a number or a text is an edit to each statement that uses it."""
    own = {path: _constants(tree) for path, tree in trees.items()}
    every = {name: value for constants in own.values() for name, value in constants.items()}
    for path, tree in trees.items():
        imports = Definitions.of(tree).imports
        imported = {name: every[name] for name in imports.keys() & every.keys()}
        for other, constants in own.items():
            if (module := PurePath(other).stem) in imports:
                imported |= {f"{module}.{name}": value for name, value in constants.items()}
        _Filled(imported | own[path]).visit(tree)


def _constants(tree: ast.Module) -> dict[str, ast.Constant]:
    stored = Counter(
        node.arg if isinstance(node, ast.arg) else node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.arg) or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    )
    return {
        name.id: node.value
        for node in tree.body
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
        if isinstance(name := node.targets[0], ast.Name) and stored[name.id] == 1
    }


def _defined(trees: Trees) -> Iterator[tuple[str, str, ast.stmt]]:
    """Functions, classes, methods and constants, each with its file."""
    for path, tree in trees.items():
        members = (each for node in tree.body if isinstance(node, ast.ClassDef) for each in node.body)
        for node in (*tree.body, *members):
            if isinstance(node, Function | ast.ClassDef):
                yield node.name, path, node
            elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                yield node.targets[0].id, path, node


def _masked(node: ast.stmt, masks: Mapping[str, str]) -> str:
    plain = copy.deepcopy(node)
    _rename(plain, masks)
    return shape(plain) if isinstance(plain, Function) else ast.dump(plain)


def _variables(function: Function) -> list[str]:
    """In the order in which they first stand in it."""
    nodes = list(ast.walk(function))
    shared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    bound = [
        (node.lineno, node.col_offset, name)
        for node in nodes
        if isinstance(node, ast.arg | ast.ExceptHandler)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        if (name := getattr(node, _NAME_FIELDS[type(node)])) and name not in shared
    ]
    return list(dict.fromkeys(name for _, _, name in sorted(bound)))


def _rename(tree: ast.AST, names: Mapping[str, str], *, only_variables: bool = False) -> None:
    for node in ast.walk(tree):
        if only_variables and not isinstance(node, ast.Name | ast.arg | ast.ExceptHandler):
            continue
        if (field := _NAME_FIELDS.get(type(node))) and getattr(node, field) in names:
            setattr(node, field, names[getattr(node, field)])


class _Filled(ast.NodeTransformer):
    def __init__(self, constants: Mapping[str, ast.Constant]) -> None:
        self._constants = constants

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._constants.get(node.id, node) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and isinstance(node.ctx, ast.Load):
            return self._constants.get(f"{node.value.id}.{node.attr}") or self.generic_visit(node)
        return self.generic_visit(node)


class _Unqualified(ast.NodeTransformer):
    def __init__(self, names: set[str], modules: set[str]) -> None:
        self._names, self._modules = names, modules

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr in self._names and ast.unparse(node.value).partition(".")[0] in self._modules:
            return ast.copy_location(ast.Name(node.attr, node.ctx), node)
        return self.generic_visit(node)
