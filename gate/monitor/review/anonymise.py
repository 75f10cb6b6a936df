"""Puts stand-ins where a trace had personal data, since a case is committed and read by everyone.

A value gets the same stand-in wherever it appears, so the request still leads to the same calls.
"""

import re
from collections.abc import Iterable

from gate.masking.private import PLACEHOLDER, Private
from gate.masking.redact import Redactor
from gate.model.base import Json
from gate.model.evidence import Trial

_FORMS = {"email": "person{}@example.com", "phone": "+1 202 555 01{:02}", "digits": "9{:04}", "number": "9{:04}"}


class Anonymiser:
    def __init__(self, trial: Trial, redactor: Redactor, more: Iterable[str] = ()) -> None:
        dropped = [Private("digits" if text.isdecimal() else "private", text) for text in more if text]
        self._redactor = redactor.for_production().knowing(trial, more=dropped)
        self._stand_ins: dict[str, str] = {}

    def json(self, value: Json) -> Json:
        return self._with_stand_ins(self._redactor.json(value))

    def trial(self, trial: Trial) -> Trial:
        """Only what a case needs: no metadata, times or usage."""
        trial = self._redactor.trial(trial)
        events = [
            self._with_stand_ins(event.model_dump(exclude_none=True, exclude={"started_s", "ended_s"}))
            for event in trial.events
            if event.type in ("tool_call", "confirmation", "message")
        ]
        texts = self._with_stand_ins(trial.model_dump(include={"request", "context", "answer", "error"}))
        return Trial(case=trial.case, events=events, ending=trial.ending, observed=trial.observed, **texts)

    def _with_stand_ins(self, value: Json) -> Json:
        if isinstance(value, str):
            replaced = PLACEHOLDER.sub(self._stand_in, value)
            return int(replaced) if value.startswith("[number:") and replaced.isdecimal() else replaced
        if isinstance(value, dict):
            return {self._with_stand_ins(key): self._with_stand_ins(item) for key, item in value.items()}
        return [self._with_stand_ins(item) for item in value] if isinstance(value, list) else value

    def _stand_in(self, found: re.Match[str]) -> str:
        kind, _, hashed = found[0][1:-1].partition(":")
        return self._stand_ins.setdefault(hashed, _FORMS.get(kind, kind + "{}").format(len(self._stand_ins) + 1))
