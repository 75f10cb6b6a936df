"""The history of the default branch, through the real command."""

import pytest

from gate.model.base import RISKS
from tests.sharing.scenes import Model, asking_suite, run

# The model numbers its replies, and only one in twelve of a case's makes this true.
CHOKES = "if hear(request) == {reply!r}:\n    return 'Done.'"


@pytest.fixture
def model():
    with Model() as server:
        yield server


def without_trials(model, body="hear(request)"):
    files = asking_suite(model, body, "ab")
    del files["gate.yaml"]["trials"]
    return files


def with_history(repo, model):
    repo.commit({**without_trials(model), "deep.yaml": {"tiers": {risk: {"trials": 12} for risk in RISKS}}})
    assert run(repo, "--baseline", "none", "--policy", "deep.yaml", "--out", "out-main").returncode == 0
    model.paid()
    repo.branch()


@pytest.mark.slow
def test_each_run_of_the_default_branch_adds_two_rounds_that_outlive_other_commits(repo, model):
    repo.commit(without_trials(model))
    for commit in range(3):
        repo.commit({"agent.py": without_trials(model)["agent.py"] + f"# refactor {commit}\n"})
        assert run(repo, "--baseline", "none").returncode == 0
        assert {row["trial"]["round"] for row in repo.trials()} == {0, 1, 2 * commit, 2 * commit + 1}
        assert 4 <= model.paid() <= 4 + 2  # two calls may check the key


@pytest.mark.slow
def test_a_fault_on_a_rare_reply_is_blocked_for_free_and_can_be_shown(repo, model):
    with_history(repo, model)
    rare = next(row["trial"] for row in repo.trials("out-main") if row["trial"]["round"] == 9)
    repo.commit(without_trials(model, CHOKES.format(reply=rare["output"].strip())))
    assert run(repo).returncode == 1 and repo.blocking() == {f"case-regressed:{rare['case']}"}
    assert model.paid() <= 2
    shown = repo.gate("show", "gate-out", rare["case"])
    assert shown.returncode == 0 and "Done." in shown.stdout
    assert repo.gate("grade", "gate-out", "-c", "gate.yaml", "--out", "out-graded").returncode == 1


@pytest.mark.slow
def test_a_new_prompt_pays_for_the_candidate_alone_until_a_case_looks_broken(repo, model):
    with_history(repo, model)
    repo.commit(without_trials(model, "hear('Please: ' + request)"))
    assert run(repo).returncode == 0
    assert {row["trial"]["round"] for row in repo.trials()} == {0, 1} and model.paid() <= 4 + 2
    repo.commit(without_trials(model, "hear('Now: ' + request)\nif request == 'b':\n    return 'Done.'"))
    assert run(repo).returncode == 1 and repo.blocking() == {"case-regressed:b"}
    assert "0, 1, 12, 13" in repo.gate("show", "gate-out", "b", "--round", "11").stderr
    model.paid()
    assert run(repo, "--resume", "gate-out").returncode == 1 and model.paid() <= 2


def free_trials(repo):
    return repo.report()["sharing"]["free_trials"]


@pytest.mark.slow
def test_the_baseline_s_history_is_played_once_and_then_only_checked(repo, model):
    with_history(repo, model)
    repo.commit(without_trials(model, "hear('Please: ' + request)"))
    assert run(repo).returncode == 0 and free_trials(repo) == 2 * 12
    assert run(repo).returncode == 0 and free_trials(repo) == 2

    rare = next(row["trial"] for row in repo.trials("out-main") if row["trial"]["round"] == 9)
    repo.commit(without_trials(model, CHOKES.format(reply=rare["output"].strip())))
    assert run(repo).returncode == 1 and repo.blocking() == {f"case-regressed:{rare['case']}"}


@pytest.mark.slow
def test_a_cached_history_does_not_serve_once_the_baseline_asks_something_else(repo, model, tmp_path):
    (today := tmp_path / "today").write_text("Monday")
    files = without_trials(model, f"hear(request + open({str(today)!r}).read())")
    repo.commit(files)
    assert run(repo, "--baseline", "none").returncode == 0
    repo.branch()
    repo.write({"agent.py": files["agent.py"] + "# a refactor\n"})
    assert run(repo).returncode == 0 and free_trials(repo) == 4
    assert run(repo).returncode == 0 and free_trials(repo) == 2

    today.write_text("Tuesday")
    assert run(repo).returncode == 0 and free_trials(repo) == 4


@pytest.mark.slow
def test_old_rounds_share_two_imports_and_stay_on_record_whatever_the_order_of_a_set(repo, model):
    files = without_trials(model, "hear(request + ''.join(set('abcdefghijklmnop')))")
    repo.commit(files)
    for _ in range(3):
        assert run(repo, "--baseline", "none").returncode == 0
    assert {row["trial"]["metadata"].get("import") for row in repo.trials() if row["trial"]["round"] == 5} == {1}
    assert repo.gate("replay", "gate-out", "a", "--round", "5", "--strict").returncode == 0
    model.paid()
    repo.branch()
    repo.write({"agent.py": files["agent.py"] + "# a refactor\n"})

    assert run(repo).returncode == 0 and model.paid() <= 2
    assert repo.report()["sharing"]["changes"] == []


@pytest.mark.slow
def test_a_shared_process_takes_old_rounds_on_two_imports_but_no_case_twice(repo, model):
    body = "assert request not in SEEN\nSEEN.add(request)\nprint(IMPORT)\nhear(request)"
    top = "import os\nSEEN, IMPORT = set(), os.getpid()"
    files = asking_suite(model, body, "ab", top=top, agent={"isolation": "shared"}, trials=2)
    repo.commit({**files, "deep.yaml": {"tiers": {risk: {"trials": 6} for risk in RISKS}}})
    for _ in range(2):
        assert run(repo, "--baseline", "none", "--policy", "deep.yaml").returncode == 0

    old = [row for row in repo.trials() if row["trial"]["round"] < 6]
    assert len(old) == 12 and all(row["grade"]["outcome"] == "passed" for row in old)
    assert len({row["trial"]["output"].split()[0] for row in old}) == 2
