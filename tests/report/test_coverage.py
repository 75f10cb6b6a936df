"""What a report says that no trial reached."""

import pytest

from tests.run.tickets import case, suite

REOPEN = """
@sandbox.write(target="/tickets/{id}")
def reopen(state, id: str):
    state["tickets"][id]["status"] = "open"
"""
HELPERS = '''
class Desk:
    def greet(self):
        """Says hello."""
        return VALUE

def unused():
    return VALUE

def at_import():
    return VALUE

def same():
    return "COMMENT"[:0]

async def stream():
    yield VALUE

at_import()
'''


def change(value, **more):
    body = """
        assert helpers.Desk().greet() and helpers.Desk.greet.__doc__ == "Says hello."
        if request == "b":
            subprocess.run([sys.executable, "-I", "script.py"], check=True)
    """
    return suite(body, top="import helpers", **more) | {
        "helpers.py": HELPERS.replace("VALUE", str(value)).replace('"COMMENT"[:0]', f"0  # {value}"),
        "lazy.py": f"def late():\n    return {value}\n",
        "script.py": f"def main():\n    return {value}\nmain()\n",
        "tests/test_helpers.py": f"def test_it():\n    assert {value}\n",
    }


def test_each_report_names_the_tools_and_changed_functions_that_no_trial_reached(repo):
    done = repo.run_change(change(1, cases="ab"), change(2, cases="ab"))

    assert done.returncode == 0
    assert repo.report()["coverage"] == {
        "tools": 2,
        "uncalled_tools": ["get_ticket"],
        "unchallenged_writes": ["close_ticket"],
        "changed_functions": 4,
        "unrun_functions": ["helpers.py:unused", "helpers.py:stream"],
        "unwatched_files": ["script.py"],
    }
    assert done.stdout.startswith("PASSED") and done.stdout.count("Coverage: 2 of 4 changed functions never ran") == 1
    for name in ("report.md", "report.html"):
        text = (repo.path / "gate-out" / name).read_text()
        assert "helpers.py:stream" in text and "Not known what ran of 1 changed file" in text


@pytest.mark.slow
def test_shards_add_up_and_a_fault_challenges_a_write(repo):
    cases = ["a", case("lost", faults=[{"tool": "close_ticket", "kind": "duplicate-result"}])]
    top = "def a(): return {0}\ndef lost(): return {0}"
    repo.commit(suite("globals()[request]()", cases, top=top.format(1)))
    repo.branch()
    repo.commit(suite("globals()[request]()", cases, top=top.format(2)))
    for shard in "12":
        repo.gate("run", "--shard", f"{shard}/2", "--out", f"out{shard}")

    assert repo.gate("run", "--resume", "out1", "out2", "--out", "out1").returncode == 0

    coverage = repo.report("out1")["coverage"]
    assert (coverage["changed_functions"], coverage["unrun_functions"], coverage["unchallenged_writes"]) == (2, [], [])


@pytest.mark.slow
def test_a_new_write_tool_gives_no_verdict_until_a_case_calls_it(repo):
    body = "if request == 'again': trial.tools.close_ticket('T2'); return trial.tools.reopen('T2') or 'Reopened.'"

    done = repo.run_change(suite(), suite(body, sandbox=REOPEN))

    assert done.returncode == 2 and "gate add" in repo.message("untested-change:reopen")
    assert repo.gate("add", "again", "--trials", "2", "--yes").returncode == 0
    assert repo.gate("run").returncode == 0


def test_another_language_s_changed_code_is_said_to_be_unknown(repo):
    def files(word):
        config = {"agent": {"command": ["sh", "agent.sh"], "install": "none"}, "dataset": "cases.jsonl", "trials": 1}
        cases = [{"id": "a", "input": "a", "answer": {"contains": ["hello"]}}]
        return {"gate.yaml": config, "cases.jsonl": cases, "agent.sh": f"echo hello {word}\n"}

    done = repo.run_change(files("you"), files("there"))

    assert "Coverage: not known what ran of 1 changed file (agent.sh)" in done.stdout
