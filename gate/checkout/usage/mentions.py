"""Which files the agent's code could ask for, going by the modules, paths and patterns that it names."""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from gate.checkout.usage.definitions import parse
from gate.checkout.usage.dependencies import declares_dependencies

_PROSE = re.compile(r"(?i).*\.(mdx?|markdown|rst|adoc|png|jpe?g|gif|svg|webp)|(licen[cs]e|notice|authors|codeowners)")
_CODE = re.compile(r".*\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|scala|cs|php|swift|exs?|lua|pl|c|cc|cpp|h|(ba|z)?sh)")
_SETTINGS = re.compile(r".*\.(ya?ml|json|toml|ini|cfg|conf|env|(ba|z)?sh)|[^.]*")
_COMMENT = re.compile(r"(?m)^[ \t]*(?:#|//|/\*|\* ).*$")
_QUOTED = re.compile(r"""(["'`])((?:\\.|(?!\1)[^\\\n]){1,2000})\1""")
_WORD = re.compile(r"[\w@.*{}$%/~+-]+")
_FILE_LIKE = re.compile(r"/|\.[A-Za-z]\w*$")
_COMPUTED = re.compile(r"[*{}$%]")
_DOTTED = re.compile(r"\w+(\.\w+)+")
_LISTS = re.compile(r"(?i)\b(?:(listdir|scandir|iterdir|read_?dir\w*|iter_modules|glob)|(walk\w*|rglob))\(")
# One step up from the file itself is its own folder.
_CLIMBS = re.compile(
    r"\.\.[/\"'`]|\w\.parent\b(?!\.mkdir)|\.parents\b|\bcwd\(\)\.parent|\bpardir\b|show-toplevel"
    r"|dirname\((?:[\w.]*dirname|(?!__file)\w+\)|os\.getcwd)"
)
_BUILDS_PATH = re.compile(r"(?i)path|join\(|resolve\(|open\(|dir|root|/ f?[\"']")
MOST_BYTES = 4 * 2**20


def is_documentation(path: str) -> bool:
    return bool(_PROSE.fullmatch(posixpath.basename(path)))


def is_code(path: str) -> bool:
    return bool(_CODE.fullmatch(path))


def without_comments(text: str) -> str:
    """Those that have a line to themselves, in most languages."""
    return _COMMENT.sub("", text)


@dataclass
class MentionedNames:
    """What one file names."""

    words: set[str] = field(default_factory=set)  # any of which may be a file's or a folder's name
    paths: set[str] = field(default_factory=set)  # those that are plainly used as a path
    modules: set[str] = field(default_factory=set)  # Python's, by dotted name
    runs: bool = True  # false of prose, which may speak of a program but cannot start it
    climbs: bool = False
    lists: str | None = None  # the depth to which it lists a folder that it does not name there: "one" or "all"

    @classmethod
    def in_settings(cls, values: Iterable[str]) -> "MentionedNames":
        words = {word for value in values for word in (value, *_WORD.findall(value))}
        paths = set(filter(_FILE_LIKE.search, words))
        return cls(words, paths, set(words), climbs=any(".." in path for path in paths))

    @classmethod
    def in_file(cls, file: Path, *, in_suite: bool = False) -> "MentionedNames":
        """Prose, and the suite's cases and fixtures, name a file only by what looks like a path."""
        if declares_dependencies(file.name) or not file.is_file():
            return cls()
        with file.open("rb") as stream:
            text = stream.read(MOST_BYTES).decode(errors="replace")
        if "\0" in text:
            return cls()
        code, settings = is_code(file.name), _SETTINGS.fullmatch(file.name)
        if not code and (in_suite or not settings):
            return cls(words=set(filter(_FILE_LIKE.search, set(_WORD.findall(text)))), runs=False)
        tree = parse(file) if file.suffix == ".py" else None
        text = ast.unparse(tree) if tree else without_comments(text)
        names = cls(climbs=bool(_CLIMBS.search(text)))
        for line in text.splitlines():
            quoted = [found[1] for found in _QUOTED.findall(line)]
            if (listing := _LISTS.search(line)) and not any(re.search(r"\w", each) for each in quoted):
                names.lists = "all" if listing[2] or names.lists == "all" or "**" in line else "one"
            bare = _WORD.findall(line) if settings else []
            inner = [word for each in quoted for word in _WORD.findall(each) if _FILE_LIKE.search(word)]
            words = {word for word in (*quoted, *inner, *bare) if "://" not in word and not word.startswith("//")}
            names.words |= words
            names.paths |= words if _BUILDS_PATH.search(line) else {word for word in words if ".." in word}
        names.modules = {*filter(_DOTTED.fullmatch, names.words), *(_imports(tree) if tree else ())}
        return names


