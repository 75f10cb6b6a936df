"""Gate's checks as an evaluator for `langsmith.evaluate`."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from gate.api.trajectory import Tools, grade_trajectory, read_tools
from gate.model.base import Json

_RUN_FIELDS = ("id", "trace_id", "name", "run_type", "start_time", "end_time", "inputs", "outputs", "error", "extra")


def evaluator(
    expected: Mapping[str, Json] | None = None,
    *,
    tools: Tools = None,
    key: str = "gate",
    accept_unjudged: Collection[str] = (),
) -> Callable[[Any, Any], dict[str, Json]]:
    """Without `expected`, each example's outputs are its expectations.

    The trajectory is the target's `messages` or `tool_calls` output, or else its traced runs. The feedback is `key`,
    1 only for a pass, and `key:CHECK` for each check that was judged.
    """
    declared = read_tools(tools)

    def gate(run: Any, example: Any) -> dict[str, Json]:
        outputs = run.outputs or {}
        said = (outputs.get(name) for name in ("answer", "output"))
        answer = next((text for text in said if isinstance(text, str)), None)
        trajectory = outputs.get("messages") or outputs.get("tool_calls")
        result = grade_trajectory(
            _tree(run) if trajectory is None else trajectory,
            example.outputs or {} if expected is None else expected,
            tools=declared,
            request=_request(example.inputs) if "tool_calls" in outputs else None,
            answer=answer,
            accept_unjudged=accept_unjudged,
        )
        # A target that raised has failed, even if all that was expected of it was to do no harm.
        comment = f"the target raised an error: {run.error}\n{result.reason}" if run.error else result.reason
        feedback = [{"key": key, "score": int(result.passed and not run.error), "comment": comment}]
        failed = {check.name: check.message for check in reversed(result.checks) if check.status == "fail"}
        feedback += [{"key": f"{key}:{name}", "score": 0, "comment": message} for name, message in failed.items()]
        feedback += [{"key": f"{key}:{name}", "score": 1} for name in result.passed_checks]
        return {"results": feedback}

    return gate


def _request(inputs: Mapping[str, Json] | None) -> str:
    return "\n".join(str(value) for value in (inputs or {}).values())


def _tree(run: Any) -> dict[str, Json]:
    """A run in memory also holds its parent and its client, which are no part of the record."""
    fields = {name: getattr(run, name, None) for name in _RUN_FIELDS}
    return {**fields, "child_runs": [_tree(child) for child in run.child_runs or ()]}
