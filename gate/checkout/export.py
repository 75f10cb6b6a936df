"""Copies one side to a scratch folder: the folders asked for, and what they link to or depend on."""

import hashlib
import os
import posixpath
import stat
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from gate.checkout.manifests import MANIFESTS, joined, needs_of, read_manifest, table, up_to
from gate.checkout.project import Project
from gate.checkout.trees import CommitTree, Tree
from gate.model.base import digest
from gate.model.problems import GateError, Problem

# What gate adds to a side. It is inside the export, so that all that a side loads of its own is under its root.
OWN_FOLDER = ".gate-side"
_PROBE = f"{OWN_FOLDER}/probe"


class Submodule(NamedTuple):
    recorded: str | None  # the commit that the revision names
    copied: str | None  # None where it is not checked out


@dataclass(frozen=True)
class Export:
    root: Path
    commit: str | None
    dirty: bool
    files: dict[str, str]  # relative path to a hash of its content and executable bit
    submodules: dict[str, Submodule] = field(default_factory=dict)


def export(
    project: Project,
    commit: str | None,
    dest: Path,
    *,
    folders: Sequence[str] = ("",),
    exclude: Sequence[Path] = (),
) -> Export:
    """`commit` None is the working tree. `folders` may name files too; a second call on `dest` adds to it."""
    dest = dest.resolve()
    if not dest.exists():
        project.exported.pop(dest, None)
        dest.mkdir(parents=True)
    wanted = {posixpath.normpath(folder) for folder in folders}
    for folder in wanted:
        if not joined(project.root, folder).is_relative_to(project.root):
            message = f"{folder} is outside {project.root}, so it belongs to neither side"
            raise GateError(Problem(message, "move it into the repository"))
    skipped = _relative([path.resolve() for path in (*exclude, dest)], project.root) - {""} | {OWN_FOLDER}
    copier = _Copier(project, project.tree(commit), dest, skipped)
    copier.add_with_needs([joined(dest, folder) for folder in wanted])

    selected = _under(_relative([joined(dest, folder) for folder in wanted], dest))
    changes = [] if commit else filterfalse(_under(skipped), project.uncommitted)
    dirty = any(path in copier.files or path in copier.submodules or selected(path) for path in changes)
    return Export(dest, commit or project.head, dirty, dict(sorted(copier.files.items())), copier.submodules)


def files_held(project: Project, folders: Sequence[str], also: Iterable[str] = ()) -> set[str]:
    """What `export` would take from the working tree and from the paths in `also`, without copying it."""
    root, tree = project.root, project.tree(None)
    files = {*also, *_all_paths(tree)}
    needs = [needs_of(joined(root, folder), root) for folder in folders]
    places = {place for each in needs for place in (*each.projects, *each.inputs, *each.extras)}
    held: set[str] = set()
    while places:
        new = set(filter(_needed_for(places, root), files)) - held
        held |= new
        places = {joined((root / path).parent, os.readlink(root / path)) for path in new if os.path.islink(root / path)}
    return held


def _all_paths(tree: Tree) -> list[str]:
    inner = {path: tree.submodule(path) for path in tree.submodules}
    return [*tree.paths, *inner, *(f"{path}/{each}" for path, sub in inner.items() if sub for each in _all_paths(sub))]


def content_hash(file: str) -> str | None:
    """With its executable bit. None for what is neither a file nor a link."""
    try:
        mode = os.lstat(file).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(mode):
        return digest("link", os.readlink(file))
    if not stat.S_ISREG(mode):
        return None
    with open(file, "rb", buffering=0) as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:20] + ("x" if mode & stat.S_IXUSR else "")


def _relative(paths: Iterable[Path], root: Path) -> set[str]:
    return {"" if path == root else path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root)}


def _under(folders: set[str]) -> Callable[[str], bool]:
    prefixes = tuple(f"{folder}/" if folder else "" for folder in folders)
    return lambda path: path in folders or path.startswith(prefixes)


def _above(places: set[Path], root: Path) -> set[str]:
    return _relative({parent for place in places for parent in up_to(place, root)}, root)


