"""One request to a model, and its reply as it passes.

Of the request only the host, the model's name and hashes are kept: never a header, the query or the prompt.
"""

import contextlib
import hashlib
import json
from itertools import count
from typing import Any, Protocol
from urllib.parse import urlsplit

from gate.providers import streams
from gate.providers.apis import DONE, Api, Chat, Fields, route
from gate.providers.errors import error_of

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_ODD_SHAPE = (AttributeError, LookupError, TypeError)  # what a server sends is no reason to fail the agent
_HOSTS = {"api.openai.com": "openai", "api.anthropic.com": "anthropic", "generativelanguage.googleapis.com": "google"}
_numbers = count(1)


class Recorder(Protocol):
    def emit(self, message: Fields) -> None:
        """It notes the time itself."""


def record_unmetered(recorder: Recorder, host: str) -> None:
    """A use of a model whose tokens cannot be known, so that a budget is `unmeasured` and not met."""
    number = next(_numbers)
    recorder.emit({"type": "model_call", "number": number, "provider": _HOSTS.get(host, host)})
    recorder.emit({"type": "model_result", "number": number})


def open_exchange(recorder: Recorder, url: str, body: bytes, *, may_rewrite: bool) -> "Exchange | None":
    """None unless this is a request to a model. A signed one may not be rewritten."""
    if (found := route(urlsplit(url).path)) is None:
        return None
    request, (api, model) = streams.parse(body), found
    if not isinstance(request, dict) or not any(key in request for key in api.conversation):
        return None
    model = model or request.get("model")
    if not isinstance(model, str) and api is not Chat and "prompt" not in request:
        return None  # some other service's /messages
    return Exchange(recorder, api(), url, body, request, model if isinstance(model, str) else None, may_rewrite)


class Exchange:
    def __init__(
        self, recorder: Recorder, api: Api, url: str, body: bytes, asked: Fields, model: str | None, may_rewrite: bool
    ) -> None:
        self._recorder, self._api = recorder, api
        self.hosted_servers: list[str] = []  # the addresses of those that the provider is asked to call
        self._host = urlsplit(url).hostname or ""
        self.request = _fingerprint(api, asked, model)
        self._bodies = [body]
        options = asked.get("stream_options") or {}
        if (
            may_rewrite
            and type(api) is Chat
            and asked.get("stream")
            and isinstance(options, dict)
            and not options.get("include_usage")
        ):
            self._bodies.append(json.dumps({**asked, "stream_options": {**options, "include_usage": True}}).encode())
        self._number = next(_numbers)
        self._status: int | None = None
        self._content_type = ""
        self._splitter: streams.Splitter | None = None
        self._record = streams.StreamRecord(api)
        self._kept = bytearray()  # a plain reply so far, or the end of a stream that is held back
        self._ended = False

    @property
    def body(self) -> bytes:
        """What to send. A stream of OpenAI's tells its usage only when asked to."""
        return self._bodies[-1]

    @property
    def rewritten(self) -> bool:
        return len(self._bodies) > 1

    def begin(self) -> None:
        local = "." not in self._host or self._host.startswith("127.")
        provider = self._api.provider if local else _HOSTS.get(self._host, self._host)
        known = {"model": self.request["model"], "provider": provider, "reply": {"request": self.request}}
        self._emit("model_call", **known)

    def send_again(self, status: int) -> bool:
        """Not every server that speaks OpenAI's protocol knows the option that was added."""
        return status in (400, 422) and self.rewritten and bool(self._bodies.pop())

    def answered(self, status: int, content_type: str) -> None:
        self._status, self._content_type = status, content_type
        if status < 300 and "text/event-stream" in content_type:
            self._splitter = streams.Splitter()
            self._emit("model_streaming")
        elif status >= 400:  # an SDK that retries does not read the body
            self._emit("model_result", **self._result(None, error_of(status, None, self._host)))

    def feed(self, data: bytes) -> bytes:
        """Returns what the agent gets of it now."""
        if self._ended:
            return data
        if self._splitter is None:
            self._kept += data
            return data
        passed = b""
        for block in self._splitter.feed(data):
            # An agent may stop reading at the answer's last word, so that waits for the usage.
            if self._read_event(streams.event_in(block)):
                self._kept += block
            if not self._api.closing:
                passed += self._release()
        return passed + self.finish() if self._api.over or self._api.error else passed

    def finish(self) -> bytes:
        """The reply has ended. Returns the last of what the agent gets."""
        if self._ended:
            return b""
        if "amazon.eventstream" in self._content_type:  # binary, so it can be neither read nor redacted
            self._end(None)
            return b""
        if self._splitter is None:
            body = streams.parse(bytes(self._kept))
            for event in body if isinstance(body, list) else [body]:
                with contextlib.suppress(*_ODD_SHAPE):
                    self._api.read(event)
            self._api.closing = True
            self._end({"body": body})
            return b""
        if self._read_event(streams.event_in(self._splitter.rest)):
            self._kept += self._splitter.rest
        self._end({"events": self._record.events()})
        return self._release()

    def close(self) -> None:
        """The agent has stopped listening. What the call went on to cost is unknown."""
        self._end({"events": self._record.events()} if self._splitter else None)

    def fail(self, cause: str) -> None:
        what = "could not be reached" if self._status is None else "broke off its reply"
        content = {"events": self._record.events()} if self._splitter else {}
        self._end({**content, "broken": cause}, {"kind": "unreachable", "message": f"{self._host} {what} ({cause})"})

    def _read_event(self, event: Any) -> bool:
        """Whether the agent is to see it."""
        if event is None:
            return True
        self._api.over |= event == DONE
        with contextlib.suppress(*_ODD_SHAPE):
            if isinstance(event, dict):
                self._api.read(event)
            self._record.add(event)
            return not (self.rewritten and event.get("usage") and not event.get("choices"))
        return True

    def _release(self) -> bytes:
        held, self._kept = bytes(self._kept), bytearray()
        return held

    def _end(self, content: Fields | None, error: Fields | None = None) -> None:
        if self._ended:
            return
        self._ended = True
        api, status = self._api, self._status or 0
        if not error and (status >= 300 or api.error):
            error = error_of(status, api.error or (content or {}).get("body"), self._host)
        result = self._result(content, error)
        if isinstance(api.model, str):
            result["model"] = api.model
        if not error:
            result["requested_tools"] = api.tools
            with contextlib.suppress(*_ODD_SHAPE):
                counts = api.tokens() if api.closing or api.over else ()
                result.update((k, n) for k, n in zip(TOKENS, counts, strict=False) if type(n) is int and n >= 0)
        self._emit("model_result", **result)

    def _result(self, content: Fields | None, error: Fields | None) -> Fields:
        head = {"status": self._status, "content_type": self._content_type} if self._status else {}
        reply = {"request": self.request, **head, **(content or {})}
        return {"error": error, "reply": reply}

    def _emit(self, kind: str, **fields: Any) -> None:
        self._recorder.emit({"type": kind, "number": self._number, **fields})


def _fingerprint(api: Api, asked: Fields, model: str | None) -> Fields:
    """The hashes are numbers, too small for a card's, so redaction leaves them alone."""
    rest = {key: value for key, value in asked.items() if key not in (*api.conversation, "tools", "model")}
    parts = {"messages": [asked.get(key) for key in api.conversation], "tools": asked.get("tools"), "settings": rest}
    hashes = {name: hashlib.sha256(json.dumps(part, sort_keys=True).encode()).digest() for name, part in parts.items()}
    return {"api": api.name, "model": model, **{name: int.from_bytes(h[:6], "big") for name, h in hashes.items()}}
