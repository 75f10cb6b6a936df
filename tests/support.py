"""Drives the real command in real git repositories."""

import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
GATE = str(Path(sys.executable).with_name("gate"))


def shared(relative):
    """A path in the public test data, which is kept beside the repository."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}, which is not part of the repository")
    return path


def examples(page, language, under=""):
    """The fenced blocks of a Markdown page, or those after the heading `under`."""
    text = (ROOT / page).read_text()
    if under:
        text = text[text.index(f"# {under}\n") :]
    found = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert found, f"{page} has no {language} example"
    return found


def example_files(page, language, first_line):
    """The examples whose first line names a file, by the name that the pattern `first_line` captures."""
    named = (re.fullmatch(f"{first_line}\n(.*)", text, re.DOTALL) for text in examples(page, language))
    return dict(match.groups() for match in named if match)


def gate(*args, cwd, env=None, timeout=120, input=None):
    return subprocess.run(
        [GATE, *map(str, args)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
        input=input,
    )


def write_files(folder, files):
    """Text is dedented, a list becomes JSON Lines, a mapping JSON (which YAML reads too), and None deletes."""
    for name, content in files.items():
        path = Path(folder) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        elif isinstance(content, str):
            path.write_text(textwrap.dedent(content).lstrip("\n"))
        elif isinstance(content, list):
            path.write_text("".join(json.dumps(row) + "\n" for row in content))
        else:
            path.write_text(json.dumps(content, indent=1))


class Repo:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *args):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        done = subprocess.run(["git", *identity, *args], cwd=self.path, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def write(self, files):
        write_files(self.path, files)

    def edit(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        (self.path / name).write_text(text.replace(old, new))

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "change")
        return self.git("rev-parse", "HEAD")

    def branch(self, name="change"):
        self.git("checkout", "-q", "-b", name)

    def gate(self, *args, cwd=".", **options):
        return gate(*args, cwd=self.path / cwd, **options)

    def run_change(self, base, candidate, *args):
        """Commits `base` on main and `candidate` on a branch, and runs the gate."""
        self.commit(base)
        self.branch()
        self.commit(candidate)
        return self.gate("run", *args)

    def message(self, finding):
        return next(each["message"] for each in self.report()["findings"] if each["id"] == finding)

    def report(self, folder="gate-out"):
        return json.loads((self.path / folder / "report.json").read_text())

    def blocking(self, folder="gate-out"):
        return {finding["id"] for finding in self.report(folder)["findings"] if finding["blocking"]}

    def trials(self, folder="gate-out"):
        return [json.loads(line) for line in (self.path / folder / "trials.jsonl").read_text().splitlines()]
