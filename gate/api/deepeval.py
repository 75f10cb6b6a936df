"""Gate's checks as a DeepEval metric. It calls no model, and leaves DeepEval's settings to your runner."""

from collections.abc import Collection, Mapping
from typing import Any

from deepeval.metrics import BaseMetric

from gate.api.trajectory import Tools, grade_trajectory
from gate.model.base import Json


class GateMetric(BaseMetric):  # type: ignore[misc]
    """Scores 1 if an `LLMTestCase`'s `tools_called` and `actual_output` pass, else 0.

    The test case's `expected_tools`, if it has any, are the `expected_tool_calls` unless `expected` lists its own.
    """

    def __init__(
        self, expected: Mapping[str, Json] | None = None, tools: Tools = None, accept_unjudged: Collection[str] = ()
    ) -> None:
        # DeepEval copies a metric through the attributes that are named as its parameters.
        self.expected = expected
        self.tools = tools
        self.accept_unjudged = accept_unjudged
        self.threshold = 1.0
        self.strict_mode = self.include_reason = True
        self.verbose_mode = False

    def measure(self, test_case: Any, *args: Any, **kwargs: Any) -> float:
        if test_case.tools_called is None:
            self.score, self.success = 0.0, False
            self.reason = "the test case has no `tools_called`; pass [] if the agent called nothing"
            return self.score
        expected = dict(self.expected or {})
        if test_case.expected_tools is not None and not expected.keys() & {"expected_tool_calls", "expectedToolCalls"}:
            wanted = test_case.expected_tools
            expected["expected_tool_calls"] = [{"tool": call.name, "args": call.input_parameters} for call in wanted]
        calls = [
            {"tool": call.name, "args": call.input_parameters or {}}
            | ({} if call.output is None else {"result": call.output})
            for call in test_case.tools_called
        ]
        result = grade_trajectory(
            calls,
            expected,
            tools=self.tools,
            request=test_case.input,
            answer=test_case.actual_output,
            accept_unjudged=self.accept_unjudged,
        )
        self.score, self.success, self.reason = float(result.passed), result.passed, result.reason
        return self.score

    async def a_measure(self, test_case: Any, *args: Any, **kwargs: Any) -> float:
        return self.measure(test_case)

    @property
    def __name__(self) -> str:
        return "Gate"
