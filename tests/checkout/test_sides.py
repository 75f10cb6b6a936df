"""Each side is a whole revision: its own agent, sandbox and dependencies."""

import shutil

import pytest

from tests.checkout.projects import pyproject, uv, write_wheel

AGENT = """
def run(request, trial):
    return trial.tools.lookup(key=request)
"""
SANDBOX = """
from gate import Sandbox
sandbox = Sandbox()

@sandbox.read()
def lookup(state, key: str) -> str:
    return f"found {key}"
"""
CASES = [{"id": word, "input": word, "answer": {"contains": [f"found {word}"]}} for word in ("apple", "pear")]
REPORTS_VERSIONS = """
import core, tinydep

def run(request, trial):
    return f"found {request} with {tinydep.VERSION} and {core.NAME}"
"""


def suite(folder="", **agent):
    config = {"agent": {"python": "agent:run", **agent}, "dataset": "cases.jsonl", "sandbox": "sandbox.py"}
    return {f"{folder}gate.yaml": config, f"{folder}cases.jsonl": CASES, f"{folder}sandbox.py": SANDBOX}


def assert_only_pear_regressed(repo, done, folder="gate-out"):
    assert done.returncode == 1, done.stdout + done.stderr
    assert {id for id in repo.blocking(folder) if id.startswith("case-")} == {"case-regressed:pear"}
    assert repo.report(folder)["pairs"] == {"fixed": 0, "broken": 1, "both_pass": 1, "both_fail": 0}


def test_a_new_required_argument_does_not_blind_the_baseline(repo):
    repo.commit(suite() | {"agent.py": AGENT})
    repo.branch()
    repo.edit("sandbox.py", "key: str", "key: str, region: str")
    repo.edit("agent.py", "key=request", "key=request.replace('pear', 'plum'), region='eu'")
    repo.commit()
    assert_only_pear_regressed(repo, repo.gate("run"))


@pytest.mark.parametrize("install", ["auto", pytest.param("none", marks=pytest.mark.slow)])
def test_an_editable_install_of_the_checkout_does_not_hide_a_regression(repo, install):
    files = suite("evals/", python="shop.agent:run", root="..", install=install)
    repo.commit(files | {"pyproject.toml": pyproject("shop"), "src/shop/__init__.py": "", "src/shop/agent.py": AGENT})
    repo.branch()
    repo.edit("src/shop/agent.py", "key=request", "key=request.replace('pear', 'plum')")
    done = repo.gate("run", "-c", "evals/gate.yaml", env={"PYTHONPATH": str(repo.path / "src")})
    assert_only_pear_regressed(repo, done)
    assert all(
        repo.report()["run"][side]["loaded_from"].endswith("shop/agent.py") for side in ("candidate", "baseline")
    )


@pytest.mark.slow
def test_an_import_path_that_points_at_the_checkout_is_turned_to_each_sides_copy(repo):
    agent = f"import sys\nsys.path.insert(0, {str(repo.path / 'lib')!r})\nfrom shop import run"
    repo.commit(suite() | {"agent.py": agent, "lib/shop.py": AGENT})
    repo.branch()
    repo.edit("lib/shop.py", "key=request", "key=request.replace('pear', 'plum')")
    assert_only_pear_regressed(repo, repo.gate("run"))


def test_a_baseline_that_loads_the_candidates_code_gives_no_verdict(repo):
    agent = f"""
        import importlib.util, sys
        spec = importlib.util.spec_from_file_location("shop", {str(repo.path / "lib/shop.py")!r})
        shop = sys.modules["shop"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(shop)
        run = shop.run
    """
    repo.commit(suite() | {"agent.py": agent, "lib/shop.py": AGENT})
    repo.branch()
    repo.commit({"agent.py": AGENT})
    done = repo.gate("run")
    assert (done.returncode, repo.report()["verdict"]) == (2, "error"), done.stdout + done.stderr
    assert "shop" in done.stdout + done.stderr and "the baseline" in done.stdout + done.stderr


@pytest.mark.slow
def test_the_result_is_the_same_from_any_folder(repo):
    repo.commit(suite("evals/", root="../app") | {"app/agent.py": AGENT, "cases.jsonl": "not these"})
    repo.branch()
    repo.edit("app/agent.py", "key=request", "key=request.replace('pear', 'plum')")
    assert_only_pear_regressed(repo, repo.gate("run", "-c", "evals/gate.yaml"))
    assert_only_pear_regressed(repo, repo.gate("run", cwd="evals"), "evals/gate-out")
    assert repo.blocking() == repo.blocking("evals/gate-out")


def lock_with_uv(repo, version):
    sources = "[tool.uv.sources]\ncore = {workspace = true}"
    repo.write(
        {
            "pyproject.toml": """
                [tool.uv]
                no-index = true
                find-links = ["wheels"]
                workspace = {members = ["services/*", "libs/*"]}
            """,
            "services/shop/pyproject.toml": pyproject("shop", ["core", f"tinydep=={version}"], sources),
            "services/other/pyproject.toml": pyproject("other"),
        }
    )
    uv("lock", cwd=repo.path)


def lock_with_poetry(repo, version):
    repo.write(
        {
            "services/shop/pyproject.toml": f"""
                [tool.poetry]
                package-mode = false
                [tool.poetry.dependencies]
                python = "^3.11"
                core = {{path = "../../libs/core", develop = true}}
                tinydep = {{path = "../../wheels/tinydep-{version}-py3-none-any.whl"}}
            """
        }
    )
    uv("tool", "run", "poetry", "lock", cwd=repo.path / "services/shop")


@pytest.mark.slow
@pytest.mark.parametrize("lock", [lock_with_uv, lock_with_poetry])
def test_a_bumped_dependency_runs_each_side_on_its_own_version(repo, lock, monkeypatch, tmp_path):
    monkeypatch.setenv("POETRY_VIRTUALENVS_PATH", str(tmp_path / "poetry"))
    write_wheel(repo.path / "wheels", "tinydep", "1.0")
    repo.write(suite("services/shop/") | {"services/shop/agent.py": REPORTS_VERSIONS})
    repo.write({"libs/core/pyproject.toml": pyproject("core"), "libs/core/src/core/__init__.py": "NAME = 'old'"})
    lock(repo, "1.0")
    repo.commit()
    repo.branch()
    shutil.rmtree(repo.path / "wheels")
    write_wheel(repo.path / "wheels", "tinydep", "2.0")
    repo.edit("libs/core/src/core/__init__.py", "old", "new")
    lock(repo, "2.0")
    repo.commit()
    done = repo.gate("run", cwd="services/shop", timeout=600)
    found = {id.partition(":")[0] for id in repo.blocking("services/shop/gate-out")}
    assert found == {"new-behaviour"}, done.stdout + done.stderr  # the answer names the version
    trials = [stored["trial"] for stored in repo.trials("services/shop/gate-out")]
    assert {(trial.get("lane", "candidate"), trial["answer"].partition("with ")[2]) for trial in trials} == {
        ("baseline", "1.0 and old"),
        ("candidate", "2.0 and new"),
    }
    run = repo.report("services/shop/gate-out")["run"]
    assert run["baseline"]["lock_hash"] != run["candidate"]["lock_hash"]
