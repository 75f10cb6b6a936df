"""Lines a trial's calls up with a case's, for DeepEval's ToolCorrectnessMetric.

That metric compares whole arguments by equality, while a case lists only some and may use matchers. So an expected
call that an actual one meets, as the rules see it, takes that call's arguments. A failed call meets nothing.
"""

from collections.abc import Mapping

from gate.grade.calls import fits
from gate.grade.grading import Grading, precedes
from gate.model.base import Json
from gate.model.case import CallPattern, Case
from gate.model.evidence import ToolCall, Trial
from gate.model.tools import Tool
from gate.sandbox.matchers import best_assignment


def calls_to_compare(trial: Trial, case: Case, tools: Mapping[str, Tool]) -> dict[str, Json]:
    sheet = Grading(trial, case, tools, None)
    patterns, match = case.expected.expected_tool_calls, case.expected.match
    calls = [call for call in sheet.calls if sheet.succeeded(call) and not call.replayed]
    if patterns is None:
        patterns, match = [CallPattern(tool=name) for name in case.expected.required_tools or []], "set"
    if match == "exact" and any(call.fault for call in sheet.calls):
        match = "ordered"  # looking into an injected fault takes calls that no case can list
    if not patterns and match != "exact":
        calls = [call for call in calls if sheet.is_write(call.tool)]
    options = [[index for index, call in enumerate(calls) if fits(sheet, pattern, call)] for pattern in patterns]
    met = _earliest_in_order(options) or best_assignment(options)
    return {
        "match": match,
        "called": [{"tool": call.tool, "args": call.args} for call in _with_turns_sorted(calls, met)],
        "expected": [
            {"tool": pattern.tool, "args": calls[met[index]].args if index in met else {"$unmet": pattern.args}}
            for index, pattern in enumerate(patterns)
        ],
    }


def _earliest_in_order(options: list[list[int]]) -> dict[int, int] | None:
    met: dict[int, int] = {}
    for pattern, calls in enumerate(options):
        later = [call for call in calls if call > met.get(pattern - 1, -1)]
        if not later:
            return None
        met[pattern] = later[0]
    return met


def _with_turns_sorted(calls: list[ToolCall], met: dict[int, int]) -> list[ToolCall]:
    """Calls that were issued together have no order, so they take the case's."""
    rank = {call: pattern for pattern, call in met.items()}
    turns: list[list[int]] = []
    for index, call in enumerate(calls):
        if not turns or all(precedes(calls[earlier], call) for earlier in turns[-1]):
            turns.append([])
        turns[-1].append(index)
    return [calls[index] for turn in turns for index in sorted(turn, key=lambda index: rank.get(index, 0))]
