"""Model calls over a WebSocket. Each reply is one call, whether the agent asked for it or the server began it."""

import contextlib
import re
from collections.abc import Callable, Hashable
from urllib.parse import parse_qs, urlsplit

from gate.providers.api import ODD_SHAPE, Fields, SocketApi, ToolResult
from gate.providers.apis import SOCKET_APIS
from gate.providers.calls import MeteredCall, Recorder, hosted_servers, record_unmetered, tool_results
from gate.providers.streams import parse


def open_socket_meter(recorder: Callable[[], Recorder], url: str, *, at_provider: bool) -> "SocketMeter | None":
    """None unless it leads to a model. A socket can outlive a trial, so `recorder` gives that of the present one."""
    api = next((api for api in SOCKET_APIS if re.search(api.socket_path, urlsplit(url).path)), None)
    return SocketMeter(recorder, url, api) if api and at_provider else None


class SocketMeter:
    def __init__(self, recorder: Callable[[], Recorder], url: str, api: type[SocketApi]) -> None:
        parts = urlsplit(url)
        self._recorder, self._host, self._api = recorder, parts.hostname or "", api
        self._settings: Fields = {"model": parse_qs(parts.query).get("model", [None])[0]}
        self._said: Fields = {}  # by the agent, since its last call
        self._results: list[ToolResult] = []  # the same
        self._waiting: list[MeteredCall] = []
        self._under_way: dict[Hashable, MeteredCall] = {}

    def failed(self, status: int | None, cause: str) -> None:
        """The upgrade was turned down, or with no status, the server could not be reached."""
        if status is None:
            self._begin().fail(cause)
        else:
            self._begin().turned_down(status, parse(cause.encode()))

    def hosted_servers(self, message: bytes) -> list[str]:
        return hosted_servers(self._api, parse(message))

    def sent(self, message: bytes) -> MeteredCall | None:
        """Returns the call that the message begins."""
        request = parse(message)
        try:
            asks = self._api.asks(request)
            self._settings |= self._api.settings_in(request)
        except ODD_SHAPE:
            record_unmetered(self._recorder(), self._host)
            return None
        self._said |= request
        self._results += tool_results(self._api, request)
        if not asks:
            return None
        self._waiting.append(self._begin())
        return self._waiting[-1]

    def acknowledgement(self, message: bytes | None) -> Fields | None:
        request = None if message is None else parse(message)
        return self._api.acknowledgement(request) if isinstance(request, dict | None) else None

    def received(self, message: bytes) -> None:
        event = parse(message)
        with contextlib.suppress(*ODD_SHAPE):
            self._settings |= self._api.settings_in(event)
            if (key := self._api.reply_of(event)) is None:
                return
            if key not in self._under_way:
                if "error" in event and not self._waiting:  # about some other message than a request
                    return
                self._under_way[key] = self._waiting.pop(0) if self._waiting else self._begin()
                self._under_way[key].open_stream(101, "application/json")
            call = self._under_way[key]
            call.read(self._api.without_audio(event))
            if call.api.over or call.api.error:
                self._under_way.pop(key).close()

    def close(self) -> None:
        for call in (*self._under_way.values(), *self._waiting):
            call.close()

    def _begin(self) -> MeteredCall:
        asked = self._settings | self._said
        model = asked["model"] if isinstance(asked["model"], str) else None
        call = MeteredCall(self._recorder(), self._api(), self._host, asked, model, self._results)
        self._said, self._results = {}, []
        call.begin()
        return call
