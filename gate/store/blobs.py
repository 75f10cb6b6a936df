"""Large results are stored once, as `blobs/HASH.json`, and a trial holds `{"$blob": HASH}` in their place."""

import re
from pathlib import Path

from pydantic_core import from_json, to_json

from gate.model.base import Json, digest
from gate.model.evidence import Trial
from gate.store.files import read_plain_file, replace_file

LARGE = 16_384


def set_aside(trial: Trial, folder: Path) -> Trial:
    events = []
    for event in trial.events:
        if event.type == "tool_call" and (len(encoded := to_json(event.result)) > LARGE or _name(event.result)):
            file = folder / f"{digest(encoded)}.json"
            if not file.exists():
                folder.mkdir(exist_ok=True)
                replace_file(file, encoded)
            event = event.model_copy(update={"result": {"$blob": file.stem}})
        events.append(event)
    return trial.model_copy(update={"events": events})


def bring_back(trial: Trial, folder: Path) -> None:
    for call in trial.calls:
        if name := _name(call.result):
            call.result = from_json(read_plain_file(folder / f"{name}.json"))


def _name(result: Json) -> str | None:
    name = result.get("$blob") if isinstance(result, dict) and len(result) == 1 else None
    return name if isinstance(name, str) and re.fullmatch("[0-9a-f]{20}", name) else None
