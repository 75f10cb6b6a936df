"""The `gate` command. Only the module of the command that was asked for is imported."""

import argparse
import atexit
import gc
import io
import os
import sys
from contextlib import suppress
from importlib import import_module

from gate import __version__

COMMANDS = {
    "every day": {
        "run": "run the candidate and the baseline, and give the verdict",
        "show": "show both sides' paths for one case",
        "add": "run the agent on a request, and keep what it did as a case",
        "validate": "check the suite's files without running the agent",
    },
    "getting started": {
        "init": "find your agent, and draft its suite and workflow",
        "demo": "see a bad change blocked, in a scratch repository",
        "draft": "draft a YAML sandbox from the tool results in recorded runs",
        "snapshot": "save a remote MCP server's list of tools, for its stand-ins",
    },
    "checking the suite": {
        "audit": "find the bad agents that your cases would pass",
        "calibrate": "score the judge against people's labels",
    },
    "looking into a run": {
        "replay": "run a stored trial again with its recorded model replies",
        "report": "render the reports again from a stored run",
        "dashboard": "browse runs, trends and the review queue",
        "waive": "record a waiver in the waivers file",
    },
    "production and recorded runs": {
        "grade": "give the same verdict from recorded runs or traces",
        "monitor": "sample production traces and alert on drift",
        "review": "list and label the traces that wait for review",
        "promote": "turn a reviewed trace into a case",
    },
    "CI and other services": {
        "action": "the GitHub Action's entry point",
        "publish": "post a stored run's comment and status to GitHub",
        "push": "copy the dataset to LangSmith",
    },
}


def main(argv: list[str] | None = None) -> int:
    """Without `argv` it is the process's own command, and ends the process quickly."""
    exit_codes: list[int] = []
    if argv is None:
        argv = sys.argv[1:]
        atexit.register(_skip_teardown, exit_codes)  # first, so that it runs last
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # looking for them reads every package's metadata
    gc.set_threshold(200_000, 20, 100)  # imports and trials pile up many objects, and make few cycles
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(
        prog="gate",
        usage="gate COMMAND [OPTIONS]",
        description="\n\n".join(["The release gate for tool-using AI agents.", *map(_group, COMMANDS)]),
        epilog="`gate COMMAND --help` says more. Exit codes: 0 pass, 1 blocked, 2 no verdict.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"gate {__version__}")
    commands = parser.add_subparsers(prog="gate", metavar="COMMAND", required=True, help=argparse.SUPPRESS)
    summaries = {name: summary for group in COMMANDS.values() for name, summary in group.items()}
    if argv and (summary := summaries.get(argv[0])):
        command = commands.add_parser(argv[0], description=summary[0].upper() + summary[1:] + ".")
        module = import_module(f"gate.cli.{argv[0]}")
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    else:
        for name in summaries:
            commands.add_parser(name)
    exit_codes.append(_guarded(parser.parse_args(argv)))
    return exit_codes[0]


def _skip_teardown(exit_codes: list[int]) -> None:
    """Threads have ended and exit handlers have run. Freeing each object would add a tenth to a short run."""
    with suppress(AttributeError, OSError, ValueError):  # a stream that fails is the interpreter's to report
        sys.stdout.flush()
        sys.stderr.flush()
        if exit_codes:
            os._exit(exit_codes[0])


def _group(job: str) -> str:
    return "\n".join([f"{job}:", *(f"  {name:<11}{summary}" for name, summary in COMMANDS[job].items())])


def _guarded(args: argparse.Namespace) -> int:
    """Whatever goes wrong exits with 2: Python's own 1 would read as "blocked"."""
    from gate.model.problems import GateError
    from gate.model.text import printable

    try:
        return int(args.run(args))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (GateError, OSError) as error:
        print(printable(f"gate: {error}"), file=sys.stderr)
    except KeyboardInterrupt:
        print("gate: interrupted", file=sys.stderr)
    except Exception:
        import traceback

        print(printable(f"{traceback.format_exc()}gate: this is a fault in gate itself"), file=sys.stderr)
    return 2
