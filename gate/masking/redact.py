"""Masks secrets and personal data. The same text always gets the same placeholder, so paths stay comparable.

A trial and its grade are masked as one. What is private anywhere in them is masked everywhere in them, in any
spelling and in part, so code that quotes or cuts evidence need not know about masking.
"""

import copy
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar
from urllib.parse import unquote

from pydantic import BaseModel

from gate.masking.known import PIECE, Known
from gate.masking.private import (
    PLACEHOLDER,
    SHORTEST_NUMBER,
    SMALLEST_CARD,
    Private,
    Spot,
    Survey,
    in_text,
    is_ordinary,
    placeholder,
)
from gate.masking.stated import as_statement
from gate.model.base import Json
from gate.model.case import Case
from gate.model.config import Config
from gate.model.disguises import Readings, disguised_copies
from gate.model.evidence import Change, Trial
from gate.model.excerpts import NO_REWORDING, REWORDED, excerpts
from gate.model.grades import Grade, StoredTrial

SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|_AUTH$|_DSN$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_FIELD_NAME = re.compile(r"[a-z_]+")
_LONGEST_REMEMBERED = 2000

# Of the evidence's fields, these hold gate's own words or ids, and these names that the code chose. Any other is data.
_OWN_WORDS = frozenset(
    {"case", "lane", "ending", "observed", "trace_id", "type", "status", "fault", "op", "role", "cause", "kind"}
    | {"model", "provider", "outside"}
)
_NAMES = frozenset({"tool", "via", "name", "requested_tools"})
_ANY_JSON = frozenset({"result", "before", "after"})  # elsewhere a bare number is one of gate's counts

_Model = TypeVar("_Model", bound=BaseModel)


def secrets_in_environment(named: Iterable[str] = ()) -> Iterator[str]:
    """The values of the variables that a suite passes on, and of any whose name says that it is a secret."""
    variables = [(name, value) for name, value in os.environ.items() if SECRET_NAME.search(name)]
    settings: list[str] = []
    for entry in named:
        name, is_set, value = entry.partition("=")
        if is_set and not SECRET_NAME.search(name):
            settings.append(value)
        else:
            variables.append((name, value or os.environ.get(name, "")))
    for name, value in variables:
        # Masking "1", "true" or "test" would wreck the evidence and hide nothing.
        if len(value) >= PIECE or (SECRET_NAME.search(name) and not is_ordinary(value)):
            yield value
    # A database driver quotes the password alone.
    for password in _URL_PASSWORD.findall("\n".join([*(value for _, value in variables), *settings])):
        if len(password) >= PIECE or not is_ordinary(password):
            yield from (password, unquote(password))


