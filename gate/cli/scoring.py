"""The options that say how to read a recorded outcome."""

import argparse
import math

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
