"""Large results and model replies are stored once, as `blobs/HASH.json`; a trial holds `{"$blob": HASH}` for each."""

import re
from pathlib import Path

from pydantic_core import from_json, to_json

from gate.model.base import Json, digest
from gate.model.evidence import Trial
from gate.store.files import read_plain_file, replace_file

LARGE = 16_384
# By type of event: the field that can grow, and the most bytes of it that stay in a large trial. Only a replay reads
# replies, and a trial may have dozens.
_KEPT = {"tool_call": ("result", LARGE), "model_call": ("reply", 1024)}


def set_aside(trial: Trial, folder: Path) -> Trial:
    events = []
    for event in trial.events:
        field, most = _KEPT.get(event.type, (None, 0))
        if field and (len(encoded := to_json(value := getattr(event, field))) > most or _name(value)):
            file = folder / f"{digest(encoded)}.json"
            if not file.exists():
                folder.mkdir(exist_ok=True)
                replace_file(file, encoded)
            event = event.model_copy(update={field: {"$blob": file.stem}})
        events.append(event)
    return trial.model_copy(update={"events": events})


def bring_back(trial: Trial, folder: Path) -> None:
    for event in trial.events:
        field, _ = _KEPT.get(event.type, (None, 0))
        if field and (name := _name(getattr(event, field))):
            setattr(event, field, from_json(read_plain_file(folder / f"{name}.json")))


def _name(result: Json) -> str | None:
    name = result.get("$blob") if isinstance(result, dict) and len(result) == 1 else None
    return name if isinstance(name, str) and re.fullmatch("[0-9a-f]{20}", name) else None
