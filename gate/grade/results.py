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
_KEY = re.compile(r"(^|_)(id|ID)$|[a-z]Id$")


def real_calls(grading: Grading) -> Iterator[tuple[str, ToolCall]]:
    """Each that worked, with a name that is equal for the same call after the same writes."""
    written: list[str] = []
    calls = grading.calls if any(call.real for call in grading.calls) else ()
    for call in islice(filter(grading.is_own, calls), _MOST_CALLS):
        is_write = grading.is_write(call.tool)
        asked = key_of(call.tool, call.args) if is_write else repr((call.tool, sorted((call.args or {}).items())))
        if call.real and call.status == "ok" and not call.fault:
            yield digest(*written, asked)[:6], call
        if is_write:
            written.append(f"{asked} {call.status}")


def outcomes(grading: Grading) -> Iterator[str]:
    """Each field is a kind of its own, so one may be added, dropped or renamed."""
    for place, call in real_calls(grading):
        is_write, tool = grading.is_write(call.tool), call.tool
        fields, has_rows = _fields(call, is_write)
        for name, values in islice(fields.items(), _MOST_FIELDS):
            for kind, value in _facts(values):
                what = f"gets another {kind} {_where(name, tool)} than the baseline does"
                yield fact_of(f"{tool}{OF_TOOL}{what}{OF_CALL}{place}", value)
        kept = {f"gets no rows {_where(name, tool)}": rows for name, rows in has_rows.items()}
        for name, is_kept in _texts_kept(grading, call) if is_write else ():
            kept[f"has {tool} neither store nor send its `{name}`"] = is_kept
        for what, is_kept in islice(kept.items(), _MOST_FIELDS):
            yield f"{tool}{OF_TOOL}{what}{OF_CALL}{place}:{KEPT if is_kept else LOST}"


def _where(name: str, tool: str) -> str:
    return f"at /{name} of what {tool} returns" if name else f"from {tool}"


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


def _texts_kept(grading: Grading, call: ToolCall) -> Iterator[tuple[str, bool]]:
    """Whether most words of each free text are anywhere in what the call wrote, which may have tidied it."""
    texts = {name: _words([value]) for name, value in (call.args or {}).items() if is_text(value)}
    if texts and not grading.had_no_effect(call):
        written = [change.after for change in grading.changes(call)] + [e.args for e in grading.inner_writes(call)]
        left = _words(scalars(written))
        yield from ((name, 2 * len(words & left) > len(words)) for name, words in texts.items())


def _words(values: Iterable[Json]) -> set[str]:
    return {word for value in values for word in re.findall(r"[^\W_]+", str(value).lower())}


def _fields(call: ToolCall, is_write: bool) -> tuple[dict[str, list[Json]], dict[str, bool]]:
    """Its values, and whether its lists have rows. Not what a write only echoes, nor its new keys."""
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
        elif not (value is None or value in given or STAMP.search(f"/{name}") or (is_write and _KEY.search(name))):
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
