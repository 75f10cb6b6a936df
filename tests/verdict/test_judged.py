from dataclasses import replace

from gate.model.grades import Check, Grade
from tests.verdict.runs import FAIL, Run, script, suite

DISLIKED = Grade("incorrect", checks=(Check("rubric", "fail", "it is curt"),))
BROKEN_TOO = replace(FAIL, checks=(*FAIL.checks, *DISLIKED.checks))


def test_a_judge_that_fails_both_sides_does_not_hide_a_broken_rule():
    decision = Run(suite(2), script(c0=BROKEN_TOO), script(c0=DISLIKED)).decision
    [finding] = [each for each in decision.findings if each.blocking]
    assert finding.id == "case-regressed:c0" and "it is still open" in finding.message


def test_what_the_baseline_fails_in_the_same_way_does_not_block():
    for grade in (DISLIKED, BROKEN_TOO):
        assert Run(suite(2), script(c0=grade), script(c0=grade)).decision.verdict == "pass"
