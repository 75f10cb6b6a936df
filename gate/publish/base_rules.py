"""Reads the base's policy and waivers through the API. The stored report's own copy of them is never believed."""

import posixpath
from dataclasses import dataclass, field, replace
from pathlib import Path

from gate.github.client import GitHubClient
from gate.model.config import Config
from gate.model.policy import Policy
from gate.model.problems import GateError, Problem
from gate.model.waivers import Waiver
from gate.publish.target import Target
from gate.suite.config import read_config
from gate.suite.formats.documents import read_document
from gate.suite.policy import DEFAULT, load_policy
from gate.suite.spelling import respeller
from gate.suite.validation import settings_of
from gate.suite.waivers import load_waivers

DEFAULT_CONFIG = "gate.yaml"
MOST_FILES = 100


@dataclass
class BaseRules:
    policy: Policy
    config: Config | None = None  # None where the base has no gate yet, or one that this change mends
    config_path: str = DEFAULT_CONFIG
    waivers: list[Waiver] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # those that were read
    templates: Path | None = None


def read_base_rules(
    client: GitHubClient, target: Target, configs: list[str], policy: str | None, waivers: str | None, scratch: Path
) -> BaseRules:
    """The first of `configs` that the base has is the gate's. All paths are from the repository's root."""
    base = _Mirror(client, target.rules_ref, target.commit, scratch)
    try:
        return _read(base, _locate(base, target, configs), policy, waivers)
    except GateError as error:
        if type(error) is not GateError:
            raise
        problems = (replace(each, file=base.shown(each.file)) for each in error.problems)
        raise GateError(Problem("the base's rules cannot be read", "Mend them on the base."), *problems) from error


class _Mirror:
    """Copies of the base's files, fetched as they are asked for."""

    def __init__(self, client: GitHubClient, ref: str, judged: str, root: Path) -> None:
        self.client, self.ref, self.judged, self.root = client, ref, judged, root
        self.files: list[str] = []

    def fetch(self, path: str, whole_folder: bool = False) -> bool:
        path = posixpath.normpath(path)
        if path.startswith(("/", "../")) or len(self.files) >= MOST_FILES:
            return False
        found = self.client.contents(path, self.ref)
        if isinstance(found, bytes):
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_bytes(found)
            self.files.append(path)
            return True
        return whole_folder and sum(self.fetch(entry, whole_folder) for entry in found or ()) > 0

    def raise_unless_mended(self, error: GateError) -> None:
        """A change that rewrites a damaged file is held to the defaults in its place, or none could mend it."""
        path = posixpath.normpath(self.shown(error.problems[0].file) or "")
        if path not in self.files or self.client.contents(path, self.judged) == (self.root / path).read_bytes():
            raise error

    def shown(self, file: str | None) -> str | None:
        return file and file.removeprefix(f"{self.root}/")


def _locate(base: _Mirror, target: Target, configs: list[str]) -> str | None:
    for path in configs:
        if base.fetch(path):
            return path
    # A pull request that moves the config is still held to what it said.
    moved = base.client.changed_files(target.pull.number) if target.pull else {}
    earlier = moved.get(posixpath.normpath(configs[0])) or (DEFAULT_CONFIG if DEFAULT_CONFIG in moved else None)
    return earlier if earlier and base.fetch(earlier) else None


def _read(base: _Mirror, config_path: str | None, policy: str | None, waivers: str | None) -> BaseRules:
    folder = posixpath.dirname(config_path or "")
    config = None
    if config_path:
        try:
            if problems := read_config(base.root / config_path, only=("name", "policy", "waivers", "paths"))[2]:
                raise GateError(*problems)
            config = read_config(base.root / config_path)[0]
        except GateError as error:
            base.raise_unless_mended(error)
    rules = BaseRules(
        _policy(base, policy, "") if policy else _policy(base, (config or Config()).policy, folder),
        config,
        config_path or DEFAULT_CONFIG,
        files=base.files,
    )
    waivers = waivers or (posixpath.join(folder, config.waivers) if config else None)
    if waivers and base.fetch(waivers):
        rules.waivers = load_waivers(base.root / waivers)
    if config and config.templates and base.fetch(posixpath.join(folder, config.templates), whole_folder=True):
        rules.templates = base.root / folder / config.templates
    return rules


def _policy(base: _Mirror, name: str, folder: str) -> Policy:
    try:
        return _fetched_policy(base, name, folder)
    except GateError as error:
        base.raise_unless_mended(error)
        return load_policy(DEFAULT, base.root)


def _fetched_policy(base: _Mirror, name: str, folder: str) -> Policy:
    path = posixpath.normpath(posixpath.join(folder, name))
    while path not in base.files and base.fetch(path):
        parent = respeller(Policy)(settings_of(read_document(base.root / path))).get("extends")
        if not isinstance(parent, str):
            break
        path = posixpath.normpath(posixpath.join(posixpath.dirname(path), parent))
    return load_policy(name, base.root / folder)
