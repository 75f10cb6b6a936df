"""Logged API traffic: `{request, response}` pairs of OpenAI chat, OpenAI Responses or Anthropic messages.

Each request repeats the history. Calls are counted from the responses alone, and the requests supply the results.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from gate.model.base import Json, digest
from gate.model.evidence import Trial
from gate.traces.building.calls import model_call
from gate.traces.building.conversation import trial_from_turns
from gate.traces.building.messages import Turn, after_last_reply, turns_in
from gate.traces.format import Part, TraceFormat
from gate.traces.values import decoded, first, labels, moment


@dataclass(slots=True)
class LoggedExchange:
    id: str | None
    continues: str | None  # `previous_response_id`
    history: list[Turn]
    reply: Turn
    created: Json
    metadata: dict[str, Json]


def recognises(record: dict[str, Json]) -> bool:
    return isinstance(record.get("request"), dict) and isinstance(record.get("response"), dict)


def read(record: dict[str, Json]) -> list[Part]:
    request, response = record["request"], record["response"]
    history, said = turns_in(request, "user"), turns_in(response, "agent")
    if not history:
        raise ValueError("the request has no messages")
    if not said and response.get("error"):
        return []  # the provider refused, and the client's retry is the next record
    reply = Turn("agent", "\n".join(turn.text for turn in said if turn.text))
    for turn in said:
        reply.requests += turn.requests
        reply.replies += turn.replies
    reply.usage = model_call(response.get("model") or request.get("model"), response.get("usage"))
    exchange = LoggedExchange(
        str(response.get("id") or "") or None,
        str(request.get("previous_response_id") or "") or None,
        history,
        reply,
        first(record, "timestamp") or first(response, "created", "created_at"),
        labels(record) | labels(request.get("metadata")) | labels(record.get("metadata")),
    )
    # A request that continues a stored response repeats nothing, and belongs wherever that response went.
    return [Part(digest(history[0].text), exchange, exchange.id, exchange.continues)]


def assemble(_: str, exchanges: list[LoggedExchange]) -> Iterator[Trial]:
    """Several conversations may open with the same words; an exchange joins the one whose history it extends."""
    conversations: list[tuple[LoggedExchange, list[Turn]]] = []
    open_ends: dict[str, list[list[Turn]]] = {}
    for exchange in exchanges:
        history = exchange.history
        known = after_last_reply(history)
        if earlier := open_ends.get(exchange.continues or _fingerprint(history[:known])):
            turns = earlier.pop(0)
            turns += history[known:]
        else:
            turns = [turn for turn in history[known:] if turn.role == "user" and turn.text]
            turns = turns or [turn for turn in history if turn.role == "user" and turn.text][-1:]
            conversations.append((exchange, turns))
        turns.append(exchange.reply)
        for key in (exchange.id, _fingerprint([*history, exchange.reply])):
            open_ends.setdefault(key or "", []).append(turns)
    for opening, turns in conversations:
        trial = trial_from_turns(turns)
        trial.trace_id, trial.started_at, trial.metadata = opening.id, moment(opening.created), opening.metadata
        yield trial


def _fingerprint(turns: list[Turn]) -> str:
    """Leaves out call ids and the agent's text, which clients rewrite when they send them back."""
    said = [turn.text for turn in turns if turn.role == "user" and turn.text]
    asked = [repr((request.tool, decoded(request.arguments))) for turn in turns for request in turn.requests]
    return digest(*said, *asked) if any(turn.role == "agent" for turn in turns) else "new"


FORMAT = TraceFormat(name="request and response", rank=80, recognises=recognises, read=read, assemble=assemble)
