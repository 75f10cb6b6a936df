"""Writes a run's reports."""

from pathlib import Path

from gate.model.report import Report
from gate.report.output.render import render_files
from gate.report.view import View, build_view
from gate.store.folder import RunFolder


def write_outputs(folder: RunFolder, report: Report, templates: Path | None = None, cache: Path | None = None) -> View:
    """`cache` keeps compiled templates; it must be a folder that only gate writes to."""
    folder.write_report(report)
    view = build_view(report, folder.load)
    for name, text in render_files(view, templates, cache).items():
        folder.write(name, text)
    return view
