"""A WebSocket of a trial. One to a model is metered message by message; any other has to be allowed by name."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import h11

from gate.gateway.client import Client
from gate.gateway.http import BROKEN, OF_ONE_HOP, Headers, Peer, pipe, without
from gate.gateway.relay import HOSTED, LARGEST_REQUEST, refuse
from gate.gateway.upstream import Origin
from gate.providers.sockets import SocketMeter, open_socket_meter

_FIRST_CONTROL_OPCODE = 8


class Conversation:
    def __init__(
        self, client: Client, peer: Peer, origin: Origin, target: bytes, headers: Headers, program: str
    ) -> None:
        self._client, self._peer, self._origin, self._target, self._program = client, peer, origin, target, program
        # Without extensions, no frame is compressed.
        self._headers = without(headers, (b"sec-websocket-extensions", b"proxy-authorization"))

    async def run(self) -> None:
        client, peer, gateway = self._client, self._peer, self._client.gateway
        target = self._target.decode("latin-1")
        address = f"WEBSOCKET {self._origin}{target.partition('?')[0]}"
        async for _ in peer.body():
            pass
        known = gateway.providers.is_provider(self._origin.host, self._origin.port)
        meter = open_socket_meter(lambda: client.traffic, f"{self._origin}{target}", at_provider=known)
        if gateway.offline or not (meter or gateway.access.permits(address)):
            await refuse(client, peer, address, self._program)
            return
        try:
            server, response = await gateway.upstream.ask(
                self._origin, b"GET", self._target, self._headers, b"", reuse=False
            )
        except BROKEN as error:
            if meter:
                meter.failed(None, type(error).__name__)
            raise
        with contextlib.closing(server):
            if isinstance(response, h11.InformationalResponse):
                await peer.send(response)
                await self._converse(server, meter)
                return
            body = b"".join([data async for data in server.body()])
            if meter:
                meter.failed(response.status_code, body.decode(errors="replace"))
            head = h11.Response(
                status_code=response.status_code, headers=without(response.headers.raw_items(), OF_ONE_HOP)
            )
            await peer.send(head, h11.Data(data=body), h11.EndOfMessage())

    async def _converse(self, server: Peer, meter: SocketMeter | None) -> None:
        tasks = [
            asyncio.create_task(self._carry(*ends, meter)) for ends in ((self._peer, server), (server, self._peer))
        ]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            if meter:
                meter.close()

    async def _carry(self, source: Peer, to: Peer, meter: SocketMeter | None) -> None:
        with contextlib.suppress(*BROKEN):
            if meter is None:
                to.writer.write(source.http.trailing_data[0])
                await pipe(source.reader, to.writer)
                return
            async for frames, message in _messages(source):
                if message is not None and source is not self._peer:
                    meter.received(message)
                elif message is not None and not self._may_offer(meter.hosted_servers(message)):
                    return
                elif message is not None:
                    meter.sent(message)
                to.writer.write(frames)
                await to.writer.drain()

    def _may_offer(self, servers: list[str]) -> bool:
        refused = [f"POST {server}" for server in servers if not self._client.gateway.access.permits(f"POST {server}")]
        for address in refused:
            self._client.refuse(address, self._program, HOSTED)
        return not refused


async def _messages(source: Peer) -> AsyncIterator[tuple[bytes, bytes | None]]:
    """Each whole message as it was framed, with its content. A control frame has none. RFC 6455, section 5.2."""
    early = bytearray(source.http.trailing_data[0])

    async def read(size: int) -> bytes:
        taken = bytes(early[:size])
        del early[:size]
        return taken + await source.reader.readexactly(size - len(taken))

    frames = content = b""
    while True:
        head = await read(2)
        longer = await read({126: 2, 127: 8}.get(head[1] & 0x7F, 0))
        size = int.from_bytes(longer) if longer else head[1] & 0x7F
        if size + len(content) > LARGEST_REQUEST:
            raise ConnectionAbortedError
        mask = await read(4 if head[1] & 0x80 else 0)
        payload = await read(size)
        if head[0] & 0x0F >= _FIRST_CONTROL_OPCODE:
            yield head + longer + mask + payload, None
            continue
        frames += head + longer + mask + payload
        content += (int.from_bytes(payload) ^ int.from_bytes((mask * (size // 4 + 1))[:size])).to_bytes(size)
        if head[0] & 0x80:
            yield frames, content
            frames = content = b""
