"""Python values as JSON."""

import json
from typing import Any


def _as_json(value: Any) -> Any:
    import dataclasses
    import decimal
    import enum

    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, decimal.Decimal):
        return float(value)
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=repr)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value)


DEEPEST = 100
_ENCODER = json.JSONEncoder(
    skipkeys=True, ensure_ascii=False, check_circular=False, separators=(",", ":"), default=_as_json
)
_SCALARS = frozenset((str, int, float, bool, type(None)))
_TEXT = frozenset((str,))


def encode(value: Any) -> str:
    return _ENCODER.encode(value)


def plain(value: Any, depth: int = DEEPEST) -> Any:
    """A copy made of JSON's own types, which shares nothing that can change."""
    if type(value) in _SCALARS:
        return value
    if not depth:
        raise ValueError(f"a value is nested more than {DEEPEST} deep")
    if isinstance(value, dict):
        if _SCALARS.issuperset(map(type, value.values())) and _TEXT.issuperset(map(type, value)):
            return dict(value)
        return {
            key if type(key) is str else str(plain(key)): item if type(item) in _SCALARS else plain(item, depth - 1)
            for key, item in value.items()
        }
    if isinstance(value, (list, tuple)):
        return [plain(item, depth - 1) for item in value]
    return json.loads(encode(value))
