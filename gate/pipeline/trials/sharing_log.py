"""Adds up what trials paid and saved, and finds where the two sides' requests part."""

import contextlib
import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gate.gateway.share import OFF_RECORD, Share
from gate.masking.redact import Redactor
from gate.model.base import Lane
from gate.model.evidence import Trial
from gate.model.problems import GateError
from gate.model.sharing import ModelChange, SharingSummary
from gate.model.text import shorten
from gate.providers.prompts import MESSAGES, Prompt
from gate.store.folder import RunFolder

MOST_DIFF_LINES = 60
WIDEST_LINE = 400


class _Requests(NamedTuple):
    prompts: list[tuple[str, Prompt]]
    tools: dict[str, str]
    is_whole: bool


class SharingLog:
    def __init__(self) -> None:
        self._summary = SharingSummary()
        self._metered = 0  # of the paid calls
        self._unpaired: dict[str, dict[Lane, dict[int, _Requests]]] = {}
        self._compared: set[str] = set()
        self._off_record: set[str] = set()
        self._changes: dict[str, dict[str, tuple[str, str]]] = {}  # by part and case: before and after

    def add(self, trial: Trial, share: Share | None) -> None:
        summary, is_free = self._summary, trial.replies_of is not None
        summary.free_trials += is_free
        for call in trial.model_calls:
            # A trial is stopped in the middle of a request that may not be sent.
            ended = call.tokens is not None if share and share.stopped else call.ended_s is not None
            if call.error is None and not is_free and (call.reported or ended):
                (summary.saved if call.shared else summary.paid).add(1, call.tokens, call.cost_usd)
                self._metered += bool(call.reply) and not call.shared
        plays_history = trial.lane == "candidate" and trial.round == trial.replies_of
        if plays_history and share and share.stopped == OFF_RECORD and trial.ending == "harness-error":
            self._off_record.add(trial.case)
        if share and share.prompts and trial.lane != "on-base":
            # After a failed call, the sides may part for no reason of their own.
            prompts = share.prompts if share.draw or share.stopped else share.prompts[:1]
            self._pair(trial.case, trial.lane, share.round, _Requests(prompts, share.tools, bool(share.draw)))

    def summary(
        self, paid_calls: int, no_key: set[str], shards: list[Path], redactor: Redactor
    ) -> SharingSummary | None:
        """`paid_calls` is the gateway's own count. None for a run with no model call."""
        summary = self._summary
        summary.paid.calls += max(0, paid_calls - self._metered)
        summary.no_key = sorted(no_key)
        for case, lanes in self._unpaired.items():
            if case not in self._compared and all(lanes.get(lane) for lane in ("baseline", "candidate")):
                theirs, ours = (next(iter(lanes[lane].values())) for lane in ("baseline", "candidate"))
                self._compare(case, *(_Requests(each.prompts[:1], {}, False) for each in (theirs, ours)))
        # Where the history came from the cache, the baseline's request is not at hand.
        for case in self._off_record.difference(*self._changes.values()) if self._compared else ():
            self._changes.setdefault("a request in the history", {})[case] = ("", "")
            self._compared.add(case)
        withheld = [value for values in redactor.withheld.values() for value in values]
        for what, cases in self._changes.items():
            texts = cases[min(cases)]
            before, after = redactor.knowing(list(texts), more=withheld).json(list(texts))
            summary.changes.append(
                ModelChange(what=redactor.text(what), cases=sorted(cases), diff=_diff(before, after))
            )
        summary.compared = len(self._compared)
        for folder in shards:
            with contextlib.suppress(GateError):
                if (report := RunFolder(folder).read_report()).run.shard and report.sharing:
                    _gather(summary, report.sharing)
        summary.changes.sort(key=lambda change: (-len(change.cases), change.what))
        return summary if summary.paid.calls or summary.saved.calls else None

    def _pair(self, case: str, lane: Lane, round: int, requests: _Requests) -> None:
        lanes = self._unpaired.setdefault(case, {})
        if other := lanes.get("baseline" if lane == "candidate" else "candidate", {}).pop(round, None):
            self._compare(case, *((other, requests) if lane == "candidate" else (requests, other)))
        else:
            lanes.setdefault(lane, {})[round] = requests

    def _compare(self, case: str, theirs: _Requests, ours: _Requests) -> None:
        self._compared.add(case)
        for what, before, after in _differences(theirs, ours):
            self._changes.setdefault(what, {}).setdefault(case, (before, after))


def _differences(theirs: _Requests, ours: _Requests) -> Iterator[tuple[str, str, str]]:
    """All that follows the first difference may only be the model's answer to it."""
    old, new = (
        next((prompt for hash, prompt in one.prompts if hash not in dict(other.prompts)), None)
        for one, other in ((theirs, ours), (ours, theirs))
    )
    if old is None or new is None:
        if (new and theirs.is_whole) or (old and ours.is_whole):
            yield "number of requests", f"{len(theirs.prompts)} requests", f"{len(ours.prompts)} requests"
        return
    parts = [(part, old.setup.get(part, ""), new.setup.get(part, "")) for part in {**old.setup, **new.setup}]
    for id in old.results.keys() & new.results.keys():
        parts.append((f"result of {ours.tools.get(id, 'a tool')}", old.results[id], new.results[id]))
    parts.append((MESSAGES, "\n".join(old.said), "\n".join(new.said)))
    yield from [part for part in parts if part[1] != part[2]] or [("rest of the request", "", "")]


def _diff(before: str, after: str) -> list[str]:
    """By sentence or field, since a prompt or a result is often one long line."""
    old, new = (re.split(r'\n|(?<=[.!?]) (?=[A-Z])|(?<=,) ?(?=")', text) if text else [] for text in (before, after))
    lines = ["  …" if line.startswith("@@") else line for line in list(difflib.unified_diff(old, new, n=1))[3:]]
    cut = ["  …"] if lines[MOST_DIFF_LINES:] else []
    return [*(shorten(line, WIDEST_LINE) for line in lines[:MOST_DIFF_LINES]), *cut]


def _gather(summary: SharingSummary, shard: SharingSummary) -> None:
    for ours, theirs in ((summary.paid, shard.paid), (summary.saved, shard.saved)):
        ours.add(theirs.calls, theirs.tokens, theirs.cost_usd)
    summary.free_trials += shard.free_trials
    summary.no_key = sorted({*summary.no_key, *shard.no_key})
    summary.compared += shard.compared
    known = {change.what: change for change in summary.changes}
    for change in shard.changes:
        if change.what in known:
            known[change.what].cases = sorted({*known[change.what].cases, *change.cases})
        else:
            summary.changes.append(change)
