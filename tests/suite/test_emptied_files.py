"""A file that is emptied, commented out or cut short cannot take its checks with it in silence."""

import pytest

from tests.run.tickets import alone, case, suite

CUT_SHORT = "as if cut short"
FILES = {
    "policy.yaml": "extends: shared.yaml\nlimits: {mean_steps: 5}\n",
    "shared.yaml": "max_cost_usd: 20\n",
    "cases/kept.jsonl": [case("a")],
}


def test_a_change_that_empties_the_policy_gets_no_verdict(repo):
    repo.commit(suite(policy="policy.yaml") | {"policy.yaml": "limits: {mean_steps: 5}\n"})
    repo.write({"policy.yaml": ""})
    done = repo.gate("run")
    assert done.returncode == 2 and "policy.yaml" in done.stdout and "extends: write-capable" in done.stdout

    repo.write({"policy.yaml": "extends: write-capable\n"})
    assert repo.gate("run").returncode == 0


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("policy.yaml", "# limits:\n#   mean_steps: 5\n", "only comments"),
        ("policy.yaml", "$schema: policy.schema.json\n", "sets nothing"),
        ("shared.yaml", "---\n", "is empty"),
        ("policy.yaml", "growth:\n  mean_steps:  # a quarter\n\n# The end\n", CUT_SHORT),
        ("gate.yaml", "", "is empty"),
        ("gate.yaml", "dataset: cases\njudge:", CUT_SHORT),
    ],
)
def test_settings_that_are_gone_are_an_error(repo, file, text, cause):
    repo.write(suite(policy="policy.yaml", dataset="cases") | FILES | {file: text})
    done = repo.gate("validate")
    assert done.returncode == 2 and file in done.stderr and cause in done.stderr, done.stderr


def test_each_file_of_cases_that_is_gone_is_named_though_others_have_cases(repo):
    damaged = {
        "cases/empty.jsonl": "\n",
        "cases/comments.yaml": "# - id: b\n",
        "cases/bare.json": "[]",
        "cases/header.csv": "id,input,max_steps\n",
        "cases/cut.yaml": "- id: c\n  input: c\n  max_steps: 3\n  forbidden_tools:",
        "cases/cut.csv": "id,input,max_steps,forbidden_tools\nd,d,3",
    }
    repo.write(suite(policy="policy.yaml", dataset="cases") | FILES | damaged)
    assert alone(repo).returncode == 2
    errors = repo.report()["errors"]
    assert sorted(error.partition(":")[0] for error in errors) == sorted(damaged)
    assert sum(CUT_SHORT in error for error in errors) == 2


def test_values_that_are_left_out_on_purpose_are_fine(repo):
    config = (
        "dataset: cases\nsandbox: sandbox.py\npolicy: policy.yaml\nagent:\n  python: agent:run\n  env:\n    MODEL:\n"
    )
    meant = {
        "gate.yaml": config,
        "policy.yaml": "growth:\n  p95_latency: null  # see:\n",
        "waivers.yaml": "# None yet.\n",
        "cases/short.csv": "id,input,max_steps,forbidden_tools\nd,d,3\n",
    }
    repo.write(suite() | FILES | meant)
    done = repo.gate("validate")
    assert done.returncode == 0, done.stderr
