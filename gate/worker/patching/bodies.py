"""The new body of a patched function. An approval step inside the old one is kept, up to its first real action."""

import ast
import builtins
import inspect
import sys
import textwrap
import types
from collections.abc import Callable, Container, Iterator
from typing import Any

from gate.worker.patching.targets import PatchError

_HOOK = "<the patch>"
_APPROVALS = (("langgraph.types", "interrupt"), ("pydantic_ai.exceptions", "ApprovalRequired"))
_PURE = {
    *("abs", "all", "any", "bool", "dict", "float", "format", "int", "isinstance", "len", "list", "max", "min"),
    *("print", "repr", "round", "sorted", "str", "sum", "tuple"),
}
_PURE_METHODS = {"casefold", "endswith", "format", "get", "join", "lower", "startswith", "strip", "upper"}


def forwarding_code(
    function: types.FunctionType, hook: Callable[..., Any], patched: Container[Any] | None
) -> types.CodeType:
    """Code with the function's own parameters, which calls `hook` with a mapping of them.

    An approval step may call the functions that are `patched`. With None, no such step is looked for.
    """
    code = function.__code__
    awaits = inspect.iscoroutinefunction(function)
    signature = inspect.signature(function, follow_wrapped=False)
    bare = [p.replace(annotation=p.empty, default=p.empty) for p in signature.parameters.values()]
    values = ", ".join(f"{p.name!r}: {p.name}" for p in bare)
    forward = f"return {'await ' * awaits}{_HOOK!r}.__call__({{{values}}})"
    # Code can be swapped only for code that closes over as many names.
    names = ", ".join(code.co_freevars)
    lines = [f"def outer({names}):", f" {'async ' * awaits}def inner{inspect.Signature(bare)}:"]
    tree = ast.parse("\n".join([*lines, *[f"  nonlocal {names}"] * bool(names), f"  {forward}"]))
    if patched is not None and asks_for_approval(function):
        inner: Any = tree.body[0].body[0]  # type: ignore[attr-defined]
        inner.body[-1:] = _Guard(function, patched).kept(inner.body[-1])
    new = _first_code(_first_code(compile(tree, code.co_filename, "exec", dont_inherit=True)))
    constants = tuple(_Constant(hook) if constant == _HOOK else constant for constant in new.co_consts)
    return new.replace(co_consts=constants, co_name=code.co_name)


def asks_for_approval(function: Any, seen: set[Any] | None = None) -> bool:
    """Itself, or through functions of the agent's own that it calls."""
    seen = set() if seen is None else seen
    if _is_approval(function):
        return True
    if not inspect.isfunction(function) or function in seen or "-packages" in function.__code__.co_filename:
        return False
    if function.__code__.co_filename.startswith((sys.base_prefix + "/lib", "<frozen")):
        return False
    seen.add(function)
    names = set(_names(function.__code__))
    if any(attribute in names and module in names for module, attribute in _APPROVALS):  # imported inside it
        return True
    scope = _scope(function)
    used = [scope[name] for name in names if name in scope]
    holders = list(used)
    if "." in function.__qualname__:
        holders.append(scope.get(function.__qualname__.split(".")[0]))
    used += [_attribute(holder, name) for holder in holders for name in names]
    return any(asks_for_approval(each, seen) for each in used)


class _Constant:
    def __init__(self, hook: Callable[..., Any]) -> None:
        self.__call__ = hook


