"""What is private: a value of a known shape, or one under a telling name. Masking and anonymising both go by this."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from gate.masking import shapes
from gate.masking.labels import ABOUT_A_SECRET, has_scheme, labelled
from gate.masking.stated import names_in
from gate.model.base import Json, digest
from gate.model.labels import Label, label_of

PLACEHOLDER = re.compile(
    r"\[(?:(?:secret|email|phone|card|ssn|iban|private|digits|number|redacted):[0-9a-f]{8}|secret:[0-9a-f]{2})\]"
)
SHORTEST_NUMBER = 5  # a postcode; shorter ones are too often also an amount
SMALLEST_CARD = 3 * 10**14  # as a number, of 15 or 16 digits
_UNGUESSABLE = 20  # characters

_SHORTEST_PHONE = 7  # digits

# A form or an API says these of a secret, in its place.
_STATUS = re.compile(r"(?i)approved|denied|granted|pending|required|optional|expired|revoked|(in)?valid|missing|\*+")
_NAMES_A_VALUE = ("name", "key", "field", "header", "label", "Name", "Key")
_FIELD = re.compile(r"[\w-]{3,60}")
_IN_SECRETS, _IN_PERSONAL = re.compile(shapes.IN_SECRETS).search, re.compile(shapes.IN_PERSONAL).search
_ESCAPED_SPACE = re.compile(r"\\[nrt]")


class Private(NamedTuple):
    kind: str
    text: str


class Spot(NamedTuple):
    start: int
    end: int
    value: Private


def placeholder(kind: str, text: str, salt: str = "") -> str:
    """A secret that could be guessed keeps one byte of its hash: it tells two apart, and fits 1 wrong guess in 256."""
    return f"[{kind}:{digest(salt + text)[: 2 if kind == 'secret' and len(text) < _UNGUESSABLE else 8]}]"


def is_ordinary(text: str) -> bool:
    """Made of words and small numbers, as a host, a path or a line of code is, and a key is not."""
    return all(
        len(word) <= 2
        or (word.isdecimal() and len(word) <= SHORTEST_NUMBER)
        or (word.isalpha() and (word.isupper() or word[1:].islower()))
        for word in re.findall(r"[^\W_]+", text)
    )


def in_text(text: str, personal_data: bool) -> Iterator[Spot]:
    plain = _ESCAPED_SPACE.sub("\0\0", text) if "\\" in text else text  # the n of \n starts no word
    for kind, shape in _shapes(bool(_IN_SECRETS(plain)), personal_data and bool(_IN_PERSONAL(plain))):
        for found in shape.finditer(plain):
            start, end = found.span("value" if "value" in shape.groupindex else 0)
            if (kind != "card" or _passes_luhn(found[0])) and (kind != "iban" or _passes_mod_97(found[0])):
                yield Spot(start, end, Private(kind, text[start:end]))
    for start, end, label in labelled(text, lowered(plain)):
        if (label != "number" or personal_data) and (value := _under(label, text[start:end])):
            yield Spot(start, end, value)


def lowered(text: str) -> str:
    """Of the same length, so that a place in it is a place in the text."""
    return text.lower() if text.isascii() else text.replace("İ", "i").lower().replace("ς", "σ")  # noqa: RUF001


def _under(label: Label, text: str) -> Private | None:
    """What a value is, given its label."""
    if label in ("secret", "maybe"):
        plain = label == "maybe" and not has_scheme(text) and (is_ordinary(text) or label_of(text))
        return Private("secret", text) if text.strip() and not plain and not _STATUS.fullmatch(text) else None
    if label == "number" and (sum(map(str.isdecimal, text)) < _SHORTEST_PHONE or re.search(r"[^\d ()+./x-]", text)):
        return None
    return Private("digits" if text.isdecimal() else "private", text) if len(text.strip()) >= 3 else None


class Survey:
    """Gathers a value's texts, and what stands under a telling key. `people`: names and addresses count too."""

    def __init__(self, personal_data: bool, people: bool) -> None:
        self._personal_data, self._people = personal_data, people
        self.texts: dict[str, None] = {}
        self.named: dict[Private, None] = {}

    def add(self, value: Json, label: Label | None = None) -> None:
        if isinstance(value, str):
            if label:
                self._name(label, value)
            if value not in self.texts:
                self.texts[value] = None
                if value.startswith(("{", "[")):
                    self._add_encoded(value)
                for name in names_in(value) if self._people else ():
                    self._name("private", name)
        elif isinstance(value, dict):
            self._add_entries(value, label)
        elif isinstance(value, list | tuple):
            self._add_items(value, label)
        elif type(value) is int:
            if label == "secret" or (label and value >= 10 ** (SHORTEST_NUMBER - 1)):
                self._name(label, str(value))
            elif value >= SMALLEST_CARD:
                self.texts[str(value)] = None

    def _add_items(self, items: Sequence[Json], label: Label | None) -> None:
        before: Json = None
        for item in items:
            self.add(item, label)
            # A command's flag and its value, or a header's pair. Two names of fields look like a pair too.
            if type(before) is str and type(item) is str and not item.startswith("-"):
                if before.startswith("--") and label_of(before) == "secret":
                    self._name("secret", item)
                elif len(items) == 2 and _FIELD.fullmatch(before) and label_of(before) in ("secret", "maybe"):
                    self._name("maybe", item)
            before = item

    def _add_entries(self, entries: dict[Json, Json], outer: Label | None) -> None:
        for key, item in entries.items():
            self.texts[key := str(key)] = None
            if key in ("value", "Value", "values"):
                key = next((entries[each] for each in _NAMES_A_VALUE if type(entries.get(each)) is str), key)
            label = label_of(key)
            if label in ("number", "private", "person", "name"):
                label = self._personal(label, item, entries)
            if label is None and outer in ("private", "number"):
                label = outer
            elif label is None and outer and not ABOUT_A_SECRET.fullmatch(key):
                label = "maybe"  # a mapping under `password` may be a schema or a matcher
            self.add(item, label)

    def _personal(self, label: Label, item: Json, entries: dict[Json, Json]) -> Label | None:
        if not self._people:
            return label if label == "number" and self._personal_data else None
        # A bare `name` is a person's only beside other personal data.
        if label == "name" and not any(label_of(str(each)) in ("number", "private", "person") for each in entries):
            return None
        if label in ("person", "name") and isinstance(item, str):
            self.add(item.split(), "private")
        return "private"

    def _add_encoded(self, text: str) -> None:
        """A model's arguments, and many a tool's result, are JSON in a string."""
        try:
            self.add(json.loads(text))
        except (ValueError, RecursionError):
            return

    def _name(self, label: Label, text: str) -> None:
        if (value := _under(label, text)) and not PLACEHOLDER.fullmatch(text):
            self.named[value] = None


@cache
def _shapes(secrets: bool, personal_data: bool) -> list[tuple[str, re.Pattern[str]]]:
    return [(kind, re.compile(shape)) for kind, shape in shapes.SECRETS * secrets + shapes.PERSONAL * personal_data]


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _passes_mod_97(account: str) -> bool:
    compact = account.replace(" ", "")
    return int("".join(str(int(symbol, 36)) for symbol in compact[4:] + compact[:4])) % 97 == 1
