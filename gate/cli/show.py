"""`gate show DIR CASE`"""

import argparse
import shlex
from pathlib import Path

from gate.model.problems import GateError, Problem
from gate.report.output.diff import case_lines
from gate.report.output.terminal import print_lines
from gate.store.folder import RunFolder, earlier_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a run folder")
    parser.add_argument("case", metavar="CASE", help="a case's id")
    parser.add_argument(
        "--round", type=int, metavar="N", help="which trial, from 0 (default: one that shows a failure)"
    )


def run(args: argparse.Namespace) -> int:
    folder = RunFolder(args.folder)
    report = folder.report_to_show()
    if not folder.holds(args.case):
        runs = (RunFolder(path) for path in reversed(earlier_runs(args.folder)))
        if earlier := next((each for each in runs if each.holds(args.case)), None):
            command = shlex.join(["gate", "show", str(earlier.path), args.case])
            message = f"this run has no trial of a case {args.case!r}"
            raise GateError(Problem(message, f"An earlier run has: `{command}`.", str(args.folder)))
    print_lines(case_lines(report, folder.load, args.case, args.round))
    return 0
