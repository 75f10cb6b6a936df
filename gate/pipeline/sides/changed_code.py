"""Puts probes into the code that a change edits, and says afterwards what of it no trial ran."""

import marshal
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from gate.checkout.usage.definitions import TOP, parse
from gate.checkout.usage.mentions import MentionedNames, is_code, without_comments
from gate.model.base import digest
from gate.model.config import AgentConfig
from gate.model.coverage import Coverage
from gate.model.text import listed
from gate.pipeline.sides.side import Side, Workspace
from gate.pipeline.sides.uses import Uses

if TYPE_CHECKING:
    from gate.checkout.usage.changed_functions import ChangedModule, Place

_RESTORE = "Restore it, or waive this"
ADD_A_CASE = 'Add a case that does, as with `gate add "REQUEST"`'
_RUNS_IN_TYPESCRIPT = re.compile(r"\b(function|class|const|let|var|enum)\b")


class ChangedCode:
    """Made before the candidate starts, since that is when it gets its probes."""

    def __init__(self, workspace: Workspace, commit: str, uses: Uses, agent: AgentConfig) -> None:
        self._project, self._commit, self._uses = workspace.project, commit, uses
        self._prints_answer = bool(agent.command)
        root = workspace.project.root
        paths = [path for path in uses.changed if is_code(path) and path in uses.held and path not in uses.suite]
        texts = {path: (root / path).read_bytes() for path in paths if (root / path).is_file()}
        self._modules = self._compare([path for path in paths if path.endswith(".py")], texts)
        self._others = [path for path in texts if path not in self._modules]
        self._probes: list[tuple[str, Place | None]] = []  # None stands for loading the file
        table = []
        for path, module in self._modules.items():
            if places := [place for function in module.functions for place in function.places]:
                table.append((path, texts[path], len(self._probes), places))
                self._probes += [(path, place) for place in (None, *places)]
        # A resumed run's marks count only if it numbered its probes alike.
        self._folder = workspace.scratch / digest(repr(self._probes))[:6]
        if table:
            workspace.probes = self._folder
            self._folder.mkdir()
            (self._folder / "table").write_bytes(marshal.dumps(table, 4))
            (self._folder / "marks").write_bytes(bytes(len(self._probes)))
            if workspace.user:
                os.chown(self._folder / "marks", *workspace.user)

    def add_to(self, coverage: Coverage, marked: Collection[str], read: set[str] | None, candidate: Side) -> None:
        """`marked` is what stored trials carry, and `read` has the files that the run opened."""
        ran = self._ran(marked)

        def is_used(path: str) -> bool:
            return (path, None) in ran or path in (read or ()) or path in self._uses.named

        unseen = self._run_unseen(ran, read, candidate)
        paths = [path for path, module in self._modules.items() if module.functions and path not in unseen]
        functions = [(path, each) for path in filter(is_used, paths) for each in self._modules[path].functions]
        coverage.changed_functions = len(functions)
        coverage.unrun_functions = [f"{path}:{f.name}" for path, f in functions if (path, f.places[0]) not in ran]
        compiled = [path for path, module in self._modules.items() if module.is_compiled]
        coverage.unwatched_files = sorted({*unseen, *filter(is_used, [*compiled, *self._others])})

    def unrun(
        self, marked: Collection[str], read: set[str] | None, candidate: Side, base: Side, cure: str
    ) -> Iterator[tuple[str, str]]:
        """Each file with changed code that the agent can reach and no trial ran, and what to say of it."""
        ran = self._ran(marked)
        # A base with no gate of its own borrows the candidate's adapter.
        skipped = {path for path in self._modules if candidate.export.files.get(path) == base.export.files.get(path)}
        skipped.update(self._run_unseen(ran, read, candidate))
        patched = {(each.file, each.name.replace("<locals>.", "")) for each in candidate.manifest.patched}
        missed: list[tuple[str, str, str]] = []  # a file, the name in it, and what to call the code
        entered = []
        for path, module in self._modules.items():
            for function in module.functions if path not in skipped else ():
                name, lines = function.name, [place[0] for place in function.places if (path, place) not in ran]
                if (path, function.places[0]) in ran:
                    entered.append((path, name))
                    missed += [(path, name, f"line {line} (in `{name}`)") for line in lines]
                    if function.has_lost_guard:
                        yield path, f"In {path}, `{name}` has lost a check that refused something. {_RESTORE}."
                elif not any(path == file and f"{name}.".startswith(f"{each}.") for file, each in patched):
                    missed.append((path, name, f"`{name}`"))
            if read is not None and path not in {*read, *skipped} and (path, None) not in ran:
                missed += [(path, name, "its top level" if name == TOP else f"`{name}`") for name in module.names]
        loaded = {*_read_by_trials(read, candidate), *(path for path, _ in ran)}
        found = [*(self._within_reach(missed, entered, loaded, candidate) if missed else ())]
        found += self._unread(read) if read is not None else ()
        yield from ((path, f"{what} {cure}, or waive this.") for path, what in found)

    def _compare(self, paths: list[str], texts: dict[str, bytes]) -> dict[str, "ChangedModule"]:
        if not paths:
            return {}
        from gate.checkout.usage.changed_functions import changed_modules

        before = {path: tree for path in paths if (text := self._old(path)) is not None and (tree := parse(text))}
        now = {path: tree for path in paths if path in texts and (tree := parse(texts[path]))}
        return changed_modules(before, now, prints_answer=self._prints_answer)

    def _old(self, path: str) -> bytes | None:
        return self._project.read(self._commit, path)

    def _ran(self, marked: Collection[str]) -> set[tuple[str, "Place | None"]]:
        """This run's own marks also hold those of trials that crashed, or that were free and are not stored."""
        marks = (self._folder / "marks").read_bytes() if self._probes else b""
        return {probe for n, probe in enumerate(self._probes) if marks[n] or f"{self._folder.name}:{n}" in marked}

    def _run_unseen(self, ran: Collection[object], read: set[str] | None, candidate: Side) -> list[str]:
        """Files that a trial read without loading their probes, as `python -I` and `exec` do."""
        opened = _read_by_trials(read, candidate)
        return [path for path, place in self._probes if not place and path in opened and (path, None) not in ran]

    def _within_reach(
        self, missed: list[tuple[str, str, str]], entered: list[tuple[str, str]], loaded: set[str], candidate: Side
    ) -> Iterator[tuple[str, str]]:
        from gate.checkout.usage.reachable import Reachable

        root, python = candidate.export.root, [path for path in loaded if path.endswith(".py")]
        paths = [os.path.relpath(path, root) for path in candidate.environment.import_paths]
        code = Reachable(root, candidate.manifest, paths, python)
        others = self._uses.names_in(path for path in loaded if is_code(path) and not path.endswith(".py"))
        entry, words = candidate.layout.agent.python or "", {word for names in others for word in names.words}
        ran = [code.part_of(*each) for each in entered]
        parts = code.parts(entry, words, ran, self._modules)
        by_file: dict[str, list[str]] = {}
        for path, name, words_for_it in missed:
            if code.part_of(path, name) in parts:
                by_file.setdefault(path, []).append(words_for_it)
        for path, what in by_file.items():
            yield path, f"In {path}, {listed(what, most=4)} changed, and no trial ran {'them' if what[1:] else 'it'}."

    def _unread(self, read: set[str]) -> Iterator[tuple[str, str]]:
        """Of another language, it is known only whether a file was opened."""
        unread = [path for path in self._others if path not in read and self._differs(path)]
        root = self._project.root
        askers = {path: MentionedNames.in_file(root / path) for path in sorted(read) if unread and is_code(path)}
        for path in unread:
            if asker := next((each for each, names in askers.items() if _asks_for(each, names, path)), None):
                yield path, f"{path} changed and {asker} names it, but no trial loaded it."

    def _differs(self, path: str) -> bool:
        """In more than comments and layout, from its old version or from a file that it may have been."""

        def code(text: bytes | None) -> str:
            return "".join(without_comments((text or b"").decode(errors="replace")).split())

        text = (self._project.root / path).read_bytes()
        if path.endswith(("ts", "tsx")) and not _RUNS_IN_TYPESCRIPT.search(without_comments(text.decode("latin-1"))):
            return False
        gone = (each for each in self._uses.changed if not (self._project.root / each).exists() and is_code(each))
        return all(code(text) != code(self._old(each)) for each in (path, *gone))


def _read_by_trials(read: set[str] | None, side: Side) -> set[str]:
    return (read or set()) - (side.environment.read or set())


def _asks_for(asker: str, names: MentionedNames, path: str) -> bool:
    """By its path or the end of that, or as an import that is relative to the asking file."""
    stem = posixpath.splitext(path)[0]
    for word in names.words:
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(asker), word))
        if word.startswith(".") and stem in (beside, f"{beside}/index", posixpath.splitext(beside)[0]):
            return True
        if beside == path or f"/{path}".endswith(f"/{word}"):
            return True
    return False
