"""Gives a side its dependencies. Third-party packages are cached; its own code always comes from its export."""

import os
import platform
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache as once
from functools import partial
from pathlib import Path

from gate.checkout.environment.commands import Installer
from gate.checkout.environment.node import calls_node, has_fitting_node, install_node, wanted_version
from gate.checkout.environment.npm import has_npm_dependencies, install_node_modules, installed_versions
from gate.checkout.environment.python import (
    create_venv,
    install_dependencies,
    is_locked,
    is_python_project,
    needs_build,
    python_tool,
    source_folders,
    write_metadata,
)
from gate.checkout.export import OWN_FOLDER, Export, files_read, forget_reads
from gate.checkout.manifests import (
    MANIFESTS,
    Needs,
    check_manifests,
    joined,
    manifest_folders,
    needs_of,
)
from gate.model.base import digest
from gate.model.config import AgentConfig
from gate.model.problems import GateError, Problem

_CALLS_PIP = re.compile(r"(?<!uv )\bpip3?\b")


@dataclass
class Environment:
    python: Path
    variables: dict[str, str] = field(default_factory=dict)
    import_paths: list[Path] = field(default_factory=list)
    lock_hash: str | None = None
    node_modules: str | None = None  # a hash of the versions that npm installed
    read: set[str] | None = None  # the side's files that installing read, where that can be told


def install(
    export: Export, agent_root: Path, agent: AgentConfig, cache: Path, user: tuple[int, int] | None = None
) -> Environment:
    """`agent_root` is inside the export, or relative to it. Safe to call from several threads and processes."""
    root = export.root
    folder = joined(root, agent_root).resolve()
    if not (folder.is_dir() and folder.is_relative_to(root)):
        message = f"`agent.root` is {agent.root!r}, which is no folder of the repository, or holds only ignored files"
        raise GateError(Problem(message, "name the agent's project folder, relative to gate.yaml"))
    cache = cache.resolve()
    needs = needs_of(folder, root)
    projects = [project for project in needs.projects if is_python_project(project)]
    sources = [folder, *(path for project in projects for path in source_folders(project))]
    environment = Environment(Path(sys.executable), import_paths=sources, lock_hash=_lock_hash(export, needs))
    installer = once(partial(Installer, agent.install_env, cache, user))
    programs: list[Path] = []
    forget_reads(export)

    if _needs_node(agent, folder, root, in_image=user is not None) and not has_fitting_node(folder, root):
        programs.append(install_node(folder, root, installer()))
        installer().variables["PATH"] = f"{programs[0]}{os.pathsep}{installer().variables['PATH']}"
    if isinstance(agent.install, list):
        _run_commands(agent.install, folder, export, environment, installer())
    elif agent.install == "auto":
        for project in needs.projects:
            check_manifests(project, root)
        programs[:0] = _install_declared(export, needs, projects, environment, agent, installer)

    environment.read = files_read(export)
    environment.node_modules = installed_versions(folder, root)
    environment.import_paths = list(dict.fromkeys(environment.import_paths))
    path = [*map(str, programs), str(environment.python.parent), os.environ.get("PATH", os.defpath)]
    environment.variables |= {
        "PATH": os.pathsep.join(path),
        "PYTHONPATH": os.pathsep.join(map(str, environment.import_paths)),
    }
    return environment


def _needs_node(agent: AgentConfig, folder: Path, root: Path, *, in_image: bool) -> bool:
    """A Python agent may start MCP servers with npx. On a laptop, a version file may as well be a front end's."""
    uses_npm = not agent.python and agent.install == "auto" and has_npm_dependencies(folder)
    return uses_npm or calls_node(agent) or (in_image and wanted_version(folder, root) is not None)


def _lock_hash(export: Export, needs: Needs) -> str | None:
    owners = manifest_folders(needs, export.root)
    places = {*needs.inputs, *(owner / name for owner in owners for name in MANIFESTS)}
    # setup.py and computed metadata usually read these.
    places |= {file for project in needs.projects for file in project.glob("*requirements*")}
    names = {os.path.relpath(place.resolve(), export.root) for place in places}
    folders = tuple(f"{name}/" for name in names if (export.root / name).is_dir())
    hashes = [f"{path} {hashed}" for path, hashed in export.files.items() if path in names or path.startswith(folders)]
    return digest(*hashes) if hashes else None


def _run_commands(
    commands: list[str], folder: Path, export: Export, environment: Environment, installer: Installer
) -> None:
    """Never cached: commands may install the side's own code, or write anywhere in its export."""
    root = export.root
    venv = root / OWN_FOLDER / "venv"
    installer.hand_over(root)
    create_venv(venv, folder, root, installer)
    environment.python = venv / "bin/python"
    environment.variables["VIRTUAL_ENV"] = str(venv)
    if any(map(_CALLS_PIP.search, commands)):
        installer.run([environment.python, "-I", "-m", "ensurepip", "--default-pip"], folder)
    variables = {
        "VIRTUAL_ENV": str(venv),
        "UV_PROJECT_ENVIRONMENT": str(venv),
        "PATH": f"{venv / 'bin'}{os.pathsep}{installer.variables['PATH']}",
    }
    forget_reads(export)  # so far, only gate has looked at the manifests
    for command in commands:
        installer.run(command, folder, variables)


def _install_declared(
    export: Export,
    needs: Needs,
    projects: list[Path],
    environment: Environment,
    agent: AgentConfig,
    get_installer: Callable[[], Installer],
) -> list[Path]:
    """Returns the folders of the programs that it installed."""
    root, folder = export.root, needs.projects[0]
    site = root / OWN_FOLDER / "site"
    tool, uses_npm = python_tool(folder, root), has_npm_dependencies(folder) and not agent.python
    built = [project for project in projects if needs_build(project)]
    programs = [site / "bin"] if projects else []
    # Before any of the repository's code runs, and could put links where this writes.
    for project in projects:
        if project not in built:
            write_metadata(project, site)
    if tool or uses_npm or built:
        installer = get_installer()
        installer.hand_over(root)
        machine = (sys.base_prefix, sys.version, platform.machine(), str(installer.user))
        settings = [entry for entry in agent.install_env if "=" in entry]
        key = digest(environment.lock_hash or "", os.path.relpath(folder, root), *machine, *settings)
        if tool:
            build = partial(install_dependencies, tool, root=root, needs=needs, installer=installer)
            venv = installer.cached(f"{tool}-{key}", build, "bin/python", is_locked=is_locked(tool, folder, root))
            environment.python = venv / "bin/python"
            environment.variables["VIRTUAL_ENV"] = str(venv)
        if uses_npm:
            programs.append(install_node_modules(folder, root, key, installer))
        if built:
            options = ["--python", str(environment.python), "--no-deps", "--target", str(site)]
            installer.run([installer.uv, "pip", "install", *options, *built], folder)
    if projects:
        # A built package must win over its unbuilt source.
        environment.import_paths.insert(0 if built else len(environment.import_paths), site)
    return programs
