"""The folder that a run leaves: its reports, and every trial."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from gate.masking.redact import Redactor
from gate.model.base import Lane
from gate.model.grades import StoredTrial
from gate.model.problems import GateError, Problem
from gate.model.report import Report, RunInfo
from gate.store import earlier
from gate.store.files import read_plain_file, replace_file
from gate.store.log import TrialLog, unreadable

RENDERED = ("report.md", "report.html", "junit.xml")
LARGEST_REPORT = 512 * 2**20
UNFINISHED = "The run did not finish. Its trials so far are kept: `gate run --resume FOLDER` completes it."


class RunFolder:
    def __init__(self, path: Path, redactor: Redactor | None = None) -> None:
        self.path = path
        self.redactor = redactor or Redactor.for_config(None)
        self._log = TrialLog(path)
        self._offsets: dict[tuple[str, Lane, int], int] | None = None
        self._added = False

    def begin(self, run: RunInfo, *, keep_trials: bool = False) -> None:
        """Marks the folder `error` before anything else, so that a killed run cannot leave an old pass behind."""
        self.make_room(keep_trials=keep_trials)
        self.write_report(Report(verdict="error", errors=[UNFINISHED], run=run))

    def make_room(self, *, keep_trials: bool = False) -> None:
        """Takes the folder until `close`. The run that it holds joins the earlier ones, unless it has no trials."""
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock()
        reports = [self.path / name for name in ("report.json", *RENDERED) if (self.path / name).exists()]
        blobs = [] if (self.path / "blobs").is_symlink() else list(self.path.glob(f"blobs/{'[0-9a-f]' * 20}.json"))
        files = [*reports, self._log.file, *blobs]
        try:
            if self.has_trials and not keep_trials:
                earlier.keep(self.path, files, copy=False)
                moved, self._log = self._log, TrialLog(self.path)
                with closing(moved):
                    self._lock()
            elif self.has_trials and self._has_results():
                earlier.keep(self.path, files, copy=True)
        finally:
            for file in reports:
                file.unlink(missing_ok=True)
        self._offsets = None if keep_trials else {}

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

    def trials(self) -> Iterator[StoredTrial]:
        return (stored for _, stored in self._log)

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

    def write_report(self, report: Report) -> None:
        replace_file(self.path / "report.json", Report.__pydantic_serializer__.to_json(report) + b"\n")

    def write(self, name: str, text: str) -> None:
        replace_file(self.path / name, text.encode(errors="replace"))

    def close(self) -> None:
        """Only a run that stored trials pushes an old one out, and only once it has read what it needs."""
        if self._added:
            earlier.drop_oldest(self.path)
        self._log.close()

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

    def _index(self) -> dict[tuple[str, Lane, int], int]:
        if self._offsets is None:
            self._offsets = {(s.trial.case, s.trial.lane, s.trial.round): offset for offset, s in self._log}
        return self._offsets
