"""One request's way to its server, and its reply's way back to the trial: live, or from the record."""

import asyncio
import contextlib
import time
import zlib
from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

import h11

from gate.gateway.http import BROKEN, OF_ONE_HOP, Headers, Peer, header, without
from gate.gateway.recording import Recording, headers_of, pieces_of, wait_for_head
from gate.gateway.sender import Sender
from gate.gateway.upstream import Origin
from gate.model.access import READS
from gate.providers.exchange import Exchange
from gate.store.replies import Reply

PULSE_S = 0.5
AFTERWORD_S = 0.25
OPENING_PIECES = 4  # of a stream, among which it names its model if it ever does


class Request(NamedTuple):
    method: bytes
    target: bytes
    headers: Headers


class Line:
    """For a request that is no model call."""

    def __init__(self, sender: Sender, peer: Peer, origin: Origin, request: Request, body: bytes) -> None:
        self._gateway, self._traffic, self._peer, self._origin = sender.gateway, sender.traffic, peer, origin
        (self._method, self._target, self._headers), self._body = request, body

    @property
    def waited_s(self) -> float:
        return self._traffic.waited_s

    async def check(self) -> bool:
        return True

    async def fetch(self, recording: Recording) -> None:
        upstream, repeatable = self._gateway.upstream, self._method.decode() in READS
        server, response = await upstream.ask(
            self._origin, self._method, self._target, self._outgoing(self._body), self._body, reuse=repeatable
        )
        try:
            status, headers = response.status_code, without(response.headers.raw_items(), OF_ONE_HOP)
            if status < 400 and not _is_stream(headers):
                recording.head(status, headers)
            elif status < 400:
                recording.over.set()
            await self._send_head(status, headers)
            length, sent = header(headers, b"content-length"), 0
            async for data in server.body():
                recording.add(data)
                if str(sent := sent + len(data)) == length and recording.reply:
                    recording.finish()
                await self._peer.send(h11.Data(data=data))
            if recording.reply:
                recording.finish()
            await self._peer.send(h11.EndOfMessage())
        finally:
            upstream.release(self._origin, server, keep=repeatable)

    async def wait_for(self, recording: Recording) -> None:
        await recording.over.wait()

    async def play(self, reply: Reply, since: float | None) -> None:
        await wait_for_head(reply, since)
        await self._send_head(reply.status, headers_of(reply))
        async for data in pieces_of(reply, since):
            if data:
                await self._peer.send(h11.Data(data=data))
        await self._peer.send(h11.EndOfMessage())

    def _outgoing(self, body: bytes, *replaced: tuple[bytes, bytes]) -> Headers:
        has_body = body or header(self._headers, b"content-length") or header(self._headers, b"transfer-encoding")
        own = [*replaced, *([(b"content-length", b"%d" % len(body))] if has_body else [])]
        host = [] if header(self._headers, b"host") else [(b"host", self._origin.host.encode())]
        return [*host, *without(self._headers, {*OF_ONE_HOP, b"upgrade", *(name for name, _ in own)}), *own]

    async def _send_head(self, status: int, headers: Headers) -> None:
        await self._peer.send(h11.Response(status_code=status, headers=headers))


