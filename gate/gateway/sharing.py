"""What the trials of a run have in common as they share replies. gate/gateway/share.py is one trial's part."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gate.gateway.variables import NETWORK_VARIABLES
from gate.gateway.versions import Versions
from gate.masking.known import PIECE
from gate.masking.redact import SECRET_NAME
from gate.model.problems import GateError, Problem
from gate.model.text import listed
from gate.store.replies import Replies

if TYPE_CHECKING:
    from gate.gateway.recording import Recording

NO_KEY = "gate-has-no-key-"
_JITTER = 1.05
_CANDIDATE = "the candidate"
_DETOUR = re.compile(rf"(\w+_proxy|{'|'.join(NETWORK_VARIABLES)})=", re.IGNORECASE)


class Route(NamedTuple):
    access: Hashable  # its address and key
    model: str | None


class Sharing:
    def __init__(self, replies: Replies, opened: Future[None], scratch: Path, entries: Iterable[str]) -> None:
        """`entries` are those of the candidate's `agent.env`."""
        self.replies, self.scratch = replies, scratch
        # A proxy and a certificate that gate.yaml itself sets could answer for any host.
        self.detour = sorted(entry for entry in entries if _DETOUR.match(entry))
        self.opened = opened  # an import may ask before the policy has been read
        self.keys: dict[str, str] = {}  # the secrets that the agent is passed, by name
        self.lacking: set[str] = set()  # the names among them that hold a stand-in
        self.no_key: GateError | None = None  # a request needed one of those
        self.under_way: dict[bytes, Recording] = {}
        self.asking: defaultdict[bytes, asyncio.Lock] = defaultdict(asyncio.Lock)  # in the controller's loop
        self.working: set[Route] = set()  # those that have answered in this run
        self.checking: defaultdict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.versions = Versions(replies)
        self.has_given_up = False  # a trial has, on a shared reply
        self.patience: defaultdict[str, Patience] = defaultdict(Patience)  # by side

    @property
    def keyless(self) -> bool:
        return bool(self.lacking)

    def stand_ins(self, entries: Iterable[str]) -> dict[str, str]:
        """Takes note of the secrets in one side's `agent.env`. Returns a value for each key that it lacks.

        An SDK does not start without a key. Only a key that has paid for replies on record is stood in for, and only
        where the agent has none of those.
        """
        names = [name for name in entries if "=" not in name and SECRET_NAME.search(name)]
        values = {name: os.environ.get(name, "").strip() for name in names}
        paying = set() if all(values.values()) else self.replies.key_variables().intersection(names)
        given = {} if any(map(values.get, paying)) else {name: NO_KEY + name for name in paying}
        self.lacking |= given.keys()
        self.keys = {**self.keys, **{name: value for name, value in values.items() if value}, **given}
        return given

    def spares(self, side: str, case: str, waits: Mapping[Hashable, float]) -> bool:
        """Any case may reach a call with a timeout of its own, so the candidate waits through one trial of each."""
        patience = self.patience[side]
        is_untried = side == _CANDIDATE and bool(case) and case not in patience.cases
        return not self.has_given_up and not is_untried and patience.has_sat_out(waits)

    def holds_secret(self, reply: bytes, request: str) -> bool:
        """One that its request lacks, so that making the request would reveal it."""
        secrets = (value for name, value in os.environ.items() if SECRET_NAME.search(name) and len(value) >= PIECE)
        return any(os.fsencode(secret) in reply and secret not in request for secret in secrets)

    def lacks_key(self, case: str) -> None:
        who = f"{case} makes" if case else "the agent's import makes"
        message = (
            f"There is no value for {listed(sorted(self.lacking))}, and {who} a request whose reply is not on record"
        )
        cure = "Set the key. GitHub gives forks and Dependabot no secrets, so run such a change from a branch."
        self.no_key = self.no_key or GateError(Problem(message, cure))


class Patience:
    """The longest waits that one side has been seen to sit out. It is spared only those that are no longer.

    So a client's timeout, in any language, or a deadline for the whole task strikes as it would with a live model.
    """

    def __init__(self) -> None:
        self.cases: set[str] = set()  # of which it has sat out a whole trial
        self.rounds: set[tuple[str, int]] = set()  # of each case, that it has played in a trial that is not free
        self._longest: defaultdict[Hashable, float] = defaultdict(float)

    def has_sat_out(self, waits: Mapping[Hashable, float]) -> bool:
        return all(self._longest[kind] * _JITTER >= seconds for kind, seconds in waits.items())

    def sat_out(self, waits: Mapping[Hashable, float]) -> None:
        for kind, seconds in waits.items():
            self._longest[kind] = max(self._longest[kind], seconds)
