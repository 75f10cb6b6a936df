"""What a run is asked to do."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from gate.model.suite import Suite

ListReviews = Callable[[Suite], list[str] | None]


@dataclass
class RunOptions:
    config: Path = Path("gate.yaml")
    baseline: str | None = None  # a ref, a run folder or `none`; default: the merge base with the default branch
    out: Path = Path("gate-out")
    cases: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    shard: tuple[int, int] | None = None
    resume: list[Path] = field(default_factory=list)
    cache: bool = True
    policy: str | None = None
    waivers: Path | None = None
    live: bool = False
    user: tuple[int, int] | None = None  # the uid and gid that run the repository's code
    model_change: str | None = None  # for which the run has begun again

    def after(self, change: "ModelChanged") -> "RunOptions":
        """Its own folder now holds trials of the old model."""
        others = [folder for folder in self.resume if not is_same(folder, self.out)]
        return replace(self, resume=others, model_change=str(change))


class ModelChanged(Exception):
    """The run may have mixed two models' replies. Once it has wound up, the cache offers none of the old."""


def is_same(folder: Path, other: Path) -> bool:
    return folder.resolve() == other.resolve()


def folder_for_rerun(*in_use: Path | str | None) -> Path:
    """The --out of a report's own command, which has to leave that run and what it read alone."""
    folder = RunOptions.out / "again"
    while any(other and is_same(Path(other), folder) for other in in_use):
        folder /= "again"
    return folder


def command_line(words: list[str], options: Mapping[str, object]) -> str:
    """With each option that is given. One whose value is True is a flag."""
    for name, value in options.items():
        if value is True:
            words = [*words, name]
        elif value is not False and value not in (None, ""):
            words = [*words, name, str(value)]
    return shlex.join(words)
