"""What counts by its place alone: `paths`, the suite, and the files that declare dependencies."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath

from gate.checkout.usage.dependencies import declares_dependencies, project_of
from gate.model.problems import GateError, Problem


def is_affected(
    changed: Iterable[str], patterns: Sequence[str], suite_paths: Sequence[str], agent_root: str | PurePath
) -> bool:
    """All relative to the root. `suite_paths` are files, folders or globs. Without patterns, any change counts."""
    if not patterns:
        return True
    matches, in_suite = matcher(patterns), within(suite_paths)
    agent = _folder(agent_root)
    # A changed submodule or link is one path, which stands for all that is under it.
    below = [*map(_folder, suite_paths), agent, *(pattern.lstrip("/") for pattern in patterns)]
    return any(
        matches(path)
        or in_suite(path)
        or any(place.startswith(f"{path}/") for place in below)
        or (declares_dependencies(path) and agent.startswith(_folder(project_of(path))))
        for path in changed
    )


def within(places: Iterable[str]) -> Callable[[str], bool]:
    """`places` are files, folders or globs."""
    folders = [_folder(place) for place in places]
    return lambda path: any(
        f"{path}/".startswith(folder) or fnmatchcase(f"{path}/", folder.replace("**/", "*")) for folder in folders
    )


def idle_patterns(patterns: Sequence[str], files: Collection[str]) -> list[str]:
    """Those that match no file. After a slip or a renamed folder, they would let every change through untested."""
    return [pattern for pattern in patterns if not pattern.startswith("!") and not _reaches(pattern, files)]


def _reaches(pattern: str, files: Collection[str]) -> bool:
    # A submodule or link is one path, and what is under it is not listed.
    above = PurePath(pattern.lstrip("/")).parents
    return any(folder.as_posix() in files for folder in above) or any(map(matcher([pattern]), files))


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(pattern.removeprefix("./") for pattern in patterns).match_file
    except (ValueError, re.error) as error:
        raise GateError(Problem(f"`paths` has a bad pattern: {error}", "write it as in .gitignore")) from None


def _folder(path: str | PurePath) -> str:
    normal = posixpath.normpath(path)
    return "" if normal == "." else f"{normal}/"
