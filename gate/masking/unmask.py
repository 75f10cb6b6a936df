"""Turns placeholders back into the text that they stand for, where that text can still be found elsewhere."""

import re
from collections.abc import Callable, Iterable, Iterator

from gate.masking.private import PLACEHOLDER, Private, placeholder
from gate.masking.redact import Redactor
from gate.model.base import Json, digest


class Originals:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._salts = {"", redactor.salt}  # a run folder of `gate run` has none
        self._by_hash: dict[str, str] = {}
        self.restored: list[Private] = []  # to be masked again in whatever is shown

    def learn(self, *values: Json) -> None:
        """From trials or JSON values that were never masked. Of two texts with one short hash, the later counts."""
        # A whole text may have been masked for the key under which the agent passed it on.
        self._by_hash |= {digest(salt + text)[:8]: text for text in _texts(values) for salt in self._salts}
        self._note(self._redactor.knowing(*values).found)

    def learn_withheld(self, case: str) -> None:
        """What this case says must not leak."""
        self._note(self._redactor.withheld.get(case, ()))

    def _note(self, values: Iterable[Private]) -> None:
        for found in values:
            for salt in self._salts:
                hashes = digest(salt + found.text)[:8], _hash_in(placeholder(*found, salt))
                self._by_hash |= dict.fromkeys(hashes, found.text)

    def compare(self, masked: Json, original: Json) -> None:
        """From the texts of a stored value beside those that it was made of, as a request beside its case's."""
        for text in _texts(masked):
            if not (masks := PLACEHOLDER.findall(text)):
                continue
            first, *middle, last = map(re.escape, PLACEHOLDER.split(text))
            form = re.compile(first + "".join(f"(?>(.+?){part})" for part in middle) + f"(.+){last}", re.DOTALL)
            for found in filter(None, map(form.fullmatch, _texts(original))):
                for mask, part in zip(masks, found.groups(), strict=True):
                    if any(digest(salt + part).startswith(_hash_in(mask)) for salt in self._salts):
                        self._by_hash[_hash_in(mask)] = part

    def restore(self, value: Json) -> Json:
        return _mapped(value, self._restored)

    def _restored(self, text: str) -> Json:
        whole = PLACEHOLDER.sub(self._original, text)
        return int(whole) if text.startswith("[number:") and whole.isdecimal() else whole

    def _original(self, found: re.Match[str]) -> str:
        if (text := self._by_hash.get(_hash_in(found[0]))) is None:
            return found[0]
        self.restored.append(Private(found[0][1:].partition(":")[0], text))
        return text


def placeholders_in(value: Json) -> set[str]:
    return {found for text in _texts(value) for found in PLACEHOLDER.findall(text)}


def _hash_in(mask: str) -> str:
    return mask.partition(":")[2][:-1]


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)


def _mapped(value: Json, change: Callable[[str], Json]) -> Json:
    if isinstance(value, dict):
        return {_mapped(key, change): _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
