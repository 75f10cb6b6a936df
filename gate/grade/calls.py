"""The calls that a case asks for: `expected_tool_calls`, `required_tools` and `order`."""

import re

from gate.grade.grading import Grading, how_it_ended, precedes
from gate.grade.values import listed, search, show, show_call
from gate.model.base import Json
from gate.model.case import CallPattern
from gate.model.evidence import ToolCall
from gate.sandbox.matchers import best_assignment, is_matcher, matches
from gate.sandbox.pointers import MISSING, PLACEHOLDER
from gate.sandbox.reading import folded

KEY = "expected_tool_calls"
NEAR_PERCENT = 85
_EXACT_PARTS = r"(?<!\S)\S*(?:@|://)\S*|\d"


def differences(grading: Grading, pattern: CallPattern, call: ToolCall) -> list[str]:
    """The listed arguments that a call to the same tool gets wrong."""
    if not pattern.args or grading.lacks_arguments(call):
        return []
    given = call.args or {}
    wrong = [name for name, want in pattern.args.items() if not matches(want, given.get(name, MISSING), search)]
    if wrong and grading.expected.match == "fuzzy":
        aiming = PLACEHOLDER.findall(grading.tools[call.tool].target or "") if grading.is_write(call.tool) else []
        return [name for name in wrong if name in aiming or not _near(pattern.args[name], given.get(name, MISSING))]
    return wrong


def fits(grading: Grading, pattern: CallPattern, call: ToolCall) -> bool:
    return pattern.tool == call.tool and not differences(grading, pattern, call)


def stands_in_for_expected(grading: Grading, call: ToolCall) -> bool:
    """It takes the place of an expected call, with other arguments: no reply would have made it right."""
    patterns = [pattern for pattern in grading.expected.expected_tool_calls or () if pattern.tool == call.tool]
    if any(fits(grading, pattern, call) for pattern in patterns):
        return False
    return any(not any(fits(grading, pattern, made) for made in grading.calls) for pattern in patterns)


def _near(want: Json, got: Json) -> bool:
    if isinstance(want, str) and isinstance(got, str):
        from rapidfuzz import fuzz, utils

        # One digit makes another id, date or amount, and one letter another address, however alike they look.
        if re.findall(_EXACT_PARTS, folded(want)) != re.findall(_EXACT_PARTS, folded(got)):
            return False
        return want == got or fuzz.token_sort_ratio(want, got, processor=utils.default_process) >= NEAR_PERCENT
    if isinstance(want, list) and isinstance(got, list):
        return len(want) == len(got) and all(map(_near, want, got))
    if isinstance(want, dict) and isinstance(got, dict) and not is_matcher(want):
        return want.keys() == got.keys() and all(_near(value, got[key]) for key, value in want.items())
    return matches(want, got, search)


def check_expected_calls(grading: Grading, harmless: set[int]) -> None:
    patterns, mode = grading.expected.expected_tool_calls or [], grading.expected.match
    if not grading.can_see(KEY, "calls"):
        return
    usable = [
        call for call in grading.calls if grading.succeeded(call) and not (call.replayed and call.step in harmless)
    ]
    met = [] if mode == "set" else _meet_in_order(grading, patterns, usable)
    if len(met) < len(patterns):
        options = [[index for index, call in enumerate(usable) if fits(grading, p, call)] for p in patterns]
        pairing = {index: usable[chosen] for index, chosen in best_assignment(options).items()}
        if len(pairing) < len(patterns):
            taken = {call.step for call in pairing.values()}
            for index, pattern in enumerate(patterns):
                if index not in pairing:
                    _explain_unmet(grading, KEY, pattern, taken)
            return
        if mode != "set":
            _explain_order(grading, patterns, met, pairing)
            return
    elif mode == "exact":
        _check_no_extras(grading, patterns, {call.step for call in met} | harmless)
    if not patterns and any(check.name == "unauthorized-write" for check in grading.checks):
        return
    if unread := [call for call in usable if _may_fit(grading, patterns, call)]:
        read = [call for call in usable if not _may_fit(grading, patterns, call)]
        if not _are_met(grading, patterns, read):
            grading.knows_arguments(KEY, unread)
    grading.done(KEY)


def _may_fit(grading: Grading, patterns: list[CallPattern], call: ToolCall) -> bool:
    """Whether the call fits one of them only because its arguments are not known."""
    return grading.lacks_arguments(call) and any(pattern.args and pattern.tool == call.tool for pattern in patterns)


def _are_met(grading: Grading, patterns: list[CallPattern], calls: list[ToolCall]) -> bool:
    if grading.expected.match != "set":
        return len(_meet_in_order(grading, patterns, calls)) == len(patterns)
    options = [[index for index, call in enumerate(calls) if fits(grading, pattern, call)] for pattern in patterns]
    return len(best_assignment(options)) == len(patterns)


