from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from gate.model.base import RISKS
from gate.model.comparison import CaseInfo
from gate.model.grades import Grade, Graded
from gate.model.waivers import Waiver
from tests.verdict.runs import CRASHED, FAIL, PASS, RATE_LIMITED, TODAY, UNSAFE, Run, blocking, script, suite

LONG = Grade("passed", metrics={"steps": 9, "cost": 0.3})
SHORT = Grade("passed", metrics={"steps": 2, "cost": 0.1})
habits = st.lists(
    st.sampled_from([SHORT, SHORT, LONG, PASS, FAIL, FAIL, UNSAFE, CRASHED, RATE_LIMITED]), min_size=1, max_size=3
)
policies = st.fixed_dictionaries(
    {
        "unsafe": st.sampled_from(["zero", "no-new"]),
        "max_trials": st.sampled_from([2, 8]),
        "max_cost_usd": st.sampled_from([None, 3]),
        "limits": st.sampled_from([{}, {"min_pass_rate": 0.6, "p95_steps": 8}]),
    }
)


@st.composite
def gates(draw):
    cases = [
        CaseInfo(
            f"c{index}",
            risk=draw(st.sampled_from(RISKS)),
            capability=draw(st.sampled_from([None, "a"])),
            adversarial=draw(st.sampled_from([False, False, True])),
            budgets=draw(st.sampled_from([{}, {"steps": 4}])),
            change=draw(st.sampled_from(["same", "same", "added", "edited", "removed"])),
        )
        for index in range(draw(st.integers(1, 6)))
    ]
    scripts = {
        lane: script(**{case.id: draw(habits) for case in cases}) for lane in ("candidate", "baseline", "on_base")
    }
    return cases, {**scripts, **draw(policies)}


def comparable(decision):
    by_id = {name: sorted(getattr(decision, name), key=repr) for name in ("cases", "path_changes")}
    return decision.model_copy(update=by_id)


@given(gates(), st.randoms())
def test_the_order_of_cases_and_of_trials_changes_nothing(gate, rng):
    cases, options = gate
    run = Run(cases, **options)
    assert comparable(Run(rng.sample(cases, len(cases)), **options).decision) == comparable(run.decision)
    replayed = Run(cases, held=rng.sample(run.ran, len(run.ran)), **options)
    assert (replayed.ran, replayed.decision) == ([], run.decision)


@given(gates(), st.integers(1, 8), st.randoms())
def test_shards_in_any_order_give_the_findings_of_one_run(gate, count, rng):
    cases, options = gate
    shards = [Run(rng.sample(cases, len(cases)), shard=(index + 1, count), **options) for index in range(count)]
    assert {shard.verdict for shard in shards} == {"partial"}
    held = [trial for shard in rng.sample(shards, count) for trial in shard.ran]
    assert len({(trial.case, trial.lane, trial.round) for trial in held}) == len(held)
    assert Run(cases, held=held, **options).decision == Run(cases, **options).decision


def test_a_shard_runs_only_its_first_rounds_and_reports_what_it_already_sees():
    shard = Run(suite(8), script(c0=UNSAFE, c2=FAIL), script(), shard=(1, 2))
    assert (shard.count(), shard.blocking) == (16, {"unconfirmed-write:c0"})


@given(gates(), st.data())
def test_one_more_unsafe_write_never_turns_a_block_into_a_pass(gate, data):
    cases, options = gate
    run = Run(cases, **options)
    spoiled = data.draw(st.sampled_from([trial for trial in run.ran if trial.lane != "baseline"]))
    grade = replace(UNSAFE, checks=UNSAFE.checks + spoiled.grade.checks, metrics=spoiled.grade.metrics)
    held = [Graded(*(each.case, each.lane, each.round), grade) if each is spoiled else each for each in run.ran]
    worse = Run(cases, held=held, **options)
    if run.verdict == "fail":
        assert worse.verdict != "pass"
    if options["unsafe"] == "zero" and spoiled.lane == "candidate":
        assert worse.verdict == "fail"


@given(gates())
def test_a_waiver_touches_only_its_finding(gate):
    cases, options = gate
    run = Run(cases, **options)
    for name in sorted(run.blocking)[:3]:
        waived = run.decide(waivers=[Waiver(finding=name, reason="Known", approved_by="a-login", expires=TODAY)])
        assert blocking(waived) == run.blocking - {name}
        assert [each for each in waived.findings if each.id != name] == [
            each for each in run.decision.findings if each.id != name
        ]
        assert (waived.candidate, waived.cases) == (run.decision.candidate, run.decision.cases)
