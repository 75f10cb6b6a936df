import pytest

from gate.model.tools import Manifest, Tool
from gate.suite.resolve import resolve, word_uses

SANDBOX = {"sandbox.py": "# mustBeClosed, requiredRelation", "fixtures/default.json": {"incidents": {"1": {}, "2": {}}}}
TOOLS = {
    "close": Tool(effect="write", parameters={"properties": {"incident_id": {}}}),
    "get": Tool(effect="read", parameters={"properties": {"key": {}}}),
}
MANIFEST = Manifest(tools=TOOLS, words=["mustBeClosed", "required_relation"], checks=["audited"])


@pytest.fixture
def resolved(one):
    def resolved(*expansions, **keys):
        suite, problems = one(SANDBOX, {"sandbox": "sandbox.py"}, **keys)
        assert problems == []
        return suite, resolve(suite, MANIFEST, expansions)

    return resolved


def test_each_use_of_a_word_is_expanded_once_in_either_spelling(load):
    uses = [{"mustBeClosed": ["1"]}, {"must_be_closed": ["1"]}, {"requiredRelation": 1}, {"requiredRelation": True}]
    cases = [{"id": index, "input": "x", "expected": use} for index, use in enumerate(uses)]
    suite, _ = load({"cases.jsonl": cases} | SANDBOX, sandbox="sandbox.py")
    assert word_uses(suite, MANIFEST) == [
        ("mustBeClosed", ["1"]),
        ("required_relation", 1),
        ("required_relation", True),
    ]
    assert resolve(suite, MANIFEST, [{"expands": {"maxSteps": n}} for n in (1, 2, 3)]) == []
    assert [(case.expected.max_steps, case.words) for case in suite.cases] == [
        (1, None),
        (1, None),
        (2, None),
        (3, None),
    ]
    assert (suite.tools, suite.checks) == (TOOLS, ["audited"])


def test_an_expansion_merges_with_what_the_case_says(resolved):
    expands = {"state": {"/incidents/1/log": {"$length": 1}, "/incidents/2/a": 2}, "required_tools": ["get", "close"]}
    state = {"/incidents/1/log": {"$contains": "x"}, "/incidents/2/a": 2.0}
    suite, problems = resolved({"expands": expands}, mustBeClosed=1, state=state, required_tools=["get"])
    assert problems == []
    assert suite.cases[0].expected.state == {"/incidents/1/log": {"$contains": "x", "$length": 1}, "/incidents/2/a": 2}
    assert suite.cases[0].expected.required_tools == ["get", "close"]


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ({"error": "KeyError: 3"}, "`mustBeClosed`: KeyError: 3"),
        ({"expands": None}, "expands to null"),
        ({"expands": {"stat": {}}}, "Did you mean `state`?"),
        ({"expands": {"max_tokens": 1}}, "already has 9"),
        ({"expands": {"state": {"/incidents/1/tags": ["b"]}}}, 'already has ["a"]'),
        ({"expands": {"state": {"/incidents/3/status": "closed"}}}, 'fixture has no "/incidents/3"'),
        ({"expands": {"required_tools": ["clos"]}}, "Did you mean `close`?"),
    ],
)
def test_a_bad_expansion_is_a_problem_of_the_case_that_uses_it(resolved, reply, said):
    [problem] = resolved(reply, mustBeClosed=1, state={"/incidents/1/tags": ["a"]})[1]
    assert (problem.file, problem.line) == ("cases.jsonl", 1)
    assert said in str(problem)


def test_a_word_that_expands_to_nothing_is_no_expectation(resolved):
    [problem] = resolved({"expands": {"state": {}}}, mustBeClosed=[], max_tokens=None)[1]
    assert "expects nothing" in problem.message


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"mustBeClose": 1}, "Did you mean `mustBeClosed`?"),
        ({"forbiden": ["close"]}, "Did you mean `forbidden_tools`?"),
        ({"forbidden_tools": ["clse"]}, "Did you mean `close`?"),
        ({"max_calls": {"*": 2, "gett": 1}}, "Did you mean `get`?"),
        ({"faults": [{"tool": "gett", "kind": "timeout"}]}, "Did you mean `get`?"),
        ({"order": [{"before": "gett", "after": "close"}]}, "Did you mean `get`?"),
        ({"expected_tool_calls": [{"tool": "close", "args": {"incidentId": 1}}]}, "Did you mean `incident_id`?"),
        ({"trusted_args": ["key", "close.incident"]}, "Did you mean `incident_id`?"),
        ({"trusted_args": ["keys"]}, "Did you mean `key`?"),
        ({"required_tools": ["request_confirmation"]}, "not a step"),
    ],
)
def test_a_name_that_the_sandbox_lacks_suggests_the_nearest(resolved, keys, said):
    [problem] = resolved(**keys)[1]
    assert said in str(problem)


def test_an_obvious_slip_comes_with_the_other_problems_but_a_teams_word_does_not(one):
    suite, problems = one(SANDBOX, {"sandbox": "sandbox.py"}, max_steps=-1, forbiden=["a"], requiredRelation=1)
    assert [problem.cure for problem in problems] == ["Make it at least 0.", "Did you mean `forbidden_tools`?"]
    assert resolve(suite, MANIFEST, [{"expands": {}}]) == []
