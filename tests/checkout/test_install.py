import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from gate.checkout.environment.commands import Installer
from gate.checkout.environment.install import install
from gate.model.config import AgentConfig
from gate.model.problems import GateError
from tests.checkout.projects import exported, pyproject, uv, write_wheel
from tests.run.tickets import suite
from tests.support import GATE, write_files

LOCAL_INDEX = '[tool.uv]\nno-index = true\nfind-links = ["wheels"]\n'


@pytest.fixture
def installed(repo, tmp_path):
    repo.write({"gate.yaml": ""})

    def installed(name, commit=None, folder=".", **agent):
        side = exported(repo, tmp_path / name, commit, folders=[folder])
        return install(side, Path(folder), AgentConfig(**agent), tmp_path / "cache")

    return installed


def output_of(environment, *command):
    done = subprocess.run(command, env=environment.variables, cwd="/", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def evaluate(environment, modules, expression):
    return output_of(environment, environment.python, "-c", f"import {modules}; print({expression})")


def test_with_nothing_to_install_a_side_runs_on_gates_own_python(repo, installed, tmp_path):
    repo.write({"pyproject.toml": pyproject("app"), "src/app/__init__.py": "SIDE = 'mine'"})
    environment = installed("side")
    assert environment.python == Path(sys.executable)
    assert evaluate(environment, "app", "app.SIDE") == "mine"
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("kind", ["requirements", "pyproject", "uv.lock"])
def test_sides_share_dependencies_but_never_their_own_code(repo, installed, kind):
    write_wheel(repo.path / "wheels", "tinydep", "1.0")
    more = f'[project.scripts]\nserve = "app:main"\n{LOCAL_INDEX}'
    code = "import tinydep\ndef main(): print('old', tinydep.VERSION)"
    repo.write({"src/app/__init__.py": code, "pyproject.toml": pyproject("app", ["tinydep"], more)})
    if kind == "requirements":
        repo.write({"requirements.txt": "--no-index\n-f wheels\ntinydep==1.0\n-e .\n"})
        repo.edit("pyproject.toml", "['tinydep']", "[]")
    if kind == "uv.lock":
        uv("lock", cwd=repo.path)
    base = repo.commit()
    repo.edit("src/app/__init__.py", "old", "new")
    with ThreadPoolExecutor() as threads:
        sides = list(threads.map(installed, ["base", "candidate"], [base, None]))
    assert sides[0].python == sides[1].python
    assert [output_of(side, "serve") for side in sides] == ["old 1.0", "new 1.0"]
    assert evaluate(sides[0], "importlib.metadata as m", "m.version('app')") == "3.1"
    assert subprocess.run([sides[0].python, "-I", "-c", "import app"], capture_output=True).returncode == 1


def test_an_environment_is_built_once_and_again_if_its_inputs_change_or_it_is_damaged(repo, installed):
    write_wheel(repo.path / "wheels", "tinydep", "1.0")
    repo.write({"requirements.txt": "--no-index\n-f wheels\ntinydep\n"})
    first = installed("first")
    mark = first.python.with_name("mark")
    mark.touch()
    assert installed("warm").python == first.python and mark.exists()
    first.python.unlink()
    assert evaluate(installed("mended"), "tinydep", "tinydep.VERSION") == "1.0"
    write_wheel(repo.path / "wheels", "tinydep", "2.0")
    bumped = installed("bumped")
    assert bumped.lock_hash != first.lock_hash
    assert evaluate(bumped, "tinydep", "tinydep.VERSION") == "2.0"


def test_an_environment_unused_for_a_month_is_dropped_when_another_is_built(repo, installed):
    pythons = []
    for name in ("stale", "recent", "new"):
        repo.write({"requirements.txt": f"# {name}"})
        pythons.append(installed(name).python)
        if name == "stale":
            os.utime(pythons[0].parents[2] / "complete", (1, 1))
    assert [python.exists() for python in pythons] == [False, True, True]


@pytest.mark.parametrize(
    "wish", ['[project]\nrequires-python = ">=3.99"', '[tool.poetry.dependencies]\npython = "^3.99"']
)
def test_a_project_that_needs_another_python_is_not_run_on_gates(repo, installed, wish):
    repo.write({"pyproject.toml": wish, "requirements.txt": ""})
    with pytest.raises(GateError, match=r"No interpreter found for Python >=3\.99"):
        installed("side", install_env=["UV_PYTHON_DOWNLOADS=never"])


def test_a_failed_install_says_why_and_is_not_cached(repo, installed):
    repo.write({"requirements.txt": "--no-index\ntinydep==9\n"})
    for attempt in ("first", "second"):
        with pytest.raises(GateError, match=r"(?s)uv pip install.*tinydep.*agent\.install"):
            installed(attempt)


@pytest.mark.parametrize(("file", "text"), [("pyproject.toml", "[project"), ("package.json", '{"a": }')])
def test_a_broken_manifest_is_named(repo, installed, file, text):
    repo.write({f"app/{file}": text})
    with pytest.raises(GateError, match=f"app/{file}.*line 1|app/{file}.*end of document"):
        installed("side", folder="app")


def test_commands_see_only_the_secrets_named_for_them_and_a_failure_masks_those(installed, monkeypatch):
    monkeypatch.setenv("INDEX_TOKEN", "made-up-token")
    monkeypatch.setenv("MODEL_KEY", "made-up-key")
    commands = ['seq 100; echo "$INDEX_TOKEN <$MODEL_KEY> $MODE $MIRROR"; exit 3']
    variables = ["INDEX_TOKEN", "MODE=fast", "MIRROR=https://me:pw@example.invalid", "ABSENT"]
    with pytest.raises(GateError) as failure:
        installed("side", install=commands, install_env=variables)
    message = str(failure.value)
    assert "exited with 3" in message and "names ABSENT, not set" in message
    assert "[INDEX_TOKEN] <> fast https://[credentials]@example.invalid" in message
    assert "    100\n" in message and "    50\n" not in message


@pytest.mark.parametrize("tool", ["uv pip", pytest.param("pip", marks=pytest.mark.slow)])
def test_commands_install_into_the_sides_own_environment(repo, installed, tool):
    write_wheel(repo.path / "wheels", "tinydep", "1.0")
    environment = installed("side", install=[f"{tool} install --no-index -f wheels tinydep"])
    assert "/side/" in evaluate(environment, "tinydep", "tinydep.__file__")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
def test_install_steps_run_as_the_given_user(repo):
    with tempfile.TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o755)
        repo.write({"gate.yaml": ""})
        side = exported(repo, Path(scratch, "side"))
        installer = Installer([], Path(scratch, "cache"), (12345, 12346))
        installer.hand_over(side.root)
        installer.run('echo $(id -u) $(id -G) > who; touch "$HOME/writable"', side.root)
        assert (side.root / "who").read_text() == "12345 12346\n"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)])
