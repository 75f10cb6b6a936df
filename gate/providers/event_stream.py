"""Bedrock's binary event stream. A frame is a prelude, headers, a JSON payload and a checksum."""

import base64
import json
import struct
import zlib
from collections.abc import Iterator
from typing import Any

from gate.providers.streams import parse

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_PRELUDE, _CHECKSUM = 12, 4
_STRING = 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # of a header's value, by its type


class EventStream:
    """An event reads as boto3 shows it, `{type: payload}`. With `chunks`, it is the model's own, unwrapped."""

    def __init__(self, *, chunks: bool) -> None:
        self._chunks = chunks
        self.rest = b""

    def split(self, data: bytes) -> Iterator[bytes]:
        self.rest += data
        while len(self.rest) >= _PRELUDE:
            size = int.from_bytes(self.rest[:4])
            if size < _PRELUDE + _CHECKSUM or zlib.crc32(self.rest[:8]) != int.from_bytes(self.rest[8:_PRELUDE]):
                size = len(self.rest)  # no frame: the agent gets it as it is
            if size > len(self.rest):
                return
            frame, self.rest = self.rest[:size], self.rest[size:]
            yield frame

    def event_in(self, frame: bytes) -> Any:
        """None for what cannot be read."""
        end = _PRELUDE + int.from_bytes(frame[4:8])
        try:
            headers, payload = dict(_headers(frame[_PRELUDE:end])), json.loads(frame[end:-_CHECKSUM] or b"{}")
            payload.pop("p", None)  # padding
            if headers[":message-type"] != "event":
                said = payload.get("message") or headers.get(":error-message")
                return {"error": {"type": headers.get(":exception-type") or headers[":error-code"], "message": said}}
            return parse(base64.b64decode(payload["bytes"])) if self._chunks else {headers[":event-type"]: payload}
        except (AttributeError, LookupError, TypeError, ValueError):
            return None

    def as_sent(self, event: Any) -> bytes:
        if isinstance(event, dict) and list(event) == ["error"]:
            return _frame("exception", event["error"].get("type", ""), {"message": event["error"].get("message")})
        if self._chunks:
            return _frame("event", "chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})
        return _frame("event", *next(iter(event.items())))


def _headers(data: bytes) -> Iterator[tuple[str, str]]:
    while data:
        name, kind, data = data[1 : 1 + data[0]], data[1 + data[0]], data[2 + data[0] :]
        size = _FIXED_SIZES.get(kind, 2 + int.from_bytes(data[:2]))
        if kind == _STRING:
            yield name.decode(), data[2:size].decode()
        data = data[size:]


def _frame(kind: str, name: str, payload: Any) -> bytes:
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    encoded = ((key.encode(), value.encode()) for key, value in fields.items())
    headers = b"".join(bytes([len(key)]) + key + struct.pack(">BH", _STRING, len(v)) + v for key, v in encoded)
    body = json.dumps(payload).encode()
    sizes = struct.pack(">II", _PRELUDE + len(headers) + len(body) + _CHECKSUM, len(headers))
    return _checked(_checked(sizes) + headers + body)


def _checked(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(_CHECKSUM)
