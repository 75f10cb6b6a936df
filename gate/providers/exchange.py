"""One HTTP request to a model, and its reply as it passes."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from gate.providers import event_stream
from gate.providers.api import DONE, Api, Fields, objects
from gate.providers.apis import apis_at
from gate.providers.apis.chat import Chat
from gate.providers.calls import MeteredCall, Recorder, hosted_servers, tool_results
from gate.providers.errors import error_of
from gate.providers.event_stream import EventStream
from gate.providers.streams import ServerSentEvents, parse

_BEDROCKS_COUNTS = {
    b"x-amzn-bedrock-input-token-count": "inputTokenCount",
    b"x-amzn-bedrock-output-token-count": "outputTokenCount",
    b"x-amzn-bedrock-cache-read-input-token-count": "cacheReadInputTokenCount",
    b"x-amzn-bedrock-cache-write-input-token-count": "cacheWriteInputTokenCount",
}
_CHANGING_STATE = ("conversation", "container", "environment", "background")
_IN_A_CONTAINER = re.compile(r"code_interpreter|code_execution_|environment$")
_IN_FILES = re.compile(r"file_?search|retrieval", re.IGNORECASE)


def open_exchange(recorder: Recorder, url: str, body: bytes, *, may_rewrite: bool) -> "Exchange | None":
    """None unless this is a request to a model. A signed one may not be rewritten."""
    apis = list(apis_at(urlsplit(url).path))
    if not apis or not isinstance(request := parse(body), dict):
        return None
    for api, in_path in apis:
        model = in_path or (request["model"] if isinstance(request.get("model"), str) else None)
        if api.accepts(request, model):
            return Exchange(recorder, api(), url, body, request, model, may_rewrite)
    return None


class _Unheard:
    def emit(self, message: Fields) -> None:
        pass


class Exchange(MeteredCall):
    def __init__(
        self, recorder: Recorder, api: Api, url: str, body: bytes, asked: Fields, model: str | None, may_rewrite: bool
    ) -> None:
        parts = urlsplit(url)
        super().__init__(recorder, api, parts.hostname or "", asked, model, tool_results(type(api), asked))
        self.hosted_servers = hosted_servers(type(api), asked)  # those that the provider is asked to call
        self.asked = asked
        self.address = f"{parts.hostname}:{parts.port}{parts.path}"
        self._url, self._path = url, parts.path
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
        self._stream: ServerSentEvents | EventStream | None = None
        self._kept = bytearray()  # a plain reply so far, or the end of a stream that is held back

    @property
    def body(self) -> bytes:
        """What to send. A stream of OpenAI's tells its usage only when asked to."""
        return self._bodies[-1]

    @property
    def rewritten(self) -> bool:
        return len(self._bodies) > 1

    @property
    def is_embedding(self) -> bool:
        return "embed" in self.api.name or (not self.api.has_tools and "embed" in (self.request["model"] or ""))

    @property
    def is_repeatable(self) -> bool:
        """Whether its reply can stand for another's. Not if it changes what the provider keeps, or acts through it."""
        changes = any(map(self.asked.get, _CHANGING_STATE)) or any(map(_IN_A_CONTAINER.match, self._hosted_tools))
        return not changes and not self.hosted_servers

    @property
    def reads_stored_files(self) -> bool:
        """Whether it draws on files or a prompt at the provider, which may be edited at any time."""
        prompt = self.asked.get("prompt")
        is_unpinned = (isinstance(prompt, dict) and not prompt.get("version")) or "promptVariables" in self.asked
        return is_unpinned or any(map(_IN_FILES.match, self._hosted_tools))

    @property
    def continues(self) -> bool:
        """Whether it names an earlier reply in place of the conversation so far."""
        return bool(self.asked.get(self.api.continued_by or ""))

    @property
    def may_be_continued(self) -> bool:
        """An agent that sends its tools' results without naming a reply keeps the conversation itself."""
        is_kept = bool(self.api.continued_by) and self.asked.get("store") is not False
        return is_kept and (self.continues or not self._results)

    @property
    def signs_thinking(self) -> bool:
        """Whether it asks Claude to think. That text has to be sent back unchanged."""
        holders = objects([self.asked, self.asked.get("additionalModelRequestFields")])
        return any(each.get("type") != "disabled" for each in objects([holder.get("thinking") for holder in holders]))

    @property
    def _hosted_tools(self) -> list[str]:
        return [str(name) for tool in objects(self.asked.get("tools")) for name in (tool.get("type"), *tool)]

    def aside(self) -> "Exchange":
        """For reading a reply that the trial does not get."""
        return Exchange(_Unheard(), type(self.api)(), self._url, b"", self.asked, self.request["model"], False)

    def send_again(self, status: int) -> bool:
        """Not every server that speaks OpenAI's protocol knows the option that was added."""
        return status in (400, 422) and self.rewritten and bool(self._bodies.pop())

    def answered(self, status: int, content_type: str, headers: Iterable[tuple[bytes, bytes]] = ()) -> None:
        self._status, self._content_type = status, content_type
        self._stream = self._framing(content_type) if status < 300 else None
        if self._stream:
            self.open_stream(status, content_type)
        elif status >= 400:  # an SDK that retries does not read the body
            self._emit("model_result", **self._result({}, error_of(status, None, self._host)))
        else:
            self._billed = {key: value for name, value in headers if (key := _BEDROCKS_COUNTS.get(name.lower()))}

    def feed(self, data: bytes) -> bytes:
        """Returns what the agent gets of it now."""
        if self.ended:
            return data
        if self._stream is None:
            self._kept += data
            return data
        passed = b""
        for block in self._stream.split(data):
            # An agent may stop reading at the answer's last word, so that waits for the usage.
            if self._read_event(self._stream.event_in(block)):
                self._kept += block
            if not self.api.closing:
                passed += self._release()
        return passed + self.finish() if self.api.over or self.api.error else passed

    def finish(self) -> bytes:
        """The reply has ended. Returns the last of what the agent gets."""
        if self.ended:
            return b""
        if self._stream is None:
            body = parse(bytes(self._kept))
            for event in body if isinstance(body, list) else [body]:
                self.read(event)
            self.api.closing = True
            self._end({"body": body})
            return b""
        if self._read_event(self._stream.event_in(self._stream.rest)):
            self._kept += self._stream.rest
        self.close()
        return self._release()

    def as_sent(self, reply: Fields) -> bytes:
        """A reply on record, as the provider would have sent it."""
        if "events" in reply:
            framing = self._framing(reply["content_type"]) or ServerSentEvents()
            return b"".join(map(framing.as_sent, reply["events"]))
        body = reply.get("body", "")
        return (body if isinstance(body, str) else json.dumps(body)).encode()

    def _framing(self, content_type: str) -> ServerSentEvents | EventStream | None:
        if event_stream.CONTENT_TYPE in content_type:
            return EventStream(chunks=self._path.endswith("/invoke-with-response-stream"))
        return ServerSentEvents() if "text/event-stream" in content_type else None

    def _read_event(self, event: Any) -> bool:
        """Whether the agent is to see it."""
        if event is None:
            return True
        self.api.over |= event == DONE
        self.read(event)
        return not (self.rewritten and isinstance(event, dict) and event.get("usage") and not event.get("choices"))

    def _release(self) -> bytes:
        held, self._kept = bytes(self._kept), bytearray()
        return held
