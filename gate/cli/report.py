"""`gate report DIR`"""

import argparse
from pathlib import Path

from gate.report.render import render_files
from gate.report.terminal import print_summary
from gate.report.view import build_view
from gate.store.folder import RunFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a run folder")
    parser.add_argument("--templates", type=Path, metavar="DIR", help="files that replace the templates of that name")
    parser.epilog = "Exits with 0 once the reports are written, whatever the verdict."


def run(args: argparse.Namespace) -> int:
    folder = RunFolder(args.folder)
    report = folder.read_report()
    report.run.folder = str(args.folder)  # it may have been moved or downloaded since
    view = build_view(report, folder.load)
    for name, text in render_files(view, args.templates).items():
        folder.write(name, text)
    print_summary(view)
    return 0
