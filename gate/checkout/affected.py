"""Decides whether a change can matter to a suite that sets `paths`."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Sequence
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
    matches = _matcher(patterns)
    suite = [_folder(path) for path in suite_paths]
    agent = _folder(agent_root)
    # A changed submodule or link is one path, which stands for all that is under it.
    below = [*suite, agent, *(pattern.lstrip("/") for pattern in patterns)]
    return any(
        matches(path)
        or any(f"{path}/".startswith(place) or fnmatchcase(f"{path}/", place.replace("**/", "*")) for place in suite)
        or any(place.startswith(f"{path}/") for place in below)
        or _sets_dependencies(path, agent)
        for path in changed
    )


def idle_patterns(patterns: Sequence[str], files: Collection[str]) -> list[str]:
    """Those that match no file. After a slip or a renamed folder, they would let every change through untested."""
    return [pattern for pattern in patterns if not pattern.startswith("!") and not _reaches(pattern, files)]


def _reaches(pattern: str, files: Collection[str]) -> bool:
    # A submodule or link is one path, and what is under it is not listed.
    above = PurePath(pattern.lstrip("/")).parents
    return any(folder.as_posix() in files for folder in above) or any(map(_matcher([pattern]), files))


def _matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(pattern.removeprefix("./") for pattern in patterns).match_file
    except (ValueError, re.error) as error:
        raise GateError(Problem(f"`paths` has a bad pattern: {error}", "write it as in .gitignore")) from None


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
