"""One request to a model, and its reply as it passes. It is reported before it is sent, so that it survives a crash.

Of the request only the host, the model's name and hashes are kept: never a header, the query or the prompt.
"""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from itertools import count
from typing import Any
from urllib.parse import urlsplit

from gate.sandbox.session import Session
from gate.worker.metering import streams
from gate.worker.metering.apis import DONE, Api, Chat, Fields, route
from gate.worker.metering.errors import error_of
from gate.worker.metering.hooks import Metered
from gate.worker.toolbox import Active

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_ODD_SHAPE = (AttributeError, LookupError, TypeError)  # what a server sends is no reason to fail the agent
_HOSTS = {"api.openai.com": "openai", "api.anthropic.com": "anthropic", "generativelanguage.googleapis.com": "google"}
_numbers = count(1)
_sending = ContextVar("sending", default=False)  # one library may send through another


def may_be_a_model(method: str, url: str) -> bool:
    if Metered.job is None or _sending.get() or method.upper() != "POST":
        return False
    return route(urlsplit(url).path) is not None


def open_exchange(url: str, body: Any) -> "Exchange | None":
    """None unless this is a request to a model by the agent of a trial under way."""
    session, job, found = Active.session, Metered.job, route(urlsplit(url).path)
    if session is None or session.closed or job is None or found is None or not isinstance(body, (bytes, str)):
        return None
    body = body.encode() if isinstance(body, str) else body
    request, (api, model) = streams.parse(body), found
    if not isinstance(request, dict) or not any(key in request for key in api.conversation):
        return None
    model = model or request.get("model")
    if not isinstance(model, str) and api is not Chat and "prompt" not in request:
        return None  # some other service's /messages
    return Exchange(session, job, api(), url, body, request, model if isinstance(model, str) else None)


class Exchange:
    def __init__(
        self,
        session: Session,
        job: Mapping[str, Any],
        api: Api,
        url: str,
        body: bytes,
        asked: Fields,
        model: str | None,
    ) -> None:
        self._session, self.job, self._api, self.url = session, job, api, url
        self._host = urlsplit(url).hostname or ""
        self.request = _fingerprint(api, asked, model)
        self._bodies = [body]
        options = asked.get("stream_options") or {}
        if type(api) is Chat and asked.get("stream") and isinstance(options, dict) and not options.get("include_usage"):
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
        self._emit("model_call", started_s=self._session.clock(), **known)

    @contextlib.contextmanager
    def sending(self) -> Iterator[None]:
        token = _sending.set(True)
        try:
            with self.watching():
                yield
        finally:
            _sending.reset(token)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.fail(type(error).__name__)  # its text may quote a header
            raise
        except BaseException:  # cancelled
            self.close()
            raise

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
        return {"ended_s": self._session.clock(), "error": error, "reply": reply}

    def _emit(self, kind: str, **fields: Any) -> None:
        if not self._session.closed:
            self._session.emit({"type": kind, "number": self._number, **fields})


def _fingerprint(api: Api, asked: Fields, model: str | None) -> Fields:
    """The hashes are numbers, too small for a card's, so redaction leaves them alone."""
    rest = {key: value for key, value in asked.items() if key not in (*api.conversation, "tools", "model")}
    parts = {"messages": [asked.get(key) for key in api.conversation], "tools": asked.get("tools"), "settings": rest}
    hashes = {name: hashlib.sha256(json.dumps(part, sort_keys=True).encode()).digest() for name, part in parts.items()}
    return {"api": api.name, "model": model, **{name: int.from_bytes(h[:6], "big") for name, h in hashes.items()}}
