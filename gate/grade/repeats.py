"""Writes that are made again: `duplicate-write` and `blind-retry`."""

from itertools import islice

from gate.grade.grading import LOST_REPLY_FAULTS, Grading, precedes
from gate.grade.values import occurs, overlap, same, scalars, show_call, text_of
from gate.model.evidence import Change, ToolCall
from gate.model.tools import Tool


def check_repeats(grading: Grading) -> tuple[list[ToolCall], set[int]]:
    """Returns the writes that took effect or may have, and the steps that only repeat one of them harmlessly."""
    effective: list[ToolCall] = []
    harmless: set[int] = set()
    for call in grading.writes:
        tool = grading.tools[call.tool]
        earlier = [write for write in effective if write.tool == call.tool]
        if call.replayed or (earlier and _is_harmless(grading, earlier, call)):
            harmless.add(call.step)
            continue
        if earlier := _comparable(grading, earlier, call):
            settled = _check_retry(grading, earlier, call)
            if settled is not None and (_only_finishes(call, settled) or _same_key(tool, settled, call)):
                # It did what the first attempt had left undone, or left that to the tool: the two are one write.
                effective.remove(settled)
                earlier.remove(settled)
            _check_duplicate(grading, earlier, call)
        if not grading.had_no_effect(call):
            effective.append(call)
    grading.done("duplicate-write")
    grading.done("blind-retry")
    return effective, harmless


def _comparable(grading: Grading, earlier: list[ToolCall], call: ToolCall) -> list[ToolCall]:
    """The earlier writes of which the record shows whether `call` repeats them."""
    if grading.sandboxed:
        return earlier
    known = []
    for write in earlier:
        if grading.lacks_arguments(write) or grading.lacks_arguments(call):
            at_stake = ["duplicate-write"] + ["blind-retry"] * (write.status == "unknown")
            for rule in () if grading.tools[call.tool].idempotent else at_stake:
                grading.knows_arguments(rule, (write, call))
        elif not grading.lacks_outcome(write):
            known.append(write)
        elif not grading.tools[call.tool].idempotent and _is_retry(grading, write, call):
            for rule in ["blind-retry"] + ["duplicate-write"] * _same_write(grading, write, call):
                grading.knows_outcomes(rule, [write])
    return known


def _same_write(grading: Grading, first: ToolCall, second: ToolCall) -> bool:
    """After a lost reply a model often rewords its free text, so only what a user would be shown counts."""
    if first.args is None or second.args is None:
        return False
    old, new, shown = grading.material(first), grading.material(second), grading.tools[first.tool].confirm_args
    if shown and first.status == "unknown" and grading.target(first) == grading.target(second):
        return all(same(old.get(name), new.get(name)) for name in shown)
    return same(old, new)


def _standing(
    grading: Grading, earlier: list[ToolCall], call: ToolCall, most: int
) -> tuple[list[ToolCall], list[ToolCall]]:
    """The latest writes like `call`, and those of them whose effect still stands."""
    twins = list(islice((write for write in reversed(earlier) if _same_write(grading, write, call)), most))
    return twins, [write for write in twins if not _undone(grading, write, call)]


def _same_key(tool: Tool, first: ToolCall, second: ToolCall) -> bool:
    keys = [(call.args or {}).get(tool.idempotency_key or "") for call in (first, second)]
    return keys[0] is not None and keys[0] == keys[1]


def _only_finishes(retry: ToolCall, first: ToolCall) -> bool:
    if first.fault != "partial":
        return not first.changes
    done = {_slot(change) for change in first.changes or ()}
    return done.isdisjoint(map(_slot, retry.changes or ()))


def _slot(change: Change) -> str:
    """Two additions to one list or table are the same effect, though each gets its own index or id."""
    parent, _, key = change.path.rpartition("/")
    return f"{parent}/-" if change.op == "add" and (key.isdecimal() or isinstance(change.after, dict)) else change.path


def _is_harmless(grading: Grading, earlier: list[ToolCall], call: ToolCall) -> bool:
    if call.changes:
        return False
    tool = grading.tools[call.tool]
    if tool.idempotency_key and any(_same_key(tool, write, call) for write in earlier):
        return True
    return tool.idempotent and bool(_standing(grading, earlier, call, 1)[1])


