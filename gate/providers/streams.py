"""Server-sent events: taken apart as they pass, made small for the record, and put together again."""

import contextlib
import json
import re
from collections.abc import Hashable, Iterator
from typing import Any

from pydantic_core import from_json

from gate.providers.api import Api, Fields

_BORDER = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_VOLATILE = ("sequence_number", "obfuscation", "event_id", "created", "usage", "usageMetadata")


def parse(data: bytes) -> Any:
    """JSON's value, or else the text."""
    with contextlib.suppress(ValueError):
        return from_json(data)
    try:  # half of a surrogate pair, as in a text that was cut short, could not be stored
        return json.loads(json.dumps(json.loads(data), ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return data.decode(errors="replace")


class ServerSentEvents:
    def __init__(self) -> None:
        self.rest = b""

    def split(self, data: bytes) -> Iterator[bytes]:
        searched, start = max(0, len(self.rest) - 3), 0
        data = self.rest + data
        for border in _BORDER.finditer(data, searched):
            yield data[start : border.end()]
            start = border.end()
        self.rest = data[start:]

    def event_in(self, block: bytes) -> Any:
        """None for a comment."""
        lines = [line[5:].strip() for line in block.splitlines() if line.startswith(b"data:")]
        return parse(b"\n".join(lines)) if lines else None

    def as_sent(self, event: Any) -> bytes:
        kind = event.get("type") or event.get("event_type") if isinstance(event, dict) else None
        name = f"event: {kind}\n" if kind else ""
        return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


class StreamRecord:
    """A stream with each text in one piece: an address that came in three would escape redaction."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._events: list[Any] = []
        self._texts: dict[Hashable, tuple[Fields, str, list[str]]] = {}
        self._last_emptied: Fields | None = None

    def add(self, event: Any) -> None:
        pieces = self._api.pieces(event) if isinstance(event, dict) else ()
        begins = False
        for text, holder, key in [piece for piece in pieces if isinstance(piece[1].get(piece[2]), str)]:
            if holder[key]:
                begins |= text not in self._texts
                self._texts.setdefault(text, (holder, key, []))[2].append(holder[key])
                holder[key] = ""
        shape = None if begins or not isinstance(event, dict) else {**event, **dict.fromkeys(_VOLATILE)}
        if shape is not None and shape == self._last_emptied:
            self._events.pop()
        self._events.append(event)
        self._last_emptied = shape

    def events(self) -> list[Any]:
        for holder, key, pieces in self._texts.values():
            holder[key] = "".join(pieces)
        return self._events
