"""`gate draft`"""

import argparse
import sys
from pathlib import Path

from gate.cli.options import add_config, setup_from
from gate.model.problems import GateError, Problem
from gate.model.text import counted, printable
from gate.traces.drafting import draft_tools, sandbox_yaml
from gate.traces.identity import Scoring
from gate.traces.read import Unreadable, read_trials


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="recorded runs or traces, as for `gate grade`")
    add_config(parser)
    parser.add_argument("--out", type=Path, default=Path("sandbox.yaml"), metavar="FILE", help="default: sandbox.yaml")


def run(args: argparse.Namespace) -> int:
    if args.out.exists():
        raise GateError(Problem("this file is there already", "name another with --out", str(args.out)))
    setup, unreadable = setup_from(args), Unreadable()
    trials = unreadable.sift(read_trials(args.file, Scoring(pass_above=0)))  # outcomes play no part here
    tools = draft_tools((setup.redactor.trial(trial).calls for trial in trials), setup.tools)
    for line in unreadable.lines():
        print(printable(line), file=sys.stderr)
    if not tools:
        raise GateError(Problem("these runs hold no tool call", "name runs in which tools were used", str(args.file)))
    args.out.write_text(sandbox_yaml(tools), encoding="utf-8")
    responses = counted(sum(len(tool.responses) for tool in tools.values()), "recorded response")
    print(printable(f"Wrote {counted(len(tools), 'tool')} and {responses} to {args.out}."))
    for effect in ("read", "write"):
        if guessed := [name for name, tool in tools.items() if tool.effect == effect and name not in setup.tools]:
            print(printable(f"Taken to {effect}, by name alone: {', '.join(guessed)}"))
    print("Read it before you commit it: people's names and street addresses are kept as recorded.")
    return 0
