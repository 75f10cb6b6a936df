"""One call to a model, over any transport, and what is recorded of it.

Of the request only the host, the model's name and hashes are kept: never a header, the query or the prompt. The
tools' results in it are handed on, to make steps of the calls that the sandbox did not see.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, Protocol, TypeVar

from gate.providers.api import ODD_SHAPE, Api, Fields, ToolResult
from gate.providers.errors import error_of
from gate.providers.streams import StreamRecord
from gate.providers.usage import has_audio, read_usage

_HOSTS = {"api.openai.com": "openai", "api.anthropic.com": "anthropic", "generativelanguage.googleapis.com": "google"}
_numbers = count(1)

T = TypeVar("T")


class Recorder(Protocol):
    def emit(self, message: Fields) -> None:
        """It notes the time itself."""


def record_unmetered(recorder: Recorder, host: str) -> None:
    """A use of a model whose tokens cannot be known, so that a budget is `unmeasured` and not met."""
    number = next(_numbers)
    recorder.emit({"type": "model_call", "number": number, "provider": _HOSTS.get(host, host)})
    recorder.emit({"type": "model_result", "number": number})


def hosted_servers(api: type[Api], request: Fields) -> list[str]:
    """Without the credentials that an address may hold."""
    found = _as_far_as_readable(url for part in [request] for url in api.hosted_servers(part))
    return list(dict.fromkeys(re.sub(r"(?<=//)[^/]*@|[?#].*", "", str(url)) for url in found))


def tool_results(api: type[Api], *requests: Fields) -> list[ToolResult]:
    return _as_far_as_readable(result for request in requests for result in api.results_in(request))


def _as_far_as_readable(items: Iterator[T]) -> list[T]:
    found: list[T] = []
    with contextlib.suppress(*ODD_SHAPE):
        found.extend(items)
    return found


class MeteredCall:
    def __init__(
        self, recorder: Recorder, api: Api, host: str, asked: Fields, model: str | None, results: Iterable[ToolResult]
    ) -> None:
        self.api, self._recorder, self._host, self._results = api, recorder, host, results
        self.request = _fingerprint(api, asked, model)
        self.ended = False
        self.is_paid = False  # the provider has answered it
        self.is_whole = False  # it ended with all of a reply, and no error
        self._marks: Fields = {}
        self._number = next(_numbers)
        self._status: int | None = None
        self._content_type = ""
        self._record: StreamRecord | None = None
        self._billed: Any = None  # Bedrock's own count, beside whatever the model says

    def begin(self) -> None:
        local = "." not in self._host or self._host.startswith("127.")
        provider = self.api.provider if local else _HOSTS.get(self._host, self._host)
        known = {"model": self.request["model"], "provider": provider, "reply": {"request": self.request}}
        self._emit("model_call", **known, tool_results=list(self._results))

    def shared(self, *, skipped_s: float) -> None:
        """Its reply is one on record."""
        self._marks = {"shared": not self.is_paid, "skipped_s": round(skipped_s, 5) or None}

    @property
    def events(self) -> list[Any] | None:
        """Of a stream, with each text in one piece."""
        return self._record.events() if self._record else None

    def open_stream(self, status: int, content_type: str) -> None:
        self._status, self._content_type, self._record = status, content_type, StreamRecord(self.api)
        self._emit("model_streaming")

    def read(self, event: Any) -> None:
        with contextlib.suppress(*ODD_SHAPE, StopIteration):
            if isinstance(event, dict):
                self._billed = event.get("amazon-bedrock-invocationMetrics", self._billed)
                self.api.read(event)
        with contextlib.suppress(*ODD_SHAPE):
            if self._record:
                self._record.add(event)

    def close(self) -> None:
        """The stream is over, or the agent has stopped listening. Then what the call went on to cost is unknown."""
        self._end(self._events())

    def fail(self, cause: str) -> None:
        what = "could not be reached" if self._status is None else "broke off its reply"
        error = {"kind": "unreachable", "message": f"{self._host} {what} ({cause})"}
        self._end({**self._events(), "broken": cause}, error)

    def turned_down(self, status: int, body: Any) -> None:
        self._status, self._content_type = status, "application/json"
        self._end({"body": body.get("error", body) if isinstance(body, dict) else body})

    def _events(self) -> Fields:
        return {"events": self.events} if self._record else {}

    def _end(self, content: Fields, error: Fields | None = None) -> None:
        if self.ended:
            return
        self.ended = True
        api, status = self.api, self._status or 0
        if not error and (status >= 300 or api.error):
            error = error_of(status, api.error or content.get("body"), self._host)
        self.is_whole = not error and (api.closing or api.over) and not isinstance(content.get("body"), str)
        result = self._result({**content, "audio": True} if has_audio(api.usage) else content, error)
        if isinstance(api.model, str):
            result["model"] = api.model
        answered = {each.id for each in api.results if isinstance(each.id, str)}
        requests = [each for each in api.requests.values() if isinstance(each.tool, str) and isinstance(each.id, str)]
        for request in requests:
            if request.id in answered:  # such as a shell in the provider's container
                request.kind = "hosted"
        # What the provider ran has happened, however the reply ended.
        result["tool_requests"] = [each for each in requests if each.kind == "hosted" or not error]
        result["hosted_results"] = api.results
        result["tool_requests"] += [] if error else api.approvals.values()
        if billed := api.billed_tools():
            result["billed_tools"] = billed
        if not error:
            own = [each.tool for each in requests if each.kind != "hosted"]
            result.update(self._tokens(), requested_tools=own if api.has_tools else None)
        self._emit("model_result", **result)

    def _tokens(self) -> dict[str, int]:
        tokens = read_usage(self._billed)
        with contextlib.suppress(*ODD_SHAPE):
            if (self.api.closing or self.api.over) and None not in (own := self.api.tokens())[:2]:
                tokens = own
        if tokens[:2] == (0, 0):  # a server that does not count
            return {}
        return {name: number for name, number in tokens._asdict().items() if number is not None}

    def _result(self, content: Fields, error: Fields | None) -> Fields:
        head = {"status": self._status, "content_type": self._content_type} if self._status else {}
        return {"error": error, "reply": {"request": self.request, **head, **content}, **self._marks}

    def _emit(self, kind: str, **fields: Any) -> None:
        self._recorder.emit({"type": kind, "number": self._number, **fields})


def _fingerprint(api: Api, asked: Fields, model: str | None) -> Fields:
    """The hashes are numbers, too small for a card's, so redaction leaves them alone."""
    rest = {key: value for key, value in asked.items() if key not in (*api.conversation, api.tools_key, "model")}
    parts = {"messages": list(map(asked.get, api.conversation)), "tools": asked.get(api.tools_key), "settings": rest}
    hashes = {name: hashlib.sha256(json.dumps(part, sort_keys=True).encode()).digest() for name, part in parts.items()}
    return {"api": api.name, "model": model, **{name: int.from_bytes(h[:6], "big") for name, h in hashes.items()}}
