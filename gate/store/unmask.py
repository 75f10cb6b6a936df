"""Turns placeholders back into the text that they stand for, where that text can still be found elsewhere."""

from collections.abc import Callable, Iterator

from gate.model.base import Json
from gate.store.redact import PLACEHOLDER, Redactor, placeholder

LONGEST_ORIGINAL = 4096


class Originals:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._known: dict[str, str] = {}
        self._seen: set[str] = set()

    def learn(self, value: Json) -> None:
        """From text that was never masked."""
        for text in _texts(value):
            if text not in self._seen:
                self._seen.add(text)
                self._known[placeholder("secret", text)] = text  # as it is masked under a key such as `password`
                self._align(text, self._redactor.text(text))

    def restore(self, value: Json) -> Json:
        return _mapped(value, lambda text: PLACEHOLDER.sub(lambda found: self._known.get(found[0], found[0]), text))

    def _align(self, text: str, masked: str) -> None:
        """A placeholder holds its text's hash, which tells where that text ends."""
        at = after = 0
        for found in PLACEHOLDER.finditer(masked) if masked != text else ():
            at, after = at + found.start() - after, found.end()
            if text.startswith(found[0], at):
                at += len(found[0])
                continue
            kind = found[0][1:].partition(":")[0]
            ends = range(at + 1, min(len(text), at + LONGEST_ORIGINAL) + 1)
            end = next((end for end in ends if placeholder(kind, text[at:end]) == found[0]), None)
            if end is None:
                return
            # In arguments that are JSON text, the n of a \n before an address is masked along with it.
            for original in (text[at:end], f"n{text[at:end]}", f"t{text[at:end]}"):
                self._known[placeholder(kind, original)] = original
            at = end


def placeholders_in(value: Json) -> set[str]:
    return {found for text in _texts(value) for found in PLACEHOLDER.findall(text)}


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)


def _mapped(value: Json, change: Callable[[str], str]) -> Json:
    if isinstance(value, dict):
        return {_mapped(key, change): _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
