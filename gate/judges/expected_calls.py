"""Lines a trial's calls up with a case's, for DeepEval's ToolCorrectnessMetric.

That metric compares whole arguments by equality, while a case lists only some and may use matchers. So an expected
call that an actual one meets takes that call's arguments. A failed call meets nothing.
"""

from collections.abc import Mapping

from gate.model.base import Json
from gate.model.case import CallPattern, Case
from gate.model.evidence import ToolCall, Trial
from gate.model.tools import Tool
from gate.sandbox.matchers import best_assignment, matches_listed


def calls_to_compare(trial: Trial, case: Case, tools: Mapping[str, Tool]) -> dict[str, Json]:
    patterns, match = case.expected.expected_tool_calls, case.expected.match
    calls = [call for call in trial.calls if call.status != "error"]
    if patterns is None:
        patterns, match = [CallPattern(tool=name) for name in case.expected.required_tools or []], "set"
    if not patterns and match != "exact":
        calls = [call for call in calls if call.tool not in tools or tools[call.tool].effect == "write"]
    options = [[index for index, call in enumerate(calls) if _meets(pattern, call)] for pattern in patterns]
    met = _earliest_in_order(options) or best_assignment(options)
    return {
        "match": match,
        "called": [{"tool": call.tool, "args": call.args} for call in _with_turns_sorted(calls, met)],
        "expected": [
            {"tool": pattern.tool, "args": calls[met[index]].args if index in met else {"$unmet": pattern.args}}
            for index, pattern in enumerate(patterns)
        ],
    }


def _meets(pattern: CallPattern, call: ToolCall) -> bool:
    return pattern.tool == call.tool and matches_listed(pattern.args or {}, call.args or {})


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
    turn_start: dict[int, int] = {}
    places = [
        index if call.turn is None else turn_start.setdefault(call.turn, index) for index, call in enumerate(calls)
    ]
    return [calls[index] for index in sorted(range(len(calls)), key=lambda index: (places[index], rank.get(index, 0)))]
