"""Makes a side's own Python packages importable from its export, as an editable install would, without a build."""

import posixpath
import shlex
from pathlib import Path

from gate.checkout.manifests import Table, joined, listed, package_name, read_manifest, table

_PURE_BACKENDS = ("hatchling", "setuptools", "poetry", "flit_core", "pdm", "uv_build")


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
