"""Where a side's files come from: a commit, git's view of the working tree, or a plain folder."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from gate.checkout.git import Git
from gate.model.problems import GateError, Problem

MOST_LOOSE_FILES = 200_000
_SUBMODULE = "160000"


class Tree:
    """`paths` are relative and use `/`. A submodule is one path, which `submodule` opens."""

    paths: Iterable[str]
    submodules: Mapping[str, str | None] = {}  # each with the commit that is recorded for it

    def __init__(self, root: Path) -> None:
        self.root = root

    def submodule(self, path: str) -> "Tree | None":
        """None if it was never checked out: it is then empty on both sides, as it is for the user."""
        return WorkingTree(self.root / path) if (self.root / path / ".git").exists() else None

    @property
    def commit(self) -> str | None:
        return Git(self.root).line("rev-parse", "--verify", "--quiet", "HEAD")

    def copy(self, paths: list[str], dest: Path) -> None:
        for folder in {os.path.dirname(path) for path in paths}:
            (dest / folder).mkdir(parents=True, exist_ok=True)
        for path in paths:
            source, target = f"{self.root}/{path}", f"{dest}/{path}"
            mode = os.lstat(source).st_mode
            if stat.S_ISLNK(mode):
                os.symlink(os.readlink(source), target)
            elif stat.S_ISREG(mode):
                shutil.copyfile(source, target)
                if mode & stat.S_IXUSR:
                    os.chmod(target, 0o755)


class PlainTree(Tree):
    def __init__(self, root: Path) -> None:
        super().__init__(root)
        paths: list[str] = []
        for folder, folders, files in os.walk(root):
            here = Path(folder)
            links = [name for name in folders if (here / name).is_symlink()]
            folders[:] = [name for name in folders if not is_clutter(here / name)]
            prefix = "" if here == root else f"{here.relative_to(root)}/"
            paths += [prefix + name for name in files + links]
            if len(paths) > MOST_LOOSE_FILES:
                message = f"{root} is not a git repository and holds over {MOST_LOOSE_FILES:,} files"
                raise GateError(Problem(message, "move the agent and its suite into a folder of their own"))
        self.paths = paths


class WorkingTree(Tree):
    def __init__(self, root: Path) -> None:
        super().__init__(root)
        tracked: dict[str, str] = {}
        untracked: list[str] = []
        for record in Git(root).records("ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard"):
            if record[0] == "?":
                untracked.append(record[2:])
            else:
                details, _, path = record.partition("\t")
                tracked[path] = details[2:]
        untracked = without_clutter(root, untracked)
        # git lists a repository inside this one as a folder.
        recorded = {path: entry.split()[1] for path, entry in tracked.items() if entry.startswith(_SUBMODULE)}
        self.submodules = recorded | dict.fromkeys(path[:-1] for path in untracked if path.endswith("/"))
        self.paths = [path for path in tracked if path not in recorded]
        self.paths += [path for path in untracked if not path.endswith("/")]

    def copy(self, paths: list[str], dest: Path) -> None:
        # The index still lists deleted files, and those of a folder that has since become a link.
        real = {
            folder
            for folder in {os.path.dirname(path) for path in paths}
            if (self.root / folder).resolve() == self.root / folder
        }
        present = [path for path in paths if os.path.dirname(path) in real and os.path.lexists(f"{self.root}/{path}")]
        super().copy(present, dest)


class CommitTree(Tree):
    def __init__(self, root: Path, commit: str) -> None:
        super().__init__(root)
        self._git = Git(root)
        records = self._git.records("ls-tree", "-r", "-z", "--full-tree", "--end-of-options", commit)
        self._records = {record.partition("\t")[2]: record for record in records}
        self.submodules = {path: each.split()[2] for path, each in self._records.items() if each.startswith(_SUBMODULE)}
        self.paths = [path for path, record in self._records.items() if not record.startswith(_SUBMODULE)]

    def submodule(self, path: str) -> Tree | None:
        if not (self.root / path / ".git").exists():
            return None
        commit = self._records[path].split()[2]
        try:
            return CommitTree(self.root / path, commit)
        except GateError:
            message = f"the submodule {path} lacks commit {commit[:12]}, which the baseline uses"
            raise GateError(Problem(message, f"run `git fetch origin {commit}` in {path}")) from None

    def copy(self, paths: list[str], dest: Path) -> None:
        """Through an index of its own, so that line endings and LFS files come out as they do in a checkout."""
        if not paths:
            return
        entries = os.fsencode("".join(f"{self._records[path]}\0" for path in paths))
        with tempfile.TemporaryDirectory() as scratch:
            index = Path(scratch, "index")
            self._git.records("update-index", "-z", "--index-info", stdin=entries, index=index)
            self._git.records("checkout-index", "--all", "--force", f"--prefix={dest}/", index=index)


# What tools leave behind is no part of a project, unless it was committed.
_FOLDERS = frozenset(
    {".git", ".hg", ".hypothesis", ".mypy_cache", ".nox", ".pytest_cache", ".ruff_cache", ".tox", ".venv"}
    | {"__pycache__", "gate-out", "node_modules"}
)
# Any one of these sets marks a virtual environment, a cache or an earlier run, whatever the folder is called.
_MARKS = (("pyvenv.cfg",), ("conda-meta",), ("CACHEDIR.TAG",), ("report.json", "trials.jsonl"))


def is_clutter(folder: Path) -> bool:
    return folder.name in _FOLDERS or any(all(os.path.lexists(folder / name) for name in marks) for marks in _MARKS)


def without_clutter(root: Path, paths: list[str]) -> list[str]:
    known = {"": False}

    def in_clutter(path: str) -> bool:
        folder = path.rpartition("/")[0]
        if folder not in known:
            known[folder] = in_clutter(folder) or is_clutter(root / folder)
        return known[folder]

    return [path for path in paths if not in_clutter(path) and path.rpartition("/")[2] not in _FOLDERS]
