"""`gate promote`"""

import argparse
from pathlib import Path

from gate.cli.options import add_history, setup_from
from gate.model.base import Json
from gate.model.problems import GateError
from gate.model.text import printable
from gate.monitor.review.promote import PromoteOptions, promote
from gate.suite.formats.yaml_text import parse_yaml


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("trace", metavar="ID", help="a trace that has a label; the start of its id is enough")
    add_history(parser)
    add("--id", metavar="NAME", help="the new case's id; default: production-ID")
    add("--out", type=Path, metavar="FILE", help="default: the dataset's first folder or JSON Lines file")
    add(
        "--expect-call",
        action="append",
        default=[],
        type=_call,
        metavar="'TOOL {ARGS}'",
        help="a call that should have been made; can be repeated",
    )
    add(
        "--expect",
        action="append",
        default=[],
        type=_mapping,
        metavar="'KEY: VALUE'",
        help="any other expectation, in YAML or JSON; can be repeated",
    )
    add("--drop", action="append", default=[], metavar="TEXT", help="more personal data to replace; can be repeated")
    add("--pytest", type=Path, metavar="FILE", help="also write a test that replays the trace")


def run(args: argparse.Namespace) -> int:
    expect = {key: value for mapping in args.expect for key, value in mapping.items()}
    if args.expect_call:
        expect["expected_tool_calls"] = args.expect_call
    config = args.config or Path("gate.yaml")
    options = PromoteOptions(args.trace, config, args.id, args.out, expect, args.drop, args.pytest)
    print(printable("\n".join(promote(setup_from(args), options))))
    return 0


def _call(text: str) -> dict[str, Json]:
    tool, _, arguments = text.strip().partition(" ")
    return {"tool": tool, "args": _mapping(arguments)} if arguments.strip() else {"tool": tool}


def _mapping(text: str) -> dict[str, Json]:
    try:
        value = parse_yaml(text, "--expect").data
    except (GateError, UnicodeError):
        value = None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError(f"{text!r} is not a mapping, such as '{{id: 7}}'")
    return value
