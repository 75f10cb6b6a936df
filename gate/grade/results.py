"""What real tools return and keep. The same call on the same data should give the same, however it is laid out."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf

from gate.grade.footprint import is_text
from gate.grade.grading import Grading
from gate.grade.observations import GENERATED_KEY, STAMP, TIME, key_of
from gate.grade.prose import facts_in
from gate.grade.values import scalars
from gate.model.base import Json, digest
from gate.model.evidence import ToolCall, Trial
from gate.model.grades import KEPT, LOST, OF_CALL, OF_TOOL, fact_of

_MOST_CALLS, _MOST_FIELDS, _MOST_VALUES, _LONGEST = 10, 30, 2_000, 2_000
_NAME = re.compile(r"[A-Za-z_]+")
_WORDING = re.compile(r"(?i)errors?|warnings?|message|msg|details?|reason")
_CODE = re.compile(r"(?=.*[A-Z])[A-Z\d-]{5,40}|(?=.*\d)(?=.*[a-z])[a-z\d_-]{8,40}")
_KEY = re.compile(r"(^|_)(id|ID)$|[a-z]Id$")


def real_calls(grading: Grading) -> Iterator[tuple[str, ToolCall]]:
    """Each that worked, with a name that is equal for the same call after the same writes."""
    written: list[str] = []
    calls = grading.calls if any(call.real for call in grading.calls) else ()
    for call in islice(filter(grading.is_own, calls), _MOST_CALLS):
        is_write = grading.is_write(call.tool)
        # A default is the code's doing, so another one makes no other call.
        chosen = {name: value for name, value in (call.args or {}).items() if name not in (call.defaulted or ())}
        asked = key_of(call.tool, chosen) if is_write else repr((call.tool, sorted(chosen.items())))
        if call.real and call.status == "ok" and not call.fault:
            yield digest(*written, asked)[:6], call
        if is_write:
            written.append(f"{asked} {call.status}")


def outcomes(grading: Grading) -> Iterator[str]:
    """Each field is a kind of its own, so one may be added, dropped or renamed."""
    for place, call in real_calls(grading):
        is_write, tool = grading.is_write(call.tool), call.tool
        fields, has_rows = _fields(call, is_write)
        compared = {
            f"gets another {{}} {_where(name, tool)}": values
            for name, values in fields.items()
            if not (is_write and _KEY.search(name))  # a new key depends on the rows before it
        }
        for what, values in islice((compared | _values_asked(grading, call)).items(), _MOST_FIELDS):
            for kind, value in _facts(values):
                field = f"{what.replace('{}', kind, 1)} than the baseline does"
                yield fact_of(f"{tool}{OF_TOOL}{field}{OF_CALL}{place}", value)
        kept = {f"gets no rows {_where(name, tool)}": rows for name, rows in has_rows.items()}
        if is_write and not grading.had_no_effect(call):
            kept.update(_left_behind(grading, call, fields))
        for what, is_kept in islice(kept.items(), _MOST_FIELDS):
            yield f"{tool}{OF_TOOL}{what}{OF_CALL}{place}:{KEPT if is_kept else LOST}"


def _where(name: str, tool: str) -> str:
    return f"at /{name} of what {tool} returns" if name else f"from {tool}"


def _values_asked(grading: Grading, call: ToolCall) -> dict[str, list[Json]]:
    """Of the routes that it reads, whose fixed reply hides a wrong filter or unit. A retry is no other value."""
    asked: defaultdict[str, set[str | float]] = defaultdict(set)
    for each in grading.nesting.inside(call):
        if each.request and not grading.is_write(each.tool):
            for name, value in ((each.args or {}) | (each.dropped or {})).items():
                shown = name if _NAME.fullmatch(name) else "*"
                asked[f"has {call.tool} ask {each.tool} with another {{}} for `{shown}`"].update(scalars(value))
    return {what: list(values) for what, values in asked.items()}


def replies(trial: Trial) -> tuple[str, ...]:
    bodies = (each.reply.get("body") or each.reply.get("events") for each in trial.metered_calls)
    return tuple([digest(repr(body))[:8] for body in bodies])


def replies_before(grading: Grading) -> dict[str, int]:
    """Those that came while the call ran count too, since a tool may itself ask a model."""
    asked = grading.trial.metered_calls
    return {
        place: (call.told_in or len(asked))
        if call.outside
        else sum((each.started_s or 0) <= (call.ended_s or inf) for each in asked)
        for place, call in (real_calls(grading) if asked else ())
    }


def _left_behind(grading: Grading, call: ToolCall, returned: dict[str, list[Json]]) -> Iterator[tuple[str, bool]]:
    """Whether what a write stored or sent has the free texts that it was given, and the ids that it gives back."""
    texts = {name: _words([value]) for name, value in (call.args or {}).items() if is_text(value)}
    ids = {
        name: _words(values)
        for name, values in returned.items()
        if _KEY.search(name) or all(isinstance(each, str) and _CODE.fullmatch(each) for each in values)
    }
    if texts or ids:
        stored = [[change.path, change.after] for change in grading.changes(call)]
        left = _words(scalars([stored, [[each.args, each.result] for each in grading.nesting.inside(call)]]))
        for name, words in texts.items():  # it may have tidied them
            yield f"has {call.tool} neither store nor send its `{name}`", 2 * len(words & left) > len(words)
        for name, words in ids.items():
            telling = {word for word in words if not word.isalpha()} or words  # and not its prefix
            yield f"gets an id {_where(name, call.tool)} that is stored nowhere", not telling.isdisjoint(left)


def _words(values: Iterable[Json]) -> set[str]:
    return {word for value in values for word in re.findall(r"[^\W_]+", str(value).lower())}


def _fields(call: ToolCall, is_write: bool) -> tuple[dict[str, list[Json]], dict[str, bool]]:
    """Its values, and whether its lists have rows. What a write only echoes is left out."""
    given = set(scalars(call.args)) if is_write else set()
    fields: defaultdict[str, list[Json]] = defaultdict(list)
    has_rows: dict[str, bool] = {}
    pending = [("", call.result)]
    for name, value in pending:
        if len(pending) > _MOST_VALUES:
            return {}, {}
        if isinstance(value, dict):
            pending += [(key if _NAME.fullmatch(key) else "*", each) for key, each in value.items()]
        elif isinstance(value, list):
            pending += [(name, each) for each in value]
            has_rows[name] = has_rows.get(name, False) or bool(value)
        elif not (value is None or value in given or STAMP.search(f"/{name}")):
            fields[name].append(value)
    for name in filter(_WORDING.fullmatch, [*fields, *has_rows]):
        fields.pop(name, None)
        has_rows.pop(name, None)
    return fields, has_rows


def _facts(values: list[Json]) -> Iterator[tuple[str, str | float]]:
    """Values count together, so that a missing or extra row shows. Of a text, each figure counts alone."""
    plain = []
    for text in (str(value)[:_LONGEST].lower() for value in values):
        if TIME.search(text) or GENERATED_KEY.search(text) or "/" in text:  # a path may be in the side's own folder
            continue
        if len(text.split()) > 1:
            yield from islice(facts_in(text), _MOST_FIELDS)
        else:
            figures = [each.value for each in facts_in(text)]
            plain.append(repr((text.startswith("-"), figures or re.sub(r"[\W_]", "", text))))
    if plain:
        yield "value", " ".join(sorted(plain))
