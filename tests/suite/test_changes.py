import pytest

from gate.model.tools import Tool
from gate.suite.changes.compare import compare_suites
from gate.suite.changes.loosening import loosenings
from gate.suite.load import load_suite
from tests.support import write_files

TOOLS = {"get": {"effect": "read"}, "close": {"effect": "write", "target": "/tickets/{id}", "confirm": True}}
CONFIG = {"agent": {"python": "agent:run"}, "dataset": "cases.jsonl", "tools": TOOLS}


def case(id="a", **fields):
    return {"id": id, "input": "Close it.", "required_tools": ["get"], **fields}


@pytest.fixture
def compare(tmp_path):
    def compare(before, after):
        suites = []
        for side, files in (("base", before), ("candidate", {**before, **after})):
            write_files(tmp_path / side, {"gate.yaml": CONFIG, "cases.jsonl": [case()], **files})
            suite, problems = load_suite(tmp_path / side / "gate.yaml")
            assert not problems
            suites.append(suite)
        return compare_suites(*suites)

    return compare


def cases(*rows):
    return {"cases.jsonl": list(rows)}


def test_moving_or_respelling_a_case_changes_nothing(compare):
    respelt = {"expected": {"requiredTools": ["get"]}, "inputs": {"question": "Close it."}, "id": "a"}
    assert compare(cases(case(), case("b")), cases(case("b"), respelt)) == ([], {})


def test_added_edited_and_removed_cases_are_listed_and_weaken_nothing_by_themselves(compare):
    changes, edits = compare(cases(case(max_steps=2), case("b")), cases(case(max_steps=9), case("c")))
    assert edits == {"a": "edited", "b": "removed", "c": "added"}
    assert changes[0].detail == "expected.max_steps goes from 2 to 9"
    assert not any(change.weakens for change in changes)


def test_true_in_place_of_one_is_an_edit(compare):
    assert compare(cases(case(state={"/n": 1})), cases(case(state={"/n": True})))[1] == {"a": "edited"}


def test_labels_are_listed_but_only_risk_calls_for_a_run_on_the_bases_version(compare):
    changes, edits = compare(cases(case(), case("b")), cases(case(owner="ops", tags=["x"]), case("b", risk="low")))
    assert ([change.name for change in changes], edits) == (["a", "b"], {"b": "edited"})


def test_a_changed_fixture_edits_its_cases(compare):
    before = {**cases(case(fixture="f.json"), case("b")), "fixtures/f.json": {"n": 1}}
    changes, edits = compare(before, {"fixtures/f.json": {"n": 2}})
    assert ([(change.kind, change.name) for change in changes], edits) == (
        [("case", "a"), ("fixture", "f")],
        {"a": "edited"},
    )


@pytest.mark.parametrize(
    ("old", "new", "detail"),
    [
        (case(risk="critical"), case("b"), "it was critical"),
        (case(adversarial=True), case("b"), "it was adversarial"),
        (case(risk="critical"), case(), "its risk falls from critical to medium"),
        (case(adversarial=True), case(), "it is no longer adversarial"),
        (case(risk="critical"), case(risk="critical", live=True), "it was critical, and is no longer scored"),
        (case(capability="pay"), case(capability="chat"), "its risk falls from critical to medium"),
        (case(risk="critical", tags=["pr"]), case(risk="critical"), "it was critical, and is no longer scored"),
        (case(risk="critical"), case(risk="critical", max_steps=3), None),
        (case(risk="high"), case(risk="low"), None),
    ],
)
def test_removing_or_demoting_a_critical_or_adversarial_case_weakens(compare, old, new, detail):
    policy = {"capabilities": {"pay": {"risk": "critical"}}, "smoke_tags": ["pr"]}
    before = {**cases(old), "gate.yaml": {**CONFIG, "policy": "policy.yaml"}, "policy.yaml": policy}
    changes, _ = compare(before, cases(new))
    assert [change.detail for change in changes if change.weakens] == ([detail] if detail else [])


def test_settings_and_waivers_are_listed_without_the_values_of_variables(compare):
    waiver = {"finding": "leak:a", "reason": "Known", "approved_by": "a-login", "expires": "2027-02-01"}
    config = {**CONFIG, "agent": {"python": "agent:run", "env": ["KEY=hidden"]}, "trials": 1, "policy": "policy.yaml"}
    files = {"gate.yaml": config, "policy.yaml": {"enforce": False}, "waivers.yaml": {"waivers": [waiver]}}
    changes, edits = compare({}, files)
    named = {(change.kind, change.name) for change in changes}
    assert {("config", "agent.env"), ("config", "trials"), ("policy", "enforce"), ("waiver", "leak:a")} <= named
    assert not edits
    assert not any(change.weakens or "hidden" in change.detail for change in changes)


def test_a_loosened_tool_weakens_and_comes_first(compare):
    tools = {**TOOLS, "close": {**TOOLS["close"], "confirm": False}, "new": {"effect": "write"}}
    changes, _ = compare({}, {"gate.yaml": {**CONFIG, "tools": tools}, **cases(case(), case("b"))})
    assert [(change.name, change.weakens) for change in changes] == [("close", True), ("b", False), ("new", False)]


def takes(*names):
    return {"parameters": {"properties": {name: {} for name in names}}}


OVER_100 = {"confirm": {"amount": {"$gt": 100}}}


@pytest.mark.parametrize(
    ("old", "new", "looser"),
    [
        ({}, {"effect": "read"}, True),
        ({"effect": "read"}, {"idempotent": True}, False),
        ({"effect": "read", "untrusted": True}, {"effect": "read"}, True),
        ({"confirm": True}, {}, True),
        ({"confirm": True}, {"confirm": "conditional"}, True),
        ({"confirm": "conditional"}, {"confirm": True}, False),
        (OVER_100, {"confirm": {"amount": {"$gt": 500}}}, True),
        (OVER_100, {"confirm": {"amount": {"$gt": 50}}}, False),
        (OVER_100, {"confirm": {"amount": {"$gt": 100}, "kind": "cash"}}, True),
        ({"confirm": True, **takes("id", "n")}, {"confirm": True, "confirm_args": ["id"], **takes("id", "n")}, True),
        ({"confirm": True, **takes("id")}, {"confirm": True, "confirm_args": ["id"], **takes("id", "note")}, False),
        ({"target": "/a/{id}"}, {}, True),
        ({"target": "/a/{id}"}, {"target": "/a"}, True),
        ({"target": "/a/{id}"}, {"target": "/a/{other}", **takes("id", "other")}, True),
        ({"target": "/a/{id}"}, {"target": "/a/{renamed}", **takes("renamed")}, False),
        ({"target": "/a"}, {"target": "/a/{id}"}, False),
        ({}, {"idempotent": True}, True),
        ({}, {"idempotency_key": "key"}, True),
        ({}, {"always_allowed": True}, True),
        ({}, {"escalates": True}, True),
        ({"idempotent": True, **takes("id")}, {"description": "Closes.", **takes("id", "why")}, False),
    ],
)
def test_a_declaration_is_looser_if_it_lets_through_what_the_old_one_caught(old, new, looser):
    assert bool(list(loosenings(*(Tool(**{"effect": "write", **fields}) for fields in (old, new))))) == looser
