"""OpenTelemetry spans: in the OTLP JSON envelope (Tempo's older names too), or flat, as the SDK and Phoenix dump them.

What the attributes mean is left to the files under `conventions`.
"""

import base64
import re

from gate.model.base import Json
from gate.model.rules import defined_in
from gate.traces.building.spans import TraceSpan
from gate.traces.format import Part, SpanConvention, TraceFormat
from gate.traces.values import as_text, first, labels, mapping, seconds

_CONVENTIONS = sorted(defined_in("gate.traces.conventions", SpanConvention), key=lambda convention: convention.rank)
_ENVELOPES = ("resourceSpans", "resource_spans", "batches")
_BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")
_LABEL_PREFIX = re.compile(
    r"^(?:gate|metadata|langsmith\.metadata|langfuse\.trace\.metadata|traceloop\.association\.properties)\."
)


def recognises(record: dict[str, Json]) -> bool:
    return bool({"spanId", "span_id", "context.span_id"} & record.keys()) or "span_id" in mapping(record.get("context"))


def unwrap(record: dict[str, Json]) -> list[Json] | None:
    if record.keys().isdisjoint(_ENVELOPES):
        return None
    return [
        span
        for resource in first(record, *_ENVELOPES) or ()
        for scope in first(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans") or ()
        for span in scope.get("spans") or ()
    ]


def read(record: dict[str, Json]) -> list[Part]:
    context = mapping(record.get("context"))
    trace_id = _id(first({**context, **record}, "traceId", "trace_id", "context.trace_id"), 32)
    span_id = _id(first({**context, **record}, "spanId", "span_id", "context.span_id"), 16)
    if trace_id is None or span_id is None:
        raise ValueError("a span has no trace id or no span id")
    parent = first(record, "parentSpanId", "parent_span_id", "parent_id")
    attributes = _attributes(record.get("attributes"))
    attributes |= {key.removeprefix("attributes."): record[key] for key in record if key.startswith("attributes.")}
    span = TraceSpan(
        span_id,
        _id(parent or mapping(record.get("parent")).get("span_id"), 16),
        str(record.get("name", "")),
        seconds(first(record, "startTimeUnixNano", "start_time_unix_nano", "start_time")),
        seconds(first(record, "endTimeUnixNano", "end_time_unix_nano", "end_time")),
        error=_error(record, attributes),
        metadata=_labels(attributes),
    )
    if not attributes.get("openinference.span.kind"):  # Phoenix moves it into a column of its own
        attributes["openinference.span.kind"] = record.get("span_kind")
    for convention in _CONVENTIONS:
        if span.kind == "other":
            convention.describe(span, attributes)
    return [Part(trace_id, span)]


def _id(value: Json, digits: int) -> str | None:
    """Always as hexadecimal, so that one trace has one id in every export."""
    if isinstance(value, int):
        return f"{value:0{digits}x}"
    if value and _BASE64_ID.fullmatch(value):
        return base64.b64decode(value).hex()
    return value.removeprefix("0x").lower() if value else None


def _attributes(attributes: Json) -> dict[str, Json]:
    if isinstance(attributes, list):
        return {pair["key"]: _any_value(pair.get("value") or {}) for pair in attributes}
    return dict(attributes or {})


def _any_value(typed: dict[str, Json]) -> Json:
    for kind, value in typed.items():
        if kind in ("arrayValue", "array_value"):
            return [_any_value(item) for item in value.get("values", ())]
        if kind in ("kvlistValue", "kvlist_value"):
            return _attributes(value.get("values"))
        return int(value) if kind in ("intValue", "int_value") else value
    return None


def _error(record: dict[str, Json], attributes: dict[str, Json]) -> str | None:
    status = {**record, **mapping(record.get("status"))}
    code = str(first(status, "code", "status_code")).upper()
    if code != "2" and not code.endswith("ERROR") and not attributes.get("error.type"):
        return None
    told = [attributes.get("error.type"), first(status, "message", "description", "status_message")]
    for event in first(record, "events", "span_events") or ():
        if event.get("name") == "exception" and not told[1]:
            told = [_attributes(event.get("attributes")).get(f"exception.{key}") for key in ("type", "message")]
    return ": ".join(as_text(part) for part in told if part) or "error"


def _labels(attributes: dict[str, Json]) -> dict[str, Json]:
    own = {
        _LABEL_PREFIX.sub("", key): value
        for key, value in attributes.items()
        if "." not in key or _LABEL_PREFIX.match(key)
    }
    own["session_id"] = first(attributes, "session.id", "gen_ai.conversation.id") or own.get("session_id")
    return labels(attributes.get("metadata")) | labels(own)


FORMAT = TraceFormat(name="OpenTelemetry", rank=60, recognises=recognises, read=read, unwrap=unwrap)
