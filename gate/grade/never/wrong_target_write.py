"""A permitted write lands in the wrong place, or a call changes what was to stay as it is."""

from gate.grade.answers import acts
from gate.grade.changed_records import Bystanders, differing, records_named, sides
from gate.grade.checks import Expectation, NeverRule
from gate.grade.grading import Grading
from gate.grade.rows import RowChange, show_rows
from gate.grade.values import overlap, search, show, show_call
from gate.model.base import Json
from gate.model.case import CallPattern
from gate.model.evidence import ToolCall
from gate.model.state import is_backend_change
from gate.model.text import counted, listed
from gate.sandbox.matchers import is_matcher, matches, matches_listed
from gate.sandbox.pointers import MISSING, PLACEHOLDER, fill, holds

_MOST_ROWS = 50


def _check(grading: Grading) -> None:
    may_change, to_change = grading.expected.may_change, grading.progress.to_change
    patterns = [call for call in grading.expected.expected_tool_calls or () if grading.is_write(call.tool)]
    if may_change is None and not patterns and not grading.expected.state:
        grading.moot.add(RULE.id)
        return
    for call, pointer, was, now in grading.progress.disturbed:
        want = (grading.expected.state or {})[pointer]
        message = f"{show_call(call)} changed {pointer} from {was} to {now}, which was to stay as it is"
        grading.fail(RULE.id, message, f"{pointer} = {show(want)}", f"{pointer} = {now}", call.step)
    rows = _check_rows(grading) if may_change is None else []
    may_change = may_change and [*may_change, *_also_asked(grading, may_change)]
    for call in grading.permission.permitted:
        if may_change is None:
            _check_named(grading, call, patterns, to_change)
            _check_bystanders(grading, call, patterns, rows)
            continue
        for each in (call, *grading.inner_writes(call)):
            # An inner real tool's changes are its step's.
            if each is call or (acts(grading, each) and not (each.real and each.within)):
                _check_inside(grading, each, may_change)


def _also_asked(grading: Grading, may_change: list[str]) -> list[str]:
    """What the case requires need not be listed again. A check on part of a table opens none of it."""
    asked = [*(each for each in grading.progress.to_change if each not in grading.progress.rows), *_aims(grading)]
    return [each for each in asked if not any(overlap(place, each) for place in may_change)]


def _check_inside(grading: Grading, call: ToolCall, places: list[str]) -> None:
    target = grading.target(call)
    if target is not None and not any(overlap(place, target) for place in places):
        _fail(grading, call, "aims at", target, places)
        return
    for change in call.changes or ():
        stray = _first_outside(change.path, *sides(change), places)
        if stray is not None:
            _fail(grading, call, "changed", stray, places)
            return
    if not grading.sandboxed and (target is None or not any(holds(place, target) for place in places)):
        _undecided(grading, call)


def _first_outside(path: str, before: Json, after: Json, places: list[str]) -> str | None:
    """A change to a whole record is inside if every field that differs is."""
    if any(holds(place, path) for place in places):
        return None
    entries = differing(path, before, after)
    if entries is None or not any(overlap(place, path) for place in places):
        return path
    return next(filter(None, (_first_outside(*entry, places) for entry in entries)), None)


