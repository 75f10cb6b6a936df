"""The folder that a run leaves: its reports, every trial, and the runs before it as `.earlier/1` and so on."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from gate.masking.redact import Redactor
from gate.model.base import Lane
from gate.model.grades import StoredTrial
from gate.model.problems import GateError, Problem
from gate.model.report import Report, RunInfo
from gate.store.files import read_plain_file, replace_file
from gate.store.log import Place, TrialLog, unreadable
from gate.store.replies import FILE as REPLIES

RENDERED = ("report.md", "report.html", "junit.xml")
AUDIT = "audit.json"
# Hidden, so that actions/upload-artifact and searches for cases or traces pass over it.
EARLIER = ".earlier"
KEPT = 10
LARGEST_REPORT = 512 * 2**20
UNFINISHED = "The run did not finish. Its trials so far are kept: `gate run --resume FOLDER` completes it."


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.redactor = Redactor.for_config(None)
        self._log = TrialLog(path)
        self._offsets: dict[Place, int] | None = None
        self._added = False

    def begin(self, run: RunInfo, *, keep_trials: bool = False) -> None:
        """Marks the folder `error` before anything else, so that a killed run cannot leave an old pass behind."""
        self.make_room(keep_trials=keep_trials)
        self.write_report(Report(verdict="error", errors=[UNFINISHED], run=run))

    def make_room(self, *, keep_trials: bool = False) -> None:
        """Takes the folder until `close`. The run that it holds joins the earlier ones, unless it has no trials."""
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock()
        reports = [self.path / name for name in ("report.json", AUDIT, *RENDERED) if (self.path / name).exists()]
        blobs = [] if (self.path / "blobs").is_symlink() else list(self.path.glob(f"blobs/{'[0-9a-f]' * 20}.json"))
        files = [*reports, self._log.file, *blobs, *self.path.glob(REPLIES)]
        try:
            if self.has_trials and not keep_trials:
                self._keep_as_earlier(files, copy=False)
                moved, self._log = self._log, TrialLog(self.path)
                with closing(moved):
                    self._lock()
            elif self.has_trials and self._has_results():
                self._keep_as_earlier(files, copy=True)
        finally:
            for file in reports:
                file.unlink(missing_ok=True)
        self._offsets = None if keep_trials else {}

    @property
    def log(self) -> TrialLog:
        return self._log

    @property
    def has_report(self) -> bool:
        return (self.path / "report.json").exists()

    @property
    def has_trials(self) -> bool:
        return self._log.file.is_file() and self._log.file.stat().st_size > 0

    def add(self, stored: StoredTrial) -> StoredTrial:
        """Returns the trial as it was written, masked."""
        stored = self.redactor.stored(stored)
        trial = stored.trial
        self._index()[trial.case, trial.lane, trial.round] = self._log.append(stored)
        self._added = True
        return stored

    def trials(self, lane: Lane | None = None) -> Iterator[StoredTrial]:
        """A lane's own leave out free repeats, which would count one reply many times. An unsafe step always counts."""
        for _, stored in self._log:
            is_own = stored.trial.replies_of is None or stored.grade.outcome == "unsafe"
            if lane is None or (lane == stored.trial.lane and is_own):
                yield stored

    def places(self) -> Collection[Place]:
        return self._index().keys()

    def holds(self, case: str) -> bool:
        return self.has_trials and any(case == each for each, _, _ in self.places())

    def load(self, case: str, lane: Lane, round: int) -> StoredTrial | None:
        offset = self._index().get((case, lane, round))
        return None if offset is None else self._log.at(offset)

    def read_report(self) -> Report:
        file = self.path / "report.json"
        if not file.is_file():
            raise GateError(Problem("there is no report.json here", "name the --out folder of a run", str(self.path)))
        try:
            if file.stat().st_size > LARGEST_REPORT:
                raise ValueError(f"it is over {LARGEST_REPORT >> 20} MB")
            return Report.model_validate_json(read_plain_file(file))
        except (ValueError, OSError) as error:
            raise unreadable(file, error) from error

    def report_to_show(self) -> Report:
        """Its commands name the folder where it is now, as it may have been moved or downloaded."""
        report = self.read_report()
        report.run.folder = str(self.path)
        return report

    def read_release(self) -> Report:
        """The report, if the run can stand as an approved release. Its trials are `trials("candidate")`."""
        report = self.read_report()
        if report.verdict != "pass" or report.run.not_affected:
            what = "ran no trials" if report.run.not_affected else f"has the verdict `{report.verdict}`"
            message = f"this run {what}, so it is no approved release"
            raise GateError(Problem(message, "name the folder of a whole run that passed", str(self.path)))
        return report

    def write_report(self, report: Report) -> None:
        replace_file(self.path / "report.json", Report.__pydantic_serializer__.to_json(report) + b"\n")

    def write(self, name: str, text: str) -> None:
        replace_file(self.path / name, text.encode(errors="replace"))

    def close(self) -> None:
        """Only a run that stored trials pushes an old one out, and only once it has read what it needs."""
        if self._added:
            for run in earlier_runs(self.path)[:-KEPT]:
                shutil.rmtree(run, ignore_errors=True)
        self._log.close()

    def _keep_as_earlier(self, files: list[Path], *, copy: bool) -> None:
        """Moves or copies the files, in their order."""
        place = self.path / EARLIER
        if place.is_symlink():
            place.unlink()
        run = place / str(max((int(run.name) for run in earlier_runs(self.path)), default=0) + 1)
        if not place.exists():
            place.mkdir()
            (place / ".gitignore").write_text("*\n")
        for file in files:
            target = run / file.relative_to(self.path)
            target.parent.mkdir(parents=True, exist_ok=True)
            if copy:
                shutil.copy2(file, target, follow_symlinks=False)
            else:
                file.rename(target)

    def _lock(self) -> None:
        try:
            self._log.open()
        except BlockingIOError:
            raise GateError(
                Problem("another run is writing here", "give this run its own --out", str(self.path))
            ) from None

    def _has_results(self) -> bool:
        """Whether the report says more than that the run stopped."""
        with suppress(GateError):
            return bool(self.read_report().cases)
        return False

    def _index(self) -> dict[Place, int]:
        if self._offsets is None:
            self._offsets = self._log.offsets()
        return self._offsets


def earlier_runs(folder: Path) -> list[Path]:
    """The oldest first."""
    place = folder / EARLIER
    runs = [] if place.is_symlink() else [run for run in place.glob("*") if run.name.isdecimal()]
    return sorted(runs, key=lambda run: int(run.name))
