"""Where a replayed trial first leaves the path of the stored one."""

import json
from collections.abc import Iterator
from itertools import groupby, zip_longest
from typing import NamedTuple

from gate.model.base import Json
from gate.model.evidence import Event, ModelCall, Trial
from gate.model.text import as_json
from gate.pool.model_calls import request_of
from gate.report.paths.steps import ENDINGS, step_of

_SHOWN = 4000  # characters
_PARTS = {"model": "another model", "messages": "other messages", "tools": "other tools", "settings": "other settings"}


class Moment(NamedTuple):
    place: str  # such as "step 2"
    action: Json  # what the agent did
    outcome: Json = None  # what came of it
    words: str = ""
    model_call: ModelCall | None = None


class Divergence(NamedTuple):
    place: str
    recorded: Moment | None
    replayed: Moment | None
    before: list[Moment]
    why: str = ""


def first_divergence(recorded: Trial, replayed: Trial, *, strict: bool = False) -> Divergence | None:
    """`strict`: a model call differs too if its request does."""
    before: list[Moment] = []
    for old, new in zip_longest(moments(recorded), moments(replayed)):
        if old is None or new is None or _key(old.action) != _key(new.action):
            return Divergence((old or new).place, old, new, before)
        if _key(old.outcome) != _key(new.outcome):
            return Divergence(old.place, old, new, before, "the same call had another outcome")
        if strict and (change := _changed_request(new, recorded)):
            return Divergence(old.place, old, new, before, f"it was sent {change}")
        before.append(new)
    return None


def first_changed_request(recorded: Trial, same: list[Moment]) -> str | None:
    changes = ((moment.place, _changed_request(moment, recorded)) for moment in same)
    return next((f"{place} was sent {change}" for place, change in changes if change), None)


def moments(trial: Trial) -> Iterator[Moment]:
    models = confirmations = 0
    for event, step in _in_order(trial):
        if event.type == "tool_call":
            given = event.raw_args if event.args is None else event.args
            changes = [change.model_dump() for change in event.changes or ()]
            outcome = [event.status, event.error.model_dump() if event.error else event.result, changes]
            changed = "".join(f"; {change['path']} = {as_json(change['after'])}" for change in changes)
            yield Moment(f"step {step}", [event.tool, given], outcome, _words(event) + changed)
        elif event.type == "confirmation":
            confirmations += 1
            action: Json = ["confirm", event.tool, event.args]
            yield Moment(f"confirmation {confirmations}", action, event.approved, _words(event))
        elif event.type == "model_call" and not event.reported:
            models += 1
            api = request_of(event).get("api")
            yield Moment(f"model call {models}", [api], None, f"asks {event.model} ({api})", event)
        elif event.type == "message":
            yield Moment(f"the {event.role}'s message", [event.role, event.text], None, _words(event))
    error = (trial.error or "").partition("\n")[0]
    if trial.ending == "completed":
        yield Moment("the answer", ["answer", trial.answer], None, f"says {as_json(trial.answer)}")
    else:
        # The rest of an error's text holds addresses and ports, which differ from run to run.
        action = [trial.ending, error.partition(":")[0] if trial.ending == "raised" else None]
        yield Moment("the ending", action, None, f"{ENDINGS[trial.ending]}: {error}")


def _in_order(trial: Trial) -> Iterator[tuple[Event, int]]:
    """With its step. Calls that were issued together may run in any order, so they are put in one."""
    for turn, together in groupby(trial.events, lambda event: getattr(event, "turn", None)):
        pairs = [(event, getattr(event, "step", 0)) for event in together]
        if turn is not None:
            pairs.sort(key=lambda pair: _key([getattr(pair[0], name) for name in ("tool", "args")]))
        yield from pairs


def _changed_request(moment: Moment, recorded: Trial) -> str | None:
    """Against the nearest that was recorded, since calls made together come in any order."""
    if moment.model_call is None:
        return None
    asked = request_of(moment.model_call)
    differences = (
        [words for part, words in _PARTS.items() if asked.get(part) != request_of(call).get(part)]
        for call in recorded.model_calls
    )
    return " and ".join(min(differences, key=lambda parts: len(parts))) or None


def _words(event: Event) -> str:
    step = step_of(event, _SHOWN)
    assert step
    return f"{step.text} -> {step.result}" if step.result else step.text


def _key(value: Json) -> str:
    return json.dumps(value, sort_keys=True, default=str)