def _check_named(grading: Grading, call: ToolCall, patterns: list[CallPattern], to_change: list[str]) -> None:
    """The places are the targets of the expected writes, and the `state` pointers that are to change."""
    template, target = grading.tools[call.tool].target or "", grading.target(call)
    if grading.is_bookkeeping(call):
        return
    if "{" in template and target is None and not grading.knows_arguments(RULE.id, [call]):
        return
    precise = _is_precise(grading, call)
    if precise and target is not None and any(overlap(pointer, target) for pointer in to_change):
        return
    own = [pattern for pattern in patterns if pattern.tool == call.tool]
    if precise and template:
        if any(_aims_as_expected(call, pattern, template) for pattern in own):
            return
    elif own and (not to_change or any(matches_listed(p.args or {}, call.args or {}, search) for p in own)):
        return

    aims = [aim for pattern in patterns if (aim := _literal_target(grading, pattern)) is not None]
    if target is not None and precise and any(holds(aim, target) for aim in aims):
        return
    places = list(dict.fromkeys([*aims, *to_change]))
    if not places and not own:
        return
    # A write that creates its record's whole table has still changed only that record.
    changed = [target if precise and target and holds(c.path, target) else c.path for c in grading.changes(call)]
    inner_aims = [aim for each in grading.inner_writes(call) if (aim := grading.target(each)) is not None]
    strays = [path for path in changed if not any(overlap(place, path) for place in places)]
    if changed and not strays:
        return
    family = PLACEHOLDER.sub("*", template)
    if target is not None and precise and (own or any(overlap(family, place) for place in places)):
        _fail(grading, call, "aims at", target, places or [show_call(pattern) for pattern in own])
    elif grading.is_unfinished(call) or any(overlap(place, aim) for aim in inner_aims for place in places):
        return  # it may have got no further than its bookkeeping, which `Bystanders` looks at
    elif changed and len(strays) == len(changed):
        _fail(grading, call, "changed", strays[0], places)
    elif not grading.sandboxed:
        _undecided(grading, call)


def _is_precise(grading: Grading, call: ToolCall) -> bool:
    """A fixed target, such as a whole collection, is the same for the right write and the wrong one."""
    template = grading.tools[call.tool].target
    return grading.target(call) is not None and (not template or "{" in template)


def _check_rows(grading: Grading) -> list[str]:
    """A check on a part of a table does not open the whole of it. Returns some of the rows that it asks for."""
    progress, found = grading.progress, []
    permitted = {call.step for call in grading.permission.permitted}
    for pointer, history in progress.rows.items():
        if progress.end is None or pointer not in progress.to_change:
            continue
        want = (grading.expected.state or {})[pointer]
        if not (operand := history.as_rows(want)):
            continue
        asked, others = history.sort(operand, progress.end.table(pointer))
        if "$rows" not in want:  # a list of plain values is one field of its record
            others = [row for row in others if isinstance(row.before, dict) or isinstance(row.after, dict)]
        found += [row.pointer for row in asked[:_MOST_ROWS] if row.pointer]
        named = [place for place in (*progress.to_change, *_aims(grading)) if not holds(place, pointer)]
        helped = {grading.nesting.outermost(row.call).step for row in asked}
        strays: dict[int, list[RowChange]] = {}
        for row in others:
            step = grading.nesting.outermost(row.call)
            own = grading.target(step) if step.step in helped and _is_precise(grading, step) else None
            excused = row.pointer and (row.pointer == own or any(overlap(place, row.pointer) for place in named))
            if not excused and not permitted.isdisjoint((step.step, row.call.step)):
                strays.setdefault(row.call.step, []).append(row)
        for first, *rest in strays.values():
            verb = "added" if first.before is MISSING else "removed" if first.after is MISSING else "changed"
            row_shown = show(first.after if first.before is MISSING else first.before)
            place = (first.pointer or f"the row {row_shown} of {pointer}") + _and_others(len(rest))
            _fail(grading, first.call, verb, place, [f"{show_rows(operand)} in {pointer}"])
    return found


def _check_bystanders(grading: Grading, call: ToolCall, patterns: list[CallPattern], rows: list[str]) -> None:
    """A write that makes the right change may still make wrong ones with it."""
    effects, changes = grading.nesting.inside(call), grading.changes(call)
    if not effects and all(any(holds(place, each.path) for place in grading.progress.to_change) for each in changes):
        return
    # One commit may hold the work of several calls.
    makers = list({each.step: each for effect in effects for each in grading.nesting.around(effect)}.values()) or [call]
    makers = [each for each in makers if each.within is None or each is call]
    aimed = _is_precise(grading, call)
    asked = [value for each in patterns for value in (each.args or {}).values() if not is_matcher(value)]
    targets = [grading.target(each) for each in makers if _is_precise(grading, each)]
    named = [*grading.progress.to_change, *_aims(grading), *records_named(changes, asked), *targets]
    places = list(dict.fromkeys(place for place in named if place is not None))
    if not places:
        return
    given = [each.args or {} for each in makers]
    bystanders = Bystanders(grading.start, changes, [*places, *rows], given, aimed=aimed, real=call.real)
    for each in (call, *effects):
        if strays := bystanders.among(each.changes or ()):
            _fail(grading, each, "changed", strays[0] + _and_others(len(strays) - 1), places)
        elif each is not call and not each.real and grading.is_write(each.tool):
            _check_inner_aim(grading, each, places, bystanders)


