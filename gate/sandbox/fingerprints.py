"""A hash of what a function does, which its place in the file and its comments do not change."""

import dis
import functools
import hashlib
import types
from typing import Any

_VALUE_MODULES = ("builtins", "datetime", "decimal", "fractions", "re")


def fingerprint(function: Any) -> str:
    return hashlib.sha256(repr(_essence(function, getattr(function, "__module__", None), ())).encode()).hexdigest()[:16]


def _essence(value: Any, module: str | None, enclosing: tuple[int, ...]) -> Any:
    """Follows the plain values that it reads, and the functions of its own module."""
    if id(value) in enclosing:
        return "itself"

    def inner(part: Any) -> Any:
        return _essence(part, module, (*enclosing, id(value)))

    if isinstance(value, functools.partial):
        own = getattr(value.func, "__module__", None)
        return _essence(value.func, own, enclosing), inner(value.args), inner(value.keywords)
    if isinstance(value, types.FunctionType) and value.__module__ == module:
        read = [value.__globals__[name] for name in _globals(value.__code__) if name in value.__globals__]
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
        return inner([value.__code__, value.__defaults__, value.__kwdefaults__, read, cells])
    if isinstance(value, types.CodeType):
        # A jump's target is an offset, which a docstring's NOP would move.
        steps = [step for step in dis.get_instructions(value) if step.opname != "NOP"]
        return [(step.opname, None if step.opcode in dis.hasjrel else inner(step.argval)) for step in steps]
    if isinstance(value, dict):
        return sorted(repr((inner(key), inner(item))) for key, item in value.items())
    if isinstance(value, (set, frozenset)):
        return sorted(repr(inner(item)) for item in value)
    if isinstance(value, (list, tuple)):
        return [inner(item) for item in value]
    if hasattr(value, "__name__"):
        return value.__name__
    if type(value).__module__ in _VALUE_MODULES and type(value) is not object:
        return repr(value)
    fields = getattr(value, "__dict__", {}) if type(value).__module__ == module else {}
    return type(value).__name__, inner(fields)


def _globals(code: types.CodeType) -> list[str]:
    nested = [name for each in code.co_consts if isinstance(each, types.CodeType) for name in _globals(each)]
    return [*(step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"), *nested]
