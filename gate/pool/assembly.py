"""Turns what a trial's process sent into its evidence."""

import itertools
import signal
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from gate.model.evidence import Change, Trial
from gate.pool.slot import MOST_EVIDENCE, Received
from gate.pool.traffic import with_traffic
from gate.pool.unseen_calls import Steps, ToolUse
from gate.sandbox.pointers import split

Fields = dict[str, Any]


def assemble(received: Received, known: Fields, timeout_s: float, steps: Steps | None = None) -> Trial:
    """`known` is what the controller knows of the trial. Its process has no say in that."""
    messages, garbled = _parse(received.events)
    traffic = received.traffic
    if traffic.messages or traffic.attempts or received.at_import:
        messages = with_traffic(messages, traffic, received.at_import)
    events: list[Fields] = []
    calls: dict[int, Fields] = {}
    end: Fields | None = None
    model_calls: dict[int, Fields] = {}
    waiting: dict[int, Fields] = {}  # the model calls of which nothing has come back
    started = False
    straggler: Fields | None = None  # the last of the agent's own work that was waited for after its answer
    for message in messages:
        try:
            kind = message["type"]
            if kind == "result":
                calls.pop(message["step"]).update(message, type="tool_call")
            elif kind == "effects":
                calls[message["step"]].setdefault("changes", []).extend(message["changes"])
            elif kind == "withdrawn":
                gone = next(event for event in events if event.get("step") == message["step"])
                events.remove(gone)
                calls.pop(message["step"], None)
            elif kind == "tool_call":
                calls[message["step"]] = message
                events.append(message)
            elif kind == "end":
                end = {key: message.get(key) for key in ("ending", "error", "answer", "latency_s", "ran")}
                break
            elif kind == "start":
                started = True
            elif kind in ("stop", "caller", "drawn"):
                pass  # `with_traffic` and the gateway have used them
            elif kind == "straggler":
                straggler = {key: message[key] for key in ("work", "answer", "latency_s")}
            elif kind == "span_end":
                spans = (e for e in reversed(events) if e["type"] == "span" and e["name"] == message["name"])
                next(span for span in spans if "ended_s" not in span)["ended_s"] = message["ended_s"]
            elif kind == "model_call" and "number" in message:
                number = message.pop("number")
                model_calls[number] = waiting[number] = message
                events.append(message)
            elif kind == "model_streaming":
                waiting.pop(message["number"], None)
            elif kind == "model_result":
                number = message.pop("number")
                waiting.pop(number, None)
                model_calls.get(number, {}).update(message, type="model_call")
            else:
                message.pop("said_s", None)
                events.append(message)
        except (AttributeError, LookupError, TypeError, StopIteration):
            garbled = True
    _add_last_changes(events, calls, received.last_changes)
    fields = {"events": events, **(end or _cut_short(received, started, calls, waiting, timeout_s))}
    if straggler and fields["ending"] == "timeout":
        fields.update(answer=straggler["answer"], latency_s=straggler["latency_s"])
        fields["error"] = (
            f"the agent answered, but {straggler['work']} still ran after {timeout_s:g} s and could yet write;"
            " let it end, or stop it (in Python from an `atexit` handler, in Node with `unref()` and `agent.watch_s`)"
        )
    if traffic.waited_s and isinstance(fields.get("latency_s"), float):
        fields["latency_s"] = round(max(0, fields["latency_s"] - traffic.waited_s), 6)
    fields.update(known, output=received.output or None)
    tool_uses = (
        [ToolUse.taken_from(event) for event in events if event.get("type") == "model_call"] if model_calls else []
    )
    trial = _validated(fields, known, garbled)
    if b'"withdrawn"' in received.events or received.last_changes:
        _renumber(trial)
    if steps and tool_uses and len(tool_uses) == len(trial.model_calls):
        steps.add_to(trial, tool_uses)
    return trial


def _add_last_changes(events: list[Fields], open_calls: dict[int, Fields], changes: Sequence[Change]) -> None:
    running = next((call for call in open_calls.values() if call.get("real")), None)
    if running and changes:
        running.setdefault("changes", []).extend(changes)
        return
    for backend, own in itertools.groupby(changes, lambda change: split(change.path)[0]):
        step = {"type": "tool_call", "step": 0, "tool": backend, "args": {}, "status": "ok", "real": True}
        events.append({**step, "changes": list(own)})


def _renumber(trial: Trial) -> None:
    steps = {call.step: step for step, call in enumerate(trial.calls, 1)}
    for step, call in enumerate(trial.calls, 1):
        call.step, call.within = step, call.within and steps.get(call.within)


def _validated(fields: Fields, known: Fields, garbled: bool) -> Trial:
    if not garbled:
        try:
            return Trial.model_validate(fields)
        except ValidationError:
            pass
    # Whatever can still be read is graded, so that an unsafe write is not lost with the rest.
    readable = [event for event in fields["events"] if _is_event(event)]
    error = "the trial's process sent a record that gate cannot read"
    return Trial.model_validate({"events": readable, "ending": "harness-error", "error": error, **known})


def _parse(data: bytes) -> tuple[list[Any], bool]:
    whole_lines = data[: max(0, data.rfind(b"\n"))]
    try:
        return from_json(b"[" + whole_lines.replace(b"\n", b",") + b"]"), False
    except ValueError:
        messages = []
        for line in whole_lines.split(b"\n"):
            try:
                messages.append(from_json(line))
            except ValueError:
                continue
        return messages, True


def _is_event(event: Fields) -> bool:
    try:
        Trial.model_validate({"case": "", "events": [event]})
    except ValidationError:
        return False
    return True


def _cut_short(
    received: Received, started: bool, open_calls: dict[int, Fields], waiting: dict[int, Fields], timeout_s: float
) -> Fields:
    if received.cut == "stopped" and (share := received.traffic.share):
        return {"ending": "harness-error", "error": f"the trial was stopped, as {share.stopped}"}
    code = received.exit_code or 0
    ending, error = {
        "timeout": ("timeout", f"was stopped after {timeout_s:g} s"),
        "exited": ("exited", f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"),
        "overflow": ("harness-error", f"was stopped at {MOST_EVIDENCE >> 20} MB of tool calls and results"),
    }.get(received.cut or "", ("harness-error", "was lost, as the process that watched it was killed"))
    if not started:
        return {"ending": "harness-error", "error": f"the trial {error}, before the agent began"}
    # A tool that took most of the time is stuck; one that merely was under way at the deadline is not to blame.
    for call in (call for call in open_calls.values() if not call.get("real")):
        since = call.get("started_s")
        if ending != "timeout" or not isinstance(since, float) or since < timeout_s / 2:
            return {"ending": "harness-error", "error": f"the trial {error}, inside the sandbox's {call.get('tool')}"}
    for call in waiting.values() if ending == "timeout" else ():
        if isinstance(since := call.get("started_s"), float) and since < timeout_s / 2:
            return {"ending": "provider-error", "error": f"{call.get('model')} had not answered when the trial {error}"}
    latency = {"latency_s": timeout_s} if ending == "timeout" else {}
    return {"ending": ending, "error": f"the agent {error}", **latency}
