"""Installs a Python project: its third-party dependencies into a virtual environment, and never its own code.

That is made importable from the side's export, as an editable install would, without a build.
"""

import json
import posixpath
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import Literal

from gate.checkout.environment.commands import Installer
from gate.checkout.manifests import (
    Needs,
    Table,
    declared_requirements,
    joined,
    listed,
    package_name,
    read_manifest,
    table,
    uv_workspace,
)

Tool = Literal["uv", "poetry", "pip"]
_PURE_BACKENDS = ("hatchling", "setuptools", "poetry", "flit_core", "pdm", "uv_build")


def python_tool(folder: Path, root: Path) -> Tool | None:
    """None if there is nothing to install."""
    content = read_manifest(folder / "pyproject.toml")
    workspace = uv_workspace(folder, root)
    if content and (workspace / "uv.lock").is_file():
        return "uv"
    if (content and (folder / "poetry.lock").is_file()) or table(content, "tool", "poetry", "dependencies"):
        return "poetry"
    if declared_requirements(content) and (workspace != folder or table(content, "tool", "uv")):
        return "uv"
    return "pip" if _requirement_files(folder) else None


def is_locked(tool: Tool, folder: Path, root: Path) -> bool:
    """Even `==` in a requirements file leaves the dependencies of that package open."""
    return tool != "pip" and ((uv_workspace(folder, root) if tool == "uv" else folder) / f"{tool}.lock").is_file()


def _requirement_files(folder: Path) -> list[str]:
    project = table(read_manifest(folder / "pyproject.toml"), "project")
    files = ["requirements.txt"] if (folder / "requirements.txt").is_file() else []
    if project.get("dependencies") or "dependencies" in project.get("dynamic", ()):
        files.append("pyproject.toml")
    elif not project and is_python_project(folder):
        files += [name for name in ("setup.py", "setup.cfg") if (folder / name).is_file()][:1]
    return files


def create_venv(venv: Path, folder: Path, root: Path, installer: Installer) -> None:
    installer.run([installer.uv, "venv", "--quiet", *_choose_python(folder, root), venv], folder)


def _choose_python(folder: Path, root: Path) -> list[str]:
    """gate's own if the project allows it, since that needs no download. With no option, uv follows the project."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    places = (folder, uv_workspace(folder, root))
    if any((place / ".python-version").is_file() for place in places):
        return []
    contents = [read_manifest(place / "pyproject.toml") for place in places]
    ranges = [str(table(content, "project").get("requires-python", "")) for content in contents]
    ranges.append(_standard_range(str(table(contents[0], "tool", "poetry", "dependencies").get("python", ""))))
    try:
        wanted = SpecifierSet(",".join(ranges))
    except InvalidSpecifier:
        wanted = SpecifierSet()
    return ["--python", sys.executable if ".".join(map(str, sys.version_info[:3])) in wanted else str(wanted)]


def _standard_range(poetry: str) -> str:
    """Poetry's `^3.12`, `~3.12` and `3.12.*`, as PEP 440 writes them."""
    return re.sub(r"^~?(\d+\.\d+)[.\d*]*$", r"==\1.*", poetry.replace("^", ">="))


def install_dependencies(tool: Tool, venv: Path, root: Path, needs: Needs, installer: Installer) -> None:
    folder = needs.projects[0]
    python = venv / "bin/python"
    create_venv(venv, folder, root, installer)
    if tool == "uv":
        names = [details_of(read_manifest(project / "pyproject.toml")).get("name") for project in needs.projects]
        skipped = [f"--no-install-package={name}" for name in names if name]
        installer.run(
            [installer.uv, "sync", "--python", python, *skipped], folder, {"UV_PROJECT_ENVIRONMENT": str(venv)}
        )
    elif tool == "poetry":
        installed = shutil.which("poetry", path=installer.variables["PATH"])
        poetry = [installed] if installed else [installer.uv, "tool", "run", "--no-config", "poetry"]
        variables = {"VIRTUAL_ENV": str(venv), "POETRY_KEYRING_ENABLED": "false"}
        installer.run([*poetry, "install", "--no-root", "--no-directory", "--no-interaction"], folder, variables)
    else:
        files = [f"--requirement={name}" for name in _requirement_files(folder)]
        installer.run([installer.uv, "pip", "install", "--python", python, *files], folder)
    if own := _installed_from_folders(venv, root):
        installer.run([installer.uv, "pip", "uninstall", "--python", python, "--", *own], folder)


