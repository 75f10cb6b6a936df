"""`gate add REQUEST`"""

import argparse
import difflib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from gate.add.requests import read_requests
from gate.add.run import Adder, Proposal
from gate.grade.values import show_call
from gate.grade.wording import asks
from gate.model.policy import MOST_TRIALS
from gate.model.problems import GateError, Problem
from gate.model.text import counted, listed, printable
from gate.pipeline.options import RunOptions
from gate.report.output.terminal import Line, one_line, print_lines
from gate.suite.cases.writing import block_yaml
from gate.suite.formats.parsed import Row

MOST_STEPS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("request", nargs="?", metavar="REQUEST", help="what a user asks the agent")
    what.add_argument("--from", dest="file", type=Path, metavar="FILE", help="requests, one to a line or as a dataset")
    what.add_argument("--update", metavar="ID", help="refresh this case from what the agent does now")
    add = parser.add_argument
    add("-c", "--config", type=Path, default=RunOptions.config, metavar="FILE", help="default: gate.yaml")
    add("--id", metavar="NAME", help="the new case's id; default: the request's first words")
    add("--fixture", metavar="NAME", help="the state to start from; default: the default fixture")
    add("--out", type=Path, metavar="FILE", help="default: the dataset's last file")
    add("--trials", type=int, default=3, metavar="N", help="how often to run each request; default: 3")
    add("-y", "--yes", action="store_true", help="write without asking")
    parser.epilog = "Exit codes: 0 every request has its case, 1 some were declined or made none, 2 an error."


def run(args: argparse.Namespace) -> int:
    if not 2 <= args.trials <= MOST_TRIALS:
        raise GateError(Problem(f"--trials takes 2 to {MOST_TRIALS}", "one trial cannot show what varies"))
    if (args.id and args.request is None) or (args.update and (args.fixture or args.out)):
        raise GateError(Problem("--id is for one request, and --update keeps a case's file and fixture", "drop it"))
    adder = Adder(args.config, args.trials)
    if args.update is not None:
        proposal, file = adder.refresh(args.update)
        proposals = [proposal]
    else:
        rows = read_requests(args.file) if args.file else [Row({"input": args.request}, None)]
        given = {key: value for key in ("id", "fixture") if (value := getattr(args, key))}
        rows = [row._replace(data=row.data | {k: v for k, v in given.items() if k not in row.data}) for row in rows]
        file = adder.destination(args.out)
        proposals = adder.propose(rows, str(args.file or ""), file)
    written, shown = 0, os.path.relpath(file.path)
    unasked = []  # written together, since each write reads the whole file
    for proposal in proposals:
        print_lines(_lines(proposal, is_new=args.update is None))
        if proposal.new and proposal.new != proposal.old and (args.yes or _approves(shown)):
            if args.update is not None:
                file.replace(proposal.old, proposal.new)
            elif args.yes:
                unasked.append(proposal.new)
            else:
                file.append(proposal.new)
            written += 1
        print()
    file.append(*unasked)
    wanted = sum(proposal.new != proposal.old for proposal in proposals)
    print(printable(f"Wrote {written:,} of {counted(len(proposals), 'case')} to {shown}."))
    if written and not adder.is_in_dataset(file.path):
        print(printable(f"Next: add {shown} to `dataset` in {args.config}."))
    return int(written < wanted)


def _approves(file: str) -> bool:
    """The answers may come from a pipe. Where none comes, nothing is written."""
    print(printable(f"Is that what it should do? Write it to {file} [y/N] "), end="", flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        print("\nThere is nobody to ask. Add --yes to write it.")
    return answer.strip().lower() in ("y", "yes")


def _lines(proposal: Proposal, *, is_new: bool) -> Iterator[Line]:
    yield f"> {one_line(proposal.case.request, 300)}", "bold"
    if trial := proposal.trial:
        for call in trial.calls[:MOST_STEPS]:
            failed = f" failed: {call.error.kind}" if call.error else ""
            yield f"  {'  ' * bool(call.within)}{call.step}. {one_line(show_call(call), 160)}{failed}", ""
        if trial.calls[MOST_STEPS:]:
            yield f"  … and {counted(len(trial.calls) - MOST_STEPS, 'more step')}", "dim"
        yield f"  It answered: {one_line(trial.answer or '(nothing)', 300)}", ""
    if proposal.why_not or not proposal.new:
        yield f"No case is written: {one_line(proposal.why_not, 700)}", "caution" if proposal.new else "fail"
        return
    if proposal.new == proposal.old:
        yield "The case is up to date.", "pass"
        return
    lines = list(block_yaml(proposal.new))
    if is_new:
        yield from ((f"    {line}", "new") for line in lines)
    for line in () if is_new else difflib.ndiff(list(block_yaml(proposal.old)), lines):
        if not line.startswith("?"):
            yield f"  {line}", {"-": "old", "+": "new"}.get(line[0], "dim")
    if proposal.left_out:
        yield f"  Left out, as it may vary or is private: {listed(proposal.left_out)}", "dim"
    expected = proposal.new.get("expected", proposal.new)
    if trial and asks(trial.answer or "") and expected.get("allowed_write_tools") == []:
        answer = f'give the case `turns: ["Yes"]` and run `gate add --update {proposal.case.id}`'
        yield f"The agent asked a question and wrote nothing. To test what it does next, {answer}.", "caution"
