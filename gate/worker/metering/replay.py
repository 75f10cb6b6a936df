"""A replayed trial's model calls are answered from its job's `replies`, and it is kept off the network."""

import functools
import json
import sys
import threading
from collections.abc import Mapping
from typing import Any

from gate.worker.metering import streams
from gate.worker.metering.apis import Fields
from gate.worker.metering.exchange import Exchange
from gate.worker.metering.hooks import Metered

NO_REPLY: Fields = {
    "status": 400,
    "content_type": "application/json",
    "body": {"error": {"code": 400, "message": "gate replay has no recorded reply for this request"}},
}
_taking = threading.Lock()


def replaying(job: Mapping[str, Any] | None) -> bool:
    return job is not None and "replies" in job


def replay_url(exchange: Exchange) -> str | None:
    """Where to send the request in a replay. A real server spares us imitating each library's response."""
    if not replaying(exchange.job):
        return None
    from gate.worker.metering import proxy

    return proxy.url_for(exchange.url)


def take_reply(exchange: Exchange) -> Fields:
    """The next for the same conversation, as calls made together may come in another order; or else the next."""
    replies, asked = exchange.job["replies"], exchange.request
    with _taking:
        fitting = [reply for reply in replies if reply["request"]["api"] == asked["api"]]
        same = [reply for reply in fitting if reply["request"]["messages"] == asked["messages"]]
        if not fitting:
            return NO_REPLY
        reply: Fields = (same or fitting)[0]
        replies.remove(reply)
    return reply if "status" in reply or "broken" in reply else NO_REPLY


def as_sent(reply: Fields) -> bytes:
    if "events" in reply:
        return b"".join(map(streams.as_block, reply["events"]))
    body = reply.get("body", "")
    return (body if isinstance(body, str) else json.dumps(body)).encode()


@functools.cache
def stay_offline() -> None:
    sys.addaudithook(refuse_other_hosts)


def refuse_other_hosts(event: str, args: tuple[Any, ...]) -> None:
    if event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    else:
        return
    host = host.decode(errors="replace") if isinstance(host, bytes) else host
    local = not host or host in ("localhost", "::1", "::", "0.0.0.0") or host.startswith("127.")
    if replaying(Metered.job) and not local:
        raise OSError(f"gate replay stays off the network, so {host} cannot be reached")
