"""Reads recorded runs from a file or folder, telling each record's format by its content."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from pathlib import Path
from types import ModuleType

from pydantic import ValidationError

from gate.model.base import Json
from gate.model.evidence import Trial
from gate.model.problems import Problem
from gate.model.text import counted, shorten
from gate.traces import agentdojo, chat, evidence, exchanges, langfuse, langsmith, otel, tau, tau2
from gate.traces.calls import lift_confirmations
from gate.traces.identity import Scoring, identify, recorded_outcome
from gate.traces.messages import is_message
from gate.traces.records import Record, read_records, trace_files
from gate.traces.spool import Spool

# Each has `recognises(record)`, and then either `read(record)`, where a record is a whole run, or
# `split(record)` and `assemble(key, parts)`, where a run is spread over many. The first to recognise a record has it.
FORMATS: dict[str, ModuleType] = {
    "gate": evidence,
    "tau-bench": tau,
    "tau2-bench": tau2,
    "AgentDojo": agentdojo,
    "LangSmith": langsmith,
    "OpenTelemetry": otel,
    "Langfuse": langfuse,
    "request and response": exchanges,
    "conversation": chat,
}

# What a reader raises on meeting a value of the wrong kind.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
_DEFAULT_SCORING = Scoring()
_MOST_NAMED = 20


def read_trials(path: Path, scoring: Scoring = _DEFAULT_SCORING) -> Iterator[Trial | Problem]:
    """Gives a Problem for each record that cannot be read, and goes on. A trace may be spread over a folder's files."""
    return _trials(((str(file), read_records(file)) for file in trace_files(path)), scoring)


def trials_from_records(
    records: Iterable[Json], source: str, scoring: Scoring = _DEFAULT_SCORING
) -> Iterator[Trial | Problem]:
    return _trials([(source, (Record(value, 0) for value in records))], scoring)


class Unreadable:
    """Counts the records that could not be read, and keeps the first few to name them."""

    def __init__(self) -> None:
        self.count = 0
        self.first: list[Problem] = []

    def sift(self, items: Iterable[Trial | Problem]) -> Iterator[Trial]:
        for item in items:
            if isinstance(item, Trial):
                yield item
            else:
                self.count += 1
                self.first += [item][: _MOST_NAMED - len(self.first)]

    def lines(self) -> list[str]:
        summary = [f"{counted(self.count, 'record')} could not be read."] if self.count else []
        return [*summary, *map(str, self.first)]


def _trials(files: Iterable[tuple[str, Iterable[Record | Problem]]], scoring: Scoring) -> Iterator[Trial | Problem]:
    with closing(Spool()) as spool:
        reader = _Reader(spool, scoring)
        for file, records in files:
            for record in _with_conversations(records):
                if isinstance(record, Problem):
                    yield record
                else:
                    yield from reader.take(record.value, file, record.line or None)
        yield from reader.assembled()


def _with_conversations(records: Iterable[Record | Problem]) -> Iterator[Record | Problem]:
    """Bare messages are one conversation for as long as their list, or their file, goes on."""
    for (bare, _), run in groupby(records, _conversation_key):
        if bare:
            messages = [record for record in run if isinstance(record, Record)]
            yield Record({"messages": [message.value for message in messages]}, messages[0].line)
        else:
            yield from run


def _conversation_key(record: Record | Problem) -> tuple[bool, int | None]:
    if isinstance(record, Problem) or not is_message(record.value):
        return False, None
    return not langfuse.recognises(record.value), record.array


class _Reader:
    def __init__(self, spool: Spool, scoring: Scoring) -> None:
        self._spool = spool
        self._scoring = scoring

    def take(self, record: Json, file: str, line: int | None) -> Iterator[Trial | Problem]:
        if not isinstance(record, dict):
            yield Problem("this is not a run, a span or a message", "remove the record", file, line)
            return
        name = next((name for name, format in FORMATS.items() if format.recognises(record)), None)
        if name is not None:
            yield from self._guarded(name, lambda: self._read(name, record, file, line), file, line)
            return
        try:
            contents = _contents(record)
        except _MALFORMED as error:
            yield _malformed("export", error, file, line)
            return
        if contents is None:
            yield _unknown(record, file, line)
        for inner in contents or ():
            yield from self.take(inner, file, line)

    def assembled(self) -> Iterator[Trial | Problem]:
        for group in self._spool.groups():
            assemble = partial(FORMATS[group.format].assemble, group.key, group.parts)
            yield from self._guarded(group.format, assemble, group.file, group.line)

    def _read(self, name: str, record: dict[str, Json], file: str, line: int | None) -> Iterable[Trial]:
        format = FORMATS[name]
        if hasattr(format, "read"):
            return list(format.read(record))
        for key, part in list(format.split(record)):
            if hasattr(format, "links"):
                key = self._spool.follow(key, *format.links(part))
            self._spool.add(name, key, file, line, part)
        return []

    def _guarded(
        self, name: str, read: Callable[[], Iterable[Trial]], file: str, line: int | None
    ) -> Sequence[Trial | Problem]:
        try:
            trials = list(read())
            for trial in trials:
                if "confirmations" not in trial.observed:
                    lift_confirmations(trial)
                identify(trial)
                trial.recorded_outcome = recorded_outcome(trial, self._scoring, file, line)
        except _MALFORMED as error:
            return [_malformed(name, error, file, line)]
        return trials


def _contents(record: dict[str, Json]) -> list[Json] | None:
    """The records inside an envelope."""
    if "simulations" in record:
        return list(tau2.unwrap(record))
    if record.keys() & {"resourceSpans", "resource_spans", "batches"}:
        return list(otel.unwrap(record))
    return next((record[key] for key in ("spans", "runs", "traces", "data") if isinstance(record.get(key), list)), None)


def _unknown(record: dict[str, Json], file: str, line: int | None) -> Problem:
    if record.keys() & {"eval_cases", "evalCases", "expected_tool_use", "expected", "expected_tool_calls"}:
        return Problem("this holds expectations, not a run", "name it as `dataset:` in gate.yaml", file, line)
    keys = shorten(", ".join(record), 120) or "none"
    return Problem(f"this is in no format that gate reads (its keys: {keys})", "see docs/traces.md", file, line)


def _malformed(name: str, error: Exception, file: str, line: int | None) -> Problem:
    if isinstance(error, ValidationError):
        detail = error.errors()[0]
        reason = f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}"
    elif isinstance(error, KeyError):
        reason = f"it has no {error}"
    elif isinstance(error, ValueError):
        reason = str(error)
    else:
        reason = f"a value is of the wrong kind ({error})"
    return Problem(f"this {name} record cannot be read: {shorten(reason, 200)}", "mend or remove it", file, line)