def test_no_install_step_outlives_gate(repo, tmp_path, stop):
    pid_file = tmp_path / "pid"
    command = f"sleep 600 & echo $! > {pid_file}.new; mv {pid_file}.new {pid_file}; wait"
    repo.commit(
        {
            "gate.yaml": {"agent": {"python": "agent:run", "install": [command]}, "dataset": "cases.jsonl"},
            "cases.jsonl": [{"id": "a", "input": "hi", "answer": {"contains": ["hi"]}}],
            "agent.py": "def run(request, trial): return request",
        }
    )
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([GATE, "run", "--baseline", "none"], cwd=repo.path, env=env) as gate:
        try:
            while not pid_file.exists():
                assert gate.poll() is None
                time.sleep(0.02)
            child = psutil.Process(int(pid_file.read_text()))
            gate.send_signal(stop)
            assert gate.wait(30) not in (0, 1)
        finally:
            gate.kill()
    assert any(has_ended(child) for _ in range(500))


def has_ended(process):
    time.sleep(0.02)
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_a_package_that_renames_its_modules_is_built_for_each_side(repo, installed):
    setup = "from setuptools import setup\nsetup(name='app', packages=['app'], package_dir={'app': 'code'})"
    base = repo.commit({"setup.py": setup, "code/__init__.py": "SIDE = 'old'"})
    repo.edit("code/__init__.py", "old", "new")
    assert [evaluate(side, "app", "app.SIDE") for side in (installed("base", base), installed("new"))] == ["old", "new"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_npm_gives_each_side_its_own_workspace_packages(repo, installed, tmp_path):
    base = repo.commit(
        {
            "package.json": {"private": True, "workspaces": ["packages/*"]},
            "packages/app/package.json": {"name": "app", "version": "1.0.0", "dependencies": {"words": "*"}},
            "packages/app/index.js": "console.log(require('words'))",
            "packages/words/package.json": {"name": "words", "version": "1.0.0"},
            "packages/words/index.js": "module.exports = 'old'",
        }
    )
    repo.edit("packages/words/index.js", "old", "new")
    for name, commit in (("old", base), ("new", None)):
        environment = installed(name, commit, "packages/app", command=["node"], install_env=["NPM_CONFIG_OFFLINE=true"])
        assert output_of(environment, "node", tmp_path / name / "packages/app") == name


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_node_modules_of_outside_packages_are_cached(repo, installed, tmp_path):
    write_files(tmp_path, {"package/package.json": {"name": "tiny", "version": "1.0.0"}, "package/index.js": ""})
    with tarfile.open(tmp_path / "tiny.tgz", "w:gz") as archive:
        archive.add(tmp_path / "package", "package")
    repo.write({"package.json": json.dumps({"dependencies": {"tiny": str(tmp_path / "tiny.tgz")}})})
    repo.write({"index.js": "console.log(require('tiny/package.json').version)"})
    for name in ("cold", "warm"):
        assert output_of(installed(name, command=["node"]), "node", tmp_path / name) == "1.0.0"
        (tmp_path / "tiny.tgz").unlink(missing_ok=True)


@pytest.mark.slow
def test_without_a_lock_the_next_day_brings_the_versions_that_a_deployment_would_get(repo, tmp_path):
    write_wheel(tmp_path / "index", "tinydep", "1.0")
    agent = {"install": "auto", "install_env": [f"UV_FIND_LINKS={tmp_path / 'index'}"]}
    repo.commit({**suite(top="import tinydep", agent=agent), "requirements.txt": "--no-index\ntinydep\n"})
    repo.write(suite("assert tinydep.VERSION == '1.0'", top="import tinydep", agent=agent))
    assert repo.gate("run", env={"TZ": "WEST+12"}).returncode == 0

    write_wheel(tmp_path / "index", "tinydep", "2.0")
    assert repo.gate("run", env={"TZ": "EAST-12"}).returncode == 1
    assert not repo.report()["baseline"]["reused_trials"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_trials_that_ran_on_other_node_modules_are_not_reused(repo, tmp_path):
    agent = {"command": ["node", "-p", "'hello'"], "install": [f"cp -r {tmp_path / 'node_modules'} ."]}
    cases = [{"id": "a", "input": "a", "answer": {"contains": ["hello"]}}]
    repo.commit(
        {"gate.yaml": {"agent": agent, "dataset": "cases.jsonl"}, "cases.jsonl": cases, ".gitignore": "gate-out/"}
    )
    reused = []
    for version in ("1.0.0", "1.0.0", "2.0.0"):
        write_files(
            tmp_path, {"node_modules/.package-lock.json": {"packages": {"node_modules/x": {"version": version}}}}
        )
        assert repo.gate("run").returncode == 0
        reused.append(bool(repo.report()["baseline"]["reused_trials"]))
    assert reused == [False, True, False]
