import pytest

from gate.github.client import upsert_issue
from gate.model.problems import GateError
from tests.github.fake_github import Fault


@pytest.fixture(autouse=True)
def variables(github, monkeypatch):
    for name, value in github.variables().items():
        monkeypatch.setenv(name, value)


def test_an_alert_has_one_open_issue_for_each_marker(github):
    first = upsert_issue("Cost drifts", "by 30%", "cost")
    assert upsert_issue("Cost drifts on", "by 40%", "cost") == first
    assert upsert_issue("Steps drift", "by 2", "cost-of-steps") != first
    assert [issue["title"] for issue in github.issues] == ["Cost drifts on", "Steps drift"]
    assert github.issues[0]["body"].endswith("by 40%")


def test_a_closed_issue_or_a_strangers_copy_is_left_alone(github):
    upsert_issue("Drift", "one", "cost")
    github.issues[0]["state"] = "closed"
    upsert_issue("Drift", "two", "cost")
    github.issues[1]["user"] = {"login": "stranger"}
    upsert_issue("Drift", "three", "cost")
    assert [issue["body"].split()[-1] for issue in github.issues] == ["one", "two", "three"]


def test_a_502_after_the_issue_was_opened_does_not_open_another(github):
    github.faults.append(Fault("POST", "/issues$", 502, after=True))
    assert upsert_issue("Drift", "é" * 70_000, "cost") == github.issues[0]["html_url"]
    assert len(github.issues) == 1


def test_a_token_that_may_not_write_is_told_the_permission(github):
    github.faults.append(Fault("POST", "/issues$", 403, "Resource not accessible by integration"))
    with pytest.raises(GateError, match="issues: write"):
        upsert_issue("Drift", "text", "cost")
