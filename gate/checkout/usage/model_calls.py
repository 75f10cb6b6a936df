"""Code that asks a model, told from its text."""

import ast
import re

from gate.checkout.usage.definitions import Function
from gate.checkout.usage.error_paths import only_formats

ASKS_A_MODEL = re.compile(
    r"(completions|responses|messages)\.(create|parse|stream|tool_runner)\(|generate_?[cC]ontent|\ba?completion\("
    r"|\.converse\(|\b(generate|stream)Text\("
)
MODEL_ADDRESS = re.compile(r"/chat/completions|/v1/(messages|responses)\b")
_RUNS_TOOLS = re.compile(r"tool_calls|tool_use|function_call|tool_runner")
_PAUSES = re.compile(r"(\w+\.)?(sleep|min|max|pow|float|int|random|uniform|isinstance|getattr)|.*headers\.get")


def drop_retries(tree: ast.Module) -> None:
    """Asking a model again changes nothing in the world, and no case can make the provider fail."""
    functions = [node for node in ast.walk(tree) if isinstance(node, Function)]
    askers = {each.name for each in functions if _only_asks(each)}
    for function in functions:
        loops = (node for node in ast.walk(function) if isinstance(node, ast.For | ast.While))
        for node in (each for loop in loops for each in loop.body if isinstance(each, ast.Try)):
            if function.name in askers or _tries_a_model(node, askers):
                node.handlers = [each for each in node.handlers if not _tries_again(node, each)]


def _tries_again(node: ast.Try, handler: ast.ExceptHandler) -> bool:
    """Not if it goes on as though the model had answered."""
    last = [*node.body, *node.orelse][-1]
    while isinstance(last, ast.With | ast.AsyncWith):
        last = last.body[-1]
    comes_round = isinstance(last, ast.Return | ast.Break) or isinstance(handler.body[-1], ast.Continue)
    return comes_round and all(map(_only_waits, handler.body))


def _only_asks(node: ast.AST) -> bool:
    code = ast.unparse(node)
    return bool(ASKS_A_MODEL.search(code) or MODEL_ADDRESS.search(code)) and not _RUNS_TOOLS.search(code)


def _tries_a_model(node: ast.Try, askers: set[str]) -> bool:
    """Each statement asks one, or calls nothing."""

    def asks(statement: ast.stmt) -> bool:
        calls = (each for each in ast.walk(statement) if isinstance(each, ast.Call))
        names = {ast.unparse(call.func).rpartition(".")[2] for call in calls}
        return _only_asks(statement) or (bool(names) and names <= askers)

    return any(map(asks, node.body)) and all(asks(each) or only_formats(each) for each in node.body)


def _only_waits(node: ast.stmt) -> bool:
    """It may also count, or give up."""
    if isinstance(node, ast.Raise):
        return True
    if isinstance(node, ast.If):
        return all(map(_only_waits, [ast.Expr(node.test), *node.body, *node.orelse]))
    calls = (ast.unparse(each.func) for each in ast.walk(node) if isinstance(each, ast.Call))
    is_plain = isinstance(node, ast.Expr | ast.Assign | ast.AugAssign | ast.Pass | ast.Continue)
    return is_plain and all(map(_PAUSES.fullmatch, calls))
