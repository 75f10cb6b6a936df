"""JSON Schemas from signatures, and the check of a call's arguments against them."""

import enum
import inspect
import keyword
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any

from gate.sandbox.encoding import encode, plain
from gate.sandbox.matchers import matches
from gate.sandbox.shortening import shorten

Schema = dict[str, Any]

PYTHON_TYPES: dict[str, type] = {
    "string": str,
    "boolean": bool,
    "integer": int,
    "number": float,
    "array": list,
    "object": dict,
    "null": type(None),
}
_JSON_TYPES = {kind: name for name, kind in PYTHON_TYPES.items()}
_FORMATS = {"datetime.date": "date", "datetime.datetime": "date-time"}


def parameters_schema(signature: inspect.Signature) -> Schema:
    named = [p for p in signature.parameters.values() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    return {
        "type": "object",
        "properties": {
            p.name: {**schema_of(p.annotation), **({} if p.default is p.empty else {"default": plain(p.default)})}
            for p in named
        },
        "required": [p.name for p in named if p.default is p.empty],
        "additionalProperties": any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values()),
    }


def signature_of(schema: Schema | None) -> inspect.Signature:
    """For a tool that is declared without code."""
    parameter = inspect.Parameter
    if schema is None:
        return inspect.Signature([parameter("arguments", parameter.VAR_KEYWORD)])
    required = schema.get("required", ())
    parameters = [
        parameter(
            name,
            parameter.POSITIONAL_OR_KEYWORD,
            default=parameter.empty if name in required else part.get("default"),
            annotation=PYTHON_TYPES.get(str(part.get("type")), Any),
        )
        for name, part in schema.get("properties", {}).items()
        if name.isidentifier() and not keyword.iskeyword(name)
    ]
    return inspect.Signature(sorted(parameters, key=lambda p: p.default is not p.empty))


def schema_of(annotation: Any, enclosing: tuple[Any, ...] = ()) -> Schema:
    origin, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is typing.Annotated:
        described = [{"description": note} for note in parts[1:] if isinstance(note, str)]
        return {**schema_of(parts[0], enclosing), **(described[0] if described else {})}
    if origin is typing.Literal:
        return {"enum": plain(parts)}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [schema_of(part, enclosing) for part in parts]}
    if annotation is None:
        return {"type": "null"}
    if not isinstance(origin, type) or origin in enclosing:
        return {}
    if issubclass(origin, enum.Enum):
        return {"enum": [member.value for member in origin]}
    if form := _FORMATS.get(f"{origin.__module__}.{origin.__name__}"):
        return {"type": "string", "format": form}
    if fields := _fields(origin):
        properties = {name: schema_of(kind, (*enclosing, origin)) for name, kind in fields.items()}
        return {"type": "object", "properties": properties, "required": sorted(_required(origin))}
    if issubclass(origin, Mapping):
        return {"type": "object", **({"additionalProperties": schema_of(parts[1], enclosing)} if parts else {})}
    if origin is not str and issubclass(origin, (Sequence, set, frozenset)):
        return {"type": "array", "items": schema_of(parts[0], enclosing) if parts and origin is not tuple else {}}
    return {"type": _JSON_TYPES[origin]} if origin in _JSON_TYPES else {}


def convert(annotation: Any, value: Any) -> Any:
    """A checked JSON value as the type that the tool's signature asks for."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if value is None:
        return None
    if origin in (typing.Annotated, typing.Union, types.UnionType):
        fitting = (part for part in parts if not violation(schema_of(part), value))
        return convert(next(fitting, Any), value)
    if origin is list and parts:
        return [convert(parts[0], item) for item in value]
    if annotation is int:
        return int(value)
    if origin is not None or not isinstance(annotation, type):
        return value
    if issubclass(annotation, enum.Enum):
        return annotation(value)
    if hasattr(annotation, "model_validate"):
        return annotation.model_validate(value)
    if hasattr(annotation, "fromisoformat"):
        return annotation.fromisoformat(value)
    if hasattr(annotation, "__dataclass_fields__"):
        fields = _fields(annotation)
        return annotation(**{name: convert(fields.get(name), item) for name, item in value.items()})
    return value


def violation(schema: Any, value: Any, where: str = "") -> str | None:
    """What is wrong with `value`, by the keywords that describe a shape. Others are not checked."""
    if not isinstance(schema, dict):
        return None if schema else f"there is no argument {where}"
    kinds = schema.get("type")
    if len(schema) == 1 and kinds == _JSON_TYPES[type(value)]:
        return None
    if kinds and not (_is_a(value, kinds) if isinstance(kinds, str) else any(_is_a(value, kind) for kind in kinds)):
        return f"{where} must be of type {kinds}, not {shorten(encode(value), 80)}"
    if "enum" in schema and not any(option == value and matches(option, value) for option in schema["enum"]):
        return f"{where} must be one of {encode(schema['enum'])}, not {shorten(encode(value), 80)}"
    if "anyOf" in schema:
        faults = [violation(option, value, where) for option in schema["anyOf"]]
        if faults and all(faults):
            return faults[0]
    if isinstance(value, dict):
        prefix, properties = where and f"{where}.", schema.get("properties", {})
        for name, item in value.items():
            if fault := violation(properties.get(name, schema.get("additionalProperties", True)), item, prefix + name):
                return fault
        for name in schema.get("required", ()):
            if name not in value:
                return f"the argument {prefix}{name} is required"
    elif isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            if fault := violation(schema["items"], item, f"{where}[{index}]"):
                return fault
    return None


def _is_a(value: Any, kind: str) -> bool:
    actual = _JSON_TYPES[type(value)]
    if actual == kind:
        return True
    return (actual, kind) == ("integer", "number") or ((actual, kind) == ("number", "integer") and value.is_integer())


def _fields(record: type) -> dict[str, Any]:
    """Of a pydantic model, a dataclass or a TypedDict."""
    if hasattr(record, "model_fields"):
        return {name: field.annotation for name, field in record.model_fields.items()}
    if hasattr(record, "__dataclass_fields__") or hasattr(record, "__required_keys__"):
        return typing.get_type_hints(record)
    return {}


def _required(record: Any) -> list[str]:
    if hasattr(record, "__required_keys__"):
        return list(record.__required_keys__)
    if hasattr(record, "model_fields"):
        return [name for name, field in record.model_fields.items() if field.is_required()]
    return [name for name, p in inspect.signature(record).parameters.items() if p.default is p.empty]
