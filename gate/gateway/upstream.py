"""Connections from the gateway to real servers, through a company's proxy where there is one."""

import asyncio
import base64
import ssl
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import h11

from gate.gateway.authority import root_files
from gate.gateway.http import BROKEN, Headers, Peer
from gate.gateway.traffic import Destination
from gate.model.access import WEB_PORTS, same_host

CONNECT_TIMEOUT_S = 20


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        address = Destination(self.host, self.port).address
        return f"{self.scheme}://{address.removesuffix(f':{WEB_PORTS[self.scheme]}')}"


class Upstream:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        lowered = {name.lower(): value for name, value in sorted(variables.items()) if value}
        self._proxies = {
            name.removesuffix("_proxy"): value for name, value in lowered.items() if name.endswith("_proxy")
        }
        self._idle: defaultdict[Origin, list[Peer]] = defaultdict(list)

    async def ask(
        self, origin: Origin, method: bytes, target: bytes, headers: Headers, body: bytes, *, reuse: bool
    ) -> tuple[Peer, h11.Response | h11.InformationalResponse]:
        """A kept connection may have been closed meanwhile, so `reuse` is for requests that can be sent twice."""
        if origin.scheme == "http" and (proxy := self._proxy_for(origin)):
            target, headers = str(origin).encode() + target, [*headers, *_credentials(proxy)]
        request = h11.Request(method=method, target=target, headers=headers)
        while reuse and self._idle[origin]:
            peer = self._idle[origin].pop()
            try:
                if not peer.reader.at_eof():
                    return peer, await _ask(peer, request, body)
            except BROKEN:
                pass
            peer.close()
        peer = await asyncio.wait_for(self._connect(origin), CONNECT_TIMEOUT_S)
        return peer, await _ask(peer, request, body)

    def release(self, origin: Origin, peer: Peer, *, keep: bool) -> None:
        if keep and peer.next_cycle():
            self._idle[origin].append(peer)
        else:
            peer.close()

    def close(self) -> None:
        for peers in self._idle.values():
            for peer in peers:
                peer.writer.transport.abort()

    async def _connect(self, origin: Origin) -> Peer:
        proxy = self._proxy_for(origin)
        if proxy is None:
            reader, writer = await open_connection(origin.host, origin.port)
        else:
            secure = self._context if proxy.scheme == "https" else None
            reader, writer = await asyncio.open_connection(
                proxy.hostname, proxy.port or WEB_PORTS.get(proxy.scheme), ssl=secure
            )
            if origin.scheme == "https":
                await _tunnel(Peer(reader, writer, serves=False), origin, proxy)
        if origin.scheme == "https":
            await writer.start_tls(self._context, server_hostname=origin.host)
        return Peer(reader, writer, serves=False)

    def _proxy_for(self, origin: Origin) -> SplitResult | None:
        url = self._proxies.get(origin.scheme) or self._proxies.get("all")
        if not url or same_host(origin.host) == "localhost":
            return None
        if proxy_bypass_environment(f"{origin.host}:{origin.port}", self._proxies):
            return None
        return urlsplit(url if "://" in url else f"http://{url}")

    @cached_property
    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for file in root_files(self._variables):
            context.load_verify_locations(file)
        if folder := self._variables.get("SSL_CERT_DIR"):
            context.load_verify_locations(capath=folder)
        return context


async def open_connection(host: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    # A client tries both of localhost's addresses, and the gateway answers the first whichever the server has.
    return await asyncio.open_connection("localhost" if host == "::1" else host, port)


async def _ask(peer: Peer, request: h11.Request, body: bytes) -> h11.Response | h11.InformationalResponse:
    try:
        await peer.send(request, *([h11.Data(data=body)] if body else []), h11.EndOfMessage())
        while isinstance(event := await peer.receive(), h11.InformationalResponse) and event.status_code != 101:
            pass
        if not isinstance(event, h11.Response | h11.InformationalResponse):
            raise ConnectionResetError
    except BaseException:
        peer.close()
        raise
    return event


async def _tunnel(peer: Peer, origin: Origin, proxy: SplitResult) -> None:
    address = Destination(origin.host, origin.port).address.encode()
    request = h11.Request(method=b"CONNECT", target=address, headers=[(b"Host", address), *_credentials(proxy)])
    if (await _ask(peer, request, b"")).status_code != 200:
        peer.close()
        raise ProxyRefused


class ProxyRefused(OSError):
    """Its name is what a trial's record shows."""


def _credentials(proxy: SplitResult) -> Headers:
    secret = f"{unquote(proxy.username or '')}:{unquote(proxy.password or '')}".encode()
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(secret))] if proxy.username else []
