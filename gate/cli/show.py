"""`gate show DIR CASE`"""

import argparse
from pathlib import Path

from gate.report.output.terminal import print_lines
from gate.report.paths.diff import case_lines
from gate.store.folder import RunFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a run folder")
    parser.add_argument("case", metavar="CASE", help="a case's id")
    parser.add_argument(
        "--round", type=int, metavar="N", help="which trial, from 0 (default: one that shows a failure)"
    )


def run(args: argparse.Namespace) -> int:
    folder = RunFolder(args.folder)
    print_lines(case_lines(folder.report_to_show(), folder.load, args.case, args.round))
    return 0
