"""Keeps users' and agents' text inert where it is shown."""

import json
import re
from collections.abc import Mapping

from gate.sandbox.shortening import shorten as shorten

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_WORKFLOW_COMMAND = re.compile(r"^(\s*:)(?=:)|(##)(?=\[)", re.MULTILINE)


def visible(text: str) -> str:
    """Spells out control characters, apart from tab and newline."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def printable(text: str) -> str:
    """For a terminal or a CI log, whose runner would obey `::command` and `##[command]`."""
    return _WORKFLOW_COMMAND.sub(lambda found: found[0] + "\\", visible(text))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def argument_words(args: Mapping[str, object]) -> list[str]:
    """A call's arguments, as findings, reports and replays all write them."""
    return [f"{name}={as_json(value)}" for name, value in args.items()]
