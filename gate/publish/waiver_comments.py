"""The grammar of `/gate waive FINDING@SHA reason`. Anyone can write a comment, so parsing takes linear time."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote

from gate.model.text import shorten

REASON_TO_FILL = "<reason>"
MOST_REASON = 500
MOST_FINDING = 2000

_COMMAND = re.compile(r" {0,3}/gate[ \t\xa0]+waive(?!\S)", re.IGNORECASE)
_ARGUMENTS = re.compile(r"(.+?)@([0-9a-fA-F]{7,40})(?!\S)(.*)")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")
_HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_NEEDS_QUOTING = re.compile(r"[^\w:*./=+,()\[\]-]")


class WaiverCommand(NamedTuple):
    finding: str
    commit: str | None
    reason: str
    defect: str | None = None


def waiver_line(finding: str, commit: str) -> str:
    """The line to copy. Whatever could end the id or notify someone is percent-encoded."""
    quoted = _NEEDS_QUOTING.sub(lambda found: quote(found[0], safe="", errors="replace"), finding)
    return f"/gate waive {quoted}@{commit} {REASON_TO_FILL}"


def parse_commands(body: str) -> list[WaiverCommand]:
    return [_parse(line[found.end() :].strip()) for line in _own_words(body) if (found := _COMMAND.match(line))]


def _own_words(body: str) -> Iterator[str]:
    """The lines that a reader sees as said, rather than shown in a block or hidden."""
    fence = ""
    for line in re.split(r"\r\n?|\n", _HIDDEN.sub(" ", body)):
        marks = _FENCE.match(line)
        if fence:
            if marks and marks[1].startswith(fence) and not line[marks.end() :].strip():
                fence = ""
        elif marks:
            fence = marks[1]
        else:
            yield line


def _parse(arguments: str) -> WaiverCommand:
    found = _ARGUMENTS.match(arguments)
    if found is None or len(found[1]) > MOST_FINDING:
        finding, *rest = arguments.split(maxsplit=1) or ["(nothing)"]
        defect = "It must read /gate waive FINDING@SHA reason, with at least 7 digits of the commit's id."
        return WaiverCommand(shorten(finding, 200), None, shorten("".join(rest), MOST_REASON), defect)
    reason = shorten(found[3].strip().removeprefix(REASON_TO_FILL).strip(), MOST_REASON)
    explained = any(character.isalnum() for character in reason)
    return WaiverCommand(unquote(found[1]), found[2].lower(), reason, None if explained else "It gives no reason.")
