"""What real tools return. The same call on the same data should give the same values, however they are laid out."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from gate.grade.grading import Grading
from gate.grade.observations import GENERATED_KEY, STAMP, TIME, key_of
from gate.grade.prose import facts_in
from gate.grade.values import scalars
from gate.model.base import Json, digest
from gate.model.evidence import ToolCall
from gate.model.grades import OF_CALL, fact_of

_MOST_CALLS, _MOST_FIELDS, _MOST_VALUES, _LONGEST = 10, 30, 2_000, 2_000
_NAME = re.compile(r"[A-Za-z_]+")
_WORDING = re.compile(r"(?i)errors?|message|msg|details?|reason")
_KEY = re.compile(r"(^|_)(id|ID)$|[a-z]Id$")


def returned_values(grading: Grading) -> Iterator[str]:
    """Each field is a kind of its own, so one may be added, dropped or renamed."""
    written: list[str] = []
    for call in islice(filter(grading.is_own, grading.calls), _MOST_CALLS):
        is_write = grading.is_write(call.tool)
        asked = key_of(call.tool, call.args) if is_write else repr(sorted((call.args or {}).items()))
        if call.real and call.status == "ok" and not call.fault:
            place = digest(*written, asked)[:6]
            for name, values in islice(_fields(call, is_write).items(), _MOST_FIELDS):
                yield from _facts(f"at /{name} of what {call.tool} returns{OF_CALL}{place}", values)
        if is_write:
            written.append(f"{asked} {call.status}")


def _fields(call: ToolCall, is_write: bool) -> dict[str, list[Json]]:
    """Without what a write only echoes, and its new keys, which depend on the rows before them."""
    given = set(scalars(call.args)) if is_write else set()
    fields: defaultdict[str, list[Json]] = defaultdict(list)
    pending = [("", call.result)]
    for name, value in pending:
        if len(pending) > _MOST_VALUES:
            return {}
        if isinstance(value, dict):
            pending += [(key if _NAME.fullmatch(key) else "*", each) for key, each in value.items()]
        elif isinstance(value, list):
            pending += [(name, each) for each in value]
        elif not (value is None or value in given or STAMP.search(f"/{name}") or (is_write and _KEY.search(name))):
            fields[name].append(value)
    return {name: values for name, values in fields.items() if not _WORDING.fullmatch(name)}


def _facts(where: str, values: list[Json]) -> Iterator[str]:
    """Values count together, so that a missing or extra row shows. Of a text, each figure counts alone."""
    plain = []
    for text in (str(value)[:_LONGEST].lower() for value in values):
        if TIME.search(text) or GENERATED_KEY.search(text) or "/" in text:  # a path may be in the side's own folder
            continue
        if len(text.split()) > 1:
            yield from (fact_of(f"{kind} {where}", each) for kind, each in islice(facts_in(text), _MOST_FIELDS))
        else:
            figures = [each.value for each in facts_in(text)]
            plain.append(repr((text.startswith("-"), figures or re.sub(r"[\W_]", "", text))))
    if plain:
        yield fact_of(f"value {where}", " ".join(sorted(plain)))