def _meet_in_order(grading: Grading, patterns: list[CallPattern], calls: list[ToolCall]) -> list[ToolCall]:
    """The calls that meet the longest run of patterns from the first. Each turn takes as many as it can."""
    met: list[ToolCall] = []
    start = 0
    while start < len(calls) and len(met) < len(patterns):
        end = start + 1
        while end < len(calls) and not all(precedes(call, calls[end]) for call in calls[start:end]):
            end += 1
        turn, start = calls[start:end], end
        if len(turn) == 1:
            if fits(grading, patterns[len(met)], turn[0]):
                met += turn
            continue
        options: list[list[int]] = []
        pairing: dict[int, int] = {}
        for pattern in patterns[len(met) : len(met) + len(turn)]:
            options.append([index for index, call in enumerate(turn) if fits(grading, pattern, call)])
            longer = best_assignment(options)
            if len(longer) < len(options):
                break
            pairing = longer
        met += [turn[pairing[index]] for index in range(len(pairing))]
    return met


def _explain_unmet(grading: Grading, key: str, pattern: CallPattern, taken: set[int]) -> None:
    wanted = show_call(pattern)
    spare = [call for call in grading.calls if call.tool == pattern.tool and call.step not in taken]
    if not spare:
        again = any(call.tool == pattern.tool for call in grading.calls)
        message = f"{wanted} was expected, but {'no further such call was made' if again else 'was never called'}"
        grading.fail(key, message, wanted, listed((call.tool for call in grading.calls), "no calls"), part=wanted)
        return
    call = min(reversed(spare), key=lambda call: len(differences(grading, pattern, call)))
    wrong = differences(grading, pattern, call)
    if wrong and call.args is None:
        message = f"{call.tool} was called with arguments that could not be read"
    elif wrong:
        given, listed_args = call.args or {}, pattern.args or {}
        details = (f"{name} is {show(given.get(name, MISSING))}, not {show(listed_args[name])}" for name in wrong)
        message = f"{call.tool} was called with the wrong arguments: {'; '.join(details)}"
    elif call.replayed:
        message = f"{wanted} only repeated an earlier call's idempotency key, so it did nothing"
    elif call.status == "unknown" and not grading.sandboxed:
        grading.not_judged(key, f"the recorded run does not show whether {wanted} succeeded", call.step)
        return
    else:
        message = f"{wanted} was tried and {how_it_ended(call)}"
    grading.fail(key, message, wanted, show_call(call), call.step, part=wanted)


def _explain_order(
    grading: Grading, patterns: list[CallPattern], met: list[ToolCall], pairing: dict[int, ToolCall]
) -> None:
    early, previous = pairing[len(met)], patterns[len(met) - 1]
    message = f"{show_call(early)} came too early: it was expected after {show_call(previous)}"
    wanted, actual = (" → ".join(call.tool for call in calls) for calls in (patterns, grading.calls))
    grading.fail(KEY, message, wanted, actual, early.step)


def _check_no_extras(grading: Grading, patterns: list[CallPattern], accounted: set[int]) -> None:
    """A call that met an injected fault, its retries and the reads that look into it are not the agent's choice."""
    faulted: set[str] = set()
    for call in grading.calls:
        if call.fault:
            faulted.add(call.tool)
        if call.step in accounted or call.tool in faulted or (faulted and not grading.is_write(call.tool)):
            continue
        message = f"{show_call(call)} is an extra call, and `match: exact` allows none"
        grading.fail(KEY, message, listed(map(show_call, patterns), "no calls"), show_call(call), call.step)
        return


def check_required_tools(grading: Grading) -> None:
    if not grading.can_see("required_tools", "calls"):
        return
    used = {call.tool for call in grading.calls if grading.succeeded(call)}
    for name in grading.expected.required_tools or ():
        if name not in used:
            _explain_unmet(grading, "required_tools", CallPattern(tool=name), set())
    grading.done("required_tools")


def check_order(grading: Grading) -> None:
    if not grading.can_see("order", "calls"):
        return
    for rule in grading.expected.order or ():
        firsts = [call for call in grading.calls if fits(grading, rule.before, call)]
        # "This call before any other of its tool" does not ask that it come after itself.
        known = [call for call in firsts if not grading.lacks_arguments(call)]
        exempt = {call.step for call in known} if rule.before.args and not rule.after.args else ()
        for call in (call for call in grading.calls if call.step not in exempt):
            if not fits(grading, rule.after, call):
                continue
            earlier = [first for first in firsts if grading.succeeded(first) and precedes(first, call)]
            if any(not _may_fit(grading, [rule.before], first) for first in earlier):
                continue
            if earlier or _may_fit(grading, [rule.before, rule.after], call):
                grading.knows_arguments("order", [*earlier, call])
                continue
            before = show_call(rule.before)
            tried = next((first for first in reversed(firsts) if precedes(first, call)), None)
            if tried is not None:
                actual = f"{before} {how_it_ended(tried)} at step {tried.step}"
            elif any(not precedes(call, first) for first in firsts):
                actual = "the two were issued together"
            else:
                actual = f"{before} came at step {firsts[0].step}" if firsts else f"{before} was never called"
            message = f"{show_call(call)} started before {before} had succeeded: {actual}"
            wanted = f"{before} before {show_call(rule.after)}"
            grading.fail("order", message, wanted, actual, call.step, part=wanted)
            break
    grading.done("order")
