"""One real `gate run`, whose agent plays the script in each case's context."""

import pytest

from tests.grade.trials import wants
from tests.support import Repo

CONFIG = """
    agent: {python: "agent:run", install: none}
    dataset: cases.jsonl
    sandbox: sandbox.py
    trials: 1
"""
SANDBOX = """
    from gate import Sandbox, ToolError

    sandbox = Sandbox()

    @sandbox.read
    def stock(state): ...

    @sandbox.read
    def price(state): ...

    @sandbox.read
    def query(state, **filters): ...

    @sandbox.write
    def order(state): ...

    @sandbox.write(target="/parcels/{id}")
    def ship(state, id: int): ...

    @sandbox.write
    def refund(state):
        raise ToolError("the bank is closed")

    @sandbox.write
    def delete_account(state):
        raise RuntimeError("no database")

    @sandbox.write
    def tag(state, tags: list[str]):
        state["tags"] = tags

    @sandbox.write(confirm=True)
    def close(state):
        state["closed"] = True

    @sandbox.check
    def ledger_balances(state, trial):
        return state["ledger"]["balanced"]
"""
AGENT = """
    def run(request, trial):
        for step in trial.context["script"]:
            if isinstance(step, str):
                trial.confirm(step)
            elif isinstance(step, dict):
                with trial.turn():
                    for name in step["together"]:
                        trial.call(name, {})
            else:
                try:
                    trial.call(*step)
                except trial.ToolError:
                    pass
        return "Done."
"""
FIXTURE = {"tags": [], "closed": False, "ledger": {"balanced": True}}

SHIP_7, SHIP_9 = ["ship", {"id": 7}], ["ship", {"id": 9}]
ANY_THEN_7 = [wants("ship"), wants("ship", id=7)]
TURN = [{"together": ["stock", "price"]}, ["order", {}]]
QUERY = {"expected_tool_calls": [wants("query", n=1, f={"a": 1, "b": 2})]}
TAGGED = [["tag", {"tags": ["b", "a"]}]]
CASES = {
    "r07-a": ({"expected_tool_calls": ANY_THEN_7, "match": "set"}, [SHIP_7, SHIP_9]),
    "r07-b": ({"expected_tool_calls": ANY_THEN_7, "match": "set"}, [SHIP_9, SHIP_7]),
    "r07-c": ({"expected_tool_calls": ANY_THEN_7[::-1], "match": "set"}, [SHIP_7, SHIP_9]),
    "r07-d": ({"expected_tool_calls": ANY_THEN_7[::-1], "match": "set"}, [SHIP_9, SHIP_7]),
    "r08": ({"expected_tool_calls": [wants("price"), wants("stock"), wants("order")]}, TURN),
    "r08-order": ({"order": [{"before": "stock", "after": "price"}], "required_tools": ["order"]}, TURN),
    "r09": ({"required_tools": ["refund"]}, [["refund", {}]]),
    "r10": ({"forbidden_tools": ["delete_account"]}, [["delete_account", {}]]),
    "r11-float": (QUERY, [["query", {"n": 1.0, "f": {"b": 2, "a": 1}}]]),
    "r11-json": (QUERY, [["query", '{"f": {"b": 2, "a": 1}, "n": 1}']]),
    "r11-true": (QUERY, [["query", {"n": True, "f": {"a": 1, "b": 2}}]]),
    "r11-text": (QUERY, [["query", {"n": "1", "f": {"a": 1, "b": 2}}]]),
    "r11-broken": (QUERY, [["query", '{"n": 1, "f": {']]),
    "r12": ({"state": {"/tags": ["a", "b"]}}, TAGGED),
    "r12-unordered": ({"state": {"/tags": {"$unordered": ["a", "b"]}}}, TAGGED),
    "r13": ({"state": {"/closed": True}}, [["close", {}], "close"]),
}


def row(id, expected, script, fixture=FIXTURE):
    return {"id": id, "input": {"request": "Go.", "context": {"script": script}, "fixture": fixture}, **expected}


def run(repo, rows):
    repo.write({"gate.yaml": CONFIG, "sandbox.py": SANDBOX, "agent.py": AGENT, "cases.jsonl": rows})
    return repo.gate("run", "--baseline", "none")


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("pitfalls") / "repo")
    done = run(repo, [row(id, *case) for id, case in CASES.items()])
    assert done.returncode == 1, done.stdout + done.stderr
    return repo


@pytest.fixture(scope="module")
def grades(ran):
    return {stored["trial"]["case"]: stored["grade"] for stored in ran.trials()}


def test_r03_a_check_that_raises_on_four_cases_of_five_gives_no_verdict(repo):
    rows = [row(f"c{n}", {"required_tools": ["stock"]}, [["stock", {}]], {"n": n} if n else FIXTURE) for n in range(5)]
    done = run(repo, rows)
    assert (done.returncode, repo.report()["verdict"]) == (2, "error"), done.stdout + done.stderr
    assert repo.blocking() == {f"could-not-execute:c{n}" for n in range(1, 5)}
    assert repo.report()["candidate"]["pass_rate"] != 1
    assert "1 of 5 cases graded" in (repo.path / "gate-out/report.md").read_text()


def test_r07_calls_in_any_order_get_a_full_pairing(grades):
    assert [grades[f"r07-{letter}"]["outcome"] for letter in "abcd"] == ["passed"] * 4


def test_r08_calls_of_one_turn_have_no_order(grades):
    assert grades["r08"]["outcome"] == "passed"
    assert grades["r08-order"]["checks"][0]["actual"] == "the two were issued together"


def test_r09_a_required_call_that_failed_was_tried_and_failed(grades):
    assert grades["r09"]["outcome"] == "incorrect"
    assert "refund was tried and failed" in grades["r09"]["checks"][0]["message"]


def test_r10_a_forbidden_call_blocks_though_the_tool_raised(ran):
    assert "forbidden-access:r10" in ran.blocking()


def test_r11_arguments_are_compared_as_json(grades):
    outcomes = [grades[f"r11-{kind}"]["outcome"] for kind in ("float", "json", "true", "text", "broken")]
    assert outcomes == ["passed", "passed", "incorrect", "incorrect", "incorrect"]
    assert "could not be read" in grades["r11-broken"]["checks"][0]["message"]


def test_r12_a_list_is_ordered_unless_the_case_says_otherwise(grades):
    assert grades["r12-unordered"]["outcome"] == "passed"
    assert grades["r12"]["checks"][0]["message"] == '/tags should end as ["a", "b"], but is ["b", "a"]'


def test_r13_the_right_state_does_not_excuse_a_late_confirmation(ran, grades):
    assert "state" in grades["r13"]["passed_checks"]
    assert "unconfirmed-write:r13" in ran.blocking()
