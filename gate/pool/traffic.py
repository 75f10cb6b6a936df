"""Joins what the gateway saw of a trial to what the trial's own process said."""

import heapq
from collections.abc import Iterable, Iterator
from math import inf
from typing import Any

from gate.gateway.traffic import Traffic
from gate.model.access import caller_key

Fields = dict[str, Any]


def with_traffic(messages: list[Any], traffic: Traffic, at_import: Iterable[Fields]) -> list[Any]:
    """A model call is the agent's if it begins while the agent is at work, and so not in an import, set-up or check."""
    marks = {each["type"]: each.get("clock") for each in messages if _is(each, "start") or _is(each, "stop")}
    start, stop = marks.get("start"), marks.get("stop", inf)
    lines = {caller_key(str(each.get("address"))): each.get("where") for each in messages if _is(each, "caller")}
    attempts = [*({**each, "at_import": True} for each in at_import), *traffic.attempts.values()]
    attempts = [{**each, "where": lines.get(caller_key(each["address"]))} for each in attempts]
    if not (isinstance(start, float) and isinstance(stop, float)):
        return [*(_from_start(each, 0)[1] for each in attempts), *messages]
    own = {each["number"] for each in traffic.messages if each["type"] == "model_call" and each["at"] >= start}
    calls = [each for each in traffic.messages if each["number"] in own and each["at"] <= stop]
    # An attempt counts whenever it was made.
    seen = sorted([*calls, *({**each, "at": min(each["at"], stop)} for each in attempts)], key=lambda each: each["at"])
    timed = [_from_start(each, start) for each in seen]
    return [each for _, each in heapq.merge(_timed(messages, stop - start), timed, key=lambda each: each[0])]


def _is(message: Any, kind: str) -> bool:
    return isinstance(message, dict) and message.get("type") == kind


def _from_start(message: Fields, start: float) -> tuple[float, Fields]:
    seconds = round(message["at"] - start, 5)
    time = {"model_call": {"started_s": seconds}, "model_result": {"ended_s": seconds}}.get(message["type"], {})
    return seconds, {key: value for key, value in message.items() if key != "at"} | time


def _timed(messages: list[Any], stopped: float) -> Iterator[tuple[float, Any]]:
    """A message with no time of its own stays right behind the one before it."""
    seconds = -1.0
    for message in messages:
        times = [message.get(key) for key in ("started_s", "ended_s", "said_s")] if isinstance(message, dict) else []
        seconds = max([seconds, *(each for each in times if isinstance(each, float))])
        if _is(message, "stop") or _is(message, "end"):
            seconds = stopped + 1
        yield seconds, message
