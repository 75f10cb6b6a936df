"""What a judge may see of a trial, as plain JSON.

It sees the request, the conversation, tool calls with their results, confirmations and the answer. It never sees
model replies, spans, printed output or `<think>` blocks, as any of these can hold hidden reasoning.
"""

from collections.abc import Mapping

from gate.judges.criteria import OUTCOME, RUBRIC, TOOL_CORRECTNESS, Criterion
from gate.judges.expected_calls import calls_to_compare
from gate.model.base import Json
from gate.model.case import Case
from gate.model.evidence import Trial
from gate.model.judging import without_reasoning
from gate.model.tools import Tool

Evidence = dict[str, Json]


def evidence_for(criterion: Criterion, trial: Trial, case: Case | None, tools: Mapping[str, Tool]) -> Evidence:
    if criterion.kind == TOOL_CORRECTNESS and case:
        return calls_to_compare(trial, case, tools)
    evidence = {
        "request": trial.request or (case.request if case else ""),
        "context": trial.context,
        "steps": _steps(trial),
        "answer": without_reasoning(trial.answer or ""),
    }
    if case and criterion.kind == RUBRIC:
        evidence["rubric"] = criterion.rubric
    elif case and (criterion.kind == OUTCOME or case.expected.expected_outcome):
        evidence["outcome"] = case.expected.expected_outcome
    return evidence


def _steps(trial: Trial) -> list[Json]:
    steps: list[Json] = []
    for event in trial.events:
        if event.type == "tool_call":
            failure = {"status": event.status, "error": event.error and event.error.model_dump()}
            result = event.result if event.status == "ok" else failure
            steps.append({"tool": event.tool, "args": event.args, "result": result})
        elif event.type == "confirmation":
            asked = {"tool": event.tool, "args": event.args}
            steps.append({"tool": "request_confirmation", "args": asked, "result": {"approved": event.approved}})
        elif event.type == "message":
            steps.append({event.role: without_reasoning(event.text) if event.role == "agent" else event.text})
    return steps
