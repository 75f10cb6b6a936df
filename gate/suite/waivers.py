"""Reads a file of waivers. A faulty entry waives nothing, and stops nothing."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from gate.model.base import Json
from gate.model.problems import GateError
from gate.model.waivers import Waiver
from gate.suite.documents import read_document, rows_of
from gate.suite.names import show, snake, suggest
from gate.suite.validation import settings_of

REQUIRED_KEYS = ("finding", "reason", "approved_by", "expires")
OPTIONAL_KEYS = ("approved_at", "commit")
# Only spellings with one reading: 01/02/2027 has two.
_DAY_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y")


def load_waivers(file: Path) -> list[Waiver]:
    """No file means no waivers. Raises GateError only where the file as a whole cannot be read."""
    if not os.path.exists(file):
        return []
    document = read_document(file)
    if isinstance(document.data, list):
        rows = rows_of(document)
    else:
        keys = list(settings_of(document))
        if unknown := [key for index, key in enumerate(keys) if snake(key) != "waivers" or index]:
            cure = "Keep one key, `waivers`, with a list of entries under it."
            raise GateError(*(document.problem([key], f"Unknown key `{key}`.", cure) for key in unknown))
        rows = rows_of(document, keys[0]) if keys else []
    return [_waiver(row.data, f"{file.name}:{row.line or 1}") for row in rows]


def _waiver(entry: Json, source: str) -> Waiver:
    if not isinstance(entry, dict):
        defect = f"it is {show(entry)}, not a mapping of {', '.join(REQUIRED_KEYS)}"
        return Waiver(finding="", reason="", approved_by="", expires=None, source=source, defect=defect)
    known = REQUIRED_KEYS + OPTIONAL_KEYS
    text = {snake(key): str(value).strip() for key, value in entry.items() if type(value) in (str, int)}
    defects = [f"it has the unknown key `{key}` ({suggest(key, known)})" for key in entry if snake(key) not in known]
    defects += [f"`{key}` is missing, empty or not text" for key in REQUIRED_KEYS if not text.get(key)]
    if len(set(map(snake, entry))) < len(entry):
        defects.append("it has a key twice, in two spellings")
    expires, approved_at = _moment(text.get("expires", "")), _moment(text.get("approved_at", ""))
    for key, moment in (("expires", expires), ("approved_at", approved_at)):
        if text.get(key) and moment is None:
            defects.append(f"`{key}` is {show(text[key])}, which is not a date written as YYYY-MM-DD")
    return Waiver(
        finding=text.get("finding", ""),
        reason=text.get("reason", ""),
        approved_by=text.get("approved_by", "").removeprefix("@"),
        expires=expires and expires.date(),
        approved_at=approved_at,
        commit=text.get("commit"),
        source=source,
        defect="; ".join(defects) or None,
    )


def _moment(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    for spelling in _DAY_FORMATS if text else ():
        with suppress(ValueError):
            return datetime.strptime(text.replace(",", ""), spelling).replace(tzinfo=UTC)
    return None
