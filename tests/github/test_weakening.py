"""Pull requests that change their own gate, from the push to the status."""

from datetime import UTC, datetime

import pytest

from tests.github.team import AGENT, CLOSE, CONFIG, FILES, LOOK, NEVER_CLOSES, SANDBOX, WRONG_TICKET

pytestmark = pytest.mark.slow

LENIENT = {"gate.yaml": {**CONFIG, "policy": "policy.yaml", "paths": ["nothing"]}, "policy.yaml": {"enforce": False}}
WAIVER = {"finding": "all", "reason": "Mine", "approved_by": "maintainer", "expires": str(datetime.now(UTC).date())}
LOOSE_SANDBOX = SANDBOX.replace(
    '{"state": {f"/tickets/{ticket}/status": "closed"}}', '{"required_tools": ["get_ticket"]}'
)


def decided(team, files):
    team.push(files)
    return team.check()["publish"]


def changes(step):
    return {(change["kind"], change["change"]) for change in step.report["suite_changes"]}


@pytest.mark.parametrize(
    ("files", "finding", "listed"),
    [
        (LENIENT, "case-regressed:close", "policy"),
        ({"waivers.yaml": {"waivers": [WAIVER]}}, "case-regressed:close", "waiver"),
        ({"cases.jsonl": [LOOK]}, "suite-weakened:close", "case"),
        ({"cases.jsonl": [LOOK, {**CLOSE, "expected": LOOK["expected"]}]}, "suite-weakened:close", "case"),
    ],
)
def test_breaking_a_case_and_changing_the_rules_is_still_blocked(team, files, finding, listed):
    step = decided(team.start(), {"agent.py": NEVER_CLOSES, **files})
    assert (team.status, step.blocking & {finding}) == ("failure", {finding})
    assert f"| {listed} |" in team.the_comment


def test_loosening_one_of_the_sandboxs_own_expectations_does_not_hide_a_broken_agent(team):
    step = decided(team.start(), {"agent.py": NEVER_CLOSES, "sandbox.py": LOOSE_SANDBOX})
    assert (team.status, step.blocking) == ("failure", {"suite-weakened:close"})
    assert step.report["candidate"]["pass_rate"] == 1
    team.comment("maintainer", team.waiver_lines("Closing moves to another agent"))
    assert team.status == "success"


def test_adding_a_case_and_an_edit_that_was_not_needed_cost_no_approval(team):
    cases = [{**LOOK, "input": "Please look at T2"}, CLOSE, {**LOOK, "id": "look-again"}]
    step = decided(team.start(), {"cases.jsonl": cases, "sandbox.py": LOOSE_SANDBOX})
    assert team.status == "success"
    assert changes(step) >= {("case", "added"), ("case", "edited")}


@pytest.mark.parametrize(("agent", "status"), [(AGENT, "success"), (WRONG_TICKET, "failure")])
def test_the_pull_request_that_first_adds_the_gate_is_judged(team, agent, status):
    step = decided(team.start({"agent.py": AGENT}), {**FILES, "agent.py": agent})
    assert team.status == status
    assert step.report["baseline"]["pass_rate"] == 1


def test_moving_the_config_does_not_shed_the_bases_rules(team):
    moved = {**LENIENT["gate.yaml"], "dataset": "../cases.jsonl", "sandbox": "../sandbox.py", "fixtures": "../fixtures"}
    moved["agent"] = {**CONFIG["agent"], "root": ".."}
    team.start().use_workflows("evals/gate.yaml")
    decided(team, {"gate.yaml": None, "evals/gate.yaml": moved, "evals/policy.yaml": LENIENT["policy.yaml"]})
    assert team.status == "success"
    assert "case-regressed:close" in decided(team, {"agent.py": NEVER_CLOSES}).blocking
    assert team.status == "failure"


def test_deleting_the_config_leaves_the_status_red_until_an_approver_agrees(team):
    step = decided(team.start(), {"gate.yaml": None})
    assert (team.status, [finding["rule"] for finding in step.report["findings"]]) == ("failure", ["suite-weakened"])
    team.comment("maintainer", team.waiver_lines("The agent is retired"))
    assert team.status == "success"
