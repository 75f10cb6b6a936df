"""`gate validate`"""

import argparse
import sys
from pathlib import Path

from gate.checkout.entry_points import misspelt
from gate.checkout.project import find_project
from gate.checkout.sources import Sources
from gate.checkout.usage.affected import idle_patterns
from gate.masking.redact import Redactor
from gate.model.judging import needs_judge
from gate.model.problems import GateError, Problem
from gate.model.suite import Suite
from gate.model.text import counted, printable
from gate.pipeline.sides.inspect import inspect_suite
from gate.pipeline.sides.layout import Layout
from gate.suite.backends import declared_tools
from gate.suite.formats.documents import read_document
from gate.suite.names import suggest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c", "--config", type=Path, default=Path("gate.yaml"), metavar="FILE", help="default: gate.yaml"
    )


def run(args: argparse.Namespace) -> int:
    try:
        suite = inspect_suite(args.config)
        _check_entry_points(suite)
        _check_criteria(suite)
    except GateError as error:
        text = f"{error}\n\n{counted(len(error.problems), 'problem')}."
        print(printable(Redactor.for_config(None).without_secrets(text)), file=sys.stderr)
        return 2
    for note in suite.notes:
        print(printable(note), file=sys.stderr)
    for waiver in suite.waivers:
        if waiver.defect:
            print(printable(f"{waiver.source}: this waiver waives nothing: {waiver.defect}"), file=sys.stderr)
    for pattern in _idle_paths(suite):
        print(printable(f"{args.config}: `paths` has {pattern}, which matches no file; is it a slip?"), file=sys.stderr)
    parts = {"case": suite.cases, "fixture": suite.fixtures, "tool": declared_tools(suite), "waiver": suite.waivers}
    counts = ", ".join(counted(len(items), noun) for noun, items in parts.items())
    print(printable(f"The suite is valid: {counts}; policy {suite.policy.name}; dataset {suite.dataset_version}."))
    return 0


def _idle_paths(suite: Suite) -> list[str]:
    if not suite.config.paths:
        return []
    project = find_project(suite.config_file)
    return idle_patterns(Layout(project.config_path, suite.config).patterns(), project.files(None))


def _check_entry_points(suite: Suite) -> None:
    agent = suite.config.agent
    if not agent or not agent.python:
        return
    project = find_project(suite.config_file)
    sources, root = Sources(project.root, project.files(None)), suite.config_file.parent / agent.root
    for key, name in (("python", agent.python), ("context", agent.context)):
        for why, word, known in (
            misspelt(sources, name, root, has_own_install=isinstance(agent.install, list)) if name else ()
        ):
            cure = suggest(word, known, "Write module:object, for a file that git does not ignore.")
            line = read_document(suite.config_file).line(("agent", key))
            raise GateError(Problem(f"`agent.{key}` is {name}, but {why}.", cure, suite.config_file.name, line))


def _check_criteria(suite: Suite) -> None:
    if any(needs_judge(case, suite.config.judge) for case in suite.cases):
        from gate.judges.runner import Judges

        if problems := Judges(suite.config.judge, suite.config_file.parent, None).problems(suite.cases):
            raise GateError(*problems)
