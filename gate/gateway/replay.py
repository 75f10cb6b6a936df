"""Answers a replayed trial's model calls from the replies on record."""

import h11

from gate.gateway.http import Peer
from gate.providers.api import Fields
from gate.providers.calls import MeteredCall
from gate.providers.exchange import Exchange

NO_REPLY: Fields = {
    "status": 400,
    "content_type": "application/json",
    "body": {"error": {"code": 400, "message": "gate replay has no recorded reply for this request"}},
}


async def answer(peer: Peer, exchange: Exchange, replies: list[Fields]) -> None:
    """A reply that broke off breaks off again."""
    reply, data = take(exchange, replies), b""
    if "status" in reply:
        exchange.answered(reply["status"], reply["content_type"])
        data = exchange.feed(exchange.as_sent(reply)) + (b"" if "broken" in reply else exchange.finish())
    if "broken" in reply:
        exchange.fail(reply["broken"])
    if "status" in reply:
        headers = [("content-type", reply["content_type"]), ("retry-after-ms", "1")]
        head = h11.Response(status_code=reply["status"], headers=headers)
        await peer.send(head, *([h11.Data(data=data)] if data else []))
    if "broken" not in reply:
        await peer.send(h11.EndOfMessage())


def take(call: MeteredCall, replies: list[Fields]) -> Fields:
    """The next for the same conversation, as calls made together may come in another order; or else the next."""
    fitting = [reply for reply in replies if reply["request"]["api"] == call.request["api"]]
    same = [reply for reply in fitting if reply["request"]["messages"] == call.request["messages"]]
    if not fitting:
        return NO_REPLY
    reply = (same or fitting)[0]
    replies.remove(reply)
    return reply if "status" in reply or "broken" in reply else NO_REPLY
