"""Puts stand-ins where a trace had personal data, since a case is committed and read by everyone.

A value gets the same stand-in wherever it appears, so the request still leads to the same calls.
"""

import re
from collections.abc import Iterable, Iterator

from gate.model.base import Json
from gate.model.evidence import Trial
from gate.store.redact import PLACEHOLDER, Redactor

_PERSONAL_KEY = re.compile(
    r"(first|last|full|given|family|sur|middle|customer|user|passenger|patient|contact|holder)name"
    r"|.*(address\d?|street|phone(number)?|email|dob|birth(date|day)?|zip(code)?|post(al)?code|passport(number)?|ssn)"
)
_SHORTEST = 3
_SHORTEST_NUMBER = 5  # a postcode; shorter ones are too often also an amount
_FORMS = {"email": "person{}@example.com", "phone": "+1 202 555 01{:02}"}


class Anonymiser:
    def __init__(self, trial: Trial, redactor: Redactor, more: Iterable[str] = ()) -> None:
        self._redactor = redactor
        held = [trial.context, trial.metadata, *([call.args, call.result] for call in trial.calls)]
        found = {text for text in _personal_values(held) if len(text) >= _SHORTEST and not PLACEHOLDER.fullmatch(text)}
        texts = sorted(found | set(filter(None, more)), key=lambda text: (-len(text), text))
        whole_words = [rf"(?<![^\W_]){re.escape(text)}(?![^\W_])" for text in texts]
        self._pattern = re.compile("|".join([PLACEHOLDER.pattern, *whole_words]), re.IGNORECASE)
        self._stand_ins: dict[str, str] = {}

    def json(self, value: Json) -> Json:
        if isinstance(value, str):
            return self._pattern.sub(self._stand_in, self._redactor.text(value))
        if isinstance(value, dict):
            return {self._key(key): self.json(item) for key, item in value.items()}
        if isinstance(value, int) and len(digits := str(value)) >= _SHORTEST_NUMBER:
            replaced = self.json(digits)
            return int(replaced) if replaced.lstrip("-").isdecimal() else replaced
        return [self.json(item) for item in value] if isinstance(value, list) else value

    def trial(self, trial: Trial) -> Trial:
        """Only what a case needs: no metadata, times or usage."""
        events: list[Json] = []
        for event in trial.events:
            if event.type in ("tool_call", "confirmation", "message"):
                fields = event.model_dump(exclude_none=True, exclude={"started_s", "ended_s"})
                texts = fields.keys() & {"args", "raw_args", "result", "error", "text", "target"}
                events.append(fields | {name: self.json(fields[name]) for name in sorted(texts)})
        texts_of_trial = self.json(trial.model_dump(include={"request", "context", "answer", "error"}))
        return Trial(case=trial.case, events=events, ending=trial.ending, observed=trial.observed, **texts_of_trial)

    def _key(self, key: str) -> str:
        """A field's name stays, even if someone is called Bill. Any other key is data."""
        return self._redactor.text(key) if key.isidentifier() and key.islower() else str(self.json(key))

    def _stand_in(self, found: re.Match[str]) -> str:
        kind = found[0][1:].partition(":")[0] if PLACEHOLDER.fullmatch(found[0]) else "private"
        form = "9{:04}" if found[0].isdecimal() else _FORMS.get(kind, kind + "{}")
        return self._stand_ins.setdefault(found[0].casefold(), form.format(len(self._stand_ins) + 1))


def _personal_values(value: Json, personal: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        keys = {key: re.sub(r"[\W_]", "", key).lower() for key in value}
        marked = {key for key, plain in keys.items() if _PERSONAL_KEY.fullmatch(plain)}
        for key, item in value.items():
            # A bare `name` is a person's only beside other personal data.
            named = keys[key] == "name" and bool(marked)
            yield from _personal_values(item, personal or named or key in marked)
            if isinstance(item, str) and (named or (key in marked and keys[key].endswith("name"))):
                yield from item.split()
    elif isinstance(value, list):
        for item in value:
            yield from _personal_values(item, personal)
    elif personal and isinstance(value, str):
        yield value
    elif personal and isinstance(value, int) and len(str(value)) >= _SHORTEST_NUMBER:
        yield str(value)
