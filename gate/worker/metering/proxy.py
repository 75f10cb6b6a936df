"""Meters a program in any language: its SDKs get base URLs on a loopback port, which passes their requests on."""

import contextlib
import functools
import http.client
import os
import socketserver
import threading
import urllib.request
from collections.abc import Iterable, Iterator
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import urlsplit

from gate.worker.metering.exchange import Exchange, open_exchange
from gate.worker.metering.hooks import Metered
from gate.worker.metering.replay import NO_REPLY, as_sent, replaying, take_reply

ANTHROPIC = "https://api.anthropic.com"
# None: the variable changes what an SDK does, so it is redirected only where it is set.
UPSTREAMS = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "ANTHROPIC_BASE_URL": ANTHROPIC,
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    "OPENAI_API_BASE": None,
    "AZURE_OPENAI_ENDPOINT": None,
    "GOOGLE_VERTEX_BASE_URL": None,
}
_OF_ONE_HOP = frozenset(("connection", "keep-alive", "transfer-encoding", "content-length", "expect", "upgrade"))
_starting = threading.Lock()


def start() -> dict[str, str]:
    """Serves in a daemon thread of this process from the first call on. Returns the variables for the program."""
    given = {name: os.environ.get(name) for name in UPSTREAMS}
    given["OPENAI_BASE_URL"] = given["OPENAI_BASE_URL"] or given["OPENAI_API_BASE"]
    upstreams = {name: given[name] or default for name, default in UPSTREAMS.items()}
    return {name: url_for(upstream.rstrip("/")) for name, upstream in upstreams.items() if upstream}


def url_for(upstream: str) -> str:
    with _starting:
        server = _server(os.getpid())
    address = urlsplit(upstream)
    origin = f"{address.scheme}://{address.netloc}"
    if address.netloc == server.host:
        return upstream
    # A random name, so that nothing else on the machine can send through the port.
    name = server.names.setdefault(origin, os.urandom(8).hex())
    return f"http://{server.host}/{name}{address.path}"


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.names: dict[str, str] = {}


@functools.cache
def _server(process: int) -> _Server:
    """A fork has none of its parent's threads."""
    server = _Server()
    threading.Thread(target=server.serve_forever, name="gate-metering", daemon=True).start()
    return server


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # the program has gone
            super().handle()

    def relay(self) -> None:
        name, slash, path = self.path[1:].partition("/")
        origin = next((origin for origin, known in list(self.server.names.items()) if known == name), None)
        if origin is None:
            self.send_error(404)
            return
        if origin == ANTHROPIC and path.startswith("messages"):  # some SDKs take /v1 to be part of the base URL
            path = f"v1/{path}"
        url, body = origin + slash + path, b"".join(self._body())
        exchange = open_exchange(url, body) if self.command == "POST" else None
        if exchange:
            exchange.begin()
        try:
            if replaying(Metered.job):
                self._replay(exchange)
            else:
                self._forward(url, body, exchange)
        finally:
            if exchange:
                exchange.close()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def log_message(self, format: str, *args: Any) -> None:
        pass  # a URL may hold a key

    def _body(self) -> Iterator[bytes]:
        if "chunked" not in self.headers.get("transfer-encoding", "").lower():
            yield self.rfile.read(int(self.headers.get("content-length") or 0))
            return
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            yield self.rfile.read(size + 2)[:-2]
        while self.rfile.readline().strip():
            pass

    def _forward(self, url: str, body: bytes, exchange: Exchange | None) -> None:
        try:
            with contextlib.ExitStack() as connections:
                response = self._ask(url, exchange.body if exchange else body, connections)
                if exchange and exchange.send_again(response.status):
                    response = self._ask(url, body, connections)
                if exchange:
                    exchange.answered(response.status, response.getheader("content-type", ""))
                if self._send_head(response.status, response.getheaders()):
                    while data := response.read1(65_536):
                        if not self._send(exchange.feed(data) if exchange else data):
                            return
                    if response.length:
                        raise http.client.IncompleteRead(b"", response.length)
                    self._send(exchange.finish() if exchange else b"", last=True)
        except (OSError, ValueError, http.client.HTTPException) as error:
            self.close_connection = True  # the program sees it break, as it would have without us
            if exchange:
                exchange.fail(type(error).__name__)

    def _ask(self, url: str, body: bytes, connections: contextlib.ExitStack) -> http.client.HTTPResponse:
        # With no other handlers, errors and redirects come back as they are.
        opener = urllib.request.OpenerDirector()
        for handler in (urllib.request.ProxyHandler, urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
            opener.add_handler(handler())
        opener.add_handler(urllib.request.UnknownHandler())
        left_out = {*_OF_ONE_HOP, "host", "accept-encoding"}  # http.client then asks for no compression
        headers = {name: value for name, value in self.headers.items() if name.lower() not in left_out}
        request = urllib.request.Request(url, body or None, headers, method=self.command)
        response: http.client.HTTPResponse = connections.enter_context(opener.open(request))
        return response

    def _replay(self, exchange: Exchange | None) -> None:
        reply = take_reply(exchange) if exchange else NO_REPLY
        data = b""
        if "status" in reply:
            data = as_sent(reply)
            if exchange:
                exchange.answered(reply["status"], reply["content_type"])
                data = exchange.feed(data) + (b"" if "broken" in reply else exchange.finish())
        if exchange and "broken" in reply:
            exchange.fail(reply["broken"])
        self.close_connection = True
        if "status" in reply:
            headers = {"content-type": reply["content_type"], "retry-after-ms": "1"}
            self._send_head(reply["status"], headers.items(), closing=True)
            self._send(data, last="broken" not in reply)

    def _send_head(self, status: int, headers: Iterable[tuple[str, str]], closing: bool = False) -> bool:
        """Whether a body is to follow."""
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in _OF_ONE_HOP:
                self.send_header(name, value)
        if closing:
            self.send_header("connection", "close")
        if status not in (204, 304):
            self.send_header("transfer-encoding", "chunked")
        with contextlib.suppress(OSError):
            self.end_headers()
        return status not in (204, 304)

    def _send(self, data: bytes, last: bool = False) -> bool:
        """False once the program has stopped listening, which is no fault of the provider's."""
        try:
            self.wfile.write((b"%x\r\n%s\r\n" % (len(data), data) if data else b"") + (b"0\r\n\r\n" if last else b""))
        except OSError:
            self.close_connection = True
            return False
        return True
