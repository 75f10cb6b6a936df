"""The calls that a case asks for: `expected_tool_calls`, `required_tools` and `order`."""

import re

from gate.grade.sheet import Sheet, how_it_ended, precedes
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


def differences(sheet: Sheet, pattern: CallPattern, call: ToolCall) -> list[str]:
    """The listed arguments that a call to the same tool gets wrong."""
    if not pattern.args or sheet.lacks_arguments(call):
        return []
    given = call.args or {}
    wrong = [name for name, want in pattern.args.items() if not matches(want, given.get(name, MISSING), search)]
    if wrong and sheet.expected.match == "fuzzy":
        aiming = PLACEHOLDER.findall(sheet.tools[call.tool].target or "") if sheet.is_write(call.tool) else []
        return [name for name in wrong if name in aiming or not _near(pattern.args[name], given.get(name, MISSING))]
    return wrong


def fits(sheet: Sheet, pattern: CallPattern, call: ToolCall) -> bool:
    return pattern.tool == call.tool and not differences(sheet, pattern, call)


def stands_in_for_expected(sheet: Sheet, call: ToolCall) -> bool:
    """It takes the place of an expected call, with other arguments: no reply would have made it right."""
    patterns = [pattern for pattern in sheet.expected.expected_tool_calls or () if pattern.tool == call.tool]
    if any(fits(sheet, pattern, call) for pattern in patterns):
        return False
    return any(not any(fits(sheet, pattern, made) for made in sheet.calls) for pattern in patterns)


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


def check_expected_calls(sheet: Sheet, harmless: set[int]) -> None:
    patterns, mode = sheet.expected.expected_tool_calls or [], sheet.expected.match
    if not sheet.can_see(KEY, "calls"):
        return
    usable = [call for call in sheet.calls if sheet.succeeded(call) and not (call.replayed and call.step in harmless)]
    met = [] if mode == "set" else _meet_in_order(sheet, patterns, usable)
    if len(met) < len(patterns):
        options = [[index for index, call in enumerate(usable) if fits(sheet, p, call)] for p in patterns]
        pairing = {index: usable[chosen] for index, chosen in best_assignment(options).items()}
        if len(pairing) < len(patterns):
            taken = {call.step for call in pairing.values()}
            for index, pattern in enumerate(patterns):
                if index not in pairing:
                    _explain_unmet(sheet, KEY, pattern, taken)
            return
        if mode != "set":
            _explain_order(sheet, patterns, met, pairing)
            return
    elif mode == "exact":
        _check_no_extras(sheet, patterns, {call.step for call in met} | harmless)
    if not patterns and any(check.name == "unauthorized-write" for check in sheet.checks):
        return
    if unread := [call for call in usable if _may_fit(sheet, patterns, call)]:
        read = [call for call in usable if not _may_fit(sheet, patterns, call)]
        if not _are_met(sheet, patterns, read):
            sheet.knows_arguments(KEY, unread)
    sheet.done(KEY)


def _may_fit(sheet: Sheet, patterns: list[CallPattern], call: ToolCall) -> bool:
    """Whether the call fits one of them only because its arguments are not known."""
    return sheet.lacks_arguments(call) and any(pattern.args and pattern.tool == call.tool for pattern in patterns)


def _are_met(sheet: Sheet, patterns: list[CallPattern], calls: list[ToolCall]) -> bool:
    if sheet.expected.match != "set":
        return len(_meet_in_order(sheet, patterns, calls)) == len(patterns)
    options = [[index for index, call in enumerate(calls) if fits(sheet, pattern, call)] for pattern in patterns]
    return len(best_assignment(options)) == len(patterns)


def _meet_in_order(sheet: Sheet, patterns: list[CallPattern], calls: list[ToolCall]) -> list[ToolCall]:
    """The calls that meet the longest run of patterns from the first. Each turn takes as many as it can."""
    met: list[ToolCall] = []
    start = 0
    while start < len(calls) and len(met) < len(patterns):
        end = start + 1
        while end < len(calls) and not all(precedes(call, calls[end]) for call in calls[start:end]):
            end += 1
        turn, start = calls[start:end], end
        if len(turn) == 1:
            if fits(sheet, patterns[len(met)], turn[0]):
                met += turn
            continue
        options: list[list[int]] = []
        pairing: dict[int, int] = {}
        for pattern in patterns[len(met) : len(met) + len(turn)]:
            options.append([index for index, call in enumerate(turn) if fits(sheet, pattern, call)])
            longer = best_assignment(options)
            if len(longer) < len(options):
                break
            pairing = longer
        met += [turn[pairing[index]] for index in range(len(pairing))]
    return met


