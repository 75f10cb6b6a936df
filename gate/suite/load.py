"""Loads one revision's gate files into a `Suite`, and finds every problem that needs none of the team's code."""

import gc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from gate.model.config import Config
from gate.model.policy import Policy
from gate.model.problems import GateError, Problem
from gate.model.suite import Suite
from gate.model.tools import Manifest
from gate.suite.backends import with_paths
from gate.suite.cases.datasets import Dataset, FetchDataset
from gate.suite.cases.fixtures import Fixtures
from gate.suite.cases.problems import case_problem
from gate.suite.cases.read import ALL_KEYS
from gate.suite.config import read_config
from gate.suite.formats.documents import missing_file, read_text
from gate.suite.formats.parsed import Document
from gate.suite.mounts import load_snapshots, with_listed_parameters
from gate.suite.names import nearest, snake
from gate.suite.policy import DEFAULT, read_policy
from gate.suite.resolve import resolve, unknown_word
from gate.suite.tools import is_python, load_sandbox
from gate.suite.validation import settings_of
from gate.suite.waivers import load_waivers

BASE_DECIDES = ("policy", "waivers", "trials", "paths", "judge", "user")


def load_suite(
    config_file: Path,
    *,
    rules_from: Path | None = None,
    policy: str | None = None,
    waivers: Path | None = None,
    fetch_dataset: FetchDataset | None = None,
    twin: Suite | None = None,
    notes: list[str] | None = None,
) -> tuple[Suite, list[Problem]]:
    """Raises GateError only where gate.yaml itself is unusable. A suite with problems must not be run.

    `rules_from` is the base's gate.yaml, which then decides how strict the gate is; `policy` and `waivers`, relative
    to the working folder, override both. Problems name their files relative to gate.yaml. `twin` is a resolved suite
    with which equal cases are shared.
    """
    config_file = Path(os.path.abspath(config_file))
    folder = config_file.parent
    try:
        config, document, unusable = read_config(config_file)
    except GateError as error:
        raise GateError(*_relative(list(error.problems), folder)) from None
    suite = Suite(config_file, config, Policy(), files=[config_file])
    problems = list(unusable)

    # These are checked even where the base's rules apply, as they become the base's once merged.
    suite.files += _load_rules(suite, config, document, problems, policy is None, waivers is None)
    if rules_from:
        problems += _take_base_rules(
            suite, Path(os.path.abspath(rules_from)), policy is None, waivers is None, [] if notes is None else notes
        )
    with _noting(problems):
        if policy is not None:
            suite.policy = read_policy(policy, Path.cwd())[0]
    with _noting(problems):
        if waivers is not None:
            suite.waivers = load_waivers(waivers.absolute())
            problems += [] if waivers.exists() else [missing_file(waivers.absolute())]

    sandbox = folder / config.sandbox if config.sandbox else None
    suite.files += [sandbox] if sandbox else []
    with _noting(problems):
        suite.tools, suite.sandbox_version = load_sandbox(sandbox, config.tools)
        suite.tools = with_paths(suite.tools, config)
    suite.files += [folder / file for file in config.mcp_tools.values()]
    with _noting(problems):
        suite.snapshots = load_snapshots(config_file, config)
        suite.tools = with_listed_parameters(suite.tools, suite.snapshots)
    with _collector_paused():
        problems += _load_cases(suite, document, fetch_dataset, twin)
    if notes is not None:
        notes += suite.notes
    if config.agent and not config.dataset and not unusable:
        problems.append(document.problem((), "`dataset` is missing.", "Add `dataset: cases.jsonl`."))
    has_words = not is_python(config.sandbox) and any(case.words for case in suite.cases)
    if (problems or has_words) and not (unusable and _has_unsound_tool(document, config)):
        problems += _foreseen(suite)
    problems = _relative(problems, folder)
    if unusable:
        raise GateError(*problems)
    return suite, problems


def _load_rules(
    suite: Suite, config: Config, document: Document, problems: list[Problem], policy: bool, waivers: bool
) -> list[Path]:
    folder = Path(document.file).parent
    files: list[Path] = []
    if policy:
        with _noting(problems):
            suite.policy, files = read_policy(config.policy, folder, document.file, document.line(["policy"]))
    if waivers:
        with _noting(problems):
            suite.waivers = load_waivers(folder / config.waivers)
    return files + [path for path in [folder / config.waivers] if path.is_file()]


