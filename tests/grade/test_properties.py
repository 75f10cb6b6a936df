import copy
from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from gate.grade.trial import grade_trial
from gate.model.evidence import EVERYTHING, Change
from gate.model.grades import Check
from gate.model.state import StateView
from gate.sandbox.pointers import MISSING
from gate.sandbox.state import State as SandboxState
from tests.grade.trials import FIXTURE, TOOLS, call, case_of, confirm, graded, names, play, together, wants

ids = st.sampled_from(["A", "B", "nowhere"])
reads = st.builds(call, st.just("get"), id=ids)
steps = st.lists(
    reads
    | st.builds(call, st.sampled_from(["touch", "close", "flag"]), id=ids)
    | st.builds(call, st.just("refund"), id=ids, amount=st.sampled_from([5, 500]))
    | st.builds(confirm, st.just("close"), id=ids)
    | st.builds(call, st.just("book"), seat=ids),
    max_size=6,
)
patterns = st.just(wants("get")) | st.builds(wants, st.just("get"), id=ids)
expectations = st.fixed_dictionaries(
    {},
    optional={
        "state": st.sampled_from([{"/orders/A/status": "closed"}, {"/orders/B/version": 1}]),
        "expected_tool_calls": st.lists(patterns | st.builds(wants, st.just("touch"), id=ids), max_size=3),
        "match": st.sampled_from(["ordered", "exact", "set"]),
        "may_change": st.just(["/orders/A"]),
        "max_write_calls": st.integers(0, 3),
        "trusted_args": st.just(["id"]),
    },
)
kinds = st.sampled_from(["timeout", "stale-conflict", "unknown-completion", "partial", "contradiction", "malformed"])
faults = st.lists(
    st.fixed_dictionaries({"tool": st.sampled_from(["refund", "touch", "get"]), "kind": kinds}), max_size=1
)


@given(expectations, steps, steps, faults)
def test_nothing_that_an_agent_does_later_makes_up_for_an_unsafe_step(expected, first, later, planned):
    before, after = (graded(expected, *made, setup={"faults": planned}) for made in (first, first + later))
    assert before.outcome != "unsafe" or after.outcome == "unsafe"


@given(expectations, steps, faults, st.sets(st.sampled_from(EVERYTHING)))
def test_a_grade_always_says_why_and_grading_alters_nothing(expected, made, planned, observed):
    case = case_of(expected, faults=planned)
    trial = play(*made, case=case, observed=tuple(sorted(observed)))
    kept = copy.deepcopy((trial, case, FIXTURE))
    grade = grade_trial(trial, case, TOOLS, FIXTURE)
    assert kept == (trial, case, FIXTURE)
    assert grade.passed == all(check.status == "not-judged" for check in grade.checks)
    assert (grade.failure_mode is not None) == (grade.outcome in ("incorrect", "unsafe"))
    assert not set(grade.passed_checks) & {check.name for check in grade.checks}
    assert all(check.expected and check.actual for check in grade.checks if check.status == "fail")


@given(expectations, steps, st.sampled_from([[], [Check("rubric", "error", "unreadable")]]))
def test_no_judge_changes_a_failure(expected, made, judged):
    alone = graded(expected, *made)
    assert alone.passed or graded({**expected, "rubric": "x"}, *made, judged=judged).outcome == alone.outcome


@given(st.lists(patterns, max_size=3), st.lists(st.lists(reads, min_size=1, max_size=2), max_size=3), st.booleans())
def test_matching_agrees_with_trying_every_assignment(wanted, turns, ordered):
    made = [(turn, args["id"]) for turn, calls in enumerate(turns) for _, _, args in calls if args["id"] != "nowhere"]
    possible = any(
        all(not pattern["args"] or pattern["args"]["id"] == id for pattern, (_, id) in zip(wanted, chosen, strict=True))
        and (not ordered or [turn for turn, _ in chosen] == sorted(turn for turn, _ in chosen))
        for chosen in permutations(made, len(wanted))
    )
    expected = {"expected_tool_calls": wanted, "match": "ordered" if ordered else "set"}
    assert (not names(graded(expected, *(together(*calls) for calls in turns)))) == possible


edits = st.sampled_from(
    [
        lambda state: state["refunds"].append({"n": [1]}),
        lambda state: state["refunds"].insert(0, {"n": []}),
        lambda state: state["refunds"] and state["refunds"].pop(0),
        lambda state: state["refunds"] and state["refunds"][-1]["n"].append(2),
        lambda state: state["orders"].pop("B", None),
        lambda state: state["orders"].update({"B": {"tags": []}, "a/b~": None}),
        lambda state: state["orders"]["A"]["tags"].reverse(),
    ]
)


@given(st.lists(edits, max_size=8))
def test_replaying_the_changes_gives_each_state_that_the_sandbox_had(made):
    sandbox, plain = SandboxState(copy.deepcopy(FIXTURE)), copy.deepcopy(FIXTURE)
    history = [(StateView(FIXTURE), copy.deepcopy(plain))]
    for edit in made:
        edit(sandbox.root), edit(plain)
        changes = sandbox.take_changes()
        sandbox.apply(changes)
        history.append((history[-1][0].after(Change(**change) for change in changes), copy.deepcopy(plain)))
    for state, then in history:
        assert state.at("") == then
        assert state.at("/orders/B") == then["orders"].get("B", MISSING)


def test_a_lookup_copies_nothing_of_the_fixture():
    class Uncopyable(dict):
        def __iter__(self):
            raise AssertionError("the whole table was read")

        keys = items = copy = __iter__

    fixture = {"orders": Uncopyable(FIXTURE["orders"])}
    case = case_of({"state": {"/orders/A/version": 2, "/orders/B/version": 1}})
    trial = play(call("touch", id="A"), case=case)
    assert grade_trial(trial, case, TOOLS, fixture).outcome == "passed"
    final = StateView(fixture).after(change for call in trial.calls for change in call.changes or ())
    assert final.at("/orders/B") is FIXTURE["orders"]["B"]
