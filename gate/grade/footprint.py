"""The marks that a trial's writes left where its case does not look, to be compared with the baseline's."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from gate.grade.changed_records import differing, sides
from gate.grade.grading import Grading
from gate.grade.observations import GENERATED_KEY, MOST_VALUES, STAMP, TIME, key_of, rules_on, unnamed
from gate.grade.permissions import is_exempt
from gate.grade.prose import UNFILLED, facts_in
from gate.grade.values import scalars
from gate.model.base import Json
from gate.model.evidence import ToolCall
from gate.model.grades import Observation, fact_of
from gate.sandbox.pointers import MISSING, escape, split

_MOST_COUNTED = 10  # rows added to one table, or calls of one tool
_VALUE = re.compile(r"(?=.*[\d@])\S{1,100}")
_LONGEST_TEXT = 2_000
_OWN_NAME = re.compile(r"[a-z_]+")


def footprint(grading: Grading) -> tuple[Observation, ...]:
    """A mark is known by its place, so another tool may leave it. Its alias outlasts a migration that renames that."""
    added: defaultdict[str, dict[object, tuple[ToolCall, Json]]] = defaultdict(dict)
    altered: dict[str, tuple[ToolCall, str]] = {}
    calls: defaultdict[str, dict[str, ToolCall]] = defaultdict(dict)
    for step in filter(grading.is_own, grading.writes):
        if is_exempt(grading.tools[step.tool], grading.expected) or grading.had_no_effect(step):
            continue
        for call in (step, *grading.inner_writes(step)):
            if not (call.changes or call.real or call.replayed or grading.had_no_effect(call)):
                calls[call.tool].setdefault(repr(grading.material(call)), call)
        for change in grading.changes(step):
            for path, before, after in _cells(change.path, *sides(change)):
                if rules_on(grading, path):
                    continue
                entry = _new_entry(grading, path) or (path if before is MISSING else None)
                if entry is None:
                    altered[path] = step, unnamed(grading, step, path, before) if step.real else ""
                elif entry == path and before is MISSING:
                    rows = added[entry.rpartition("/")[0]]
                    rows[len(rows) if entry.endswith("/-") else entry] = step, after
    return (*_additions(added), *_alterations(altered), *_calls(grading, calls))


def free_arguments(grading: Grading) -> Iterator[str]:
    """What its writes were given where no check looks: amounts, ids, flags and choices, but no free text."""
    made: dict[str, str] = {}  # the keys that its tools made up, which each side may spell its own way
    for call in filter(grading.is_own, grading.writes):
        tool = grading.tools[call.tool]
        if is_exempt(tool, grading.expected) or grading.had_no_effect(call):
            continue
        patterns = [each for each in grading.expected.expected_tool_calls or () if each.tool == call.tool]
        listed = {name for each in patterns for name in each.args or ()}
        cells = [cell for change in grading.changes(call) for cell in _cells(change.path, *sides(change))]
        checked = [value for path, _, after in cells if rules_on(grading, path) for value in scalars(after)]
        for name, given in grading.material(call).items():
            choices = list(scalars((tool.parameters or {}).get("properties", {}).get(name)))
            for value in () if name in listed else [given] if isinstance(given, bool) else scalars(given):
                is_value = not isinstance(value, str) or value in choices or _VALUE.fullmatch(value)
                if is_value and (isinstance(value, bool) or value not in checked):
                    is_made = isinstance(value, str) and value in made
                    yield fact_of(
                        f"`{name}` for {call.tool}", made[str(value)] if is_made else key_of(_spelt_alike(value))
                    )
        for path, before, _ in cells:
            if before is MISSING and (key := path.rpartition("/")[2]) not in scalars(call.args):
                made.setdefault(key, key_of("made", len(made)))


def free_values(grading: Grading) -> Iterator[str]:
    """What real tools' own code stores where no check looks, and the figures in the texts that it stores or sends."""
    for call in _real_writes(grading):
        given = list(scalars(call.args))
        for place, value in islice(_left_by(grading, call), MOST_VALUES):
            if not is_text(value):
                if not (TIME.search(str(value)) or GENERATED_KEY.search(str(value))):
                    yield fact_of(f"value {place}", key_of(value))
            elif value not in given:  # the model's own words
                facts = facts_in(str(value)[:_LONGEST_TEXT].lower())
                yield from (fact_of(f"{kind} {place}", each) for kind, each in facts)


