"""Fuzzes the trace readers, and all that takes their trials: any input gives trials or problems, and never a crash.

    python fuzz/traces.py FOLDER_OF_TRACES -max_total_time=60

Random bytes are seldom JSON, so most inputs are one of the folder's records with a few values swapped.
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gate.traces"]):
    from gate.traces.drafting import draft_tools
    from gate.traces.identity import Scoring
    from gate.traces.read import read_trials
    from gate.traces.records import read_records, trace_files

from gate.grade.trial import grade_trial
from gate.masking.redact import Redactor
from gate.model.config import MonitorConfig
from gate.model.evidence import Trial
from gate.monitor.observation import observe
from gate.monitor.sampling import risk_signals

ODD = [
    None,
    True,
    0,
    -1,
    1e308,
    float("nan"),
    2**70,
    "",
    "x",
    "{",
    '"',
    "[[]]",
    "{'a': {1}}",
    [],
    {},
    [None],
    [[]],
    [{}],
]
ODD += [{"role": "user"}, {"type": "text"}, {"content": {}}, "0001-01-01", "tool", "TOOL", "llm", "Error", "\0"]


def shrunk(value):
    if isinstance(value, dict):
        return {key: shrunk(item) for key, item in value.items()}
    if isinstance(value, list):
        return [shrunk(item) for item in value[:12]]
    return value[:600] if isinstance(value, str) else value


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def mutated(choices):
    records = json.loads(choices.PickValueInList(SEEDS))
    found = list(places(records))
    for _ in range(choices.ConsumeIntInRange(1, 12)):
        holder, key = choices.PickValueInList(found)
        if isinstance(holder, dict) and choices.ConsumeBool():
            holder.pop(key, None)
        else:
            holder[key] = choices.PickValueInList(ODD)
    return json.dumps(records, indent=choices.PickValueInList([None, None, 0])).encode()


def check(data):
    FILE.write_bytes(data[1:] if data[:1] < b"\x20" else mutated(atheris.FuzzedDataProvider(data)))
    for trial in read_trials(FILE, Scoring(pass_above=0)):
        if isinstance(trial, Trial):
            Trial.model_validate_json(REDACTOR.trial(trial).model_dump_json(warnings="error"))
            tools = draft_tools([trial.calls], {})
            grade = grade_trial(trial, None, tools)
            observe(trial, grade, tools, CONFIG)
            risk_signals(trial, grade, tools, CONFIG.signals)


if __name__ == "__main__":
    REDACTOR, CONFIG = Redactor(), MonitorConfig()
    files = trace_files(Path(sys.argv.pop(1)))
    SEEDS = [json.dumps(shrunk([each.value for each in read_records(file)])) for file in files]
    with tempfile.TemporaryDirectory() as folder:
        FILE = Path(folder) / "input"
        atheris.Setup(sys.argv, check)
        atheris.Fuzz()