def _installed_from_folders(venv: Path, root: Path) -> list[str]:
    """Packages built from this side's folders, which the next user of the environment must not find."""
    from urllib.parse import unquote, urlsplit

    origins = {file: json.loads(file.read_bytes()) for file in venv.glob("lib/*/site-packages/*/direct_url.json")}
    return [
        file.parent.name.partition("-")[0]
        for file, origin in origins.items()
        if "dir_info" in origin and Path(unquote(urlsplit(origin["url"]).path)).resolve().is_relative_to(root)
    ]


def is_python_project(folder: Path) -> bool:
    content = read_manifest(folder / "pyproject.toml")
    return bool(details_of(content)) or _has_setup(folder)


def details_of(content: Table) -> Table:
    return table(content, "tool", "poetry") | table(content, "project")


def _has_setup(folder: Path) -> bool:
    files = [file for file in (folder / "setup.py", folder / "setup.cfg") if file.is_file()]
    return any(mark in file.read_bytes() for file in files for mark in (b"setuptools", b"distutils", b"[options]"))


def needs_build(folder: Path) -> bool:
    """Whether its modules are compiled, generated or renamed on the way in."""
    content = read_manifest(folder / "pyproject.toml")
    setuptools, hatch = table(content, "tool", "setuptools"), _hatch_build(content)
    return bool(
        _has_setup(folder)
        or not str(table(content, "build-system").get("build-backend", "setuptools")).startswith(_PURE_BACKENDS)
        or table(content, "tool", "poetry").get("build")
        or setuptools.get("ext-modules")
        or any(table(setuptools, "package-dir"))
        or any(table(hatch, "sources").values())
        or hatch.get("force-include")
    )


def _hatch_build(content: Table) -> Table:
    build = table(content, "tool", "hatch", "build")
    return build | table(build, "targets", "wheel")


def source_folders(folder: Path) -> list[Path]:
    content = read_manifest(folder / "pyproject.toml")
    tool, hatch = table(content, "tool"), _hatch_build(content)
    declared = [
        *table(tool, "setuptools", "package-dir").values(),
        *listed(table(tool, "setuptools", "packages", "find").get("where")),
        *(table(package).get("from", "") for package in listed(table(tool, "poetry").get("packages"))),
        *(posixpath.dirname(str(package).rstrip("/")) for package in listed(hatch.get("packages"))),
        *(table(hatch, "sources") or listed(hatch.get("sources"))),
        *listed(table(tool, "pdm", "build").get("package-dir")),
        *listed(table(tool, "uv", "build-backend").get("module-root")),
    ]
    if not declared:
        declared = [""] if (folder / "src/__init__.py").exists() else ["src", ""]
    return [path for path in (joined(folder, place) for place in declared) if path.is_dir()]


def write_metadata(folder: Path, site: Path) -> None:
    """What `importlib.metadata` and a `command:` agent look for: version, entry points and scripts."""
    details = details_of(read_manifest(folder / "pyproject.toml"))
    if "name" not in details:
        return
    version = details.get("version", "0+unknown")
    info = site / f"{package_name(details['name']).replace('-', '_').replace('/', '_')}-0.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {details['name']}\nVersion: {version}\n")
    scripts = {name: target for name, target in table(details, "scripts").items() if isinstance(target, str)}
    groups = {"console_scripts": scripts, **table(details, "plugins"), **table(details, "entry-points")}
    (info / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in table(entries).items())
            for group, entries in groups.items()
        )
    )
    for name, target in scripts.items():
        script = site / "bin" / posixpath.basename(name)
        script.parent.mkdir(exist_ok=True)
        call = f"import pkgutil, sys; sys.argv[0] = {name!r}; sys.exit(pkgutil.resolve_name({target!r})())"
        script.write_text(f'#!/bin/sh\nexec python3 -c {shlex.quote(call)} "$@"\n')
        script.chmod(0o755)
