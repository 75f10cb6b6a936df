"""A model provider on a loopback port, for the real SDKs to talk to.

It speaks OpenAI's chat completions and Responses, Anthropic's messages and Gemini's generateContent, plain and
streamed. `script(conversation)` plays the model, and returns text, a `Call`, a list of them, or a `Failure`.
"""

import gzip
import json
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests import model_formats
from tests.model_formats import Call, Conversation, Usage

__all__ = ["Call", "Conversation", "Failure", "ModelServer", "Usage"]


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


@dataclass
class ModelServer:
    script: object
    model_suffix: str = ""  # providers answer with a dated id, such as "-2024-08-06"
    sent: list[Sent] = field(default_factory=list)

    def __enter__(self):
        self._numbers = count(1)
        handler = type("Handler", (_Handler,), {"owner": self})
        self._server = _Server(("127.0.0.1", 0), handler)
        self.address = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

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

    def answer(self, path, headers, body):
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


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # a trial may be killed mid-call
            super().handle_error(request, address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, reply = self.owner.answer(self.path, self.headers, body)
        self.send_response(status)
        self.send_header("retry-after-ms", "1")
        if isinstance(reply, list):
            self._stream(reply)
            return
        data = json.dumps(reply).encode()
        if "gzip" in self.headers.get("accept-encoding", ""):
            data = gzip.compress(data)
            self.send_header("content-encoding", "gzip")
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, events):
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            for piece in (data[:19], data[19:]):  # a network does not keep to the events' borders
                if piece:
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass
