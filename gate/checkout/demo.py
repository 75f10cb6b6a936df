"""The demo's repository: the incidents example on main, and a branch that swaps two ids."""

import os
import shutil
import subprocess
from pathlib import Path

from gate.checkout.git import git_environment
from gate.model.base import BUNDLED
from gate.model.problems import GateError, Problem

GOOD_LINE = "closed = link_and_close(trial, duplicate=older, original=newer)"
BAD_LINE = "closed = link_and_close(trial, duplicate=newer, original=older)"


def make_demo_repository(folder: Path) -> None:
    if not shutil.which("git"):
        raise GateError(Problem("git is not installed", "install git and put it on PATH"))
    if folder.exists() and any(folder.iterdir()):
        raise GateError(Problem(f"{folder} is not empty", "name a new folder, or none for a temporary one"))
    example = BUNDLED / "incidents"
    # File by file, as an installed copy may be read-only and its modes must not carry over.
    for file in (file for suffix in ("py", "yaml", "md") for file in example.rglob(f"*.{suffix}")):
        if "gate-out" not in file.relative_to(example).parts:
            (folder / file.relative_to(example)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.relative_to(example))
    (folder / ".gitignore").write_text("gate-out/\n")
    _git(folder, "init", "--initial-branch=main")
    _git(folder, "add", "--all", "--force")
    _git(folder, "commit", "--message=Add the incident agent and its suite")
    _git(folder, "switch", "--create", "swap-ids")
    agent = folder / "agent.py"
    agent.write_text(agent.read_text().replace(GOOD_LINE, BAD_LINE))
    _git(folder, "commit", "--all", "--message=Tidy the handling of duplicates")


def _git(folder: Path, *args: str) -> None:
    """Without the user's settings, whose hooks or signing key have no business here."""
    env = git_environment() | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=gate demo", "-c", "user.email=demo@example.invalid"]
    done = subprocess.run(["git", *identity, *args], cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise GateError(Problem(f"`git {args[0]}` failed: {done.stderr.strip()}", "the demo needs git 2.30 or later"))