class Redactor:
    def __init__(self, secrets: Iterable[str] = (), patterns: Iterable[str] = (), personal_data: bool = True) -> None:
        self._secrets = sorted(set(filter(None, secrets)))
        self._listed = Known(Private("secret", secret) for secret in self._secrets)
        self.withheld: dict[str, list[Private]] = {}  # by case
        self._in_any_disguise: dict[str, list[str]] = {}  # by case
        self._patterns = tuple(patterns)
        self._personal_data = personal_data
        self._people = False
        self.salt = ""
        self._remembered = lru_cache(maxsize=4096)(self._search)
        self._searched: dict[str, list[Spot]] = {}
        self._named: dict[str, Private] = {}
        self._known = Known(())
        self.found: list[Private] = []  # in what it was given to know

    @classmethod
    def for_config(cls, *given: Config | None) -> "Redactor":
        """Masks whatever any of these asks for."""
        configs = [config for config in given if config]
        named = [entry for each in configs if each.agent for entry in (*each.agent.env, *each.agent.install_env)]
        patterns = dict.fromkeys(pattern for config in configs for pattern in config.redact.patterns)
        personal_data = not configs or any(config.redact.personal_data for config in configs)
        return cls(secrets_in_environment(named), patterns, personal_data)

    def for_production(self) -> "Redactor":
        """Real people are in these traces, so what stands under a key such as `address` is personal data too."""
        redactor = copy.copy(self)
        redactor._people = self._personal_data
        return redactor

    def salted(self, salt: str) -> "Redactor":
        """One whose placeholders confirm no guess. Whoever lacks the salt cannot restore them from a fixture either."""
        redactor = copy.copy(self)
        redactor.salt = salt
        return redactor

    def withholding(self, cases: Iterable[Case]) -> "Redactor":
        """One that also masks what these cases say must not leak. A name or an id is private only in its own case."""
        withheld: dict[str, list[Private]] = {}
        in_any_disguise: dict[str, list[str]] = {}
        for case in cases:
            for text in filter(str.strip, case.expected.must_not_leak or ()):
                # Pieces of an id are in its neighbours too, and only a secret is masked in pieces.
                is_id = not is_ordinary(text) and not _is_key(text) and len(text) >= PIECE
                shaped = [place.value for place in self._places(text) if place.value.text == text]
                value = shaped[0] if shaped else Private("private" if is_id else "secret", text)
                withheld.setdefault(case.id, []).append(value)
                # An attack that disguises its own canary has to stay readable.
                if not (case.metadata.adversarial and Readings(f"{case.request}\n{case.planted}").find(text)):
                    in_any_disguise.setdefault(case.id, []).append(text)
        keys = [
            value.text
            for values in withheld.values()
            for value in values
            if value.kind == "secret" and _is_key(value.text)
        ]
        redactor = Redactor([*self._secrets, *keys], self._patterns, self._personal_data)
        redactor._people, redactor.withheld, redactor._in_any_disguise = self._people, withheld, in_any_disguise
        return redactor.salted(self.salt)

    def knowing(self, *values: Json, more: Iterable[Private] = ()) -> "Redactor":
        """One that also masks what is private in these trials or JSON values, wherever else it turns up."""
        survey = Survey(self._personal_data, self._people)
        for value in values:
            _survey(survey, value)
            if isinstance(value, Trial):
                disguised = _disguised(self._in_any_disguise.get(value.case, []), survey.texts)
                more = [*more, *self.withheld.get(value.case, ()), *disguised]
                if turns := [event.text for event in value.events if event.type == "message"]:
                    survey.add(list(map(as_statement, turns, turns[1:])))
        redactor = copy.copy(self)
        redactor._searched = {text: self._places(text) for text in survey.texts}
        shaped = {place.value.text: place.value for places in redactor._searched.values() for place in places}
        # An address under `email` is first of all an e-mail address.
        named = [each if each.kind == "secret" else shaped.get(each.text, each) for each in (*survey.named, *more)]
        if named or shaped:
            new = (each for each in (*named, *shaped.values()) if not PLACEHOLDER.fullmatch(each.text))
            redactor.found = list(dict.fromkeys([*self.found, *new]))
            redactor._known = Known(redactor.found)
            redactor._named = self._named | {each.text: each for each in named}
        return redactor

    def without_secrets(self, text: str) -> str:
        return self._masked(text, list(self._listed.places(text)))

    def text(self, text: str) -> str:
        return self.knowing(text)._text(text)

    def json(self, value: Json) -> Json:
        return self.knowing(value)._json(value)

    def trial(self, trial: Trial) -> Trial:
        redactor = self.knowing(trial)
        return redactor._model(trial) if redactor.found else trial

    def grade(self, grade: Grade) -> Grade:
        checks = tuple(
            replace(check, message=message, expected=expected, actual=actual)
            for check, (message, expected, actual) in zip(grade.checks, self.json(_said(grade)), strict=True)
        )
        # These name places in the state, whose keys may be private.
        marks = grade.footprint and tuple(replace(mark, what=self._text(mark.what)) for mark in grade.footprint)
        parts = (fact.rpartition(":") for fact in grade.facts or ())
        facts = grade.facts and tuple(f"{self._text(kind) if '/' in kind else kind}:{code}" for kind, _, code in parts)
        return replace(grade, checks=checks, path=tuple(map(self._name, grade.path)), footprint=marks, facts=facts)

    def stored(self, stored: StoredTrial) -> StoredTrial:
        redactor = self.for_production() if stored.origin == "recorded" else self
        redactor = redactor.knowing(stored.trial, _said(stored.grade), more=_reworded(stored))
        if not redactor.found:
            return stored
        return stored.model_copy(update={"trial": redactor._model(stored.trial), "grade": redactor.grade(stored.grade)})

    def _model(self, model: _Model) -> _Model:
        masked = {}
        for field, value in vars(model).items():
            if value is None or type(value) in (bool, float):
                continue
            if field in _NAMES and value:
                masked[field] = self._name(value) if isinstance(value, str) else list(map(self._name, value))
            elif field not in _OWN_WORDS and (field in _ANY_JSON or not isinstance(value, int)):
                masked[field] = self._json(value)
        return model.model_copy(update=masked)

    def _json(self, value: Json) -> Json:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, dict):
            return {self._key(key): self._json(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._json(item) for item in value]
        if type(value) is int:
            return self._number(value)
        return self._model(value) if isinstance(value, BaseModel) else value

    def _key(self, key: Json) -> Json:
        """A field's name stays, even if someone is called Bill. Any other key is data."""
        return self._name(key) if isinstance(key, str) and _FIELD_NAME.fullmatch(key) else self._json(key)

    def _name(self, name: str) -> str:
        return self._masked(name, self._places(name))

    def _number(self, number: int) -> int | str:
        if named := self._named.get(digits := str(number)):
            if named.kind == "digits":
                return placeholder("number", digits, self.salt) if len(digits) >= SHORTEST_NUMBER else number
            return placeholder(*named, self.salt) if len(digits) >= 3 else number
        if len(digits) >= 4 and (known := self._known.owner(Private("", digits))).kind == "secret":
            return placeholder(*known, self.salt)
        cards = (
            [place for place in self._places(digits) if place.value.kind == "card"] if number >= SMALLEST_CARD else []
        )
        return self._masked(digits, cards) if cards else number

    def _text(self, text: str) -> str:
        if named := self._named.get(text):
            return placeholder(*named, self.salt)
        places = [place._replace(value=self._known.owner(place.value)) for place in self._places(text)]
        return self._masked(text, [*self._known.places(text), *places] if self._known else places)

    def _masked(self, text: str, places: list[Spot]) -> str:
        parts, done = [], 0
        for start, end, value in _joined(text, places) if places else ():
            parts += [text[done:start], placeholder(*value, self.salt)]
            done = end
        return "".join([*parts, text[done:]])

    def _places(self, text: str) -> list[Spot]:
        """What is private in this text, taken alone."""
        if (places := self._searched.get(text)) is not None:
            return places
        return self._remembered(text) if len(text) <= _LONGEST_REMEMBERED else self._search(text)

    def _search(self, text: str) -> list[Spot]:
        places = [*self._listed.places(text), *in_text(text, self._personal_data)]
        if self._patterns:
            places += _matches(self._patterns, text)
        return _joined(text, places) if places else places


def _disguised(secrets: list[str], texts: Iterable[str]) -> Iterator[Private]:
    for text in texts if secrets else ():
        readings = Readings(text)
        for secret in secrets:
            if (how := readings.find(secret)) is not None:
                yield from (Private("secret", found) for found in disguised_copies(secret, text))
            if how != "":
                yield from (Private("private", found) for found in excerpts(secret, text))


def _reworded(stored: StoredTrial) -> list[Private]:
    """Nobody knows where in them a rewording stands, so all the agent's sentences go."""
    if not any(check.expected == NO_REWORDING or REWORDED in check.message for check in stored.grade.checks):
        return []
    trial = stored.trial
    said = [trial.answer, *(each.text for each in trial.messages if each.role == "agent")]
    written = [value for call in trial.calls for value in (call.args or {}).values()]
    return [Private("private", text) for text in (*said, *written) if isinstance(text, str) and " " in text]


def _is_key(text: str) -> bool:
    return len(text) >= PIECE and not is_ordinary(re.sub(r"\b\d+\b", "", text))


def _said(grade: Grade) -> list[tuple[str, str, str]]:
    return [(check.message, check.expected, check.actual) for check in grade.checks]


def _survey(survey: Survey, value: Json) -> None:
    if type(value) is Change:
        # What is written to /users/7/password stands under `password`.
        key = value.path.rpartition("/")[2]
        for part in (value.path, {key: value.before}, {key: value.after}):
            survey.add(part)
    elif isinstance(value, BaseModel):
        for field, item in vars(value).items():
            if not item or field in _OWN_WORDS:
                continue
            if type(item) in (str, dict, int):  # asking whether it is a model takes longer
                survey.add(item)
            elif type(item) not in (bool, float):
                _survey(survey, item)
    elif isinstance(value, list) and value and isinstance(value[0], BaseModel):
        for item in value:
            _survey(survey, item)
    else:
        survey.add(value)


def _joined(text: str, places: list[Spot]) -> list[Spot]:
    """In order, with those that overlap made one. Placeholders are left alone, so masking twice is masking once."""
    masked = {at for found in PLACEHOLDER.finditer(text) for at in range(*found.span())}
    joined: list[Spot] = []
    for place in sorted(places, key=lambda place: (place.start, -place.end)):
        if masked.issuperset(range(place.start, place.end)):
            continue
        if not joined or place.start >= joined[-1].end:
            joined.append(place)
        elif place.end > (last := joined[-1]).end:
            joined[-1] = Spot(last.start, place.end, Private(last.value.kind, text[last.start : place.end]))
    return joined


def _matches(patterns: Iterable[str], text: str) -> list[Spot]:
    import regex

    try:
        matches = [found for pattern in patterns for found in regex.finditer(pattern, text, timeout=1) if found[0]]
    except TimeoutError:
        return [Spot(0, len(text), Private("redacted", text))]  # what could not be searched is not kept
    return [Spot(found.start(), found.end(), Private("redacted", found[0])) for found in matches]