def _imports(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ("." * node.level + f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names)


def named_files(
    root: Path, files: Collection[str], starts: Iterable[str], suite: Collection[str], settings: MentionedNames
) -> set[str]:
    """Those of `files` that `starts`, `suite` and `settings` lead to, step by step. It errs on the side of too many."""
    index = _Index(files)
    found = {*starts, *suite, *index.named_by(settings, "")}
    pending = list(found)
    while pending:
        path = pending.pop()
        new = set(index.named_by(MentionedNames.in_file(root / path, in_suite=path in suite), posixpath.dirname(path)))
        if (root / path).is_symlink() and (target := (root / path).resolve()).is_relative_to(root):
            place = target.relative_to(root).as_posix()
            new |= {file for file in files if f"{file}/".startswith(f"{place}/")}
        pending += new - found
        found |= new
    return found


class _Index:
    def __init__(self, files: Collection[str]) -> None:
        self._files = files
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_module: dict[str, list[str]] = defaultdict(list)
        self._by_suffix: dict[str, list[str]] = defaultdict(list)
        for path in files:
            *folders, name = path.split("/")
            stem = name.partition(".")[0]
            for key in {*folders, name, stem, name.rpartition(".")[0]} - {""}:
                self._by_name[key].append(path)
            self._by_suffix[name.rpartition(".")[2]].append(path)
            if name.endswith(".py"):
                steps = folders if stem == "__init__" else [*folders, stem]
                self._by_module["/".join(["", *steps])].append(path)
                for start in range(len(steps)):  # any folder that is no package may be on the import path
                    if not start or "/".join([*steps[:start], "__init__.py"]) not in files:
                        self._by_module["/".join(steps[start:])].append(path)

    def named_by(self, names: MentionedNames, folder: str) -> Iterator[str]:
        for module in names.modules:
            yield from self._imported(module, folder)
        for word in names.words:
            # A word such as "status" is seldom meant as status.py, whose own words would then lead further astray.
            may_run = names.runs and (is_code(word) or word in names.paths)
            yield from (path for path in self._matching(word) if may_run or not is_code(path))
        if names.lists:
            inside = (path for path in self._files if path.startswith(f"{folder}/".lstrip("/")))
            yield from (path for path in inside if names.lists == "all" or posixpath.dirname(path) == folder)

    def _imported(self, module: str, folder: str) -> Iterator[str]:
        steps = module.lstrip(".").split(".")
        dots = len(module) - len(module.lstrip("."))
        start = [posixpath.normpath(posixpath.join("/", folder, *[".."] * (dots - 1))).rstrip("/")] if dots else []
        for length in range(len(steps) + 1):
            # Of several with that name, Python takes the one beside the script or the one nearest the top.
            found = self._by_module.get("/".join([*start, *steps[:length]]), [])
            least = min(map(_depth, found), default=0)
            yield from (path for path in found if _depth(path) == least or posixpath.dirname(path) == folder)

    def _matching(self, word: str) -> Iterable[str]:
        *folders, last = word.rstrip("/").split("/")
        if not _COMPUTED.search(last) and not (last.startswith(".") and last[1:] in self._by_suffix):
            return self._by_name.get(last, ())
        fixed = [name for name in folders if name in self._by_name]
        suffix = last.rpartition(".")[2]
        if "." not in last or _COMPUTED.search(suffix):
            return self._by_name[fixed[-1]] if fixed else ()
        return [path for path in self._by_suffix.get(suffix, ()) if not fixed or fixed[-1] in path.split("/")]


def is_spelled(path: str, strings: Collection[str]) -> bool:
    """Whether code with these strings may put this file's path, or its module's name, together."""
    pieces = {piece for text in strings for word in _WORD.findall(text) for piece in word.split("/")}
    folder, name = posixpath.split(path)
    stem, suffix = posixpath.splitext(name)
    if suffix == ".py":
        module = f".{path.removesuffix('.py').replace('/', '.')}"
        return name in pieces or any(
            module.endswith((f".{text}", f".{text}{stem}")) for text in strings if "." in text.lstrip(".")
        )
    has_suffix = any(piece.endswith(suffix) and _COMPUTED.search(piece) for piece in pieces) or suffix in pieces
    return name in pieces or bool(suffix and has_suffix and {stem, posixpath.basename(folder)} & (pieces - {""}))


def _depth(module_file: str) -> int:
    return module_file.removesuffix("/__init__.py").count("/")


def reaches_out(
    names: Collection[MentionedNames], path: str, home: str, held: Collection[str], files: Collection[str]
) -> bool:
    """Whether code in the folder `home` plainly asks for `path`, which is among `files` but not among those `held`."""
    paths = {each for found in names for each in found.paths}
    # A constant or a setting may hold the path, far from the line that uses it.
    paths |= {word for found in names for word in found.words if "/" in word and f"/{path}".endswith(f"/{word}")}
    parts = {part for each in paths for part in each.split("/")}
    shared = posixpath.commonpath([home, path])
    folder, steps = shared, path.removeprefix(shared).lstrip("/").split("/")
    if steps[0] not in parts or not any(found.climbs for found in names):
        return False
    has_own = any(steps[0] in file.removeprefix(shared).split("/") for file in held if file.startswith(f"{home}/"))
    if has_own and not any(f"../{steps[0]}/" in f"{each}/" for each in paths):
        return False
    parts |= {word for found in names for word in found.words if "." in word}
    for step, following in pairwise(steps):
        folder = posixpath.join(folder, step)
        inside = {file[len(folder) + 1 :].partition("/")[0] for file in files if file.startswith(f"{folder}/")}
        if following not in parts and inside & parts:  # it picks others from that folder
            return False
    return posixpath.basename(path).lower() != "readme.md" or steps[-1] in parts
