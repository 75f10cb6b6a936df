"""The life of a run folder: it is begun, the work is done, and its reports are masked and written."""

import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from gate import __version__
from gate.masking.redact import Redactor
from gate.model.config import Config
from gate.model.decision import Decision
from gate.model.problems import GateError
from gate.model.report import Report, RunInfo
from gate.store.folder import RunFolder

if TYPE_CHECKING:
    from gate.report.view import View


class Lifecycle:
    """The work fills in `info`, `notes` and `fields` as it goes, so that a report of its failure has them too."""

    def __init__(self, out: Path, rerun: str | None = None, cache: Path | None = None) -> None:
        """`cache` keeps compiled templates; it must be a folder that only gate writes to."""
        self.folder = RunFolder(out)
        self.info = RunInfo(gate_version=__version__, started_at=datetime.now(UTC), rerun=rerun, folder=str(out))
        self.notes: list[str] = []
        self.fields: dict[str, object] = {}  # those that a report has beyond its decision and `run`
        self._cache = cache
        self._templates: Path | None = None
        self._started = time.perf_counter()

    def configure(self, config: Config, file: Path) -> None:
        self.info.name = config.name
        self.folder.redactor = Redactor.for_config(config)
        self._templates = file.parent / config.templates if config.templates else None

    def carry_out(self, work: Callable[[], Decision], *, keep_trials: bool = False) -> "View":
        """Whatever stops the work ends in a report with the verdict `error`."""
        with closing(self.folder):
            self.folder.begin(self.info, keep_trials=keep_trials)
            try:
                decision = work()
            except GateError as error:
                decision = Decision(verdict="error", errors=[str(problem) for problem in error.problems])
            self.info.duration_s = round(time.perf_counter() - self._started, 3)
            return self.write(self._masked_report(decision))

    def write(self, report: Report) -> "View":
        from gate.report.output.render import write_reports

        return write_reports(self.folder, report, self._templates, self._cache)

    def _masked_report(self, decision: Decision) -> Report:
        """Grades are masked as they are stored. All else that can quote the repository or its output is masked here."""
        redactor, info = self.folder.redactor, self.info
        for side in filter(None, (info.candidate, info.baseline)):
            side.config = redactor.json(side.config)
        report = Report.model_construct(**{**dict(decision), **self.fields, "run": info})
        report.errors = redactor.json(report.errors)
        report.notes = redactor.json([*self.notes, *report.notes])
        for change in report.suite_changes:
            change.detail = redactor.text(change.detail)
        for finding in report.findings:
            if finding.rule == "suite-weakened":
                finding.message = redactor.text(finding.message)
        return report
