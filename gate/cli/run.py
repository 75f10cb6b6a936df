"""`gate run`"""

import argparse
import re
from pathlib import Path

from gate.model.report import Report
from gate.model.suite import Suite
from gate.pipeline.options import ListReviews, ModelChanged, RunOptions
from gate.pipeline.run import run_gate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-c", "--config", type=Path, default=RunOptions.config, metavar="FILE", help="default: gate.yaml")
    add(
        "--baseline",
        metavar="REF|RUN_FOLDER|none",
        help="what to compare with; default: the merge base with the default branch",
    )
    add("--out", type=Path, default=RunOptions.out, metavar="DIR", help="the run folder; default: gate-out")
    add("--case", action="append", default=[], metavar="ID", help="run only this case; can be repeated")
    add("--tag", action="append", default=[], metavar="T", help="run only cases with this tag; can be repeated")
    add("--shard", type=_shard, metavar="I/N", help="run part I of N of the first rounds; gather them with --resume")
    add(
        "--resume",
        action="extend",
        nargs="+",
        default=[],
        type=Path,
        metavar="DIR",
        help="take the trials of these run folders, and run what is missing",
    )
    add("--no-cache", action="store_true", help="neither read nor keep replies, baseline trials and judges' scores")
    add("--live", action="store_true", help="run only the cases marked `live`, once each, with the agent's real tools")
    add("--policy", metavar="NAME|FILE", help="use this policy, and not the baseline's")
    add("--waivers", type=Path, metavar="FILE", help="use these waivers, and not the baseline's")


def options_from(args: argparse.Namespace) -> RunOptions:
    return RunOptions(
        config=args.config,
        baseline=args.baseline,
        out=args.out,
        cases=args.case,
        tags=args.tag,
        shard=args.shard,
        resume=args.resume,
        cache=not args.no_cache,
        policy=args.policy,
        waivers=args.waivers,
        live=args.live,
    )


def run(args: argparse.Namespace) -> int:
    report = execute(options_from(args))
    from gate.verdict.registry import exit_code  # not before the workers start

    return exit_code(report)


def execute(options: RunOptions, list_reviews: ListReviews | None = None) -> Report:
    list_reviews = list_reviews or _open_reviews
    try:
        view = run_gate(options, list_reviews)
    except ModelChanged as change:
        view = run_gate(options.after(change), list_reviews)
    from gate.report.output.terminal import print_summary  # not before the workers start

    print_summary(view)
    return view.report


def _open_reviews(suite: Suite) -> list[str] | None:
    from gate.monitor.review.queue import open_critical_reviews

    return open_critical_reviews(suite.config.monitor, suite.config_file.parent)


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is no shard; write it as 2/8, counting from 1")
    return int(found[1]), int(found[2])
