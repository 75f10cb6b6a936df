"""Notices a model that has changed under its name, by what its live replies say of themselves."""

import re

from gate.model.base import digest
from gate.model.text import shorten
from gate.providers.api import Api
from gate.store.replies import Replies

_DATED = re.compile(r"20\d\d-?\d\d-?\d\d")


class Versions:
    def __init__(self, replies: Replies) -> None:
        self._replies = replies
        self._earlier: dict[tuple[str, str], set[str]] = {}  # by model and kind of sign: what earlier runs were told
        self._noted: set[tuple[str, str, str]] = set()
        self.change: str | None = None

    def saw(self, address: str, asked: str | None, reply: Api) -> None:
        """Several ids may take turns, as behind a router, so only one that is new is a change.

        A fingerprint also varies with the server that answers. It counts only where it has been steady, and the id
        has no date.
        """
        model = digest(address, asked or "")
        signs = {"id": reply.model, "fingerprint": None if _DATED.search(str(reply.model)) else reply.fingerprint}
        for kind, value in signs.items():
            if self.change or not value or not isinstance(value, str) or (model, kind, value) in self._noted:
                continue
            self._noted.add((model, kind, value))
            if (model, kind) not in self._earlier:
                self._earlier[model, kind] = self._replies.versions(model, kind)
            earlier, value = self._earlier[model, kind], shorten(value, 200)
            if value not in earlier and (len(earlier) == 1 or (earlier and kind == "id")):
                self.change = f"{asked or 'The model'} now answers with the {kind} {value}, not {min(earlier)}"
                self._replies.is_outdated = True
            else:
                self._replies.add_version(model, kind, value)
