"""`gate monitor`"""

import argparse
import json
import re
from pathlib import Path

from gate.cli.options import add_history, add_scoring, scoring_from, setup_from
from gate.model.problems import GateError
from gate.model.text import printable
from gate.monitor import summary
from gate.monitor.watch import WatchOptions, WatchResult, watch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE", help="a file or folder of traces, or langsmith:PROJECT")
    add_history(parser)
    add("--release", type=Path, metavar="PATH", help="the approved release's run folder or traces; it is remembered")
    add_scoring(parser)
    add("--days", type=_days, default=2, metavar="N", help="how far back to read a LangSmith project; default: 2")
    add("--no-judges", action="store_true", help="do not run the suite's judge on the sample")
    add("--otlp", type=_address, metavar="URL", help="send scores to this OTLP/HTTP endpoint")
    add("--issue", action="store_true", help="on an alert, open or update one GitHub issue")
    add("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> int:
    setup = setup_from(args)
    options = WatchOptions(args.sources, scoring_from(args), args.release, args.days, not args.no_judges, args.otlp)
    result = watch(setup, options)
    if args.issue and result.alerts:
        result.notes.append(_open_issue(setup.config.name, result))
    if args.json:
        print(json.dumps(setup.redactor.json(summary.as_json(result)), indent=1, default=str))
    else:
        print(printable(setup.redactor.text(summary.as_text(result))))
    return result.exit_code


def _open_issue(name: str, result: WatchResult) -> str:
    from gate.github.client import upsert_issue

    try:
        return "Issue: " + upsert_issue(f"{name}: production alert", summary.as_issue(result), f"monitor-{name}")
    except GateError as error:
        return f"No issue was opened: {error}"


def _days(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,2}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 999")
    return int(text)


def _address(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]+\S*", text):
        raise argparse.ArgumentTypeError("write it as http://HOST:PORT/v1/traces")
    return text
