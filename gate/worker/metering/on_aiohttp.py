"""Meters aiohttp, which google-genai prefers for async calls where it is installed."""

import asyncio
import contextlib
import json
from typing import Any

from gate.worker.metering.exchange import Exchange, may_be_a_model, open_exchange
from gate.worker.metering.replay import replay_url


class _NoFlowControl:
    """What a StreamReader asks of its connection. A model's reply fits in memory."""

    connected = True
    _reading_paused = False

    def pause_reading(self, *args: Any, **options: Any) -> None:
        pass

    resume_reading = pause_reading


def hook(aiohttp: Any) -> None:
    send = aiohttp.ClientSession._request

    class Body(aiohttp.StreamReader):  # type: ignore[misc]
        def __init__(self, exchange: Exchange, source: Any) -> None:
            super().__init__(_NoFlowControl(), source.get_read_buffer_limits()[0], loop=asyncio.get_running_loop())
            self._exchange = exchange
            self._copying = asyncio.ensure_future(self._copy(source))

        async def _copy(self, source: Any) -> None:
            try:
                with self._exchange.watching():
                    async for data in source.iter_any():
                        self.feed_data(self._exchange.feed(data))
                self.feed_data(self._exchange.finish())
                self.feed_eof()
            except Exception as error:
                super().set_exception(error)

        def set_exception(self, *args: Any, **options: Any) -> None:
            """How a response says that it was closed."""
            self._exchange.close()
            self._copying.cancel()
            super().set_exception(*args, **options)

    async def metered_request(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        exchange = None
        if may_be_a_model(method, str(str_or_url)):
            with contextlib.suppress(TypeError, ValueError):  # aiohttp has its own words for these
                body = options.get("data") if options.get("json") is None else json.dumps(options["json"])
                exchange = open_exchange(str(session._build_url(str_or_url)), body)
        if exchange is None:
            return await send(session, method, str_or_url, **options)
        if recorded := replay_url(exchange):
            return await send(session, method, recorded, **{**options, "proxy": None})
        ours = options
        if exchange.rewritten:
            ours = {**options, "json": json.loads(exchange.body), "data": None}
        exchange.begin()
        with exchange.sending():
            response = await send(session, method, str_or_url, **{**ours, "raise_for_status": False})
            if exchange.send_again(response.status):
                response.close()
                response = await send(session, method, str_or_url, **{**options, "raise_for_status": False})
        exchange.answered(response.status, response.headers.get("content-type", ""))
        if isinstance(response.content, aiohttp.streams.EmptyStreamReader):
            exchange.finish()
        else:
            response.content = Body(exchange, response.content)
        check = session._raise_for_status if options.get("raise_for_status") is None else options["raise_for_status"]
        if callable(check):
            await check(response)
        elif check:
            response.raise_for_status()
        return response

    aiohttp.ClientSession._request = metered_request
