"""The Python statements that a change adds or edits, and that a trial therefore has to run.

Comments, docstrings, annotations, layout and logging are no change, and nor is code that is only moved or renamed.
"""

import ast
import copy
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from gate.checkout.usage.definitions import TOP, Definitions, Function
from gate.checkout.usage.error_paths import cleans_up, conditions, gives_up, is_limit, notes_error, only_formats
from gate.checkout.usage.model_calls import drop_retries
from gate.checkout.usage.renames import Trees, fill_in_constants, shape, undo_local_renames, undo_moves, undo_renames

Place = tuple[int, int]  # a statement's line and column
_Key = tuple[str, str, int]  # a function's file, its name, and which of that name it is

_COMPILED = re.compile(r"jit|vectorize|compile|script")  # decorators that read a function's code, and take no probe
_LOGS = re.compile(
    r"(?i)(.*[._])?(log|logger|logging|warnings|getLogger\(\w*\))\.(debug|info|warn(ing)?|error|exception|critical|log)"
)
_BUILDS_ERROR = re.compile(r"(Error|Exception)\.__(init|str)__$")
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")


@dataclass
class ChangedFunction:
    name: str
    places: list[Place]  # its first statement, and then the first of each changed stretch
    has_lost_guard: bool  # no trial can run what is gone


@dataclass
class ChangedModule:
    functions: list[ChangedFunction]
    names: list[str]  # those that its other changed statements set
    is_compiled: bool  # in part, and so not wholly watched


class _Step(NamedTuple):
    """A statement without its blocks, or the start of a block."""

    text: str
    node: ast.stmt  # for a start, the block's first statement
    block: int  # the number of the step that starts its block
    needs_trial: bool


def changed_modules(before: Trees, now: Trees, *, prints_answer: bool) -> dict[str, ChangedModule]:
    """Both have the changed files, by path. Their trees are altered."""
    for tree in (*before.values(), *now.values()):
        _Plain(prints_answer).visit(tree)
        drop_retries(tree)
    fill_in_constants(before)
    fill_in_constants(now)
    undo_moves(before, now)
    names = {id(node): name for tree in now.values() for name, node in _functions(tree)}
    undo_renames(before, now)
    old, new = (
        {(path, name, rank): node for path, tree in trees.items() for name, rank, node in _ranked(tree)}
        for trees in (before, now)
    )
    same = {key for key in old.keys() & new.keys() if ast.dump(old[key]) == ast.dump(new[key])}
    shapes = {key: shape(node) for key, node in old.items() if key not in same}
    edited = {key: node for key, node in new.items() if key not in same and shape(node) != shapes.get(key)}
    for key in edited.keys() & old.keys():
        undo_local_renames(old[key], new[key])
    left = {key: _texts(old[key]) - _texts(new.get(key)) for key in old if key in edited or key not in new}
    arrived = {key: _texts(node) - _texts(old.get(key)) for key, node in edited.items()}

    lost = _lost_guards({key: old[key] for key in left}, edited)

    found = {path: ChangedModule([], _changed_names(tree, path, before), False) for path, tree in now.items()}
    for key, node in edited.items():
        if (key not in old and shape(node) in shapes.values()) or _does_nothing(key[1], node, old.get(key)):
            continue
        if any(_COMPILED.search(ast.unparse(each)) for each in node.decorator_list):
            found[key[0]].is_compiled = True
            continue
        came, went = (
            {text for other, texts in each.items() if other != key for text in texts} for each in (left, arrived)
        )
        changed = _changed_statements(_steps(old.get(key)), _steps(node), came, went)
        statements = (node.body[0], *changed, *_moved_limits(old.get(key), node))
        places = dict.fromkeys((each.lineno, each.col_offset) for each in statements)
        found[key[0]].functions.append(ChangedFunction(names[id(node)], list(places), key in lost))
    return found


def _lost_guards(old: dict[_Key, Function], new: dict[_Key, Function]) -> set[_Key]:
    """The functions that now refuse less. Any new condition may be an old guard in another form."""
    before, now = ({ast.dump(test) for each in side.values() for test, _ in conditions(each)} for side in (old, new))
    gone = {
        key: {ast.dump(test) for test, refusal in conditions(old[key]) if refusal} - now
        for key in old.keys() & new.keys()
    }
    are_replaced = len(set().union(*gone.values())) <= len(now - before)
    return {key for key, tests in gone.items() if tests and not are_replaced}


def _moved_limits(old: Function | None, new: Function) -> Iterator[ast.stmt]:
    """A new guard can only refuse more, but one that takes another's place may refuse less."""
    before, now = (
        {ast.dump(test): refusal for test, refusal in conditions(each) if refusal and is_limit(test)}
        for each in (old, new)
    )
    if before.keys() - now.keys():
        yield from (refusal for test, refusal in now.items() if test not in before)


