"""Meters requests, which google-genai uses with Google Cloud's credentials."""

from collections.abc import Iterator
from typing import Any

from gate.worker.metering.exchange import Exchange, may_be_a_model, open_exchange
from gate.worker.metering.replay import replay_url


def hook(requests: Any) -> None:
    send = requests.adapters.HTTPAdapter.send

    def metered_send(adapter: Any, request: Any, *args: Any, **options: Any) -> Any:
        exchange = open_exchange(request.url, request.body) if may_be_a_model(request.method, request.url) else None
        if exchange is None:
            return send(adapter, request, *args, **options)
        outgoing = request.copy()
        if recorded := replay_url(exchange):
            outgoing.url = recorded
            return send(adapter, outgoing, stream=True)
        if exchange.rewritten:
            outgoing.prepare_body(exchange.body, None)
        exchange.begin()
        with exchange.sending():
            response = send(adapter, outgoing, *args, **options)
            if exchange.send_again(response.status_code):
                response.close()
                response = send(adapter, request, *args, **options)
        exchange.answered(response.status_code, response.headers.get("content-type", ""))
        response.raw = _Body(exchange, response.raw)
        return response

    requests.adapters.HTTPAdapter.send = metered_send


class _Body:
    """Stands in for urllib3's response."""

    def __init__(self, exchange: Exchange, raw: Any) -> None:
        self._exchange, self._raw = exchange, raw

    def __getattr__(self, name: str) -> Any:
        return getattr(self._raw, name)

    def stream(self, amt: int | None = 65_536, decode_content: bool | None = None) -> Iterator[bytes]:
        with self._exchange.watching():
            yield from filter(None, map(self._exchange.feed, self._raw.stream(amt, decode_content=True)))
        if last := self._exchange.finish():
            yield last

    def close(self) -> None:
        self._exchange.close()
        self._raw.close()
