"""Gives every file that differs between the sides its standing. One that nothing vouches for is untested."""

import os
import posixpath
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from gate.checkout.export import OWN_FOLDER, files_read
from gate.checkout.project import Project
from gate.checkout.usage import dependencies
from gate.checkout.usage.affected import matcher
from gate.checkout.usage.mentions import is_code, is_documentation, is_spelled
from gate.checkout.usage.patched_code import PatchedCode, Unrun
from gate.model.comparison import ChangedFile
from gate.model.tools import Manifest
from gate.pipeline.sides.layout import Layout
from gate.pipeline.sides.side import Side
from gate.pipeline.sides.uses import Uses
from gate.store.cache import Seen

_LFS_POINTER = b"version https://git-lfs."


class ChangedFiles:
    """Made once the trials are over, and before anything else reads the candidate's copy."""

    def __init__(self, project: Project, uses: Uses, candidate: Side, baseline: Side | None) -> None:
        self._project, self._uses, self._candidate, self._baseline = project, uses, candidate, baseline
        self._layout, self._ours = candidate.layout, candidate.export
        self._seen = files_read(candidate.export)
        self._read = uses.named if self._seen is None else self._seen

    @cached_property
    def standings(self) -> list[ChangedFile]:
        if self._baseline is None:
            return []
        ours, theirs = self._ours, self._baseline.export
        differing = {path for path, _ in ours.files.items() ^ theirs.files.items()}
        inside = tuple(f"{path}/" for path in (*ours.submodules, *theirs.submodules))
        nested = [path for path, _ in ours.submodules.items() ^ theirs.submodules.items()]
        changed = sorted({*self._uses.changed, *(path for path in (*differing, *nested) if path.startswith(inside))})
        held = {*ours.files, *ours.submodules, *theirs.files, *theirs.submodules}
        gaps = dict(
            (
                *self._outside_the_side([path for path in changed if path not in ours.files]),
                *self._in_the_checkout(changed),
                *self._behind_patches(changed, self._baseline),
                *self._not_installed(changed, self._baseline),
                *self._pointers(changed, theirs.root),
                *self._submodules(self._baseline),
                *self._on_another_server(changed),
            )
        )

        def standing(path: str) -> ChangedFile:
            if path in gaps:
                return ChangedFile(path, "untested", gaps[path])
            if path in held:  # each side had its own version, whether or not a trial asked for it
                return ChangedFile(path, "tested")
            if path not in self._uses.held or self._is_in_no_revision(path):
                return ChangedFile(path, "unused")
            return ChangedFile(path, why=f"{path} changed, but reached neither side's copy. Make it a plain file.")

        return [standing(path) for path in sorted({*changed, *gaps})]

    @property
    def opened(self) -> set[str] | None:
        """None on a disk that cannot tell."""
        return self._seen

    def remember(self, *, whole: bool) -> None:
        """For later runs, which may then skip a change to what was not read, and never one to what was."""
        if self._seen is not None and self._layout.config.paths:
            files = {path: self._ours.files[path] for path in self._ours.files.keys() & (self._seen | self._uses.suite)}
            self._uses.remember(Seen(files=files, whole=whole))

    def used_files(self, base: Layout) -> list[str]:
        """All, beyond the baseline's `paths`, that a later push must leave alone for this run's waivers to hold."""
        untested = [file.path for file in self.standings if file.standing == "untested"]
        used = self._uses.used(self._read)
        outside = self._uses.asked_for(self._project.files(None) - self._uses.held, self._read)
        listed = matcher(base.patterns())
        return sorted(path for path in {*used, *outside, *untested, *self._ours.submodules} if not listed(path))

    def unguarded(self) -> list[str]:
        """Documents that were read, but that nothing names. Without the cache, a change to one would be skipped."""
        if not self._layout.config.paths or self._seen is None:
            return []
        read = self._seen - (self._candidate.environment.read or set()) - self._uses.named
        listed = matcher(self._layout.patterns())
        return [
            f"The agent reads {path}, which `paths` leaves out and its code does not name, so a change to it could be"
            f" skipped. Add {posixpath.relpath(path, self._layout.folder or '.')} to the end of `paths`."
            for path in sorted(read)
            if is_documentation(path) and not listed(path)
        ][:3]

    def is_new_agent(self, baseline: Side) -> bool:
        """One that comes with its gate has no earlier behaviour to keep, and is judged alone."""
        has_gate = self._project.locate_config(baseline.export.commit or "") is not None
        code = filter(is_code, self._read - self._uses.suite)
        return not has_gate and self._project.files(baseline.export.commit).isdisjoint(code)

    def _is_in_no_revision(self, path: str) -> bool:
        """Such as a run folder, or a file that was staged and then deleted."""
        file = self._project.root / path
        return not os.path.lexists(file) or any(file.is_relative_to(each.resolve()) for each in self._candidate.exclude)

    def _outside_the_side(self, paths: list[str]) -> Iterator[tuple[str, str]]:
        for path in self._uses.asked_for((path for path in paths if path not in self._uses.held), self._read):
            both = posixpath.commonpath([self._layout.agent_root, path]) or "."
            root = posixpath.relpath(both, self._layout.folder or ".")
            cure = f"Set `agent.root: {root}`, or link to it from the agent's folder."
            yield path, f"The agent asks for {path}, which is not among the files that are copied for a side. {cure}"

    def _in_the_checkout(self, changed: list[str]) -> Iterator[tuple[str, str]]:
        top = f"{self._project.root}/"
        words = (word for names in self._uses.names_in(self._read) for word in names.words)
        places = tuple(f"{word[len(top) :].rstrip('/')}/" for word in words if word.startswith(top) and word != top)
        for path in changed:
            if f"{path}/".startswith(places):
                why = f"The agent is given the checkout's own path to {path}, so both sides read one version."
                yield path, f"{why} Write the path relative to `agent.root`."

    def _behind_patches(self, changed: list[str], baseline: Side) -> Iterator[tuple[str, str]]:
        manifest = self._candidate.manifest
        if not manifest.patched or not changed or self.is_new_agent(baseline):
            return
        paths = [os.path.relpath(path, self._ours.root) for path in self._candidate.environment.import_paths]
        now = PatchedCode(self._ours.root, manifest, paths)
        before = PatchedCode(baseline.export.root, getattr(baseline, "manifest", Manifest()), paths)
        entry = self._layout.agent.python or ""
        for code in filter(now.lacks, before.unrun(self._seen or (), entry)):
            yield from (
                (path, _why_unrun(f"`{code.name}` in {path}", code)) for path in _sources_of(code.file, changed)
            )
        unrun = now.unrun(self._seen or (), entry)
        running = now.running_strings()
        for body in (code for code in unrun if code.is_body):
            strings = {text for code in unrun if code.patch == body.patch for text in now.strings(code)}
            for path in (path for path in changed if is_spelled(path, strings)):
                # A file that is read at import is still untested, if only such code uses what was read.
                is_run = path.endswith(".py") or path in self._uses.suite or is_spelled(path, running)
                if not (is_run and (path in (self._seen or ()) or path in manifest.own_files)):
                    yield path, _why_unrun(path, replace(body, is_body=False))
        for code in reversed(unrun):
            for path in _sources_of(code.file, changed):
                if not now.is_unchanged(code, before, changed):
                    yield path, _why_unrun(f"`{code.name}` in {path}", code)

    def _not_installed(self, changed: list[str], baseline: Side) -> Iterator[tuple[str, str]]:
        agent, root = self._layout.agent, self._ours.root
        folder, files, python = root / self._layout.agent_root, {*self._ours.files, *changed}, bool(agent.python)
        if not changed or self.is_new_agent(baseline):
            return
        bumped = {
            path
            for path in dependencies.dependency_files(root, folder, files, python_only=python).intersection(changed)
            if dependencies.declared(root / path) != dependencies.declared(baseline.export.root / path)
        }
        # A tool such as `go run` installs as it starts.
        installed = {path for path in self._seen or () if dependencies.kind_of(path) == "other"}
        if agent.install == "none":
            why = "`install: none` runs both sides on the same packages. Set `agent.install: auto`."
        elif agent.install == "auto":
            installed |= dependencies.installed_from(root, folder, files, python_only=python)
            why = "`install: auto` does not go by that file. Set `agent.install` to the command that does."
        else:
            read = self._candidate.environment.read
            installed |= files if read is None else read
            why = "no command under `agent.install` read that file. Add the one that installs from it."
        for path in bumped - installed:
            # What a lock was compiled from, or exported to, moves with it; and a file may give way to another.
            follows = dependencies.is_requirements(path) or path.endswith(".toml") or path not in self._ours.files
            if not (follows and bumped & installed):
                yield path, f"{path} changes the agent's dependencies, but {why}"

    def _pointers(self, changed: list[str], old_root: Path) -> Iterator[tuple[str, str]]:
        for path in changed:
            if any(_is_pointer(root / path) for root in (self._ours.root, old_root)) and (
                path in self._uses.used(self._read)
            ):
                why = f"{path} is a Git LFS pointer in a side's copy, so no trial saw its content."
                yield path, f"{why} Run `git lfs install && git lfs pull` (for actions/checkout, `lfs: true`)."

    def _submodules(self, baseline: Side) -> Iterator[tuple[str, str]]:
        for path, (recorded, copied) in self._ours.submodules.items():
            before = baseline.export.submodules.get(path)
            if recorded and recorded != copied and recorded != (before and before.recorded):
                state = f"is checked out at {copied[:7]}" if copied else "is not checked out"
                cure = "Run `git submodule update --init --recursive` (for actions/checkout, `submodules: recursive`)."
                yield path, f"The submodule {path} moves to {recorded[:7]}, but {state}. {cure}"

    def _on_another_server(self, changed: list[str]) -> Iterator[tuple[str, str]]:
        http = self._layout.agent.http
        for path in changed if http and not http.start else ():
            if path in self._uses.named and path not in self._uses.suite:
                why = f"gate did not start the agent's server, so it cannot tell whether that runs this {path}."
                yield path, f"{why} Set `agent.http.start`."


def _sources_of(file: str, changed: list[str]) -> list[str]:
    """A package that is built for the side is loaded from a copy."""
    if not file.startswith(f"{OWN_FOLDER}/"):
        return [file] if file in changed else []
    return [path for path in changed if posixpath.basename(path) == posixpath.basename(file)]


def _why_unrun(what: str, code: Unrun) -> str:
    target = code.patch.target
    cause = "`agent.patch` replaces its body" if code.is_body else f"only the patched {target} uses it"
    return f"{what} changed, but {cause}, so no trial ran it. Declare the tool `real`, on a backend, or waive this."


def _is_pointer(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(len(_LFS_POINTER)) == _LFS_POINTER
