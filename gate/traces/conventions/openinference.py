"""The span attributes of OpenInference."""

from gate.model.base import Json
from gate.model.evidence import ModelCall
from gate.traces.building.spans import TraceSpan
from gate.traces.format import SpanConvention
from gate.traces.values import amount, count, first, unflatten


def describe(span: TraceSpan, attributes: dict[str, Json]) -> None:
    if not (kind := attributes.get("openinference.span.kind")):
        return
    span.input, span.output = attributes.get("input.value"), attributes.get("output.value")
    match str(kind).upper():
        case "TOOL":
            span.kind, span.name = "tool", str(attributes.get("tool.name") or span.name)
        case "LLM":
            span.kind, span.usage = "model", _usage(attributes)
            span.input = _messages(attributes, "llm.input_messages") or span.input
            span.output = _messages(attributes, "llm.output_messages") or span.output
        case "AGENT":
            span.kind = "agent"
            # Where the model runs out of sight, as in the Claude Agent SDK, the agent's span has the totals.
            if "llm.token_count.prompt" in attributes:
                span.usage = _usage(attributes)


def _usage(attributes: dict[str, Json]) -> ModelCall:
    return ModelCall(
        model=attributes.get("llm.model_name"),
        provider=first(attributes, "llm.provider", "llm.system"),
        input_tokens=count(attributes.get("llm.token_count.prompt")),
        output_tokens=count(attributes.get("llm.token_count.completion")),
        cache_read_tokens=count(attributes.get("llm.token_count.prompt_details.cache_read")),
        cache_write_tokens=count(attributes.get("llm.token_count.prompt_details.cache_write")),
        cost_usd=amount(attributes.get("llm.cost.total")),
    )


def _messages(attributes: dict[str, Json], prefix: str) -> list[Json]:
    return [
        {
            "role": message.get("message.role", "assistant"),
            "tool_call_id": message.get("message.tool_call_id"),
            "content": message.get("message.content")
            or [
                {"type": part.get("message_content.type"), "text": part.get("message_content.text")}
                for part in unflatten(message, "message.contents")
            ],
            "tool_calls": [
                {
                    "id": call.get("tool_call.id"),
                    "name": call.get("tool_call.function.name"),
                    "arguments": call.get("tool_call.function.arguments"),
                }
                for call in unflatten(message, "message.tool_calls")
            ],
        }
        for message in unflatten(attributes, prefix)
    ]


CONVENTION = SpanConvention(describe=describe, rank=10)
