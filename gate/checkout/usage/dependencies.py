"""The files that declare an agent's dependencies: what each says, and which of them an install goes by."""

import ast
import posixpath
import re
from collections.abc import Collection
from pathlib import Path

from gate.checkout.environment.npm import has_npm_dependencies
from gate.checkout.environment.python import python_tool
from gate.checkout.manifests import (
    NPM_DEPENDENCIES,
    listed,
    manifest_folders,
    needs_of,
    npm_workspace,
    read_manifest,
    requirements_text,
    table,
    uv_workspace,
    without_comments,
)
from gate.checkout.usage.definitions import parse

_REQUIREMENTS = r"(.*/)?([^/]*(requirements|constraints)[^/]*|requirements/[^/]*)\.(txt|in)"
_KINDS = {
    "python": _REQUIREMENTS + r"|(.*/)?(pyproject\.toml|setup\.(py|cfg)|(uv|poetry|pdm|pixi)\.(lock|toml)"
    r"|Pipfile(\.lock)?|pylock[^/]*\.toml|\.python-version|environment\.ya?ml|conda-lock\.yml)",
    "node": r"(.*/)?(package(-lock)?\.json|npm-shrinkwrap\.json|\.npmrc|yarn\.lock|pnpm-lock\.yaml|bun\.lockb?)",
    "other": r"(.*/)?([^/]*\.lock|go\.(mod|sum))",
}
_FOR_DEVELOPERS = re.compile(r"(?<![a-z])(dev(elop(ment)?)?|test(s|ing)?|lint|docs?|ci|typing)(?![a-z])")


def kind_of(path: str) -> str | None:
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, path)), None)


def declares_dependencies(path: str) -> bool:
    return kind_of(path) is not None


def is_requirements(path: str) -> bool:
    return bool(re.fullmatch(_REQUIREMENTS, path))


def project_of(path: str) -> str:
    folder = posixpath.dirname(path)
    return posixpath.dirname(folder) if posixpath.basename(folder) == "requirements" else folder


def dependency_files(root: Path, folder: Path, files: Collection[str], *, python_only: bool) -> set[str]:
    """Those of `files` that speak for the project in `folder`, rather than for a neighbour or for its developers."""
    needs = needs_of(folder, root)
    declaring = {path: kind for path in files if (kind := kind_of(path)) and (kind == "python" or not python_only)}
    owners = manifest_folders(needs, root)
    found = _at(needs.inputs, root, files)
    for kind in set(declaring.values()):
        places = {path: root / project_of(path) for path in declaring if declaring[path] == kind}
        above = [place for place in places.values() if folder.is_relative_to(place)]
        nearest = max(above, key=lambda place: len(place.parts), default=None)
        found |= {
            path
            for path, place in places.items()
            if (place in owners or place == nearest) and not _FOR_DEVELOPERS.search(posixpath.basename(path))
        }
    return found


def installed_from(root: Path, folder: Path, files: Collection[str], *, python_only: bool) -> set[str]:
    """Those of `files` that `install: auto` goes by."""
    needs, tool = needs_of(folder, root), python_tool(folder, root)
    used = {project / name for project in needs.projects for name in ("pyproject.toml", "setup.py", "setup.cfg")}
    if tool == "pip":
        used |= needs.inputs
        # setup.py usually reads these.
        used |= {
            file for each in needs.projects if (each / "setup.py").exists() for file in each.glob("*requirements*")
        }
    elif tool:
        used |= {place for place in needs.inputs if not is_requirements(place.name)}
    owners = (folder, uv_workspace(folder, root))
    if tool:
        names = ("pyproject.toml", "uv.toml", ".python-version", f"{tool}.lock", f"{tool}.toml")
        used |= {owner / name for owner in owners for name in names}
    used |= {project / "package.json" for project in needs.projects}
    if has_npm_dependencies(folder) and not python_only:
        names = ("package.json", "package-lock.json", "npm-shrinkwrap.json", ".npmrc", "node_modules")
        used |= {npm_workspace(folder, root) / name for name in names}
    return _at(used, root, files)


def _at(places: set[Path], root: Path, files: Collection[str]) -> set[str]:
    prefixes = tuple(f"{place.relative_to(root).as_posix()}/" for place in places if place.is_relative_to(root))
    return {path for path in files if f"{path}/".startswith(prefixes)}


def declared(file: Path) -> object:
    """What it says of the packages that the agent runs on: not its comments, its tools' settings or its own version."""
    if not file.is_file():
        return None
    if file.name == "pyproject.toml":
        content = read_manifest(file)
        project, tool = table(content, "project"), table(content, "tool")
        extras = table(project, "optional-dependencies")
        said = [
            sorted(map(str, listed(project.get("dependencies")))),
            {name: extra for name, extra in extras.items() if not _FOR_DEVELOPERS.search(name)},
            project.get("requires-python"),
            {
                key: value
                for key, value in table(tool, "uv").items()
                if re.search(r"^(?!dev).*dependencies|sources", key)
            },
            table(tool, "poetry", "dependencies"),
        ]
        return said if any(said) else None
    if file.name == "package.json":
        return {kind: read_manifest(file)[kind] for kind in NPM_DEPENDENCIES if read_manifest(file).get(kind)} or None
    if file.name == "package-lock.json" and (packages := table(read_manifest(file), "packages")):
        return {name: package for name, package in packages.items() if name}
    if file.name in ("uv.lock", "poetry.lock") and (locked := listed(read_manifest(file).get("package"))):
        others = [each for each in map(table, locked) if not {"editable", "virtual"} & table(each, "source").keys()]
        return [(each.get("name"), each.get("version"), each.get("source")) for each in others]
    if file.name == "setup.py" and (tree := parse(file)):
        for node in ast.walk(tree):
            if isinstance(node, ast.Call):
                node.keywords = [each for each in node.keywords if each.arg is None or "require" in each.arg]
        return ast.dump(tree)
    text = without_comments(requirements_text(file))
    if file.name == "setup.cfg":
        text = "".join(re.findall(r"(?ms)^\[options.*?(?=^\[|\Z)", text))
    lines = ["".join(line.split()) for line in text.splitlines() if line.strip()]
    return (sorted(lines) if is_requirements(file.name) else lines) or None
