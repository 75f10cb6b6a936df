"""Finds values that are known to be private, however they were quoted: escaped, in another letter case, or cut."""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from gate.masking.private import Private, Spot, is_ordinary, lowered

PIECE = 8  # this much of a secret is masked wherever it stands; a shorter secret only as a whole word
_STRIDE = 4
_PROBE = PIECE - _STRIDE + 1  # so that every piece holds one whole probe
_SHORTEST_WORD = 4  # a shorter secret counts only between quotes
_LONGEST_IN_PIECES = 8192  # room for a private key
_SHORTEST_START = 3
_BY_SHAPE_ALONE = ("email", "phone", "ssn", "redacted")


class Known:
    def __init__(self, values: Iterable[Private]) -> None:
        self._exact: dict[str, Private] = {}
        self._spellings: dict[str, Private] = {}  # in lower case
        self._sought: list[str] = []
        self._probes: dict[str, list[tuple[str, str, int]]] = {}  # where each stands in a spelling
        for value in values:
            if value.text not in self._exact:
                self._add(value)

    def __bool__(self) -> bool:
        return bool(self._exact)

    def owner(self, value: Private) -> Private:
        """The value of which this is a spelling."""
        return self._exact.get(value.text, value)

    def places(self, text: str) -> Iterator[Spot]:
        lower = lowered(text)
        for spelling in filter(lower.__contains__, self._sought):
            yield from self._whole(spelling, text, lower)
        if self._probes:
            yield from self._pieces(lower)
        if "…" in text:
            yield from self._starts(lower)

    def _add(self, value: Private) -> None:
        for spelling in _spellings(value):
            self._exact.setdefault(spelling, value)
            if (lower := lowered(spelling)) in self._spellings:
                continue
            self._spellings[lower] = value
            if value.kind not in _BY_SHAPE_ALONE:
                self._sought.append(lower)
            if value.kind in ("secret", "card", "iban") and len(lower) <= _LONGEST_IN_PIECES:
                for at in range(len(lower) - _PROBE + 1):
                    holders = self._probes.setdefault(lower[at : at + _PROBE], [])
                    if len(holders) < PIECE:  # or a long run of one letter would take quadratic time
                        holders.append((spelling, lower, at))

    def _whole(self, spelling: str, text: str, lower: str) -> Iterator[Spot]:
        value = self._spellings[spelling]
        start = lower.find(spelling)
        while start >= 0:
            end = start + len(spelling)
            before, after = lower[max(start - 2, 0) : start], lower[end : end + 1]
            if value.kind == "secret" and len(spelling) < _SHORTEST_WORD:
                counts = before.endswith(('"', "'")) and after in ('"', "'", "\\")
            else:
                joined = (before[-1:].isalnum() and before not in ("\\n", "\\t")) or after.isalnum()
                counts = not joined or (value.kind == "secret" and len(spelling) >= PIECE)
            if counts:
                yield Spot(start, end, self._exact.get(text[start:end], value))
            start = lower.find(spelling, end)

    def _pieces(self, lower: str) -> Iterator[Spot]:
        probes, covered = self._probes, 0
        for at in [at for at in range(0, len(lower), _STRIDE) if lower[at : at + _PROBE] in probes]:
            for spelling, sought, offset in probes[lower[at : at + _PROBE]] if at + _PROBE > covered else ():
                start, end, shift = at, at + _PROBE, offset - at
                while min(start, start + shift) > 0 and lower[start - 1] == sought[start - 1 + shift]:
                    start -= 1
                while end < len(lower) and lower[end] == sought[end + shift : end + shift + 1]:
                    end += 1
                value = self._spellings[sought]
                if end - start < PIECE:
                    continue
                covered = max(covered, end)
                # The word `postgres` gives away nothing of a database's URL.
                if value.kind != "secret" or not is_ordinary(spelling[start + shift : end + shift]):
                    yield Spot(start, end, value)

    def _starts(self, lower: str) -> Iterator[Spot]:
        """What a cut has left of a value, however little or ordinary."""
        for cut in re.finditer("…", lower):
            end = cut.start()
            since = lower.rfind("…", 0, end) + 1
            for spelling, value in self._spellings.items():
                head = spelling[:_SHORTEST_START]
                start = lower.find(head, max(since, end - len(spelling)), end)
                while start >= 0 and not spelling.startswith(lower[start:end]):
                    start = lower.find(head, start + 1, end)
                if start >= 0:
                    yield Spot(start, end, value)


def _spellings(value: Private) -> Iterable[str]:
    text = value.text
    found = [text, text.casefold(), *(line for line in text.splitlines() if len(line) >= PIECE)]
    if not (text.isascii() and text.isalnum()):
        for _ in range(2):  # a message quotes a result that is itself JSON
            escapes = [(json.dumps(each), json.dumps(each, ensure_ascii=False), repr(each)) for each in set(found)]
            found += [escaped[1:-1] for each in escapes for escaped in each]
        encoded = text.encode(errors="replace")
        found += [quote(encoded, safe=""), quote_plus(encoded), text.replace("~", "~0").replace("/", "~1")]
    return dict.fromkeys(found)
