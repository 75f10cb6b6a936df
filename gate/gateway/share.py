"""One trial's part in sharing replies: which of its requests are answered from the record, and which are paid for.

A reply is kept by case, round, request and occurrence, so a retry or a vote gets a draw of its own.
"""

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import TYPE_CHECKING, NoReturn, Protocol

from gate.gateway.recording import Recording, longest_silence
from gate.gateway.sharing import NO_KEY, Route, Sharing
from gate.gateway.swaps import Drawn, swapped
from gate.model.base import digest
from gate.providers.prompts import SYSTEM, Prompt
from gate.store.replies import Key, Reply

if TYPE_CHECKING:  # a trial that calls no model needs neither
    from gate.gateway.identity import Identity
    from gate.providers.exchange import Exchange

OFF_RECORD = "it was to cost nothing, and made a request whose reply is not on record"
STATE_LOST = "its request rests on a shared reply that the provider does not hold in that form"
OUTDATED = "the replies on record are those of a model that has changed"
_DRAWN = re.compile(rb'^\{"type":"drawn","value":"([^"\\]+)"\}$', re.MULTILINE)
_WHOLE_TRIAL = "trial"


class Line(Protocol):
    """The connection on which a request came."""

    @property
    def waited_s(self) -> float: ...

    async def fetch(self, recording: Recording) -> None:
        """Passes the request on, and its reply back."""

    async def check(self) -> bool:
        """Passes the request on, and only a failure back. Whether it was answered."""

    async def wait_for(self, recording: Recording) -> None:
        """Another trial's, of the same request."""

    async def play(self, reply: Reply, since: float | None) -> None:
        """With `since`, the time of the request, it takes as long as it did."""


class Process(Protocol):
    """The trial's own."""

    def said(self) -> Awaitable[bytes]:
        """Its events so far."""

    def stop(self) -> None: ...


@dataclass(eq=False)
class _Request:
    identity: "Identity"
    exchange: "Exchange | None"  # None for a read
    key: Key
    text: str
    drawn: list[str]
    route: Route
    kind: Hashable  # of requests that probably come from one place in the code
    began: float = field(default_factory=time.perf_counter)
    overlapped: bool = False
    is_draw: bool = True


