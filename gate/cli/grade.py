"""`gate grade`"""

import argparse
from pathlib import Path

from gate.cli.options import add_scoring, scoring_from
from gate.pipeline.recorded import GradeOptions, grade_recorded
from gate.report.output.terminal import print_summary
from gate.verdict.registry import exit_code


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="the candidate's runs or traces: a file, a gzip file or a folder")
    add("--baseline", type=Path, metavar="FILE", help="the runs to compare with")
    add("-c", "--config", type=Path, metavar="FILE", help="a gate.yaml with cases or `tools:`; default: none")
    add("--out", type=Path, default=GradeOptions.out, metavar="DIR", help="the run folder; default: gate-out")
    add_scoring(parser)
    add("--case", action="append", default=[], metavar="ID", help="grade only this case; can be repeated")
    add("--only-recorded", action="store_true", help="leave out the cases of which the candidate has no run")
    add("--policy", metavar="NAME|FILE", help="default: the suite's, or write-capable")
    add("--waivers", type=Path, metavar="FILE", help="default: the suite's")


def run(args: argparse.Namespace) -> int:
    options = GradeOptions(
        candidate=args.file,
        baseline=args.baseline,
        config=args.config,
        out=args.out,
        scoring=scoring_from(args),
        cases=args.case,
        only_recorded=args.only_recorded,
        policy=args.policy,
        waivers=args.waivers,
    )
    view = grade_recorded(options)
    print_summary(view)
    return exit_code(view.report)
