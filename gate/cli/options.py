"""The options that several commands share."""

import argparse
import math
from pathlib import Path

from gate.model.config import Config
from gate.monitor.setup import Setup
from gate.suite.config import load_config
from gate.suite.tools import is_python, load_sandbox
from gate.traces.identity import Scoring


def add_scoring(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--outcome",
        metavar="NAME",
        help="the score or metadata key that says whether a run passed; default: success, passed or reward",
    )
    parser.add_argument(
        "--pass-above", type=_number, metavar="X", help="a score above X is a pass; needed unless scores are 0 or 1"
    )


def scoring_from(args: argparse.Namespace) -> Scoring:
    return Scoring(args.outcome, args.pass_above)


def _number(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 0 or 0.5")


_DEFAULT = Path("gate.yaml")


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-c", "--config", type=Path, metavar="FILE", help="default: gate.yaml, if there is one")


def add_history(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--history", type=Path, metavar="FILE", help="default: .gate/history.db, beside gate.yaml")


def setup_from(args: argparse.Namespace, *, with_tools: bool = True) -> Setup:
    file = args.config or _DEFAULT
    config = load_config(file) if args.config or file.exists() else Config()
    setup = Setup(config, file.parent, history_override=getattr(args, "history", None))
    if with_tools and is_python(config.sandbox):
        from gate.pipeline.sides.inspect import inspect_suite

        setup.tools = inspect_suite(file).tools
    elif with_tools:
        setup.tools = load_sandbox(file.parent / config.sandbox if config.sandbox else None, config.tools)[0]
    return setup
