"""A model provider on a loopback port, for the real SDKs to talk to.

It speaks OpenAI's chat completions and Responses, Anthropic's messages, Gemini's generateContent and Interactions, and
Bedrock's Converse and InvokeModel, plain and streamed. `script(conversation)` plays the model, and returns text, a
`Call`, a list of them, `Items`, or a `Failure`.
"""

import base64
import gzip
import json
import struct
import zlib
from dataclasses import dataclass
from itertools import count

from tests import model_formats
from tests.loopback import Loopback
from tests.model_formats import Call, Conversation, Items, Usage

__all__ = ["Call", "Conversation", "Failure", "Items", "ModelServer", "Usage"]


@dataclass
class Failure:
    status: int = 429
    message: str = "the script says so"
    in_stream: bool = False  # the status is 200, and the error is the stream's last event


@dataclass
class Sent:
    conversation: Conversation
    status: int
    usage: Usage | None = None  # None for a failure


class ModelServer(Loopback):
    protocol = "HTTP/1.1"
    headers = {"retry-after-ms": "1"}

    def __init__(self, script, model_suffix=""):
        super().__init__()
        self.script = script
        self.model_suffix = model_suffix  # providers answer with a dated id, such as "-2024-08-06"
        self.sent = []
        self._numbers = count(1)

    @property
    def variables(self):
        return {
            "OPENAI_BASE_URL": f"{self.address}/v1",
            "ANTHROPIC_BASE_URL": self.address,
            "GOOGLE_GEMINI_BASE_URL": self.address,
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "made-up-key-for-tests"),
        }

    @property
    def env(self):
        """For `agent.env` in gate.yaml."""
        return [f"{name}={value}" for name, value in self.variables.items()]

    def usage(self, request=None):
        """The sum of what was sent, for all conversations or for those that began with `request`."""
        used = [sent.usage for sent in self.sent if sent.usage and request in (None, sent.conversation.request)]
        return Usage(*map(sum, zip(Usage(), *used, strict=True)))

    def answer(self, request):
        status, reply = self.reply_to(request.target, request.headers, request.json)
        if isinstance(reply, list) and request.path.startswith("/model/"):
            return status, *bedrock_stream(request.path, reply)
        if isinstance(reply, list):
            return status, _stream(reply), {"content-type": "text/event-stream"}
        if "gzip" in request.headers.get("accept-encoding", ""):
            return status, gzip.compress(json.dumps(reply).encode()), {"content-encoding": "gzip"}
        return status, reply

    def reply_to(self, path, headers, body):
        """The status, and either one JSON value or a list of events."""
        if path.endswith("/embeddings"):
            self.sent.append(
                Sent(Conversation("embeddings", body["model"], False, body, user=[body["input"]]), 200, Usage(7))
            )
            return 200, {
                "model": body["model"],
                "data": [{"index": 0, "embedding": [0.5]}],
                "usage": {"prompt_tokens": 7},
            }
        api = model_formats.api_at(path)
        if api is None:
            return 404, {"error": {"message": f"no such route: {path}"}}
        conversation = api.read(path, body)
        conversation.headers = headers
        reply = self.script(conversation)
        if isinstance(reply, Failure):
            self.sent.append(Sent(conversation, reply.status))
            error = api.error(reply.status, reply.message)
            return (200, [error]) if reply.in_stream else (reply.status, error)
        if isinstance(reply, Items):
            conversation.items, reply = reply.items, reply.then
        number = next(self._numbers)
        text = reply if isinstance(reply, str) else ""
        calls = [reply] if isinstance(reply, Call) else [] if isinstance(reply, str) else list(reply)
        calls = [Call(call.name, call.args, call.id or f"call_{number}_{index}") for index, call in enumerate(calls)]
        size = 40 + len(json.dumps(body)) // 4
        written = size // 8 if api.writes_cache else 0
        usage = Usage(size, 9 + len(text) // 4 + 11 * len(calls), size // 3, written)
        self.sent.append(Sent(conversation, 200, usage))
        write = api.stream if conversation.stream else api.whole
        return 200, write(conversation, f"{number}", conversation.model + self.model_suffix, text, calls, usage)


def _stream(events):
    for event in events:
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
        yield from (data[:19], data[19:])  # a network does not keep to the events' borders


def bedrock_stream(path, events):
    """The body and its headers. An event that is only a `message` is sent as throttling."""

    def pieces():
        for event in events:
            if list(event) == ["message"]:
                kind, name, payload = "exception", "throttlingException", event
            elif "/invoke" in path:
                kind, name, payload = "event", "chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
            else:
                kind, (name, payload) = "event", *event.items()
            named = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
            headers = b"".join(
                struct.pack(f">B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode())
                for k, v in named.items()
            )
            body = json.dumps({**payload, "p": "abcdefgh"}).encode()
            frame = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
            frame += struct.pack(">I", zlib.crc32(frame)) + headers + body
            frame += struct.pack(">I", zlib.crc32(frame))
            yield from (frame[:7], frame[7:40], frame[40:])

    return pieces(), {"content-type": "application/vnd.amazon.eventstream"}
