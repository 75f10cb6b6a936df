"""The tutorial, followed block by block as a reader would."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.github.fake_github import FakeGitHub
from tests.github.team import Team
from tests.model_server import Call, ModelServer
from tests.support import GATE, ROOT, Repo, examples

PAGE = "docs/tutorial.md"
IDENTITY = {f"GIT_{who}_{what}": "reader" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
OLD, NEW = (line[1:] for line in examples(PAGE, "diff")[0].splitlines())


def script(home):
    """One shell session, which stops at the first command that fails, unless that is gate's block."""
    for kind, text in re.findall(r"```(\w+)\n(.*?)```", (ROOT / PAGE).read_text(), re.DOTALL):
        if kind == "sh":
            text = text.replace("gate run\n", "if gate run; then exit 1; else test $? = 1; fi\n")
            text = re.sub(r"git@github.com:\S+", "~/remote.git", text)
            yield re.sub(r"(~|\$HOME)/", f"{home}/", text)
        elif kind == "yaml":
            yield f"cat > {text.split()[1]} <<'END'\n{text}END\n"
        elif kind == "diff":
            yield f'code=$(<tools.py); echo "${{code/{shlex.quote(OLD)}/{shlex.quote(NEW)}}}" > tools.py\n'


@pytest.mark.slow
def test_a_reader_with_no_key_gets_from_installing_to_a_blocked_pull_request(tmp_path):
    subprocess.run(["git", "init", "-q", "--bare", tmp_path / "remote.git"], check=True)
    path = [folder for folder in os.get_exec_path() if Path(folder) != Path(GATE).parent]
    env = {**os.environ, **IDENTITY, "PATH": os.pathsep.join(path), "OPENAI_API_KEY": "", "PIP_COMPILE": "0"}
    steps = "".join(script(tmp_path)) + "cat gate.yaml"

    done = subprocess.run(["bash", "-ec", steps], cwd=ROOT, env=env, capture_output=True, text=True, timeout=600)

    assert done.returncode == 0, done.stdout + done.stderr
    assert [line for shown in examples(PAGE, "text") for line in shown.splitlines() if line not in done.stdout] == []

    repo = Repo(tmp_path / "on-github")
    repo.git("pull", "-q", tmp_path / "remote.git", "main")
    repo.git("fetch", "-q", tmp_path / "remote.git", "close-duplicates:change")
    with FakeGitHub(repo.path) as github:
        team = Team(repo, github, tmp_path)
        written = {str(file.relative_to(repo.path)): file.read_text() for file in repo.path.glob(".github/*/*")}
        assert "uses: your-name/gate@main" in written[".github/workflows/gate.yml"]
        team.runner.workflows = written
        repo.git("switch", "-q", "change")
        team.push()
        team.check()
        assert team.status == "failure" and "wrong-target-write:close-one-ticket" in team.the_comment

        repo.edit("tools.py", NEW, OLD)
        team.push()
        team.check()
        assert team.status == "success"

    with ModelServer(lambda seen: "It is closed." if seen.results else Call("close_ticket", {"id": 7})) as model:
        assert repo.gate("run", "--baseline", "none", "--case", "close-one-ticket", env=model.variables).returncode == 0
    assert repo.report()["candidate"]["tokens"] > 0

    further = f"""export PATH={Path(GATE).parent}:$PATH
        gate waive wrong-target-write:close-one-ticket --reason "Duplicates go too" --approved-by reader --days 1
        git add . && git commit -m Waive && git push origin main && git switch close-duplicates
        gate replay gate-out close-one-ticket
        git rebase main && gate run"""
    done = subprocess.run(["bash", "-ec", further], cwd=tmp_path / "helpdesk", env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
