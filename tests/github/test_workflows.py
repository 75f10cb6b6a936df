import json
from types import SimpleNamespace

import pytest
import yaml

from gate.github import workflows
from gate.github.workflows import PLACEHOLDER, default_action, workflow_files
from gate.model.problems import GateError
from tests.github.runner import evaluated


def parsed(config="gate.yaml", branch="main", **options):
    return {path: yaml.safe_load(text) for path, text in workflow_files(config, branch, **options).items()}


@pytest.mark.parametrize("options", [{}, {"shards": 3}, {"container": False}])
def test_no_job_has_both_a_checkout_and_a_token_that_can_write(options):
    for workflow in parsed(**options).values():
        assert workflow["permissions"] == {}
        for job in workflow["jobs"].values():
            checkouts = [step for step in job["steps"] if step.get("uses", "").startswith("actions/checkout")]
            assert bool(checkouts) != ("write" in job["permissions"].values())
            assert all(step["with"]["persist-credentials"] is False for step in checkouts)


@pytest.mark.parametrize(
    ("kind", "body", "before", "starts"),
    [
        ("User", "/gate  waive all@1234567 Outage", None, True),
        ("User", "Withdrawn", "/gate\xa0waive all@1234567 Outage", True),
        ("User", "See evals/gate.yaml", None, False),
        ("Bot", "/gate waive all@1234567 <reason>", None, False),
    ],
)
def test_the_follow_up_starts_for_every_spelling_of_a_waiver_and_never_for_its_own_comment(kind, body, before, starts):
    job = parsed()[".github/workflows/gate-follow-up.yml"]["jobs"]["publish"]
    comment = {"body": body, "user": {"type": kind}}
    event = {"issue": {"pull_request": {"url": ""}}, "comment": comment, "changes": {"body": {"from": before}}}
    assert bool(evaluated(job["if"], {"github": {"event": event}})) == starts


def test_odd_paths_and_branches_stay_values():
    workflow = parsed("my evals: #1/gate.yaml", "c++")[".github/workflows/gate.yml"]
    assert workflow["jobs"]["publish"]["steps"][1]["with"]["config"] == "my evals: #1/gate.yaml"
    assert workflow[True]["pull_request"]["branches"] == ["c\\+\\+"]


def test_a_second_gate_shares_no_file_with_the_first():
    assert not parsed().keys() & parsed(name="Billing agent").keys()


@pytest.mark.parametrize(
    "options",
    [{"action": "gate"}, {"action": "a/b@c\nrun: x"}, {"shards": 0}, {"action": "docker://a:1", "container": False}],
)
def test_what_cannot_work_is_refused(options):
    with pytest.raises(GateError):
        parsed(**options)


@pytest.mark.parametrize(
    ("origin", "action"),
    [
        ({"url": "https://me:secret@github.com/team/gate.git", "vcs_info": {"commit_id": "abc"}}, "team/gate@abc"),
        ({"url": "https://git.example/team/gate.git", "vcs_info": {"commit_id": "abc"}}, PLACEHOLDER),
        ({"url": "file:///source/gate", "dir_info": {}}, PLACEHOLDER),
    ],
)
def test_the_action_defaults_to_where_gate_was_installed_from(monkeypatch, origin, action):
    installed = SimpleNamespace(read_text=lambda name: json.dumps(origin))
    monkeypatch.setattr(workflows, "distributions", lambda name: [installed])
    assert default_action() == action
