"""Fuzzes the readers of a suite's files: whatever the bytes, loading gives a suite or problems, never a crash.

    python fuzz/suite_files.py -max_total_time=60        # needs atheris

An input is used in two ways: as a file's raw bytes, and as choices that build well-formed JSON out of the gate's own
keys, which reaches the code behind the parsers.
"""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gate"]):
    from gate.model.config import AgentConfig, Config
    from gate.model.policy import Policy
    from gate.model.problems import GateError
    from gate.model.tools import Manifest, Response, Tool
    from gate.sandbox.matchers import OPERATORS
    from gate.suite.cases.read import ALL_KEYS
    from gate.suite.config import load_config
    from gate.suite.formats import csv_text  # noqa: F401  (imported late otherwise, and so not instrumented)
    from gate.suite.load import load_suite
    from gate.suite.resolve import resolve, word_uses
    from gate.suite.waivers import REQUIRED_KEYS

CASE = {"id": "a", "input": "x", "max_steps": 1}
CASE_KEYS = [*ALL_KEYS, *OPERATORS, *Response.model_fields, "tool", "args", "kind", "before", "after", "regex", "word"]
CASE_KEYS += [
    "messages",
    "role",
    "content",
    "cases",
    "eval_cases",
    "conversation",
    "name",
    "data",
    "/a/b",
    "/l/0/x",
    "t",
]
TOOL_KEYS = ["tools", "t", *Tool.model_fields, *Response.model_fields, *OPERATORS, "properties"]
# Each file, with a sound content and the keys to build others from. Paths stay inside the scratch folder.
FILES = {
    "cases.jsonl": (CASE, CASE_KEYS),
    "cases.yaml": (CASE | {"id": "b"}, CASE_KEYS),
    "cases.json": (CASE | {"id": "c"}, CASE_KEYS),
    "cases.csv": ("id,input,max_steps\nd,x,1\n", CASE_KEYS),
    "fixtures/default.yaml": ({"a": {"b": 1}, "l": []}, ["a", "b", "l"]),
    "sandbox.yaml": ({"tools": {"t": {"effect": "write"}}}, TOOL_KEYS),
    "policy.yaml": ({}, [*Policy.model_fields, "high", "trials", "rules", "steps", "min_pass_rate"]),
    "waivers.yaml": ({"waivers": []}, ["waivers", *REQUIRED_KEYS, "approved_at"]),
    "settings.yaml": ({}, [*Config.model_fields, *AgentConfig.model_fields, "start", "url", "model", *TOOL_KEYS]),
}
VALUES = [None, True, 0, -1, 1.5, 1e308, 10**30, "", "read", "write", "timeout", "user", "2027-01-01", "{", "*", "²"]

scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)


def write(name, content):
    (folder / name).parent.mkdir(exist_ok=True)
    text = content if isinstance(content, (str, bytes)) else json.dumps(content)
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode(errors="replace"))


def build(choices, keys, depth=0):
    kind = choices.ConsumeIntInRange(0, 4 if depth < 6 else 2) if depth else 4
    if kind == 0:
        return choices.PickValueInList(VALUES)
    if kind in (1, 2):
        return choices.PickValueInList(keys) if kind == 1 else choices.ConsumeUnicodeNoSurrogates(8)
    size = range(choices.ConsumeIntInRange(0, 3))
    if kind == 3:
        return [build(choices, keys, depth + 1) for _ in size]
    return {choices.PickValueInList(keys): build(choices, keys, depth + 1) for _ in size}


def check(data):
    choices = atheris.FuzzedDataProvider(data)
    name = choices.PickValueInList(list(FILES))
    sound, keys = FILES[name]
    if choices.ConsumeBool():
        content = choices.ConsumeBytes(len(data))
    elif name == "cases.csv":
        row = CASE | build(choices, keys)
        cells = (value if isinstance(value, str) else json.dumps(value) for value in row.values())
        content = ",".join(row) + "\n" + ",".join('"' + cell.replace('"', '""') + '"' for cell in cells)
    else:
        content = sound | build(choices, keys)
    if name == "policy.yaml" and any(sign in repr(content) for sign in "/\\"):
        return  # `extends` could then name a file outside the scratch folder
    write(name, content)
    try:
        with suppress(GateError):
            if name == "settings.yaml":
                load_config(folder / name)
            else:
                settings = {"dataset": name if name.startswith("cases") else "cases.jsonl", "policy": "policy.yaml"}
                write("gate.yaml", settings | {"sandbox": "sandbox.yaml"})
                suite, _ = load_suite(folder / "gate.yaml")
                manifest = Manifest(words=["word"])
                resolve(suite, manifest, [{"expands": value} for _, value in word_uses(suite, manifest)])
    except Exception:
        print(name, repr(content), file=sys.stderr)
        raise
    finally:
        write(name, sound)


if __name__ == "__main__":
    for file, (start, _) in FILES.items():
        write(file, start)
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