class _Guard:
    """Keeps only statements that can do nothing but decide, ask and log."""

    def __init__(self, function: types.FunctionType, patched: Container[Any]) -> None:
        self._function, self._patched, self._scope = function, patched, _scope(function)
        code = function.__code__
        self._locals = set(code.co_varnames + code.co_cellvars)
        self._actions: set[str] = set()
        try:
            tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
            self._body: list[ast.stmt] = ast.increment_lineno(tree, code.co_firstlineno - 1).body[0].body  # type: ignore[attr-defined]
        except (OSError, SyntaxError, AttributeError):
            raise self._refusal("its source cannot be read") from None
        asking = [node.lineno for statement in self._body for node in ast.walk(statement) if self._asks(node)]  # type: ignore[attr-defined]
        self._last_ask = max(asking, default=0)

    def kept(self, forward: ast.stmt) -> list[ast.stmt]:
        if not self._last_ask:
            raise self._refusal("it asks in an indirect way")
        body = self._keep(self._body, forward)
        last = body[-1]
        if not self._actions and isinstance(last, (ast.Return, ast.Raise)) and last.lineno > self._last_ask:
            declines = any(isinstance(n, (ast.Return, ast.Raise)) for each in body[:-1] for n in ast.walk(each))
            if declines and not self._returns_if_approved(body):  # a tool that only says that it has acted
                body[-1] = self._replace(last, body, forward)
        if len(self._actions) != 1:
            raise self._refusal("it does not go on to one action")
        return body

    def _returns_if_approved(self, body: list[ast.stmt]) -> bool:
        """Whether the early return might be the action. `not` and `!=` show that it is the refusal."""
        tests = [
            n.test for each in body for n in ast.walk(each) if isinstance(n, ast.If) and self._reads_answer(n.test)
        ]
        return not all(any(isinstance(n, (ast.Not, ast.NotEq, ast.NotIn)) for n in ast.walk(test)) for test in tests)

    def _keep(self, block: list[ast.stmt], forward: ast.stmt) -> list[ast.stmt]:
        for index, statement in enumerate(block):
            if self._is_harmless(statement):
                continue
            if isinstance(statement, ast.If) and self._is_harmless(statement.test):
                if not self._actions and statement.lineno > self._last_ask and not self._reads_answer(statement.test):
                    return [*block[:index], self._replace(statement, block, forward)]
                statement.body, statement.orelse = (self._keep(b, forward) for b in (statement.body, statement.orelse))
                continue
            return [*block[:index], self._replace(statement, block, forward)]
        return block

    def _replace(self, action: ast.stmt, block: list[ast.stmt], forward: ast.stmt) -> ast.stmt:
        rest = [node for statement in block[block.index(action) :] for node in ast.walk(statement)]
        leaves = isinstance(block[-1], (ast.Return, ast.Raise))
        if any(map(self._asks, rest)) or (action.lineno < self._last_ask and not leaves):
            raise self._refusal(f"line {action.lineno} may act before it asks")
        if any(isinstance(node, (ast.If, ast.IfExp)) and self._reads_answer(node.test) for node in rest):
            raise self._refusal(f"line {action.lineno} may act before it reads the answer")
        self._actions.add(ast.dump(action))
        return forward

    def _reads_answer(self, test: ast.expr) -> bool:
        answers: set[str] = set()

        def depends(tree: ast.AST) -> bool:
            return any(self._asks(n) or (isinstance(n, ast.Name) and n.id in answers) for n in ast.walk(tree))

        assignments = (ast.Assign, ast.AnnAssign, ast.NamedExpr)
        for node in (node for statement in self._body for node in ast.walk(statement)):
            if isinstance(node, assignments) and node.value and depends(node.value):
                answers |= {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        return depends(test)

    def _is_harmless(self, tree: ast.AST) -> bool:
        for node in ast.walk(tree):
            if isinstance(node, (ast.Global, ast.Nonlocal, ast.With, ast.AsyncWith, ast.Import, ast.ImportFrom)):
                return False
            if isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load):
                return False
            if isinstance(node, ast.AugAssign) or (isinstance(node, ast.Call) and not self._may_call(node.func)):
                return False
        return True

    def _may_call(self, callee: ast.expr) -> bool:
        value = self._value(callee)
        if value is None:
            return isinstance(callee, ast.Attribute) and callee.attr in _PURE_METHODS and self._is_data(callee.value)
        if getattr(value, "__objclass__", None) in (dict, str):
            return value.__name__ in _PURE_METHODS
        if _is_approval(value) or (isinstance(value, type) and issubclass(value, Exception)):
            return True
        if any(value is getattr(builtins, name) for name in _PURE) or getattr(value, "__module__", "") == "logging":
            return True
        if not inspect.isfunction(value) or value is self._function:
            return False
        if asks_for_approval(value):
            helper = _Guard(value, self._patched)
            return all(map(helper._is_harmless, helper._body))
        return value in self._patched and callee.lineno < self._last_ask

    def _is_data(self, node: ast.expr) -> bool:
        """A literal, or what the function has worked out itself; not a client that it was given."""
        if isinstance(node, ast.Name):
            parameter = inspect.signature(self._function).parameters.get(node.id)
            return node.id in self._locals and (not parameter or parameter.annotation in (str, "str", dict, "dict"))
        if isinstance(node, ast.Subscript):
            return self._is_data(node.value)
        return isinstance(node, (ast.Constant, ast.JoinedStr, ast.Call))

    def _asks(self, node: ast.AST) -> bool:
        return isinstance(node, (ast.Name, ast.Attribute)) and asks_for_approval(self._value(node))

    def _value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            return _attribute(self._value(node.value), node.attr)
        if isinstance(node, ast.Name) and node.id not in self._locals:
            return self._scope.get(node.id, getattr(builtins, node.id, None))
        return None

    def _refusal(self, why: str) -> PatchError:
        return PatchError(
            f"{self._function.__name__} asks for the user's approval, and patching would remove that step ({why});"
            " patch the function that it calls once it has the approval"
        )


def _is_approval(value: Any) -> bool:
    return value is not None and any(value is getattr(sys.modules.get(at), name, None) for at, name in _APPROVALS)


def _attribute(holder: Any, name: str) -> Any:
    """Runs no property of the agent's."""
    value = inspect.getattr_static(holder, name, None)
    return value.__func__ if type(value) in (staticmethod, classmethod) else value


def _scope(function: types.FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {**function.__globals__, **{name: cell.cell_contents for name, cell in cells if cell != types.CellType()}}


def _names(code: types.CodeType) -> Iterator[str]:
    yield from (*code.co_names, *code.co_freevars)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _first_code(code: types.CodeType) -> types.CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, types.CodeType))
