"""A progress bar on a terminal, and a plain line now and then anywhere else."""

import sys
import time

from gate.model.grades import Graded
from gate.model.text import counted

SECONDS_BETWEEN_LINES = 10


class Progress:
    def __init__(self) -> None:
        self.total = self.done = self.failed = 0
        self._last_line = time.monotonic()

    def stage(self, doing: str) -> None:
        self._say(doing)

    def planned(self, trials: int) -> None:
        self._say(
            f"Running {counted(trials, 'trial')}" + (" more, where the verdict is in doubt" if self.total else "")
        )
        self.total += trials

    def finished(self, graded: Graded) -> None:
        self.done += 1
        self.failed += graded.lane == "candidate" and not graded.grade.passed
        self._tick()

    def close(self) -> None:
        pass

    def _tick(self) -> None:
        if time.monotonic() - self._last_line > SECONDS_BETWEEN_LINES:
            self._say(f"{self.done:,} of {self.total:,} trials done; the candidate failed {self.failed:,}")

    def _say(self, line: str) -> None:
        self._last_line = time.monotonic()
        print(line, file=sys.stderr, flush=True)


class ProgressBar(Progress):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[counts]}"),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
        )
        self._task = self._bar.add_task("", total=None, counts="")

    def planned(self, trials: int) -> None:
        self._say("Settling doubts" if self.total else "Running trials")
        self.total += trials
        self._tick()

    def close(self) -> None:
        self._bar.stop()

    def _tick(self) -> None:
        counts = f"{self.done:,}/{self.total:,}" + (f", {self.failed:,} failed" if self.failed else "")
        self._bar.update(self._task, total=self.total, completed=self.done, counts=counts)

    def _say(self, line: str) -> None:
        self._bar.update(self._task, description=line)
        self._bar.start()


def progress_for_stderr() -> Progress:
    return ProgressBar() if sys.stderr.isatty() else Progress()
