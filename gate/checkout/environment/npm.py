"""Gives a Node project its node_modules."""

import shutil
from pathlib import Path

from gate.checkout.environment.commands import Installer
from gate.checkout.manifests import NPM_DEPENDENCIES, npm_members, npm_workspace, read_manifest, table
from gate.model.base import digest
from gate.model.problems import GateError, Problem

_LOCKS = ("package-lock.json", "npm-shrinkwrap.json")
_RECEIPTS = (".package-lock.json", ".pnpm/lock.yaml", ".yarn-integrity", ".yarn-state.yml")
_INSTALL_SCRIPTS = {"preinstall", "install", "postinstall", "prepare"}


def has_npm_dependencies(folder: Path) -> bool:
    content = read_manifest(folder / "package.json")
    return any(content.get(kind) for kind in (*NPM_DEPENDENCIES, "workspaces"))


def install_node_modules(folder: Path, root: Path, key: str, installer: Installer) -> Path:
    """Returns the folder of its programs."""
    if not (npm := shutil.which("npm", path=installer.variables["PATH"])):
        cure = "install Node.js, or set `agent.install` to your own commands or to `none`"
        raise GateError(Problem("package.json lists dependencies, but npm is not on PATH", cure))
    top = npm_workspace(folder, root)
    is_locked = any((top / name).is_file() for name in _LOCKS)
    command = ["npm", *(["ci", "--prefer-offline"] if is_locked else ["install"]), "--no-audit", "--no-fund"]
    modules = top / "node_modules"

    def build(target: Path) -> None:
        for name in ("package.json", ".npmrc", *_LOCKS):
            if (top / name).is_file():
                shutil.copyfile(top / name, target / name)
        installer.hand_over(target)
        installer.run(command, target)

    if modules.exists() or _involves_own_code(top):
        installer.run([*command, *([] if top == folder else [f"--workspace={folder}"])], top)
    else:
        # Compiled modules fit one version of Node.js.
        cached = installer.cached(f"npm-{digest(key, npm)}", build, "package.json", is_locked=is_locked)
        modules.symlink_to(cached / "node_modules")
    return modules / ".bin"


def installed_versions(folder: Path, root: Path) -> str | None:
    """A hash of what npm, pnpm or Yarn says that it has put there."""
    places = (place for place in (folder, *folder.parents) if place.is_relative_to(root))
    files = [file for place in places for name in _RECEIPTS if (file := place / "node_modules" / name).is_file()]
    return digest(*(file.read_bytes() for file in files)) if files else None


def _involves_own_code(top: Path) -> bool:
    """Links to its own folders, and scripts that build it, belong to one side and cannot be shared."""
    content = read_manifest(top / "package.json")
    versions = [str(version) for kind in NPM_DEPENDENCIES for version in table(content, kind).values()]
    has_paths = any(version.startswith(("file:", ".")) for version in versions)
    return bool(has_paths or npm_members(top) or _INSTALL_SCRIPTS & table(content, "scripts").keys())
