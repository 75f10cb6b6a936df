"""gate's own evidence: a trial, bare or as a line of `trials.jsonl` or of a review export."""

from gate.model.base import Json
from gate.model.evidence import Trial
from gate.traces.format import TraceFormat


def recognises(record: dict[str, Json]) -> bool:
    trial = record.get("trial") if isinstance(record.get("trial"), dict) else record
    return trial is not None and "events" in trial and "case" in trial


def read(record: dict[str, Json]) -> list[Trial]:
    """A run's other lanes are another agent's work, or another version of the case."""
    trial = Trial.model_validate(record["trial"] if isinstance(record.get("trial"), dict) else record)
    if "grade" in record:
        trial.recorded_outcome = record["grade"]["outcome"] in ("passed", "recovered")
    elif isinstance(record.get("passed"), bool):
        trial.recorded_outcome = record["passed"]
    return [trial] if trial.lane == "candidate" else []


FORMAT = TraceFormat(name="gate", rank=10, recognises=recognises, read=read)
