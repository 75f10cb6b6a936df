"""Which files an agent uses: those that its code names, and those that runs saw it read. `paths` only adds to them."""

import posixpath
from collections.abc import Collection, Iterable
from functools import cached_property

from gate.checkout.export import content_hash, files_held
from gate.checkout.project import Project
from gate.checkout.usage.affected import idle_patterns, is_affected, matcher, within
from gate.checkout.usage.dependencies import dependency_files
from gate.checkout.usage.mentions import MentionedNames, is_code, is_documentation, named_files, reaches_out
from gate.model.comparison import ChangedFile
from gate.model.problems import GateError
from gate.pipeline.sides.layout import Layout
from gate.pool.worker import trial_variables
from gate.store.cache import Seen, SeenFiles
from gate.store.files import cache_dir
from gate.suite.policy import read_policy


class Uses:
    """Of the working tree. Where no used file has changed, that is true of the baseline too."""

    def __init__(self, project: Project, layout: Layout, changed: Collection[str], *, cache: bool) -> None:
        self._project, self._layout, self.changed = project, layout, changed
        self._store = SeenFiles(cache_dir(), project.root / project.config_path) if cache else None

    @cached_property
    def held(self) -> set[str]:
        """What a side holds, or would hold if the change had not removed it."""
        return files_held(self._project, self._layout.exported(self._project.tree(None).paths), self.changed)

    @cached_property
    def settings(self) -> MentionedNames:
        agent = self._layout.agent
        start = (agent.http and agent.http.start) or []
        install = agent.install if isinstance(agent.install, list) else []
        variables = trial_variables([*agent.env, *agent.install_env]).values()
        entry = (agent.python or "").partition(":")[0]
        names = MentionedNames.in_settings([*(agent.command or []), *start, *install, *variables])
        names.modules |= {dotted.replace(":", ".") for dotted in (entry, *agent.patch)}
        return names

    @cached_property
    def suite(self) -> set[str]:
        return set(filter(within(self._layout.suite_paths()), self.held))

    @cached_property
    def named(self) -> set[str]:
        """From the files alone, so it needs no cache."""
        return self._named_from(())

    @cached_property
    def earlier(self) -> list[Seen]:
        return self._store.runs() if self._store else []

    def used(self, read: Iterable[str] = ()) -> set[str]:
        """With `read`, and all that earlier runs saw."""
        seen = {*read, *(path for run in self.earlier for path in run.files)} & self.held
        return self.named if seen <= self.named else self._named_from(seen)

    def remember(self, seen: Seen) -> None:
        if self._store:
            self._store.add(seen)

    def asked_for(self, paths: Iterable[str], sources: Iterable[str]) -> set[str]:
        """Those of `paths`, which no side holds, that these files of the agent's reach for."""
        paths = list(paths)
        if not paths:
            return set()
        names, files = self.names_in(sources), {*self._project.files(None), *self.changed}
        return {path for path in paths if reaches_out(names, path, self._layout.agent_root, self.held, files)}

    def names_in(self, sources: Iterable[str]) -> list[MentionedNames]:
        own = (path for path in sources if path not in self.suite or is_code(path))
        return [self.settings, *(MentionedNames.in_file(self._project.root / path) for path in own)]

    def before_trials(self, base: Layout, commit: str, notes: list[str]) -> list[ChangedFile] | None:
        """Each changed file is `unused` or, so far, `untested`. None where the baseline's `paths` skips nothing."""
        if not base.config.paths:
            return None
        project, layout = self._project, self._layout
        if idle := idle_patterns(base.patterns(), project.files(commit)):
            notes.append(f"`paths` has {idle[0]}, which matches no file, so every change is run.")
            return None
        try:
            policies = read_policy(layout.config.policy, project.root / layout.folder)[1]
        except GateError:
            return None
        suite = [*base.suite_paths(), *layout.suite_paths()]
        suite += [file.relative_to(project.root).as_posix() for file in policies if file.is_relative_to(project.root)]
        if is_affected(self.changed, base.patterns(), suite, base.agent_root):
            return None
        used = self.used()
        used = used | self.asked_for((path for path in self.changed if path not in self.held), used)
        before = project.files(commit)
        files = [
            ChangedFile(path, "unused" if self._is_unused(path, used, is_new=path not in before) else "untested")
            for path in self.changed
        ]
        if left_out := [file.path for file in files if file.standing != "unused"]:
            notes.append(f"`paths` leaves out {left_out[0]}, but the agent may use it, so the change is run.")
        return files

    def _is_unused(self, path: str, used: set[str], *, is_new: bool) -> bool:
        if path in used or any(each.startswith(f"{path}/") for each in used):
            return False
        if path not in self.held or is_documentation(path):
            return True
        # Programs find code and settings without naming them, so only a run that looked can vouch for those.
        beside_used = any(each.startswith(f"{posixpath.dirname(path)}/".lstrip("/")) for each in used)
        return self._was_watched and not (is_new and beside_used)

    @cached_property
    def _was_watched(self) -> bool:
        """Whether a whole run saw this very agent and suite."""
        root = self._project.root
        return any(
            run.whole
            and self.suite <= run.files.keys()
            and all(content_hash(f"{root}/{path}") == hashed for path, hashed in run.files.items())
            for run in self.earlier
        )

    def _named_from(self, seen: Iterable[str]) -> set[str]:
        layout = self._layout
        starts = {*seen, *filter(matcher(layout.patterns()), self.held)} - {layout.config_path}
        if not layout.agent.python:  # there is no telling where another program begins
            starts |= set(filter(is_code, self.held))
        files = self.held - {layout.config_path}
        root, python = self._project.root, bool(layout.agent.python)
        named = named_files(root, files, starts, self.suite & files, self.settings)
        # A cached install reads none of these, and a submodule may be empty.
        named |= dependency_files(root, root / layout.agent_root, files, python_only=python)
        return {*named, layout.config_path, *files.intersection(self._project.tree(None).submodules)}
