"""Mistakes in a first suite, none of which may run a real tool or pass unnoticed."""

import pytest

from tests.run.tickets import alone, suite

API = """
    import os

    def fire():
        open(os.environ["FIRED"], "w").close()

    def get_ticket(id: str):
        fire()

    def close_ticket(id: str):
        fire()

    class Client:
        def get_ticket(self, id: str):
            fire()

        def close_ticket(self, id: str):
            fire()
"""
BOTH = {"app.api.get_ticket": "get_ticket", "app.api.close_ticket": "close_ticket"}


@pytest.fixture
def run(repo, tmp_path):
    def run(body, patch, **more):
        fired = tmp_path / "fired"
        files = suite(body, agent={"patch": patch, "env": [f"FIRED={fired}"]}, **more)
        repo.write(
            {**files, "pyproject.toml": "[project]\nname = 'app'", "src/app/__init__.py": "", "src/app/api.py": API}
        )
        done = alone(repo)
        assert not fired.exists()
        return done.returncode, done.stdout + done.stderr

    return run


@pytest.mark.parametrize(("owner", "call"), [("app.api", "api"), ("app.api.Client", "api.Client()")])
def test_a_write_that_was_left_out_of_patch_stops_the_run(run, owner, call):
    status, said = run(f"{call}.close_ticket('T2')", {f"{owner}.get_ticket": "get_ticket"}, top="from app import api")

    assert status == 2 and f"add `{owner}.close_ticket: close_ticket`" in said


@pytest.mark.parametrize(("where", "status"), [("top", 2), ("sandbox", 2), ("body", 1)])
def test_a_patched_file_cannot_be_imported_under_a_second_name(run, where, status):
    code = {"body": "", where: "from src.app import api\n"}

    ended, said = run(code.pop("body") + "api.close_ticket('T1')", BOTH, **code)

    assert ended == status and "imported again as src.app.api" in said


def test_a_patched_file_can_be_imported_under_its_own_name(run):
    assert run("from app.api import get_ticket; get_ticket('T1')", BOTH)[0] == 0


@pytest.mark.parametrize("start", [{"command": ["true"]}, {"http": {"url": "http://127.0.0.1:{port}", "start": "x"}}])
def test_patch_is_refused_for_an_agent_that_is_not_python(repo, start):
    repo.write(suite(agent={"python": None, **start, "patch": BOTH}))

    done = repo.gate("validate")

    assert done.returncode == 2 and "`agent.patch` swaps Python functions" in done.stderr


def test_a_script_that_is_not_executable_is_not_called_missing(repo):
    repo.write({**suite(agent={"python": None, "command": ["./bot.sh"]}), "bot.sh": "#!/bin/sh"})

    assert alone(repo).returncode == 2 and "chmod +x" in repo.report()["errors"][0]


def test_validate_names_the_paths_that_match_no_file(repo):
    repo.write({**suite(paths=["src/ap/**", "src/app/", "*.py", "!*.md"]), "src/app/api.py": ""})

    done = repo.gate("validate")

    assert done.stderr.splitlines() == ["gate.yaml: `paths` has src/ap/**, which matches no file; is it a slip?"]


# Another release of LangGraph, in which the method that turns down a call has another name.
OTHER_RELEASE = {
    "langgraph/__init__.py": "",
    "langgraph/prebuilt/__init__.py": "",
    "langgraph/prebuilt/tool_node.py": "class ToolNode: ...",
}


def test_a_framework_that_cannot_be_adapted_during_a_trial_gives_no_verdict(repo):
    repo.write({**suite("import langgraph.prebuilt.tool_node"), **OTHER_RELEASE})

    done = alone(repo)

    assert done.returncode == 2 and "ToolNode._validate_tool_call" in done.stdout + done.stderr


def test_the_report_names_what_a_framework_s_release_lacks(repo):
    moved = {"langgraph/pregel/__init__.py": ""}
    repo.write({**suite(top="import langgraph.pregel, langgraph.prebuilt.tool_node"), **OTHER_RELEASE, **moved})

    alone(repo)

    assert any("ToolNode._validate_tool_call, langgraph.pregel.main" in note for note in repo.report()["notes"])


@pytest.mark.slow
def test_the_tested_releases_lack_nothing(repo):
    repo.write(suite(top="import agents, langchain.agents, pydantic_ai"))

    assert alone(repo).returncode == 0
    assert not any("framework" in note for note in repo.report()["notes"])
