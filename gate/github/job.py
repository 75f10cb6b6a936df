"""What GitHub tells a job about itself, read from its variables and its event file."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from pydantic_core import from_json

from gate.model.base import Json
from gate.model.problems import GateError, Problem

_OUTSIDE_ACTIONS = "GitHub Actions sets it. Elsewhere, set the variables that docs/github.md lists."


@dataclass(frozen=True)
class Job:
    repository: str
    event_name: str
    sha: str
    api_url: str
    server_url: str
    run_id: str
    event: Json = field(repr=False)

    @classmethod
    def from_environment(cls) -> "Job":
        return cls(
            repository=os.environ.get("GITHUB_REPOSITORY", ""),
            event_name=os.environ.get("GITHUB_EVENT_NAME", ""),
            sha=os.environ.get("GITHUB_SHA", ""),
            api_url=os.environ.get("GITHUB_API_URL") or "https://api.github.com",
            server_url=os.environ.get("GITHUB_SERVER_URL") or "https://github.com",
            run_id=os.environ.get("GITHUB_RUN_ID", ""),
            event=_read_event(os.environ.get("GITHUB_EVENT_PATH")),
        )

    def get(self, path: str) -> Json:
        """A field of the event by its dotted path, or None."""
        value = self.event
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def need(self, path: str) -> Json:
        if (value := self.get(path)) is None:
            cure = "Check that GITHUB_EVENT_PATH holds the event that GITHUB_EVENT_NAME names."
            raise GateError(Problem(f"the {self.event_name} event has no {path}", cure))
        return value

    @property
    def url(self) -> str:
        return f"{self.server_url.rstrip('/')}/{self.repository}"

    def run_url(self, run_id: int | None = None) -> str | None:
        return f"{self.url}/actions/runs/{run_id or self.run_id}" if run_id or self.run_id else None


def required(name: str, cure: str = _OUTSIDE_ACTIONS) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise GateError(Problem(f"{name} is not set", cure))
    return value


def token_from_environment() -> str:
    return required("GITHUB_TOKEN", "Give the step `GITHUB_TOKEN: ${{ github.token }}` under `env`.")


def _read_event(file: str | None) -> Json:
    if not file:
        return {}
    try:
        return from_json(Path(file).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise GateError(Problem(f"the event cannot be read: {error}", "Check GITHUB_EVENT_PATH.", file)) from error
