"""Decides whether a change can matter to a suite that sets `paths`."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath

from gate.checkout.manifests import MANIFESTS
from gate.model.problems import GateError, Problem

_OTHER_LOCKS = re.compile(r"(requirements|constraints).*\.(txt|in)|.*\.lock|pylock.*\.toml|pnpm-lock\.yaml")


def is_affected(
    changed: list[str], patterns: Sequence[str], suite_paths: Iterable[str | PurePath], agent_root: str | PurePath
) -> bool:
    """All relative to the root. `suite_paths` are files, folders or globs. Without patterns, any change counts."""
    if not patterns:
        return True
    from pathspec import GitIgnoreSpec

    try:
        spec = GitIgnoreSpec.from_lines(pattern.removeprefix("./") for pattern in patterns)
    except (ValueError, re.error) as error:
        raise GateError(Problem(f"`paths` has a bad pattern: {error}", "write it as in .gitignore")) from None
    suite = [_folder(path) for path in suite_paths]
    agent = _folder(agent_root)
    # A changed submodule or link is one path, which stands for all that is under it.
    below = [*suite, agent, *(pattern.lstrip("/") for pattern in patterns)]
    return any(
        spec.match_file(path)
        or any(f"{path}/".startswith(place) or fnmatchcase(f"{path}/", place.replace("**/", "*")) for place in suite)
        or any(place.startswith(f"{path}/") for place in below)
        or _sets_dependencies(path, agent)
        for path in changed
    )


def _folder(path: str | PurePath) -> str:
    normal = posixpath.normpath(path)
    return "" if normal == "." else f"{normal}/"


def _sets_dependencies(path: str, agent: str) -> bool:
    folder, name = posixpath.split(path)
    if posixpath.basename(folder) == "requirements":
        folder = posixpath.dirname(folder)
    elif name not in MANIFESTS and not _OTHER_LOCKS.fullmatch(name):
        return False
    return agent.startswith(_folder(folder))
