"""`gate demo`: the real gate, on a change that deserves to be blocked."""

import argparse
import contextlib
import shlex
import tempfile
from pathlib import Path

from gate.checkout.demo import BAD_LINE, GOOD_LINE, make_demo_repository
from gate.cli.run import execute
from gate.model.problems import GateError, Problem
from gate.model.text import printable
from gate.pipeline.options import RunOptions

_EXPECTED_RULES = {"wrong-target-write", "unconfirmed-write"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, metavar="DIR", help="a new folder; default: a temporary one")


def run(args: argparse.Namespace) -> int:
    folder = (args.folder or Path(tempfile.mkdtemp(prefix="gate-demo-"))).resolve()
    make_demo_repository(folder)
    print(
        "An agent closes the older of two duplicate incidents. This change swaps the ids:\n\n"
        f"  - {GOOD_LINE}\n  + {BAD_LINE}\n\n"
        'It still answers "Duplicate resolved.", so a check of the answer would pass it.\n',
        flush=True,
    )
    with contextlib.chdir(folder):
        report = execute(RunOptions(baseline="main", cache=False))
    blocking = {finding.rule for finding in report.findings if finding.blocking}
    if report.verdict != "fail" or not blocking >= _EXPECTED_RULES:
        raise GateError(Problem("the demo's bad change was not blocked as it should be", f"see {folder / 'gate-out'}"))
    closing = (
        "\nThe gate blocked the change, as it should.\n"
        f"  Report:       {folder / 'gate-out/report.html'}\n"
        f"  Look around:  cd {shlex.quote(str(folder))}\n"
        "  Start yours:  gate init"
    )
    print(printable(closing))
    return 0
