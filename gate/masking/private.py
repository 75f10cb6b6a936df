"""What is private: a value of a known shape, or one under a telling name. Masking and anonymising both go by this."""

import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from gate.masking import shapes
from gate.model.base import Json, digest

PLACEHOLDER = re.compile(
    r"\[(?:(?:secret|email|phone|card|ssn|iban|private|digits|number|redacted):[0-9a-f]{8}|secret:[0-9a-f]{2})\]"
)
SHORTEST_NUMBER = 5  # a postcode; shorter ones are too often also an amount
SMALLEST_CARD = 3 * 10**14  # as a number, of 15 or 16 digits
_UNGUESSABLE = 20  # characters

# Names are compared in lower case and without punctuation.
_SECRET_KEY = re.compile(
    r".*(pass(word|wd|phrase|code)s?|secrets?|(api|private|secret|access|signing)key|authorization|cookie|credentials?"
    r"|(access|auth|refresh|session|bearer|api|bot)token)|token|pwd|pin|otp|cv[vc]"
)
_PERSONAL_KEY = re.compile(
    r"(first|last|full|given|family|sur|middle|customer|user|passenger|patient|contact|holder)name"
    r"|.*(address\d?|street|phone(number)?|email|dob|birth(date|day)?|zip(code)?|post(al)?code|passport(number)?|ssn)"
)
_NAME = re.compile(r"""(?<![\w-])([\w-]{3,60}+)\\*+["']? ?[:=] ?""")
_VALUE = re.compile(
    r"""(?P<quote>\\*["'])(?![\s,)])(?P<quoted>.{0,4096}?)(?:(?<!\\)(?P=quote)|…|$)"""
    r"""|(?P<bare>[^\s"'\\&,;()\[\]{}<>…]{1,4096})(?<![.:])(?![(\[\w])""",
    re.MULTILINE,
)
_ESCAPED_SPACE = re.compile(r"\\[nrt]")


class Private(NamedTuple):
    kind: str
    text: str


class Place(NamedTuple):
    start: int
    end: int
    value: Private


def placeholder(kind: str, text: str) -> str:
    """A secret that could be guessed keeps one byte of its hash: it tells two apart, and fits 1 wrong guess in 256."""
    return f"[{kind}:{digest(text)[: 2 if kind == 'secret' and len(text) < _UNGUESSABLE else 8]}]"


def is_ordinary(text: str) -> bool:
    """Made of words and small numbers, as a host, a path or a line of code is, and a key is not."""
    return all(
        len(word) <= 2
        or (word.isdecimal() and len(word) <= SHORTEST_NUMBER)
        or (word.isalpha() and (word.isupper() or word[1:].islower()))
        for word in re.findall(r"[^\W_]+", text)
    )


def in_text(text: str, personal_data: bool) -> Iterator[Place]:
    plain = _ESCAPED_SPACE.sub("\0\0", text) if "\\" in text else text  # the n of \n starts no word
    for kind, shape in _shapes(personal_data):
        for found in shape.finditer(plain):
            start, end = found.span("value" if "value" in shape.groupindex else 0)
            if (kind != "card" or _passes_luhn(found[0])) and (kind != "iban" or _passes_mod_97(found[0])):
                yield Place(start, end, Private(kind, text[start:end]))
    done = 0
    for name in _NAME.finditer(plain) if ":" in text or "=" in text else ():
        if name.end() > done and _kind_of(name[1]) == "secret" and (value := _VALUE.match(text, name.end())):
            done = value.end()
            part = "quoted" if value["quote"] else "bare"
            # Unquoted, it may be code or prose: `password=password`.
            if value[part] and (part == "quoted" or not is_ordinary(value[part])):
                yield Place(*value.span(part), Private("secret", value[part]))


class Survey:
    """Gathers a value's texts, and what stands under a telling key. `people`: names and addresses count too."""

    def __init__(self, people: bool) -> None:
        self._people = people
        self.texts: dict[str, None] = {}
        self.named: dict[Private, None] = {}

    def add(self, value: Json, kind: str | None = None) -> None:
        if isinstance(value, str):
            if kind:
                self._name(kind, value)
            if value not in self.texts:
                self.texts[value] = None
                if value.startswith(("{", "[")):
                    self._add_encoded(value)
        elif isinstance(value, dict):
            self._add_entries(value, kind)
        elif isinstance(value, list | tuple):
            for item in value:
                self.add(item, kind)
        elif type(value) is int:
            if kind == "secret" or (kind and value >= 10 ** (SHORTEST_NUMBER - 1)):
                self._name(kind, str(value))
            elif value >= SMALLEST_CARD:
                self.texts[str(value)] = None

    def _add_entries(self, entries: dict[Json, Json], outer: str | None) -> None:
        inherited = outer if outer == "private" else None  # a mapping under `password` is a schema or a matcher
        for key, item in entries.items():
            self.texts[key := str(key)] = None
            kind = _kind_of(key)
            if kind and kind != "secret":
                # A bare `name` is a person's only beside other personal data.
                alone = kind == "name" and not any(_kind_of(str(each)) in ("private", "person") for each in entries)
                if self._people and not alone and kind != "private" and isinstance(item, str):
                    self.add(item.split(), "private")
                kind = "private" if self._people and not alone else None
            self.add(item, kind or inherited)

    def _add_encoded(self, text: str) -> None:
        """A model's arguments, and many a tool's result, are JSON in a string."""
        try:
            self.add(json.loads(text))
        except (ValueError, RecursionError):
            return

    def _name(self, kind: str, text: str) -> None:
        if text.strip() and (kind == "secret" or len(text) >= 3) and not PLACEHOLDER.fullmatch(text):
            self.named[Private("digits" if kind == "private" and text.isdecimal() else kind, text)] = None


@lru_cache(maxsize=4096)
def _kind_of(key: str) -> str | None:
    plain = re.sub(r"[\W_]", "", key[-100:]).lower()
    if _SECRET_KEY.fullmatch(plain):
        return "secret"
    if _PERSONAL_KEY.fullmatch(plain):
        return "person" if plain.endswith("name") else "private"
    return "name" if plain == "name" else None


@cache
def _shapes(personal_data: bool) -> list[tuple[str, re.Pattern[str]]]:
    return [(kind, re.compile(shape)) for kind, shape in (*shapes.SECRETS, *(shapes.PERSONAL if personal_data else ()))]


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _passes_mod_97(account: str) -> bool:
    compact = account.replace(" ", "")
    return int("".join(str(int(symbol, 36)) for symbol in compact[4:] + compact[:4])) % 97 == 1
