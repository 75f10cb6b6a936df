import gzip
import json
from itertools import permutations
from math import comb

import pytest

from gate.model.comparison import CaseInfo
from gate.model.grades import Grade, Graded
from tests.support import shared
from tests.verdict.runs import FAIL, PASS, Run, passing, recorded, script, stored, suite


def table(fixed, broken, both_pass, rounds=1, passes=PASS):
    ids = [f"c{index}" for index in range(fixed + broken)]
    candidate, baseline = dict.fromkeys(ids[fixed:], FAIL), dict.fromkeys(ids[:fixed], FAIL)
    cases = suite(fixed + broken + both_pass)
    return recorded(cases, script(passes, **candidate), script(passes, **baseline), rounds)


def test_no_ordered_pair_of_one_real_agents_trials_blocks():
    runs = json.loads(gzip.decompress(shared("data/tau-bench/gpt-4o-airline.json.gz").read_bytes()))
    grades = {
        (str(run["task_id"]), run["trial"]): Grade(
            "passed" if run["reward"] == 1 else "incorrect",
            metrics={"steps": sum(len(message.get("tool_calls") or ()) for message in run["traj"])},
        )
        for run in runs
    }
    cases = [CaseInfo(str(task)) for task in range(50)]
    for old, new in permutations(range(4), 2):
        sides = [lambda case, _, trial=trial: grades[case, trial] for trial in (new, old)]
        assert recorded(cases, *sides).verdict == "pass"


def test_a_fall_from_72_to_38_percent_blocks():
    run = table(fixed=1, broken=18, both_pass=31)
    assert run.blocking == {"success-rate"}
    assert any("cannot be run again" in note for note in run.decision.notes)


@pytest.mark.parametrize("fixed", [0, 1, 2, 5, 20, 100, 400])
@pytest.mark.parametrize(("rounds", "passes"), [(1, PASS), (3, [PASS, FAIL, PASS])])
def test_any_drop_with_mcnemar_p_below_a_thousandth_blocks(fixed, rounds, passes):
    def p_value(broken):
        return 2 * sum(comb(fixed + broken, each) for each in range(fixed + 1)) / 2 ** (fixed + broken)

    broken = next(each for each in range(fixed, 1000) if p_value(each) < 0.001)
    assert "success-rate" in table(fixed, broken, 100, rounds, passes).blocking


def test_mcnemar_by_case_blocks_even_where_other_trials_balance_it():
    candidate = script(**{f"c{index}": [PASS, FAIL, FAIL] for index in range(11)})
    assert recorded(suite(22), candidate, script([PASS, PASS, FAIL]), rounds=3).blocking == {"success-rate"}


def test_one_flipped_case_only_warns():
    run = table(fixed=0, broken=1, both_pass=20)
    assert (run.verdict, run.warnings) == ("pass", {"case-regressed:c0"})


def test_unequal_numbers_of_trials_do_not_tilt_the_comparison():
    def agent(case, number):
        return PASS if int(case[1:]) >> number & 1 else FAIL

    cases = suite(400)
    held = stored(cases, "baseline", agent, 1, "recorded") + stored(cases, "candidate", agent, 2, "recorded")
    assert Run(cases, None, held=held).verdict == "pass"


def test_a_case_missing_from_the_candidate_is_no_verdict_and_from_the_baseline_a_note():
    rows = [("c0", "baseline"), ("c0", "candidate"), ("c1", "baseline"), ("c2", "candidate")]
    run = Run(suite(3), None, held=[Graded(case, lane, 0, PASS, "recorded") for case, lane in rows], trials=1)
    assert (run.verdict, run.blocking) == ("error", {"could-not-execute:c1"})
    assert "1 case had no baseline to compare with: c2." in run.decision.notes


def test_a_warning_for_the_suite_does_not_hide_a_slice_that_surely_grew():
    cases = [CaseInfo(f"c{index}", capability="refunds" if index < 20 else "faq") for index in range(40)]

    def candidate(case, number):
        return passing(steps=8 if int(case[1:]) < 20 else 2 if int(case[1:]) < 23 else 3)

    def baseline(case, number):
        return passing(steps=2 if int(case[1:]) < 20 else 14 if int(case[1:]) < 23 else 3)

    run = recorded(cases, candidate, baseline)
    assert (run.warnings, run.blocking) == ({"growth:steps"}, {"growth:steps:capability=refunds"})
