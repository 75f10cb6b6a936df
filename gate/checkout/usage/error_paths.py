"""Statements that only refuse or report an error, and the guards that lead to them."""

import ast
import re
from collections.abc import Iterator

from gate.checkout.usage.definitions import Function

_ONLY_FORMAT = {"str", "repr", "len", "type", "round", "json.dumps", "super", "super().__init__"}
_CLEANS_UP = re.compile(r"(await )?[\w.]+\.(rollback|close)\(\)")
_TELLS_OF_ERROR = re.compile(
    r"(?i)\b((?<!no )errors?|fail(ed|ure)|sorry|unable|unavailable|invalid|unknown|cannot|can't|could(n't| not)"
    r"|not found|no such|went wrong|try again)\b"
)
_MAKES_ERROR = re.compile(r"_?(\w+_)?(error|err|fail|failure|refusal)(_(result|response|reply))?")


def gives_up(node: ast.stmt) -> bool:
    """Raising or returning an error does nothing and claims nothing, and its condition is tested where it stands."""
    return _is_error(node.value) if isinstance(node, ast.Return) and node.value else isinstance(node, ast.Raise)


def _is_error(value: ast.expr) -> bool:
    if isinstance(value, ast.Call) and isinstance(value.func, ast.Name) and _MAKES_ERROR.fullmatch(value.func.id):
        return only_formats(*value.args, *value.keywords)
    return only_formats(value) and any(map(_TELLS_OF_ERROR.search, _words(value)))


def cleans_up(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and bool(_CLEANS_UP.fullmatch(ast.unparse(node)))


def _words(value: ast.expr) -> Iterator[str]:
    """Its text, without keys such as that of `{"error": None}`."""
    if isinstance(value, ast.Dict):
        for key, item in zip(value.keys, value.values, strict=True):
            if key and not (isinstance(item, ast.Constant) and not item.value):
                yield from (*_words(key), *_words(item))
    elif isinstance(value, ast.Constant):
        yield str(value.value)
    elif not isinstance(value, ast.IfExp | ast.BoolOp | ast.Subscript):  # these may give something else
        yield from (word for each in ast.iter_child_nodes(value) if isinstance(each, ast.expr) for word in _words(each))


def only_formats(*nodes: ast.AST) -> bool:
    calls = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Call))
    return all(ast.unparse(each.func) in _ONLY_FORMAT for each in calls)


def notes_error(node: ast.stmt) -> bool:
    """In a handler, for the code that follows to pass on."""
    return isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and _is_error(node.value)


def conditions(function: Function | None) -> Iterator[tuple[ast.expr, ast.stmt | None]]:
    """Each thing that it tests. A guard's comes with the statement that refuses."""
    for node in ast.walk(function) if function else ():
        if isinstance(node, ast.If | ast.Assert | ast.IfExp | ast.While):
            blocks = (node.body, node.orelse) if isinstance(node, ast.If) else ()
            refusal = next((block[-1] for block in blocks if block and gives_up(block[-1])), None)
            is_any = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.Or)
            for test in getattr(node.test, "values", ()) if is_any else [node.test]:
                yield test, node if isinstance(node, ast.Assert) else refusal


def is_limit(test: ast.expr) -> bool:
    return any(isinstance(each, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for each in ast.walk(test))
