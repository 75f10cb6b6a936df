"""Langfuse: a trace with its observations, as downloaded or fetched, or traces and observations as separate rows."""

from collections.abc import Iterator

from gate.model.base import Json
from gate.model.evidence import ModelCall
from gate.traces.building.spans import TraceSpan
from gate.traces.format import Part, TraceFormat
from gate.traces.values import amount, count, decoded, first, labels, mapping, seconds

_TRACE = "trace"


def recognises(record: dict[str, Json]) -> bool:
    return isinstance(record.get("observations"), list) or _is_observation(record) or _is_trace(record)


def _is_observation(record: dict[str, Json]) -> bool:
    return "type" in record and first(record, "traceId", "trace_id") is not None and "id" in record


def _is_trace(record: dict[str, Json]) -> bool:
    return {"id", "timestamp"} <= record.keys() and first(record, "projectId", "project_id", "htmlPath") is not None


def read(record: dict[str, Json]) -> Iterator[Part]:
    if _is_observation(record):
        yield Part(str(first(record, "traceId", "trace_id")), _observation(record))
        return
    trace = record.get("trace") or record
    scores = {
        score["name"]: first(score, "value", "stringValue")
        for score in trace.get("scores") or ()
        if isinstance(score, dict)
    }
    metadata = labels(
        {"session_id": first(trace, "sessionId", "session_id"), **mapping(trace.get("metadata")), **scores}
    )
    start = seconds(trace.get("timestamp"))
    root = TraceSpan(_TRACE, None, "", start, None, "other", trace.get("input"), trace.get("output"), metadata=metadata)
    yield Part(str(trace["id"]), root)
    for observation in record.get("observations") or ():
        if isinstance(observation, dict):  # a listing of traces has only their ids
            yield Part(str(trace["id"]), _observation(observation))


def _observation(row: dict[str, Json]) -> TraceSpan:
    attributes = mapping(mapping(row.get("metadata")).get("attributes"))
    span = TraceSpan(
        str(row["id"]),
        first(row, "parentObservationId", "parent_observation_id"),
        str(row.get("name") or ""),
        seconds(first(row, "startTime", "start_time")),
        seconds(first(row, "endTime", "end_time")),
        input=decoded(row.get("input")),
        output=decoded(row.get("output")),
    )
    if row.get("level") == "ERROR":
        span.error = str(first(row, "statusMessage", "status_message") or "error")
    kind = str(row["type"]).upper()
    # Older LangChain handlers log a tool as a plain span, which returns a tool message.
    if kind == "TOOL" or (kind == "SPAN" and "tool_call_id" in mapping(span.output)):
        span.kind = "tool"
        span.name = str(first(attributes, "gen_ai.tool.name", "tool.name") or span.name.removeprefix("running tool: "))
        if mapping(span.input).keys() == {"input"} and isinstance(span.input["input"], dict):
            span.input = span.input["input"]
    elif kind == "GENERATION":
        span.kind, span.usage = "model", _usage(row)
    elif kind == "AGENT":
        span.kind = "agent"
    return span


def _usage(row: dict[str, Json]) -> ModelCall:
    """Langfuse counts cached and reasoning tokens apart, under `input_*` and `output_*`."""
    usage = mapping(first(row, "usageDetails", "usage_details", "usage"))

    def total(side: str) -> int | None:
        parts = [count(usage[key]) for key in usage if side in key.split("_") and "." not in key]
        return sum(part or 0 for part in parts) if parts else None

    cost = mapping(first(row, "costDetails", "cost_details")).get("total")
    return ModelCall(
        model=first(row, "model", "providedModelName", "provided_model_name"),
        input_tokens=total("input"),
        output_tokens=total("output"),
        cache_read_tokens=count(first(usage, "input_cache_read", "input_cached_tokens", "cache_read_input_tokens")),
        cost_usd=amount(cost or first(row, "calculatedTotalCost", "totalCost")) or None,
    )


FORMAT = TraceFormat(name="Langfuse", rank=70, recognises=recognises, read=read, resembles_messages=True)
