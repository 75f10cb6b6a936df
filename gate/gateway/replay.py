"""Answers a replayed trial's model calls from the replies on record."""

import json

import h11

from gate.gateway.http import Peer
from gate.providers import streams
from gate.providers.apis import Fields
from gate.providers.exchange import Exchange

NO_REPLY: Fields = {
    "status": 400,
    "content_type": "application/json",
    "body": {"error": {"code": 400, "message": "gate replay has no recorded reply for this request"}},
}


async def answer(peer: Peer, exchange: Exchange, replies: list[Fields]) -> None:
    """A reply that broke off breaks off again."""
    reply, data = _take(exchange, replies), b""
    if "status" in reply:
        exchange.answered(reply["status"], reply["content_type"])
        data = exchange.feed(_as_sent(reply)) + (b"" if "broken" in reply else exchange.finish())
    if "broken" in reply:
        exchange.fail(reply["broken"])
    if "status" in reply:
        headers = [("content-type", reply["content_type"]), ("retry-after-ms", "1")]
        head = h11.Response(status_code=reply["status"], headers=headers)
        await peer.send(head, *([h11.Data(data=data)] if data else []))
    if "broken" not in reply:
        await peer.send(h11.EndOfMessage())


def _take(exchange: Exchange, replies: list[Fields]) -> Fields:
    """The next for the same conversation, as calls made together may come in another order; or else the next."""
    fitting = [reply for reply in replies if reply["request"]["api"] == exchange.request["api"]]
    same = [reply for reply in fitting if reply["request"]["messages"] == exchange.request["messages"]]
    if not fitting:
        return NO_REPLY
    reply = (same or fitting)[0]
    replies.remove(reply)
    return reply if "status" in reply or "broken" in reply else NO_REPLY


def _as_sent(reply: Fields) -> bytes:
    if "events" in reply:
        return b"".join(map(streams.as_block, reply["events"]))
    body = reply.get("body", "")
    return (body if isinstance(body, str) else json.dumps(body)).encode()
