"""Installs a Python project's third-party dependencies, and never its own code, into a virtual environment."""

import json
import re
import shutil
import sys
from pathlib import Path
from typing import Literal

from gate.checkout.environment.commands import Installer
from gate.checkout.environment.sources import details_of, is_python_project
from gate.checkout.manifests import Needs, declared_requirements, read_manifest, table, uv_workspace

Tool = Literal["uv", "poetry", "pip"]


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
