"""The runs that a folder held before, as `.earlier/1`, `.earlier/2` and so on."""

import shutil
from pathlib import Path

# Hidden, so that actions/upload-artifact and searches for cases or traces pass over it.
EARLIER = ".earlier"
KEPT = 10


def earlier_runs(folder: Path) -> list[Path]:
    """The oldest first."""
    place = folder / EARLIER
    runs = [] if place.is_symlink() else [run for run in place.glob("*") if run.name.isdecimal()]
    return sorted(runs, key=lambda run: int(run.name))


def keep(folder: Path, files: list[Path], *, copy: bool) -> None:
    """Moves or copies these files of the folder, in their order, into a new earlier run."""
    place = folder / EARLIER
    if place.is_symlink():
        place.unlink()
    run = place / str(max((int(run.name) for run in earlier_runs(folder)), default=0) + 1)
    if not place.exists():
        place.mkdir()
        (place / ".gitignore").write_text("*\n")
    for file in files:
        target = run / file.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        if copy:
            shutil.copy2(file, target, follow_symlinks=False)
        else:
            file.rename(target)


def drop_oldest(folder: Path) -> None:
    for run in earlier_runs(folder)[:-KEPT]:
        shutil.rmtree(run, ignore_errors=True)