class ModelLine(Line):
    def __init__(
        self, sender: Sender, peer: Peer, origin: Origin, request: Request, exchange: Exchange, signed: bool
    ) -> None:
        super().__init__(sender, peer, origin, request, exchange.body)
        self._exchange, self._signed, self._throttle = exchange, signed, sender.gateway.throttles[origin]
        self._is_live = False  # the reply that is being read

    async def fetch(self, recording: Recording) -> None:
        await self._ask(recording)

    async def check(self) -> bool:
        return await self._ask(None)

    async def wait_for(self, recording: Recording) -> None:
        """Empty lines keep a client from timing out on a stream that it would be reading by now."""
        heard = 0
        while not recording.over.is_set():
            is_limited = self._throttle.resume_at > time.monotonic()
            with self._traffic.waiting() if is_limited else contextlib.nullcontext(), contextlib.suppress(TimeoutError):
                await asyncio.wait_for(recording.over.wait(), PULSE_S)
            reply = None if recording.over.is_set() else recording.reply
            if reply and len(reply.timing) > heard and reply.status < 300 and _is_stream(headers_of(reply)):
                heard = len(reply.timing)
                await self._send_head(reply.status, headers_of(reply))
                await self._peer.send(h11.Data(data=b"\n\n"))

    async def play(self, reply: Reply, since: float | None) -> None:
        self._is_live = False
        await wait_for_head(reply, since)
        await self._send_reply(reply.status, headers_of(reply), self._as_recorded(reply, since), Recording())

    async def _as_recorded(self, reply: Reply, since: float | None) -> AsyncIterator[bytes]:
        async for piece in pieces_of(reply, since):
            yield piece
        if reply.broken:
            self._exchange.fail(reply.broken)
            raise ConnectionAbortedError

    async def _send_reply(
        self, status: int, headers: Headers, pieces: AsyncIterator[bytes], recording: Recording
    ) -> None:
        """In chunks, so that the call is on record before the trial sees its end."""
        exchange = self._exchange
        exchange.answered(status, header(headers, b"content-type"), headers)
        unpacked = [b"content-encoding"] if _is_packed(headers) else []
        headers = without(headers, {*OF_ONE_HOP, b"content-length", *unpacked})
        recording.head(status, without(headers, [b"set-cookie"]))
        await self._send_head(status, headers)
        async for piece in pieces:
            recording.add(piece)
            data = exchange.feed(piece)
            self._note_version(exchange)
            if exchange.is_whole:  # a client may hang up at the last word, so that waits for any that follow it
                with contextlib.suppress(*BROKEN):
                    async with asyncio.timeout(AFTERWORD_S):
                        async for more in pieces:
                            recording.add(more)
                            data += more
                recording.finish()
            if data:
                await self._peer.send(h11.Data(data=data))
        last = exchange.finish()
        self._note_version(exchange)
        if exchange.is_whole:
            recording.finish()
        await self._peer.send(*([h11.Data(data=last)] if last else []), h11.EndOfMessage())

    async def _read_opening(self, status: int, headers: Headers, pieces: AsyncIterator[bytes]) -> None:
        aside, read = self._exchange.aside(), 0
        aside.answered(status, content_type := header(headers, b"content-type"), headers)
        async for piece in pieces:
            aside.feed(piece)
            if aside.api.model or ((read := read + 1) >= OPENING_PIECES and "stream" in content_type):
                break
        aside.finish()
        self._note_version(aside)

    def _note_version(self, exchange: Exchange) -> None:
        if self._is_live and self._gateway.sharing:
            self._gateway.sharing.versions.saw(exchange.address, exchange.request["model"], exchange.api)

    async def _ask(self, recording: Recording | None) -> bool:
        """With no recording, a reply is dropped once it has named its model."""
        upstream, exchange, throttle = self._gateway.upstream, self._exchange, self._throttle
        plain = [] if self._signed else [(b"accept-encoding", b"identity")]
        while True:
            async with throttle.turn(self._traffic):
                if recording:
                    recording.begin()
                with _blaming_provider(exchange):
                    headers = self._outgoing(exchange.body, *plain)
                    server, response = await upstream.ask(
                        self._origin, self._method, self._target, headers, exchange.body, reuse=True
                    )
                try:
                    status, headers = response.status_code, list(response.headers.raw_items())
                    pieces = _unpacked(server, headers, exchange)
                    if status >= 400:
                        error = b"".join([piece async for piece in pieces])
                        if exchange.send_again(status) or (status == 429 and throttle.waits_out(headers, error)):
                            continue
                        if self._traffic.share:
                            await self._traffic.share.turned_down(exchange, error)
                        pieces = _whole(error)
                    else:
                        throttle.answered()
                        exchange.is_paid = self._is_live = True
                        self._gateway.paid += 1
                    if recording or status >= 300:
                        await self._send_reply(status, headers, pieces, recording or Recording())
                    else:
                        await self._read_opening(status, headers, pieces)
                    return status < 300
                finally:
                    upstream.release(self._origin, server, keep=True)

    async def _send_head(self, status: int, headers: Headers) -> None:
        if self._peer.http.our_state is h11.SEND_RESPONSE:
            await super()._send_head(status, headers)
        elif status >= 300:  # it has been promised a stream
            raise ConnectionAbortedError


@contextlib.contextmanager
def _blaming_provider(exchange: Exchange) -> Iterator[None]:
    """The trial then sees its connection break, as it would have without the gateway."""
    try:
        yield
    except (*BROKEN, zlib.error) as error:
        exchange.fail(type(error).__name__)  # its text may quote a header
        raise ConnectionAbortedError from error


def _is_stream(headers: Headers) -> bool:
    return "text/event-stream" in header(headers, b"content-type")


def _is_packed(headers: Headers) -> bool:
    return header(headers, b"content-encoding").lower() in ("gzip", "deflate")


async def _unpacked(server: Peer, headers: Headers, exchange: Exchange) -> AsyncIterator[bytes]:
    """A signed request keeps its own Accept-Encoding, so its reply may be compressed."""
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32) if _is_packed(headers) else None
    with _blaming_provider(exchange):
        async for data in server.body():
            yield unpacker.decompress(data) if unpacker else data


async def _whole(data: bytes) -> AsyncIterator[bytes]:
    yield data
