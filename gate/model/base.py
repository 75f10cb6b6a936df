"""What every model shares."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import VERSION, BaseModel, ConfigDict

Json = Any
Risk = Literal["low", "medium", "high", "critical"]
RISKS: tuple[Risk, ...] = ("low", "medium", "high", "critical")

# `on-base` is the candidate agent judged on the base's version of an edited or removed case.
Lane = Literal["candidate", "baseline", "on-base"]

BUNDLED = Path(__file__).parent.parent / "bundled"

# Building a validator takes milliseconds, so each command pays only for the models it uses. Before pydantic 2.14,
# `to_json` fails on a model that was only ever built as part of another.
_DEFER_BUILD = int(VERSION.split(".")[1]) >= 14


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=_DEFER_BUILD, use_attribute_docstrings=False)


@dataclass(slots=True)
class Source:
    """A place in a user's file. The path is relative to the folder of `gate.yaml`, where there is one."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


def digest(*parts: str | bytes) -> str:
    """A short content hash."""
    encoded = (part.encode(errors="surrogatepass") if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(b"\0".join(encoded)).hexdigest()[:20]