def _changed_statements(old: list[_Step], new: list[_Step], came: set[str], went: set[str]) -> Iterator[ast.stmt]:
    """`came` are the statements that other functions lost, and `went` those that they gained."""
    before, now = ([step.text for step in each] for each in (old, new))
    edits = SequenceMatcher(None, before, now, autojunk=False).get_opcodes()
    kept = {i + n: j + n for kind, i, end, j, _ in edits if kind == "equal" for n in range(end - i)}
    for _, i, old_end, j, new_end in (edit for edit in edits if edit[0] != "equal"):
        added = [n for n in range(j, new_end) if new[n].needs_trial and new[n].text not in came]
        # A statement that follows another in its block runs when that one does.
        yield from (new[n].node for n in added if n - 1 not in added or new[n - 1].block != new[n].block)
        for step in old[i:old_end] if not added else ():
            is_reworded = not step.needs_trial and j < new_end
            if step.block in kept and step.text not in went and not is_reworded:  # its block now does less
                yield new[kept[step.block]].node


def _steps(function: Function | None) -> list[_Step]:
    steps: list[_Step] = []

    def add_block(label: str, block: list[ast.stmt], is_new_way: bool = False, handles: bool = False) -> None:
        start = len(steps)
        ends = gives_up(block[-1]) or (handles and notes_error(block[-1]))
        work = [node for node in block if not (gives_up(node) or (ends and (node is block[-1] or cleans_up(node))))]
        steps.append(_Step(label, block[0], start, is_new_way and bool(work)))
        for node in block:
            if isinstance(node, Function | ast.ClassDef | ast.Pass):
                continue
            head = _head(node)
            steps.append(_Step(head, node, start, node in work))
            for field in _BLOCKS:
                inner = getattr(node, field, [])
                if field in ("handlers", "cases"):
                    for each in inner:
                        add_block(_head(each), each.body, is_new_way=True, handles=field == "handlers")
                elif inner:  # an edited condition is tested only by a trial that takes its branch
                    add_block(f"{field} of {head}", inner, is_new_way=isinstance(node, ast.If))

    if function:
        add_block("", function.body)
    return steps


def _head(node: ast.AST) -> str:
    head = copy.copy(node)
    vars(head).update({field: [] for field in _BLOCKS if hasattr(node, field)})
    return ast.dump(head)


def _texts(function: Function | None) -> Counter[str]:
    return Counter(step.text for step in _steps(function))


def _does_nothing(name: str, function: Function, old: Function | None) -> bool:
    """Building an error is part of raising it."""
    is_stub = all(isinstance(each, ast.Pass) or gives_up(each) for each in function.body)
    describes = function.name == "__str__" and only_formats(function)
    builds_error = bool(_BUILDS_ERROR.search(name)) and only_formats(function)
    return function.name == "__repr__" or builds_error or (old is None and (is_stub or describes))


def _changed_names(tree: ast.Module, path: str, before: Trees) -> list[str]:
    def settings(module: ast.Module) -> set[tuple[str, str]]:
        parts = Definitions.of(module).parts.items()
        return {(name, ast.dump(each)) for name, nodes in parts for each in nodes if not isinstance(each, Function)}

    new = settings(tree)
    for old in [before[path]] if path in before else before.values():
        new -= settings(old)
    return sorted({name for name, _ in new}, key=lambda name: (name == TOP, name))


class _Plain(ast.NodeTransformer):
    """Takes out what decides nothing. Each block keeps a statement, at a place where the file has one."""

    def __init__(self, prints_answer: bool) -> None:
        self._prints_answer, self._in_function = prints_answer, False

    def generic_visit(self, node: ast.AST) -> ast.AST:
        outer = self._in_function
        if isinstance(node, Function | ast.ClassDef):
            self._in_function = isinstance(node, Function)
        for field in ("body", "orelse", "finalbody"):
            block = getattr(node, field, None)
            if isinstance(block, list) and self._in_function and block:
                kept = [each for each in block if not _is_aside(each, self._prints_answer)]
                block[:] = kept or [ast.copy_location(ast.Pass(), block[0])]
        super().generic_visit(node)
        self._in_function = outer
        if isinstance(node, Function):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.AnnAssign) and node.value:
            return ast.copy_location(ast.Assign([node.target], node.value), node)
        return node


def _is_aside(node: ast.stmt, prints_answer: bool) -> bool:
    if isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
        called = ast.unparse(call.func)
        stream = next((ast.unparse(each.value) for each in call.keywords if each.arg == "file"), None)
        prints_aside = called == "print" and (stream == "sys.stderr" or not (stream or prints_answer))
        logs = _LOGS.fullmatch(called) or prints_aside
        return bool(logs) and only_formats(*call.args, *call.keywords)
    return isinstance(node, ast.Import | ast.ImportFrom | ast.Pass) or (
        isinstance(node, ast.AnnAssign) and not node.value
    )


def _functions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, Function]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Function):
            yield prefix + child.name, child
        if isinstance(child, Function | ast.ClassDef):
            yield from _functions(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from _functions(child, prefix)


def _ranked(tree: ast.Module) -> Iterator[tuple[str, int, Function]]:
    """A property and its setter have one name."""
    seen: Counter[str] = Counter()
    for name, node in _functions(tree):
        seen[name] += 1
        yield name, seen[name], node
