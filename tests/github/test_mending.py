"""Pull requests that mend the base's damaged rules, from the push to the status."""

import pytest

from tests.github.team import CONFIG, FILES, WRONG_TICKET

pytestmark = pytest.mark.slow

WHOLE = {"gate.yaml": {**CONFIG, "policy": "policy.yaml"}, "policy.yaml": {"extends": "write-capable"}}


def test_an_emptied_policy_can_be_mended_but_not_made_lenient_for_the_same_change(team):
    team.start({**FILES, **WHOLE, "policy.yaml": ""})
    team.push(WHOLE)
    team.check()
    assert team.status == "success"
    team.push({"policy.yaml": {"enforce": False}, "agent.py": WRONG_TICKET})
    team.check()
    assert team.status == "failure"


def test_a_gate_yaml_that_was_never_readable_is_mended_with_an_approval(team):
    team.start({**FILES, **WHOLE, "gate.yaml": ""})
    team.push(WHOLE)
    team.check()
    assert team.status == "error"
    team.comment("maintainer", team.waiver_lines("This restores gate.yaml"))
    assert team.status == "success"