def unfilled_texts(grading: Grading) -> Iterator[Observation]:
    for call in _real_writes(grading):
        for place, value in islice(_left_by(grading, call), MOST_VALUES):
            if isinstance(value, str) and UNFILLED.search(value) and value not in scalars(call.args):
                yield Observation(key_of("unfilled", place), f"has {call.tool} leave a placeholder unfilled", call.step)


def _real_writes(grading: Grading) -> Iterator[ToolCall]:
    for call in filter(grading.is_own, grading.writes):
        if call.real and not (is_exempt(grading.tools[call.tool], grading.expected) or grading.had_no_effect(call)):
            yield call


def _left_by(grading: Grading, call: ToolCall) -> Iterator[tuple[str, Json]]:
    for change in grading.changes(call):
        for path, _, after in _cells(change.path, *sides(change)):
            cells = (
                {f"{path}/{escape(key)}": each for key, each in after.items()}
                if isinstance(after, dict)
                else {path: after}
            )
            for cell, value in cells.items():
                is_serial = isinstance(value, int) and path.endswith(f"/{value}") and cell.endswith("/id")
                if value is not MISSING and not (is_serial or STAMP.search(cell) or rules_on(grading, cell)):
                    yield from ((f"at {_shown(cell)}", each) for each in list(scalars(value)) or [value])
    for sent in grading.inner_writes(call):  # what is not text has an observation of its own
        for name, value in (sent.args or {}).items():
            yield from ((f"in `{name}` for {sent.tool}", each) for each in scalars(value) if is_text(each))


def is_text(value: Json) -> bool:
    return isinstance(value, str) and len(value.split()) > 1


def _cells(path: str, before: Json, after: Json) -> Iterator[tuple[str, Json, Json]]:
    entries = None if before is MISSING or after is MISSING else differing(path, before, after)
    if entries is None:
        yield path, before, after
    for entry in entries or ():
        yield from _cells(*entry)


def _new_entry(grading: Grading, path: str) -> str | None:
    """The outermost place on the way there that the trial made itself."""
    entry = None
    while path and grading.start.sample(path) is MISSING:
        entry, path = path, path.rpartition("/")[0]
    return entry


def _additions(added: dict[str, dict[object, tuple[ToolCall, Json]]]) -> Iterator[Observation]:
    """They are counted, since a new entry's key may be generated or the model's own choice."""
    for table, rows in added.items():
        for number, (call, row) in zip(range(_MOST_COUNTED), rows.values(), strict=False):
            what = f"adds {'as many entries' if number else 'an entry'} to {_shown(table)} with {call.tool}"
            alias = key_of("adds", sorted(row), number) if call.real and isinstance(row, dict) else ""
            yield Observation(key_of("adds", _lasting(table), number), what, call.step, alias=alias)


def _alterations(altered: dict[str, tuple[ToolCall, str]]) -> Iterator[Observation]:
    alike = Counter(alias for _, alias in altered.values())
    if len(altered) > MOST_VALUES:
        altered = {_shown(path): (call, "") for path, (call, _) in altered.items()}
    for path, (call, alias) in altered.items():
        what = f"changes {_shown(path)} with {call.tool}"
        yield Observation(key_of(_lasting(path)), what, call.step, alias=alias and key_of(alias, alike[alias]))


def _calls(grading: Grading, calls: dict[str, dict[str, ToolCall]]) -> Iterator[Observation]:
    """Writes that leave no mark on the state, such as an e-mail that a route accepts."""
    for name, made in calls.items():
        address = grading.tools[name].http
        for number, call in zip(range(_MOST_COUNTED), made.values(), strict=False):
            what = f"calls {name}{' as often' if number else ''}"
            yield Observation(key_of(name, number), what, call.step, alias=key_of(address, number) if address else "")


def _spelt_alike(value: str | float) -> str | float:
    """A time counts by its day, since one instant has many spellings."""
    return re.sub(r"(?<=\d{4}-\d\d-\d\d)t.*", "", value.lower()) if isinstance(value, str) else value


def _lasting(path: str) -> str:
    return GENERATED_KEY.sub("*", path)


def _shown(path: str) -> str:
    """The names of tables and fields. Any other key is data."""
    return "".join(f"/{escape(key) if _OWN_NAME.fullmatch(key) else '*'}" for key in split(path)) or "the state"
