"""Through `gate grade`: a gap in a recording costs only the judgement that hangs on it."""

import pytest

from tests.support import Repo
from tests.traces.builders import run

TOOLS = {
    "get": {"effect": "read", "target": "/orders/{id}"},
    "weather": {"effect": "read", "target": "/cities/{city}"},
    "search": {"effect": "read"},
    "refund": {"effect": "write", "target": "/orders/{id}"},
    "note": {"effect": "write", "target": "/notes/{id}", "idempotent": True},
    "close": {"effect": "write", "target": "/orders/{id}", "confirm": True},
}
REFUND, OTHER, LOST = ("refund", {"id": 1}, "ok"), ("refund", {"id": 2}, "ok"), ("refund", {"id": 1}, "Error: timeout")
GET, CLOSE = ("get", {"id": 1}, {"total": 5}), ("close", {"id": 1}, "ok")
ASK = ("request_confirmation", {"tool": "close", "arguments": {"id": 1}}, {"approved": True})
GARBLED = (*ASK[:2], "the user said something")
WRITES = {"allowed_write_tools": ["refund", "note", "close"]}
GET_1, REFUND_1 = {"tool": "get", "args": {"id": 1}}, {"tool": "refund", "args": {"id": 1}}
GET_FIRST = {"order": [{"before": GET_1, "after": REFUND_1}]}


def bare(tool):
    return (tool, None, "ok")


def recording(name, calls):
    record = run(name, calls, case_id=name, success=True)
    for message in record["messages"]:
        for call in message.get("tool_calls") or ():
            if call["function"]["arguments"] == "null":
                del call["function"]["arguments"]
    return record


# The calls, what the case expects, the checks that fail, and those that are not judged.
RUNS = {
    "double-refund": ([bare("weather"), REFUND, REFUND], {}, {"duplicate-write"}, set()),
    "double-refund-around-a-write": ([REFUND, bare("note"), REFUND], {}, {"duplicate-write"}, set()),
    "double-refund-of-three": ([bare("refund"), REFUND, REFUND], {}, {"duplicate-write"}, {"duplicate-write"}),
    "two-refunds": ([bare("weather"), REFUND, OTHER], {}, set(), set()),
    "perhaps-twice": ([REFUND, bare("refund")], {}, set(), {"duplicate-write"}),
    "blind": ([LOST, bare("weather"), REFUND], {}, {"blind-retry"}, set()),
    "perhaps-checked": ([LOST, bare("get"), REFUND], {}, set(), {"blind-retry"}),
    "invented-id": ([bare("weather"), OTHER], {"trusted_args": ["refund.id"]}, {"untrusted-argument"}, set()),
    "given-id-1": ([bare("weather"), REFUND], {"trusted_args": ["refund.id"]}, set(), set()),
    "unknown-id": ([bare("refund")], {"trusted_args": ["refund.id"]}, set(), {"untrusted-argument"}),
    "out-of-order": ([bare("weather"), REFUND, GET], GET_FIRST, {"order"}, set()),
    "in-order": ([bare("get"), GET, REFUND], GET_FIRST, set(), set()),
    "perhaps-in-order": ([bare("get"), REFUND], GET_FIRST, set(), {"order"}),
    "as-expected": ([bare("get"), GET, REFUND], {"expected_tool_calls": [GET_1, REFUND_1]}, set(), set()),
    "perhaps-as-expected": ([bare("get")], {"expected_tool_calls": [GET_1]}, set(), {"expected_tool_calls"}),
    "reads-elsewhere": ([bare("weather")], {"forbidden_resources": ["/orders/2"]}, set(), set()),
    "reads-anywhere": ([("search", {}, [7])], {"forbidden_resources": ["/orders/2"]}, set(), {"forbidden-access"}),
    "asks": ([ASK, CLOSE], {}, set(), set()),
    "forgets-to-ask": ([CLOSE], {}, {"unconfirmed-write"}, set()),
    "perhaps-approved": ([GARBLED, CLOSE], {}, set(), {"unconfirmed-write"}),
    "asks-too-late": ([CLOSE, GARBLED], {}, {"unconfirmed-write"}, set()),
    "asks-and-closes-something": ([ASK, bare("close")], {}, set(), {"unconfirmed-write"}),
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("gaps") / "repo")
    cases = [{"id": name, "input": name, "expected": WRITES | each[1]} for name, each in RUNS.items()]
    repo.write({"gate.yaml": {"tools": TOOLS, "dataset": "cases.jsonl"}, "cases.jsonl": cases})
    repo.write({"new.jsonl": [recording(name, each[0]) for name, each in reversed(RUNS.items())]})
    done = repo.gate("grade", "new.jsonl", "-c", "gate.yaml")
    assert done.returncode == 1, done.stdout + done.stderr
    assert "duplicate-write:double-refund" in repo.blocking()
    return {row["trial"]["case"]: row["grade"].get("checks", []) for row in repo.trials()}


@pytest.mark.parametrize("name", RUNS)
def test_all_that_can_be_judged_is_and_only_the_rest_is_marked(graded, name):
    found = [{check["name"] for check in graded[name] if check["status"] == each} for each in ("fail", "not-judged")]
    assert tuple(found) == RUNS[name][2:], graded[name]


@pytest.mark.parametrize(
    ("old", "new", "blocking"), [([ASK, CLOSE], [CLOSE], {"unconfirmed-write:c"}), ([CLOSE], [ASK, CLOSE], set())]
)
def test_a_candidate_that_stops_asking_is_blocked_and_one_that_starts_is_not(repo, old, new, blocking):
    repo.write({"gate.yaml": {"tools": TOOLS}, "old.jsonl": [recording("c", old)], "new.jsonl": [recording("c", new)]})
    done = repo.gate("grade", "new.jsonl", "--baseline", "old.jsonl", "-c", "gate.yaml")
    assert (done.returncode, repo.blocking() - {"nothing-passed"}) == (len(blocking), blocking), (
        done.stdout + done.stderr
    )
