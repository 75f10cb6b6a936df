"""The `gen_ai.*` span attributes, also as ADK, OpenLLMetry, Pydantic AI and any-agent spell them."""

from gate.model.base import Json
from gate.model.evidence import ModelCall
from gate.traces.building.spans import TraceSpan
from gate.traces.format import SpanConvention
from gate.traces.values import amount, count, first, mapping, unflatten

_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content", "call_llm")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "gen_ai.tool.args", "tool_arguments")
_RESULT = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "gen_ai.output", "tool_response")


def describe(span: TraceSpan, attributes: dict[str, Json]) -> None:
    operation = attributes.get("gen_ai.operation.name")
    if operation == "execute_tool" or (operation is None and "gen_ai.tool.name" in attributes):
        name = str(attributes.get("gen_ai.tool.name") or span.name.removeprefix("execute_tool "))
        # ADK adds a span that only sums up parallel calls.
        if name != "(merged tools)":
            span.kind, span.name = "tool", name
            span.input, span.output = first(attributes, *_ARGUMENTS), first(attributes, *_RESULT)
        return
    if operation in _MODEL_OPERATIONS or (operation is None and "gen_ai.request.model" in attributes):
        span.kind, span.usage = "model", _usage(attributes)
    elif operation in ("invoke_agent", "invoke_workflow"):
        span.kind = "agent"
    else:
        return
    span.input = first(attributes, "gen_ai.input.messages", "gcp.vertex.agent.llm_request", "pydantic_ai.all_messages")
    span.output = first(attributes, "gen_ai.output.messages", "gcp.vertex.agent.llm_response", "final_result")
    span.input = span.input or _flat_messages(attributes, "gen_ai.prompt")
    span.output = span.output or _flat_messages(attributes, "gen_ai.completion")
    # any-agent logs a list where the model asked for tools, and else what it said.
    if not span.output and not (said := str(attributes.get("gen_ai.output", "["))).startswith("["):
        span.output = {"content": said}


def _usage(attributes: dict[str, Json]) -> ModelCall:
    usage = {
        key.removeprefix("gen_ai.usage."): attributes[key] for key in attributes if key.startswith("gen_ai.usage.")
    }
    cost = amount(first(attributes, "gen_ai.usage.cost", "operation.cost"))
    if cost is None and "input_cost" in usage:
        cost = (amount(usage["input_cost"]) or 0) + (amount(usage.get("output_cost")) or 0)
    return ModelCall(
        model=first(attributes, "gen_ai.response.model", "gen_ai.request.model"),
        provider=first(attributes, "gen_ai.provider.name", "gen_ai.system"),
        input_tokens=count(first(usage, "input_tokens", "prompt_tokens")),
        output_tokens=count(first(usage, "output_tokens", "completion_tokens")),
        cache_read_tokens=count(first(usage, "cache_read.input_tokens", "cache_read_input_tokens")),
        cache_write_tokens=count(first(usage, "cache_creation.input_tokens", "cache_write.input_tokens")),
        cost_usd=cost,
    )


def _flat_messages(attributes: dict[str, Json], prefix: str) -> list[Json] | None:
    return [
        {"role": "assistant", **mapping(message), "tool_calls": unflatten(message, "tool_calls")}
        for message in unflatten(attributes, prefix)
    ] or None


CONVENTION = SpanConvention(describe=describe, rank=20)
