"""Scores that were already given, by a hash of the model, the question and the evidence. No evidence is kept."""

import contextlib
from pathlib import Path

from pydantic import Field, ValidationError

from gate.model.base import Model
from gate.store.files import replace_file


class Score(Model):
    value: float | None = Field(ge=0, le=1)
    reason: str


class ScoreCache:
    """A cache that cannot be read or written only costs calls."""

    def __init__(self, cache: Path | None) -> None:
        self._folder = cache and cache / "judge"

    def get(self, key: str) -> Score | None:
        if self._folder is None:
            return None
        try:
            return Score.model_validate_json((self._folder / key).read_bytes())
        except (OSError, ValidationError):
            return None

    def put(self, key: str, score: Score) -> None:
        if self._folder is None:
            return
        with contextlib.suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(self._folder / key, score.model_dump_json().encode())