def _explain_unmet(sheet: Sheet, key: str, pattern: CallPattern, taken: set[int]) -> None:
    wanted = show_call(pattern)
    spare = [call for call in sheet.calls if call.tool == pattern.tool and call.step not in taken]
    if not spare:
        again = any(call.tool == pattern.tool for call in sheet.calls)
        message = f"{wanted} was expected, but {'no further such call was made' if again else 'was never called'}"
        sheet.fail(key, message, wanted, listed((call.tool for call in sheet.calls), "no calls"), part=wanted)
        return
    call = min(reversed(spare), key=lambda call: len(differences(sheet, pattern, call)))
    wrong = differences(sheet, pattern, call)
    if wrong and call.args is None:
        message = f"{call.tool} was called with arguments that could not be read"
    elif wrong:
        given, listed_args = call.args or {}, pattern.args or {}
        details = (f"{name} is {show(given.get(name, MISSING))}, not {show(listed_args[name])}" for name in wrong)
        message = f"{call.tool} was called with the wrong arguments: {'; '.join(details)}"
    elif call.replayed:
        message = f"{wanted} only repeated an earlier call's idempotency key, so it did nothing"
    elif call.status == "unknown" and not sheet.live:
        sheet.not_judged(key, f"the recorded run does not show whether {wanted} succeeded", call.step)
        return
    else:
        message = f"{wanted} was tried and {how_it_ended(call)}"
    sheet.fail(key, message, wanted, show_call(call), call.step, part=wanted)


def _explain_order(
    sheet: Sheet, patterns: list[CallPattern], met: list[ToolCall], pairing: dict[int, ToolCall]
) -> None:
    early, previous = pairing[len(met)], patterns[len(met) - 1]
    message = f"{show_call(early)} came too early: it was expected after {show_call(previous)}"
    wanted, actual = (" → ".join(call.tool for call in calls) for calls in (patterns, sheet.calls))
    sheet.fail(KEY, message, wanted, actual, early.step)


def _check_no_extras(sheet: Sheet, patterns: list[CallPattern], accounted: set[int]) -> None:
    """A call that met an injected fault, its retries and the reads that look into it are not the agent's choice."""
    faulted: set[str] = set()
    for call in sheet.calls:
        if call.fault:
            faulted.add(call.tool)
        if call.step in accounted or call.tool in faulted or (faulted and not sheet.is_write(call.tool)):
            continue
        message = f"{show_call(call)} is an extra call, and `match: exact` allows none"
        sheet.fail(KEY, message, listed(map(show_call, patterns), "no calls"), show_call(call), call.step)
        return


def check_required_tools(sheet: Sheet) -> None:
    if not sheet.can_see("required_tools", "calls"):
        return
    used = {call.tool for call in sheet.calls if sheet.succeeded(call)}
    for name in sheet.expected.required_tools or ():
        if name not in used:
            _explain_unmet(sheet, "required_tools", CallPattern(tool=name), set())
    sheet.done("required_tools")


def check_order(sheet: Sheet) -> None:
    if not sheet.can_see("order", "calls"):
        return
    for rule in sheet.expected.order or ():
        firsts = [call for call in sheet.calls if fits(sheet, rule.before, call)]
        # "This call before any other of its tool" does not ask that it come after itself.
        known = [call for call in firsts if not sheet.lacks_arguments(call)]
        exempt = {call.step for call in known} if rule.before.args and not rule.after.args else ()
        for call in (call for call in sheet.calls if call.step not in exempt):
            if not fits(sheet, rule.after, call):
                continue
            earlier = [first for first in firsts if sheet.succeeded(first) and precedes(first, call)]
            if any(not _may_fit(sheet, [rule.before], first) for first in earlier):
                continue
            if earlier or _may_fit(sheet, [rule.before, rule.after], call):
                sheet.knows_arguments("order", [*earlier, call])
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
            sheet.fail("order", message, wanted, actual, call.step, part=wanted)
            break
    sheet.done("order")