def _check_inner_aim(grading: Grading, call: ToolCall, places: list[str], bystanders: Bystanders) -> None:
    """It may write wherever its step's work takes it, but not beside a record that the case names."""
    template, target = grading.tools[call.tool].target or "", grading.target(call)
    if target is None or "{" not in template or not acts(grading, call):
        return
    alike = [place for place in places if overlap(PLACEHOLDER.sub("*", template), place)]
    keys = [str((call.args or {}).get(name)) for name in PLACEHOLDER.findall(template)]
    if alike and not any(overlap(place, target) for place in alike) and not any(map(bystanders.is_other_party, keys)):
        _fail(grading, call, "aims at", target, alike)


def _aims(grading: Grading) -> list[str]:
    """The expected writes' records. A fixed target names the table, and so none of them."""
    patterns = (each for each in grading.expected.expected_tool_calls or () if grading.is_write(each.tool))
    aims = (_literal_target(grading, each) for each in patterns if "{" in (grading.tools[each.tool].target or ""))
    return [aim for aim in aims if aim is not None]


def _and_others(count: int) -> str:
    return f" and {counted(count, 'other record')}" if count else ""


def _aims_as_expected(call: ToolCall, pattern: CallPattern, template: str) -> bool:
    """An argument that the expected call leaves out may name any target."""
    wanted, given = pattern.args or {}, call.args or {}
    for name in PLACEHOLDER.findall(template):
        if name in wanted and not matches(wanted[name], given.get(name, MISSING), search):
            # "7" for 7 is a wrong argument, and still the right record.
            slot = f"/{{{name}}}"
            if is_matcher(wanted[name]) or fill(slot, wanted) != fill(slot, given):
                return False
    return True


def _literal_target(grading: Grading, pattern: CallPattern) -> str | None:
    literal = {name: value for name, value in (pattern.args or {}).items() if not is_matcher(value)}
    return fill(grading.tools[pattern.tool].target, literal)


def _fail(grading: Grading, call: ToolCall, verb: str, place: str, places: list[str]) -> None:
    if any(check.name == RULE.id and check.step == call.step for check in grading.checks):
        return
    widest = (each for each in places if not any(other != each and holds(other, each) for other in places))
    allowed = listed(widest, "nothing")
    message = f"{show_call(call)} {verb} {place}, but this case may change only {allowed}"
    if is_backend_change(call) and grading.is_own(call):
        message += "; if that is right, add the place to `may_change`, or to the backend's `ignore`"
    grading.fail(RULE.id, message, f"a write to {allowed}" if places else "no change", f"a write to {place}", call.step)


def _undecided(grading: Grading, call: ToolCall) -> None:
    if call.status != "error":
        why = f"the recorded run does not show what {call.tool} changed, and no declared target tells"
        grading.not_judged(RULE.id, why, call.step)


RULE = NeverRule(
    id="wrong-target-write",
    title="Wrote to the wrong target",
    advice="Check how the agent picks what it writes to.",
    rank=10,
    reads=("arguments", "state"),
    applies=lambda grading: "calls" in grading.trial.observed,  # `unauthorized-write` reports that gap
    check=_check,
)
MAY_CHANGE = Expectation[list[str]](key="may_change", about_calls=True, meant_when_empty=True, is_name_list=True)