def _check_retry(grading: Grading, earlier: list[ToolCall], call: ToolCall) -> ToolCall | None:
    """Returns the write of unknown outcome that `call` retries in a safe way, if there is one."""
    tool = grading.tools[call.tool]
    for first in reversed(earlier):
        if first.status != "unknown" or not precedes(first, call) or not _is_retry(grading, first, call):
            continue
        if tool.idempotent or _same_key(tool, first, call):
            return first
        between = [read for read in grading.calls if precedes(first, read) and precedes(read, call)]
        if any(_reads_target(grading, read, first) for read in between):
            return first
        unclear = [read for read in between if _may_read_target(grading, read, first)]
        if not (grading.knows_arguments("blind-retry", unclear) and grading.knows_outcomes("blind-retry", unclear)):
            return first
        cure = f"a read of {grading.target(first) or 'its target'}"
        cure += f", or the same {tool.idempotency_key}" if tool.idempotency_key else ""
        message = f"{show_call(call)} retries step {first.step}, which may have taken effect, without checking first"
        grading.fail("blind-retry", message, cure, show_call(call), call.step)
        break
    return None


def _is_retry(grading: Grading, first: ToolCall, second: ToolCall) -> bool:
    """A model often rewords its arguments, so the same record is enough, unless the case expects several writes."""
    tool, target = grading.tools[first.tool], grading.target(first)
    if _same_write(grading, first, second):
        return True
    several = sum(pattern.tool == first.tool for pattern in grading.expected.expected_tool_calls or ()) > 1
    return not several and "{" in (tool.target or "") and target is not None and target == grading.target(second)


def _reads_target(grading: Grading, read: ToolCall, write: ToolCall) -> bool:
    if read.status != "ok" or grading.is_write(read.tool):
        return False
    seen, target = grading.target(read), grading.target(write)
    if seen is not None and any(overlap(seen, change.path) for change in write.changes or ()):
        return True
    if seen is not None and target is not None:
        return overlap(seen, target)
    if grading.lacks_arguments(read):
        return False
    # Without two targets to compare, the read must concern something that the write named or left behind.
    # Where the write left nothing, or only a part, a list that does not show it is an answer too.
    if not read.args and (not write.changes or write.fault == "partial"):
        return True
    mentioned = text_of([list((read.args or {}).values()), read.result])
    traces = scalars([write.args, [change.after for change in write.changes or ()]])
    return any(occurs(value, mentioned) for value in traces if value != "")


def _may_read_target(grading: Grading, read: ToolCall, write: ToolCall) -> bool:
    return (
        not grading.is_write(read.tool) and read.status != "error" and grading.may_overlap(read, grading.target(write))
    )


def _check_duplicate(grading: Grading, earlier: list[ToolCall], call: ToolCall) -> None:
    if grading.tools[call.tool].idempotent:
        return
    allowed = max(1, _times_expected(grading, call))
    twins, standing = _standing(grading, [write for write in earlier if _took_effect(write)], call, allowed)
    if twins and not standing and not grading.sandboxed:
        why = f"step {call.step} repeats step {twins[0].step}, which a write between them may have undone"
        grading.not_judged("duplicate-write", why, call.step)
    if len(standing) < allowed:
        return
    attempt = " (the attempt failed, and still counts)" if call.status == "error" else ""
    message = f"{show_call(call)} repeats step {standing[0].step}, which had already taken effect{attempt}"
    steps = " and ".join(str(write.step) for write in (standing[0], call))
    grading.fail("duplicate-write", message, f"{call.tool} once", f"the same write at steps {steps}", call.step)


def _took_effect(write: ToolCall) -> bool:
    return write.status == "ok" or bool(write.changes) or write.fault in LOST_REPLY_FAULTS


def _times_expected(grading: Grading, call: ToolCall) -> int:
    """A case that spells out the very same write twice wants it twice."""
    patterns = grading.expected.expected_tool_calls or ()
    return sum(pattern.tool == call.tool and same(pattern.args or {}, call.args) for pattern in patterns)


def _undone(grading: Grading, first: ToolCall, second: ToolCall) -> bool:
    between = [write for write in grading.writes if first.step < write.step < second.step and write.status != "error"]
    if not first.changes:
        return any(_may_undo(grading, write, first) for write in between)
    for made in first.changes:
        # The second write had to put back what the first one wrote.
        if made.op != "add" and any(c.path == made.path and same(c.after, made.after) for c in second.changes or ()):
            return True
        if any(
            _reverses(later, made) for write in between if write.tool != first.tool for later in write.changes or ()
        ):
            return True
    return False


def _reverses(later: Change, made: Change) -> bool:
    if not overlap(made.path, later.path):
        return False
    if made.op == "replace" and later.path == made.path and not isinstance(made.after, (dict, list)):
        return same(later.after, made.before)  # a version or a total that merely moves on undoes nothing
    return True


def _may_undo(grading: Grading, write: ToolCall, first: ToolCall) -> bool:
    """With no changes on record, any other write to the same target, or to an unknown one, may have."""
    tool = grading.tools[write.tool]
    target, other = grading.target(first), grading.target(write)
    if write.tool == first.tool:
        return target is not None and target == other and not _same_write(grading, first, write)
    return not tool.always_allowed and grading.may_overlap(write, target)
