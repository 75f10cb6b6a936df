"""Installs Node.js from its makers' site, where a project needs a version that the machine lacks."""

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from gate.checkout.environment.commands import Installer
from gate.checkout.manifests import Table, read_manifest, requirements_text, table, up_to, without_comments
from gate.model.config import AgentConfig
from gate.model.problems import GateError, Problem

MIRROR_VARIABLE = "NODEJS_ORG_MIRROR"
_VERSION_FILES = (".nvmrc", ".node-version")
_LATEST = ("node", "latest", "current")
_NEWEST = (*_LATEST, "stable", "lts", "lts/*")
_PROGRAMS = re.compile(r"(?<![\w./-])(node|npm|npx|corepack)(?![\w./-])")
_COMPARISON = re.compile(r"(>=|<=|[<>=^~]?)\s*v?(\d+(?:\.\d+){0,2})(?:\.[xX*])*")
_CURE = f"put that Node.js on PATH, or name a mirror in {MIRROR_VARIABLE}"


def calls_node(agent: AgentConfig) -> bool:
    start = (agent.http and agent.http.start) or []
    install = agent.install if isinstance(agent.install, list) else []
    return any(map(_PROGRAMS.search, [*(agent.command or []), *start, *install]))


def wanted_version(folder: Path, root: Path) -> tuple[str, Path] | None:
    """What the nearest file that speaks of it says."""
    for place in up_to(folder, root):
        for file in (place / name for name in _VERSION_FILES):
            if file.is_file() and (said := without_comments(requirements_text(file)).strip()):
                return said, file
        package = read_manifest(place / "package.json")
        if named := table(package, "volta").get("node") or table(package, "engines").get("node"):
            return str(named), place / "package.json"
    return None


def has_fitting_node(folder: Path, root: Path) -> bool:
    """Whether the one on PATH will do. Otherwise a change of version would run both sides on the same one."""
    node, (wanted, _) = shutil.which("node"), wanted_version(folder, root) or ("system", folder)
    if not node or wanted == "system":
        return bool(node)
    if wanted.lower() in _NEWEST:  # only the list of releases can tell
        return False
    asked = [node, "-p", "process.version + ' ' + (process.release.lts || '')"]
    version, _, lts = subprocess.run(asked, capture_output=True, text=True, check=False).stdout.strip().partition(" ")
    return bool(version) and _fits({"version": version, "lts": lts}, wanted.lower())


def install_node(folder: Path, root: Path, installer: Installer) -> Path:
    """Returns the folder of its programs. Of the versions that fit, it takes the newest with long-term support."""
    wanted, file = wanted_version(folder, root) or ("*", folder)
    fitting = [release for release in json.loads(_fetch("index.json")) if _fits(release, wanted.lower())]
    if not fitting:
        cure = "name a version such as 22, >=20 or lts/*"
        raise GateError(Problem(f"no release of Node.js fits {wanted[:80]!r}", cure, str(file.relative_to(root))))
    is_latest = wanted.lower() in _LATEST
    version = max(fitting, key=lambda each: (is_latest or bool(each["lts"]), _numbers(each["version"])))["version"]
    machine = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    name = f"node-{version}-{sys.platform}-{machine}"
    unpack = partial(_unpack, version, f"{name}.tar.gz", installer)
    return installer.cached(f"{name}-{installer.user[0] if installer.user else 'own'}", unpack, "bin/node") / "bin"


def _fits(release: Table, wanted: str) -> bool:
    """`wanted` is one of nvm's names, or one of npm's ranges."""
    if wanted.startswith("lts"):
        return bool(release["lts"]) and wanted in ("lts", "lts/*", f"lts/{release['lts']}".lower())
    if wanted in ("*", "x", "node", "latest", "current", "stable"):
        return True
    version = _numbers(release["version"])
    choices = re.sub(r"(\S+) +- +(\S+)", r">=\1 <=\2", wanted).split("||")
    return any(
        all(_compares(version, sign, _numbers(text)) for sign, text in _COMPARISON.findall(choice))
        for choice in choices
        if choice.strip() and not _COMPARISON.sub("", choice).strip()
    )


def _compares(version: tuple[int, ...], sign: str, bound: tuple[int, ...]) -> bool:
    head = version[: len(bound)]
    if sign in ("^", "~"):
        kept = 1 if sign == "^" else 2
        return head >= bound and head[:kept] == bound[:kept]
    return {">=": head >= bound, ">": head > bound, "<=": head <= bound, "<": head < bound}.get(sign, head == bound)


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _unpack(version: str, name: str, installer: Installer, folder: Path) -> None:
    content = _fetch(f"{version}/{name}")
    if f"{hashlib.sha256(content).hexdigest()}  {name}".encode() not in _fetch(f"{version}/SHASUMS256.txt"):
        raise GateError(Problem(f"{name} does not match its published checksum", _CURE))
    (folder / name).write_bytes(content)
    installer.run(["tar", "-xzf", name, "--strip-components=1"], folder)
    (folder / name).unlink()


def _fetch(path: str) -> bytes:
    from http.client import HTTPException
    from urllib.request import urlopen

    site = os.environ.get(MIRROR_VARIABLE) or "https://nodejs.org/dist"
    try:
        with urlopen(f"{site.rstrip('/')}/{path}", timeout=60) as reply:
            return bytes(reply.read())
    except (OSError, HTTPException) as error:
        message = f"the Node.js that the project asks for is not on PATH, and {path} could not be fetched: {error}"
        raise GateError(Problem(message, _CURE)) from None
