"""Model calls over a WebSocket."""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

from gate.providers.exchange import Recorder, record_unmetered

_PATHS = re.compile(r"/(responses|realtime)/?$|BidiGenerateContent")


def open_socket_meter(recorder: Callable[[], Recorder], url: str, *, at_provider: bool) -> "SocketMeter | None":
    """None unless it leads to a model. A socket can outlive a trial, so `recorder` gives that of the present one."""
    return SocketMeter(recorder, url) if at_provider and _PATHS.search(urlsplit(url).path) else None


class SocketMeter:
    def __init__(self, recorder: Callable[[], Recorder], url: str) -> None:
        self._recorder, self._host = recorder, urlsplit(url).hostname or ""

    def failed(self, status: int | None, cause: str) -> None:
        """The upgrade was turned down, or with no status, the server could not be reached."""

    def hosted_servers(self, message: bytes) -> list[str]:
        return []

    def sent(self, message: bytes) -> None:
        record_unmetered(self._recorder(), self._host)

    def received(self, message: bytes) -> None:
        pass

    def close(self) -> None:
        pass