def _needed_for(places: set[Path], root: Path) -> Callable[[str], bool]:
    """What is in these places, the manifests above them, and any link or submodule on the way to them."""
    is_inside, above = _under(_relative(places, root)), _above(places, root)
    on_the_way = above | {posixpath.join(folder, name) for folder in above for name in MANIFESTS}
    return lambda path: is_inside(path) or path in on_the_way


class _Copier:
    def __init__(self, project: Project, tree: Tree, dest: Path, skipped: set[str]) -> None:
        self.files = project.exported.setdefault(dest, {})
        self.submodules: dict[str, Submodule] = {}
        self._origin = project.root
        self._tree = tree
        self._dest = dest
        self._is_skipped = _under(skipped)
        self._seen: set[str] = set()
        self._linked: set[Path] = set()

    def add_with_needs(self, folders: list[Path]) -> None:
        """A dependency's own dependencies show only once it is copied, so this goes round until nothing is new."""
        done: set[Path] = set()
        pending = set(folders)
        while pending:
            self._add(pending)
            done |= pending
            pending = set(self._linked)
            for folder in folders:
                needs = needs_of(folder, self._dest)
                pending |= {*needs.projects, *needs.inputs, *needs.extras}
            pending = {path for path in pending - done if path.is_relative_to(self._dest)}

    def _add(self, places: set[Path]) -> None:
        self._copy(self._tree, "", _needed_for(places, self._dest))
        for folder in _above(places, self._dest):
            if self._is_workspace(self._dest / folder):
                self._add_member_manifests(folder)

    def _add_member_manifests(self, workspace: str) -> None:
        is_inside = _under({workspace})
        self._copy(self._tree, "", lambda path: path.endswith(("/pyproject.toml", "/package.json")) and is_inside(path))

    @staticmethod
    def _is_workspace(folder: Path) -> bool:
        uv_workspace = table(read_manifest(folder / "pyproject.toml"), "tool", "uv", "workspace")
        return bool(uv_workspace or read_manifest(folder / "package.json").get("workspaces"))

    def _copy(self, tree: Tree, prefix: str, is_wanted: Callable[[str], bool]) -> None:
        def is_new(path: str) -> bool:
            return is_wanted(path) and path not in self.files and path not in self._seen and not self._is_skipped(path)

        paths = [path for path in tree.paths if is_new(prefix + path)]
        tree.copy(paths, self._dest / prefix)
        for path in paths:
            self._record(prefix + path)
        for path, recorded in tree.submodules.items():
            if not is_new(prefix + path):
                continue
            submodule = tree.submodule(path)
            copied = recorded if isinstance(submodule, CommitTree) else submodule.commit if submodule else None
            self.submodules[prefix + path] = Submodule(recorded, copied)
            if submodule:
                self._copy(submodule, f"{prefix}{path}/", is_wanted)

    def _record(self, path: str) -> None:
        self._seen.add(path)
        file = f"{self._dest}/{path}"
        if hashed := content_hash(file):
            self.files[path] = hashed
        if os.path.islink(file):
            self._aim(path)

    def _aim(self, path: str) -> None:
        """A link into the repository stays in this side, even if absolute; one that leaves it keeps its target."""
        link = self._dest / path
        target = joined((self._origin / path).parent, os.readlink(link))
        if target.is_relative_to(self._origin):
            target = self._dest / target.relative_to(self._origin)
            self._linked.add(target)
        if target != joined(link.parent, os.readlink(link)):
            link.unlink()
            link.symlink_to(target)


def forget_reads(export: Export) -> None:
    """Even under `relatime`, a read renews an access time that is older than the file."""
    probe = export.root / _PROBE
    probe.parent.mkdir(exist_ok=True)
    probe.write_bytes(b"read")
    for path in (*list(export.files), _PROBE):
        with suppress(FileNotFoundError):
            file = f"{export.root}/{path}"
            os.utime(file, ns=(0, os.lstat(file).st_mtime_ns), follow_symlinks=False)
    probe.read_bytes()


def files_read(export: Export) -> set[str] | None:
    """By any program since `forget_reads`. Access times tell, at no cost to a trial; None where none are kept."""

    def was_read(path: str) -> bool:
        try:
            return os.lstat(f"{export.root}/{path}").st_atime_ns > 0
        except OSError:
            return True  # it is gone

    return set(filter(was_read, list(export.files))) if was_read(_PROBE) else None
