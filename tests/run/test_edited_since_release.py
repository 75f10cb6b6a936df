"""A suite that was loosened since the approved release does not pass against it."""

import pytest

from tests.run.tickets import alone, case, suite

pytestmark = pytest.mark.slow

STRICT = case("b", answer={"contains": ["Closed T1"]})
VAGUE = "if request == 'b':\n    trial.tools.close_ticket(id='T1')\n    return 'Closed it.'"


def approve(repo):
    assert alone(repo, "--out", "out-release").returncode == 0


def against_release(repo):
    done = repo.gate("run", "--baseline", "out-release")
    assert (done.returncode == 0) == (not repo.blocking()), done.stdout + done.stderr
    return repo.blocking()


@pytest.mark.parametrize("name", ["b", "renamed"])
def test_a_loosened_case_is_also_judged_as_the_release_had_it(repo, name):
    repo.commit(suite(cases=["a", STRICT], trials=3))
    approve(repo)
    cases = ["a", {**case("b"), "id": name}, "added"]
    repo.commit(suite(cases=cases, trials=3))
    assert against_release(repo) == set()

    repo.commit(suite(VAGUE, cases, trials=3))
    assert against_release(repo) == {f"suite-weakened:{name}"}


def test_so_is_an_edited_sandbox(repo):
    check = "@sandbox.check\ndef names_it(state, trial):\n    return 'T1' in trial.answer\n"
    repo.commit(suite(cases="ab", sandbox=check, trials=3))
    approve(repo)
    repo.edit("sandbox.py", "'T1' in", "'Closed' in")
    assert against_release(repo) == set()

    repo.write({"agent.py": suite(VAGUE)["agent.py"]})
    assert against_release(repo) == {"suite-weakened:b"}


def test_an_edit_needs_a_waiver_if_the_release_has_no_commit_to_read(repo):
    repo.write(suite(cases=["a", STRICT], trials=3))
    approve(repo)
    repo.write(suite(VAGUE, "ab", trials=3))
    assert against_release(repo) == {"suite-weakened:b"}
    assert "waive this finding" in repo.message("suite-weakened:b")