def _take_base_rules(suite: Suite, base_file: Path, policy: bool, waivers: bool, notes: list[str]) -> list[Problem]:
    problems: list[Problem] = []
    with _noting(problems):
        base, document, unsound = read_config(base_file, only=BASE_DECIDES)
        problems += unsound
        _load_rules(suite, base, document, problems, False, waivers)
        if policy:
            suite.policy = _base_policy(base, document, notes)
        # The change that brings the first rubric has to bring its judge too.
        base.judge = base.judge or suite.config.judge
        base.user = base.user or suite.config.user
        suite.config = suite.config.model_copy(update={key: getattr(base, key) for key in BASE_DECIDES})
    return [
        replace(problem, message=f"In the baseline, which sets the rules: {problem.message}")
        for problem in _relative(problems, base_file.parent)
    ]


def _base_policy(base: Config, document: Document, notes: list[str]) -> Policy:
    """The default one where the base's file is damaged, or no change could mend it. A change's own never counts."""
    folder = Path(document.file).parent
    try:
        return read_policy(base.policy, folder, document.file, document.line(["policy"]))[0]
    except GateError as error:
        first = _relative(list(error.problems), folder)[0]
        if error.problems[0].file == document.file:
            raise
        notes.append(f"The baseline's {first.file} cannot be read, so the `{DEFAULT}` policy applied. {first.message}")
        return read_policy(DEFAULT, folder)[0]


def _load_cases(suite: Suite, document: Document, fetch: FetchDataset | None, twin: Suite | None) -> list[Problem]:
    folder, config = suite.config_file.parent, suite.config
    fixtures = Fixtures(folder / config.fixtures)
    dataset = Dataset(folder, fixtures, has_judge=config.judge is not None, twin=twin)
    dataset.backends = config.backends
    dataset.has_user = dataset.has_judge or config.user is not None
    others = {Path(os.path.normpath(path)) for path in (*suite.files, fixtures.folder, folder / "gate-out")}
    problems = []
    for index, entry in enumerate(config.dataset):
        if flaw := dataset.add_entry(entry, others, fetch):
            problems.append(document.problem(("dataset", index), flaw.message, flaw.cure))

    suite.cases, suite.fixtures = list(dataset.cases.values()), fixtures.loaded
    suite.digests, suite.notes = dataset.digests, dataset.notes
    suite.files += [*dataset.files, *fixtures.files.values()]
    suite.dataset_version, suite.fixture_version = dataset.version(), fixtures.version()
    return problems + dataset.problems + fixtures.problems


def _has_unsound_tool(document: Document, config: Config) -> bool:
    """It is left out of `config`, so each case that names it would seem wrong too."""
    written = settings_of(document).get("tools")
    return isinstance(written, dict) and len(written) > len(config.tools)


def _foreseen(suite: Suite) -> list[Problem]:
    """What `resolve` would add, as far as that is known without the sandbox: mending should take one round."""
    if not is_python(suite.config.sandbox):
        return resolve(replace(suite, cases=[case.model_copy() for case in suite.cases]), Manifest(), [])
    code = ""
    with suppress(GateError):
        code = read_text(suite.config_file.parent / str(suite.config.sandbox))
    mentioned = {snake(word) for word in re.findall(r"[\w-]+", code)}
    problems = []
    for case in suite.cases:
        for key in list(words := case.words or {}):
            if nearest(key, ALL_KEYS, cutoff=0.65) and snake(key) not in mentioned:
                problems.append(case_problem(case, unknown_word(key)))
                del words[key]
    return problems


def _relative(problems: list[Problem], folder: Path) -> list[Problem]:
    """Once each, file by file, in the order of their lines."""
    moved = [
        replace(each, file=os.path.relpath(each.file, folder)) if each.file and os.path.isabs(each.file) else each
        for each in problems
    ]
    order = {file: rank for rank, file in enumerate(dict.fromkeys(problem.file for problem in moved))}
    return sorted(dict.fromkeys(moved), key=lambda problem: (order[problem.file], problem.line or 0))


@contextmanager
def _noting(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except GateError as error:
        problems += error.problems


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Cases hold no cycles, and looking for some as they pile up would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            gc.freeze()  # with unfreeze, counts them as old, so that the next collection does not visit them either
            gc.unfreeze()
        if was_enabled:
            gc.enable()
