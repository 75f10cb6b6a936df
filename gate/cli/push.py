"""`gate push`: copies the suite's cases to a LangSmith dataset."""

import argparse
from pathlib import Path

from gate.langsmith.datasets import own_dataset, push_dataset
from gate.masking.redact import Redactor
from gate.model.problems import GateError, Problem
from gate.model.text import counted, printable
from gate.suite.load import load_suite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="default: langsmith.dataset, else GATE_NAME-cases")
    parser.add_argument("-c", "--config", type=Path, default=Path("gate.yaml"), metavar="FILE")
    parser.add_argument("--prune", action="store_true", help="delete the examples that no local case stands for")
    parser.add_argument("--redact", action="store_true", help="mask secrets and personal data, in place of refusing")
    parser.add_argument("--keep-personal-data", action="store_true", help="send it as written, since it is made up")


def run(args: argparse.Namespace) -> int:
    suite, problems = load_suite(args.config)
    if problems:
        raise GateError(*problems)
    if not suite.cases:
        raise GateError(Problem("there are no cases to push", "name them under `dataset`", str(args.config)))
    config = suite.config
    name = args.name or (config.langsmith and config.langsmith.dataset) or own_dataset(config.name)
    if args.keep_personal_data:
        config.redact.personal_data = False
    pushed = push_dataset(name, suite, Redactor.for_config(config), redact=args.redact, prune=args.prune)
    lines = [f"{name}: {pushed.added:,} added, {pushed.updated:,} updated, {pushed.unchanged:,} unchanged."]
    if pushed.only_there:
        others = f"{counted(pushed.only_there, 'example')} that no local case stands for"
        lines.append(f"Deleted {others}." if args.prune else f"Kept {others}; --prune deletes them.")
    print(printable("\n".join([*lines, pushed.url or ""])))
    return 0