class Share:
    """`case` is empty for what happens outside a trial, as in an import. A `free` trial pays for nothing."""

    def __init__(self, sharing: Sharing, side: str, case: str, round: int, *, free: bool = False) -> None:
        self.sharing, self._side, self.case, self.round, self.free = sharing, side, case, round, free
        self.process: Process | None = None
        self.stopped: str | None = None  # why
        self.drawn = Drawn(sharing.scratch)
        self.prompts: list[tuple[str, Prompt]] = []  # each with a hash of its request
        self.tools: dict[str, str] = {}  # that the model asked for, by the id of the call
        self.swaps: dict[str, str] = {}  # from another trial's times and ids to its own
        self._patience = sharing.patience[side]
        if not free:
            self._patience.rounds.add((case, round))
        self._keys: dict[str, list[Key]] = {}  # by a hash of the request, one for each occurrence
        self._taken: set[Key] = set()
        self._under_way: set[_Request] = set()
        self._got: list[str] = []
        self._unanswered = self._read = 0
        self._elapsed_s = 0.0
        self._has_asked_model = self._has_skipped = self._has_written = self._has_shared = False

    @property
    def draw(self) -> str | None:
        return digest(*sorted(self._got)) if self._has_asked_model and not self._unanswered else None

    def end(self, said: bytes) -> None:
        self.process = None
        self._take_draws(said)
        if not self._has_skipped and not self.stopped:
            self._patience.sat_out({_WHOLE_TRIAL: self._elapsed_s})
            if not self._unanswered:
                self._patience.cases.add(self.case)

    async def has_begun(self) -> bool:
        """Until it has said anything, it is still importing the agent."""
        if self.process:
            self._take_draws(await self.process.said())
        return bool(self._read)

    def alike(self, text: str) -> str:
        return self.drawn.taken_out(text)[0]

    async def passes(self, request: str, *, costs: bool) -> None:
        """For what cannot be shared. It returns only if the request may go out."""
        if self.sharing.keyless and NO_KEY in request:
            self.sharing.lacks_key(self.case)
            await self._stop(OFF_RECORD)
        if costs:
            self._unanswered += 1
            self._has_written = True
            if self.free:
                await self._stop(OFF_RECORD)

    async def turned_down(self, exchange: "Exchange", error: bytes) -> None:
        """The provider may no longer know a shared reply that the request rests on. That is no fault of the agent's."""
        is_gone = self._has_shared and exchange.api.continued_by and re.search(rb"not[ _]found", error, re.IGNORECASE)
        if is_gone or (self.swaps and b"signature" in error):
            self.sharing.replies.forget(self.case, self.round)
            await self._stop(STATE_LOST)

    async def answer(self, line: Line, identity: "Identity", exchange: "Exchange | None") -> None:
        if not (exchange.is_repeatable if exchange else not self._has_written):  # a read may see its own write
            await self.passes(identity.head, costs=True)
            await line.fetch(Recording())
            return
        await asyncio.shield(asyncio.wrap_future(self.sharing.opened))
        request = self._begin(identity, exchange)
        try:
            waited_s = line.waited_s
            while not (reply := self._on_record(request)) and (other := self.sharing.under_way.get(request.key.hash)):
                await line.wait_for(other)
            if reply is None:
                await self._pay(line, request)
            elif await self._works(line, request):
                await self._serve(line, request, reply, line.waited_s - waited_s)
            else:
                self._taken.discard(request.key)
        finally:
            self._under_way.discard(request)
            if exchange:
                self.tools |= {str(each.id): each.tool for each in exchange.api.requests.values()}

    async def answer_from_record(self, line: Line, identity: "Identity", exchange: "Exchange | None") -> bool:
        request = self._begin(identity, exchange)
        self._under_way.discard(request)
        if reply := self._on_record(request):
            await self._serve(line, request, reply, 0)
        return reply is not None

    async def once(self, request: str, ask: Callable[[], Awaitable[str]], *, is_draw: bool, must: bool) -> str:
        """For a model that gate itself asks about this trial, from the controller's loop.

        A free trial raises LookupError in place of paying, unless it `must` have the answer.
        """
        await self.has_begun()
        text, drawn = self.drawn.taken_out(request)
        key, replies = self._key(text.encode(errors="replace"), 0), self.sharing.replies
        self._unanswered += is_draw
        async with self.sharing.asking[key.hash]:
            if (reply := replies.get(key)) is None:
                if self.free and not must:
                    self.stopped = OFF_RECORD
                    raise LookupError(OFF_RECORD)
                reply = Reply(status=200, headers=[], body=(await ask()).encode(), drawn=drawn)
                replies.add(key, reply)
        if is_draw:
            self._count(reply)
            self._has_asked_model = True
        return swapped(reply.body.decode(), dict(zip(reply.drawn, drawn, strict=True)))

    def _take_draws(self, said: bytes) -> None:
        for value in _DRAWN.findall(said, self._read):
            self.drawn.add(value.decode())
        self._read = max(self._read, said.rfind(b"\n") + 1)

    def _begin(self, identity: "Identity", exchange: "Exchange | None") -> _Request:
        # The provider keeps what it is told, and would go on to quote the first trial's ids to the second.
        text, drawn = self.drawn.taken_out(identity.text, ids=not (exchange and exchange.may_be_continued))
        if exchange and exchange.signs_thinking:  # the provider would refuse it back with a value swapped
            text, drawn = identity.text, []
        asked = f"{self.sharing.detour}\n{text}".encode(errors="replace")
        is_draw = not (exchange and exchange.is_embedding)  # a text has one embedding, whoever asks
        key = self._next_key(asked) if is_draw else Key.of_anyone(asked.decode())
        route = Route(None, None)
        kind: Hashable = None
        if exchange:
            model = exchange.request["model"]
            route = kind = Route((identity.access, self._side if identity.is_short_lived else None), model)
        if exchange and is_draw:
            prompt = Prompt.of(type(exchange.api), model, json.loads(text.rpartition("\n")[2]))
            self.prompts.append((digest(asked), prompt))
            kind = (route, identity.timeouts, *{**prompt.setup, SYSTEM: prompt.setup[SYSTEM][:40]}.values())
            self._has_asked_model = True
        request = _Request(identity, exchange, key, text, drawn, route, kind, is_draw=is_draw)
        self._unanswered += is_draw
        self._under_way.add(request)
        for each in self._under_way if len(self._under_way) > 1 else ():
            each.overlapped = True
        return request

    def _next_key(self, asked: bytes) -> Key:
        keys = self._keys.setdefault(digest(asked), [])
        if self._taken.issuperset(keys):
            keys.append(self._key(asked, len(keys)))
        key = next(key for key in keys if key not in self._taken)
        self._taken.add(key)
        return key

    def _key(self, asked: bytes, occurrence: int) -> Key:
        place = json.dumps([self.case, self.round, occurrence]).encode()
        return Key(self.case, self.round, sha256(place + asked).digest())

    def _on_record(self, request: _Request) -> Reply | None:
        """With no key to try, only the variable that paid for it is known to hold the right one."""
        reply = self.sharing.replies.get(request.key)
        lacking = self.sharing.lacking.intersection(request.identity.keys)
        return reply if reply and lacking.issubset(reply.keys) else None

    async def _pay(self, line: Line, request: _Request) -> None:
        sharing, exchange = self.sharing, request.exchange
        await self.passes(request.identity.head, costs=False)
        if self.free:
            await self._stop(OFF_RECORD)
        if exchange and exchange.continues and any(":" not in old for old in self.swaps):
            await self._stop(STATE_LOST)
        recording = sharing.under_way[request.key.hash] = Recording(lambda reply: self._keep(request, reply))
        try:
            await line.fetch(recording)
        finally:
            del sharing.under_way[request.key.hash]
            if not recording.over.is_set():  # it is no draw, so a retry takes its place
                self._taken.discard(request.key)
            recording.over.set()

    def _keep(self, request: _Request, reply: Reply) -> None:
        sharing, exchange = self.sharing, request.exchange
        reply.overlapped, reply.keys, reply.drawn = request.overlapped, request.identity.keys, request.drawn
        events = exchange.events if exchange else None
        reply.events = events if reply.drawn else None
        if sharing.holds_secret(reply.body + json.dumps(events).encode(), request.text):
            return
        lasting = not (exchange and exchange.reads_stored_files)
        self._note(request, reply)
        self._patience.sat_out(_waits(request, reply))
        sharing.working.add(request.route)
        sharing.replies.add(request.key, reply, self._elapsed_s if request.key.case else 0, lasting=lasting)

    async def _works(self, line: Line, request: _Request) -> bool:
        """Whether a live call would be answered. If not, the trial has been given the failure."""
        sharing, route = self.sharing, request.route
        if self.free or not request.exchange or sharing.lacking.intersection(request.identity.keys):
            return True
        async with sharing.checking[route]:
            if route not in sharing.working and not await line.check():
                return False
            sharing.working.add(route)
        if sharing.versions.change and self.case:  # an import has to end, for the run to start again
            await self._stop(OUTDATED)
        return True

    async def _serve(self, line: Line, request: _Request, reply: Reply, rate_limited_s: float) -> None:
        """Calls that run side by side are waited for, since nothing else would tell how much of their time counts."""
        exchange, since = request.exchange, request.began + rate_limited_s
        self._note(request, reply)
        self._has_shared = True
        self.swaps |= {old: new for old, new in zip(reply.drawn, request.drawn, strict=True) if old != new}
        reply = self._with_own_values(reply, exchange)
        waits, alone = _waits(request, reply), not (reply.overlapped or request.overlapped)
        whole = self.sharing.replies.longest_s(self.case, self.round) if self.case else 0
        skips = bool(exchange) and alone and self.sharing.spares(self._side, self.case, {**waits, _WHOLE_TRIAL: whole})
        # A free trial waits only to repeat one that did.
        skips |= self.free and (self.case, self.round) not in self._patience.rounds
        self._has_skipped |= skips
        if exchange:
            left_s = since + reply.seconds - time.perf_counter()
            exchange.shared(skipped_s=(left_s if skips else min(0, left_s)) if alone else 0)
        try:
            await line.play(reply, None if skips else since)
        finally:
            if exchange and not skips:
                self._patience.sat_out(waits)
                self.sharing.has_given_up |= not exchange.is_whole

    def _note(self, request: _Request, reply: Reply) -> None:
        self._elapsed_s += reply.seconds
        if request.is_draw:
            self._count(reply)

    def _count(self, reply: Reply) -> None:
        self._got.append(reply.id)
        self._unanswered -= 1

    def _with_own_values(self, reply: Reply, exchange: "Exchange | None") -> Reply:
        """A stream can cut a value in two. If it quotes one, it is sent with each text in one piece."""
        text = json.dumps(reply.events) if reply.events else reply.body.decode("latin-1")
        if not self.swaps or not exchange or (own := swapped(text, self.swaps)) == text:
            return reply
        content_type = next((value for name, value in reply.headers if name.lower() == "content-type"), "")
        body = exchange.as_sent({"content_type": content_type, "events": json.loads(own)}) if reply.events else None
        return reply.model_copy(update={"body": body or own.encode("latin-1")})

    async def _stop(self, why: str) -> NoReturn:
        """The agent gets no error to act on, since a live model would have given none."""
        self.stopped = self.stopped or why
        if self.process:
            self.process.stop()
            await asyncio.Event().wait()
        raise ConnectionAbortedError


def _waits(request: _Request, reply: Reply) -> dict[Hashable, float]:
    return {(request.kind, "in all"): reply.seconds, (request.kind, "in silence"): longest_silence(reply)}
