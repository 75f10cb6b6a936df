"""Meters httpx and its fork httpx2 around a client's transport, so under an SDK's retries and over a custom one."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from gate.worker.metering.exchange import Exchange, may_be_a_model, open_exchange
from gate.worker.metering.replay import replay_url

_OF_THE_ENCODING = (b"content-encoding", b"content-length")


def hook(httpx: Any) -> None:
    class Body(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, exchange: Exchange, response: Any) -> None:
            self._exchange, self._response = exchange, response

        def __iter__(self) -> Iterator[bytes]:
            with self._exchange.watching():
                for data in self._response.iter_bytes():
                    yield self._exchange.feed(data)
            yield self._exchange.finish()

        async def __aiter__(self) -> AsyncIterator[bytes]:
            with self._exchange.watching():
                async for data in self._response.aiter_bytes():
                    yield self._exchange.feed(data)
            yield self._exchange.finish()

        def close(self) -> None:
            self._exchange.close()
            self._response.close()

        async def aclose(self) -> None:
            self._exchange.close()
            await self._response.aclose()

    def outgoing(request: Any, url: Any, body: bytes) -> Any:
        if url == request.url and body is request.content:
            return request
        headers = [pair for pair in request.headers.raw if pair[0].lower() != b"content-length"]
        return httpx.Request("POST", url, headers=headers, content=body, extensions=request.extensions)

    def incoming(exchange: Exchange, response: Any) -> Any:
        exchange.answered(response.status_code, response.headers.get("content-type", ""))
        headers = [pair for pair in response.headers.raw if pair[0].lower() not in _OF_THE_ENCODING]
        body = Body(exchange, response)
        return httpx.Response(response.status_code, headers=headers, stream=body, extensions=response.extensions)

    class Transport:
        def __init__(self, inner: Any) -> None:
            self._inner = inner

        def __getattr__(self, name: str) -> Any:
            return getattr(self._inner, name)

        def handle_request(self, request: Any) -> Any:
            url = str(request.url)
            exchange = open_exchange(url, request.read()) if may_be_a_model(request.method, url) else None
            if exchange is None:
                return self._inner.handle_request(request)
            if recorded := replay_url(exchange):
                transport = httpx.HTTPTransport()
                return transport.handle_request(outgoing(request, recorded, request.content))
            exchange.begin()
            with exchange.sending():
                response = self._inner.handle_request(outgoing(request, request.url, exchange.body))
                if exchange.send_again(response.status_code):
                    response.close()
                    response = self._inner.handle_request(request)
            return incoming(exchange, response)

        async def handle_async_request(self, request: Any) -> Any:
            url = str(request.url)
            exchange = open_exchange(url, await request.aread()) if may_be_a_model(request.method, url) else None
            if exchange is None:
                return await self._inner.handle_async_request(request)
            if recorded := replay_url(exchange):
                transport = httpx.AsyncHTTPTransport()
                return await transport.handle_async_request(outgoing(request, recorded, request.content))
            exchange.begin()
            with exchange.sending():
                response = await self._inner.handle_async_request(outgoing(request, request.url, exchange.body))
                if exchange.send_again(response.status_code):
                    await response.aclose()
                    response = await self._inner.handle_async_request(request)
            return incoming(exchange, response)

    def metered(choose: Any) -> Any:
        def transport_for_url(client: Any, url: Any) -> Any:
            transport = choose(client, url)
            return Transport(transport) if may_be_a_model("POST", str(url)) else transport

        return transport_for_url

    for client in (httpx.Client, httpx.AsyncClient):
        client._transport_for_url = metered(client._transport_for_url)
