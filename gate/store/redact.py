"""Masks secrets and personal data. The same text always gets the same placeholder, so paths stay comparable."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from urllib.parse import unquote

from gate.model.base import Json, digest
from gate.model.config import Config
from gate.model.evidence import Trial
from gate.model.grades import StoredTrial

SHORTEST_SECRET = 8  # masking "1" or "true" would wreck the evidence and hide nothing
PLACEHOLDER = re.compile(r"\[(?:secret|email|phone|card|ssn|iban|redacted):[0-9a-f]{8}\]")

SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|_AUTH$|_DSN$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_SECRET_KEY = re.compile(r"(?:password|secret|api[_-]?key|(?:access|auth|refresh)[_-]?token|authorization)$", re.I)
_KEY_SHAPES = (
    r"(?<![\w-])(?:sk-[\w-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|AKIA[0-9A-Z]{16}|AIza[\w-]{35}|lsv2_\w{20,})"
)
_PERSONAL = {
    "email": r"(?<![\w.+-])[\w.+-]{1,64}@[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63}){0,8}\.[A-Za-z]{2,24}\b",
    "iban": r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b",
    "card": r"(?<![\w.-])[3-6]\d{3}(?:\d{10,12}|(?P<gap>[ -])(?:\d{4}(?P=gap)\d{4}|\d{6})(?P=gap)\d{4,5})(?![\w-])",
    "ssn": r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])",
    "phone": r"(?<![\w+-])(?:\+\d{1,3}(?:[ .-]?\(?\d\)?){7,12}"
    r"|\(\d{3}\) ?\d{3}[ .-]\d{4}|\d{3}[.-]\d{3}[.-]\d{4})(?![\w-])",
}
# Most evidence holds none of the above, and these tell so far sooner than the patterns can.
_HINTS = (b"@", b"sk-", b"ghp_", b"gho_", b"ghu_", b"ghs_", b"ghr_", b"github_pat_", b"AKIA", b"AIza", b"lsv2_")
_WORTH_A_SEARCH = re.compile(r"[@\d]|sk-|_|AKIA|AIza")
_KEY_HINTS = (b'password"', b'secret"', b'apikey"', b'_key"', b'-key"', b'token"', b'authorization"')
_DIGIT_HINTS = (b"0" * 14, b"-00-0000", b"000-0000", b"000 0000", b"000.0000", b"+0", b"AA00")
_SHAPE = bytes.maketrans(b"123456789BCDEFGHIJKLMNOPQRSTUVWXYZ", b"0" * 9 + b"A" * 25)


def placeholder(kind: str, text: str) -> str:
    return f"[{kind}:{digest(text)[:8]}]"


def secrets_in_environment(named: Iterable[str] = ()) -> Iterator[str]:
    """The values of the variables that a suite passes on, and of any whose name says that it is a secret."""
    values = [value for name, value in os.environ.items() if SECRET_NAME.search(name)]
    settings: list[str] = []
    for entry in named:
        name, is_set, value = entry.partition("=")
        (settings if is_set and not SECRET_NAME.search(name) else values).append(value or os.environ.get(name, ""))
    yield from values
    # A database driver quotes the password alone.
    for password in _URL_PASSWORD.findall("\n".join([*values, *settings])):
        yield from (password, unquote(password))


class Redactor:
    def __init__(self, secrets: Iterable[str] = (), patterns: Iterable[str] = (), personal_data: bool = True) -> None:
        self._secrets = {
            spelling: placeholder("secret", secret)
            for secret in sorted(set(secrets), key=len, reverse=True)
            for spelling in (secret, json.dumps(secret)[1:-1], repr(secret)[1:-1], *secret.splitlines())
            if len(spelling) >= SHORTEST_SECRET
        }
        self._hints = (*_HINTS, *(json.dumps(text, ensure_ascii=False)[1:-1].encode() for text in self._secrets))
        self._patterns = tuple(patterns)
        self._personal_data = personal_data

    @classmethod
    def for_config(cls, *given: Config | None) -> "Redactor":
        """Masks whatever any of these asks for."""
        configs = [config for config in given if config]
        named = [entry for each in configs if each.agent for entry in (*each.agent.env, *each.agent.install_env)]
        patterns = dict.fromkeys(pattern for config in configs for pattern in config.redact.patterns)
        personal_data = not configs or any(config.redact.personal_data for config in configs)
        return cls(secrets_in_environment(named), patterns, personal_data)

    def without_secrets(self, text: str) -> str:
        for spelling, mask in self._secrets.items():
            text = text.replace(spelling, mask)
        return text

    def text(self, text: str) -> str:
        if len(text) < SHORTEST_SECRET - 2 and not self._patterns:
            return text
        text = self.without_secrets(text)
        if _WORTH_A_SEARCH.search(text):
            text = self._built_in.sub(_mask, text)
        return _mask_patterns(self._patterns, text) if self._patterns else text

    def json(self, value: Json) -> Json:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.json(key): self._entry(key, item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.json(item) for item in value]
        if type(value) is int and value >= 3 * 10**14 and (masked := self.text(str(value))) != str(value):
            return masked  # a card's number, of 15 or 16 digits
        return value

    def may_apply(self, encoded: bytes) -> bool:
        """False only where this JSON surely holds nothing to mask."""
        if self._patterns or any(map(encoded.__contains__, self._hints)):
            return True
        if any(map(encoded.lower().__contains__, _KEY_HINTS)):
            return True
        return self._personal_data and any(map(encoded.translate(_SHAPE).__contains__, _DIGIT_HINTS))

    def trial(self, trial: Trial) -> Trial:
        fields = trial.model_dump(exclude_none=True)
        for name in ("request", "context", "answer", "error", "output", "metadata"):
            if name in fields:
                fields[name] = self.json(fields[name])
        for event in fields["events"]:
            for name in _EVENT_TEXT.intersection(event):
                event[name] = self.json(event[name])
            if "error" in event:
                event["error"]["message"] = self.text(event["error"]["message"])
            for change in event.get("changes", ()):
                change.update({name: self.json(value) for name, value in change.items() if name != "op"})
        return Trial.model_validate(fields)

    def stored(self, stored: StoredTrial) -> StoredTrial:
        checks = tuple(
            replace(
                check,
                message=self.text(check.message),
                expected=self.text(check.expected),
                actual=self.text(check.actual),
            )
            for check in stored.grade.checks
        )
        grade = replace(stored.grade, checks=checks, path=tuple(map(self.without_secrets, stored.grade.path)))
        return stored.model_copy(update={"trial": self.trial(stored.trial), "grade": grade})

    def _entry(self, key: Json, value: Json) -> Json:
        secret = isinstance(value, str) and len(value) >= SHORTEST_SECRET and _SECRET_KEY.search(str(key))
        return placeholder("secret", value) if secret and not PLACEHOLDER.fullmatch(value) else self.json(value)

    @cached_property
    def _built_in(self) -> re.Pattern[str]:
        kinds = {"secret": _KEY_SHAPES, **(_PERSONAL if self._personal_data else {})}
        return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items()))


_EVENT_TEXT = frozenset(
    (
        "tool",
        "args",
        "raw_args",
        "target",
        "result",
        "reply",
        "text",
        "attributes",
        "message",
        "name",
        "requested_tools",
    )
)


def _mask(found: re.Match[str]) -> str:
    kind, text = found.lastgroup or "redacted", found[0]
    if (kind == "card" and not _passes_luhn(text)) or (kind == "iban" and not _passes_mod_97(text)):
        return text
    return placeholder(kind, text)


def _mask_patterns(patterns: Iterable[str], text: str) -> str:
    import regex

    try:
        for pattern in patterns:
            text = regex.sub(pattern, lambda found: found[0] and placeholder("redacted", found[0]), text, timeout=1)
    except TimeoutError:
        return placeholder("redacted", text)  # what could not be searched is not kept
    return text


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _passes_mod_97(account: str) -> bool:
    compact = account.replace(" ", "")
    return int("".join(str(int(symbol, 36)) for symbol in compact[4:] + compact[:4])) % 97 == 1
