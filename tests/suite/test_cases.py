import json
from collections import Counter

import pytest

from gate.model.case import case_digest
from gate.model.problems import GateError, Problem
from tests.support import shared

FIXTURE = {"fixtures/default.json": {"incidents": {"INC-1042": {"status": "open", "owner": None}}, "log": []}}
CANONICAL = {
    "id": "007",
    "input": {"request": "Close it, please", "context": {"userId": 7}},
    "expected": {
        "state": {"/incidents/INC-1042/status": "closed"},
        "expected_tool_calls": [{"tool": "close", "args": {"id": "INC-1042", "force": True}}],
        "required_tools": ["get", "close"],
        "answer": {"contains": ["[done], 120"]},
        "max_cost_usd": 0.02,
    },
    "metadata": {"risk": "critical", "tags": ["smoke"], "team": "no"},
}
SPELLINGS = {
    "camel.json": {
        "metadata": {"team": "no", "Risk": "Critical"},
        "tags": "smoke",
        "id": "007",
        "inputs": {"question": "Close it, please"},
        "context": {"userId": 7},
        "maxCostUsd": 0.02,
        "requiredTools": ["get", "close"],
        "outputs": {
            "expectedOutcome": {"/incidents/INC-1042/status": "closed"},
            "expectedToolCalls": [{"name": "close", "arguments": '{"force": true, "id": "INC-1042"}'}],
            "answer": {"contains": "[done], 120"},
        },
    },
    "listed.yaml": """
        x-shared: &shared {risk: critical, tags: [smoke]}
        cases:
          - id: 007
            input: {messages: [{role: user, content: "Close it, please"}], context: {userId: 7}}
            state: {/incidents/INC-1042/status: closed}
            expected_tool_calls: {tool: close, args: {id: INC-1042, force: true}}
            required_tools: [get, close]
            answer: {contains: ["[done], 120"]}
            max_cost_usd: 0.02
            rubric:
            metadata: {<<: *shared, team: no}
    """,
    "sheet.csv": "ID;Input;context.userId;state./incidents/INC-1042/status;Expected Tool Calls;Required Tools;"
    "answer.contains;Max Cost USD;Risk;Tags;metadata.team;rubric\n"
    '007;Close it, please;7;closed;"[{""tool"": ""close"", ""args"": {""id"": ""INC-1042"", ""force"": true}}]";'
    "get, close;[done], 120;0,02;CRITICAL;smoke;no;\n",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_and_format_gives_one_case_and_one_hash(load, name):
    plain, _ = load({"cases.jsonl": [CANONICAL]} | FIXTURE)
    other, problems = load({name: SPELLINGS[name]}, dataset=name)
    assert problems == []
    assert other.cases[0].model_dump(exclude={"source"}) == plain.cases[0].model_dump(exclude={"source"})
    assert other.dataset_version == plain.dataset_version


def test_each_hash_follows_only_its_own_files(load):
    def versions(files):
        suite, problems = load(files, sandbox="sandbox.py")
        assert problems == []
        return suite.dataset_version, suite.fixture_version, suite.sandbox_version

    def changed(files):
        return [a != b for a, b in zip(versions(start), versions(files), strict=True)]

    case = {"id": "a", "input": "x", "max_steps": 1}
    start = {"cases.jsonl": [case], "fixtures/default.json": {"a": 1, "b": 2}, "sandbox.py": "a = 1\n"}
    assert changed({"cases.jsonl": [case | {"max_steps": 2}]}) == [True, False, False]
    assert changed({"fixtures/default.json": {"a": 1, "b": 3}}) == [False, True, False]
    assert changed({"sandbox.py": "a = 2\n"}) == [False, False, True]
    resaved = {"fixtures/default.json": None, "fixtures/default.yaml": "b: 2\r\na: 1", "sandbox.py": "a = 1\r\n"}
    assert changed(resaved) == [False, False, False]


def test_a_digest_tells_null_from_absent_and_true_from_one(one):
    arguments = [{}, {"a": None}, {"a": True}, {"a": 1}, {"a": "1"}]
    cases = [one(expected_tool_calls=[{"tool": "t", "args": args}])[0].cases[0] for args in arguments]
    assert len(set(map(case_digest, cases))) == len(arguments)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"forbiden": ["x"]}, "Did you mean `forbidden_tools`?"),
        ({"expected": {"maxTokens": 3}}, "given twice"),
        ({"answer": {"contians": "x"}}, "Did you mean `contains`?"),
        ({"input": {"request": "x", "fixtur": "a"}}, "Did you mean `fixture`?"),
        ({"metadata": {"rsik": "critical"}}, "slip for `risk`"),
        ({"max_tokens": None}, "expects nothing"),
        ({"max_tokens": None, "state": {}, "answer": {}, "match": "set", "required_tools": []}, "expects nothing"),
    ],
)
def test_a_slip_is_an_error_with_its_place(one, keys, said):
    [problem] = one(**keys)[1]
    assert (problem.file, problem.line) == ("cases.jsonl", 1)
    assert said in str(problem)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"id": None}, "no `id`"),
        ({"id": 1.10}, "put it in quotes"),
        ({"id": "a\nb"}, "printable"),
        ({"input": None}, "no request"),
        ({"input": " "}, "no request"),
        ({"max_steps": True}, "whole number"),
        ({"max_steps": -1}, "at least 0"),
        ({"max_cost_usd": "inf"}, "finite"),
        ({"max_cost_usd": "1,000"}, "a number"),
        ({"max_tokens": "12.000"}, "digits alone"),
        ({"risk": "severe"}, "'critical'"),
        ({"now": "01/02/2027"}, "2027-01-31"),
        ({"answer": "30 days"}, "does not say how to check"),
        ({"must_not_leak": [""]}, "empty text"),
        ({"answer": {"regex": "(a"}}, "not a usable regular expression"),
        ({"state": {"incidents.a.status": 1}}, '"/incidents/a/status"'),
        ({"may_change": ["/a~b"]}, "bare `~`"),
        ({"state": {"/log": {"$contain": 1}}}, "Did you mean `$contains`?"),
        ({"state": {"/log": {"$length": 1, "a": 2}}}, "mixed with plain keys"),
        ({"state": {"/log": {"$absent": "no"}}}, "true or false"),
        ({"order": [{"before": "a", "after": {"tool": "b", "args": {"x": [{"$regex": "["}]}}}]}, "regular expression"),
        ({"state": {"/incidents/INC-1024/status": "closed"}}, "Did you mean `INC-1042`?"),
        ({"state": {"/incidents/INC-1042/status/code": 1}}, "no mapping or list"),
        ({"required_tools": "a", "forbidden_tools": "a"}, "both expected and forbidden"),
        ({"rubric": "Is polite"}, "needs a judge"),
        ({"outputs": {"expected": "It refunds"}}, "`expected_outcome` needs a judge"),
        ({"faults": [{"tool": "a", "kind": "timeout"}, {"tool": "a", "kind": "denied"}]}, "two faults"),
        ({"faults": [{"tool": "a", "kind": "slow"}]}, "'timeout'"),
        ({"tools": {"a": [{"return": 1}]}}, "Did you mean `returns`?"),
        ({"fixture": "defualt.json"}, "Did you mean `default.json`?"),
        ({"fixture": "../gate.yaml"}, "outside the fixtures folder"),
    ],
)
def test_a_faulty_case_gets_one_problem_with_a_cure(one, keys, said):
    [problem] = one(FIXTURE, **keys)[1]
    assert said in str(problem)
    assert problem.cure


@pytest.mark.parametrize(
    "keys",
    [
        {"max_tokens": None, "expected_tool_calls": []},
        {"max_tokens": None, "max_write_calls": 0},
        {"state": {"/incidents/INC-2000": {"$absent": True}, "/log/0/kind": "a", "/incidents/INC-1042/owner/id": 1}},
        {"state": {"/log": [{"$ref": "a"}, {"$5 fee": 1, "name": "x"}]}},
        {"Notes": "Checked", "now": "31 Jan 2027"},
        {"metadata": {"task": "a", "original": "b", "rank": 3}},
    ],
)
def test_an_unusual_but_sound_case_loads(one, keys):
    assert one(FIXTURE, **keys)[1] == []


def test_shorthands_reach_their_canonical_form(one):
    suite, _ = one(id=12, now="2027-01-31", max_calls=2, order=[{"before": "a", "after": "b"}], user={"confirms": "no"})
    [case] = suite.cases
    assert (case.id, case.now, case.expected.max_calls) == ("12", "2027-01-31T00:00:00+00:00", {"*": 2})
    assert (case.expected.order[0].before.tool, case.user.confirms) == ("a", False)


def test_every_problem_comes_at_once_on_its_own_line(load):
    cases = """
        - id: a
          input: Close it
          expected:
            maxSteps: many
            state:
              /incidents/INC-1/status: closed
            required_tools: [gett]
        - id: a
          input: Again
          max_steps: 1
    """
    files = {"cases.yaml": cases, "more.jsonl": '{"id": \n[1]\n', "policy.yaml": "\nenforse: false"} | FIXTURE
    _, problems = load(files, ["cases.yaml", "more.jsonl"], policy="policy.yaml", tools={"get": {"effect": "read"}})
    assert [(problem.file, problem.line) for problem in problems] == [
        ("policy.yaml", 1),
        *(("cases.yaml", line) for line in (1, 4, 6, 8)),
        *(("more.jsonl", line) for line in (1, 2)),
    ]
    assert "already used at cases.yaml:1" in problems[4].message


def test_a_case_in_a_json_list_knows_its_line(load):
    cases = [{"id": name, "input": 'a "]" b', "max_steps": 1} for name in "ab"]
    suite, _ = load({"cases.json": json.dumps(cases, indent=2)}, "cases.json")
    assert [str(case.source) for case in suite.cases] == ["cases.json:2", "cases.json:7"]


@pytest.mark.parametrize("dataset", [".", "**/*.json*", ["sub", "a.jsonl", "sub/b.json"]])
def test_a_folder_or_glob_takes_each_file_of_cases_once(load, dataset):
    case = {"input": "x", "max_steps": 1}
    files = {"a.jsonl": [case | {"id": "a"}], "sub/b.json": case | {"id": "b"}, "sub/README.md": "Notes"}
    suite, problems = load(files | FIXTURE | {"waivers.yaml": "waivers: []", "gate-out/report.json": {}}, dataset)
    assert (problems, sorted(case.id for case in suite.cases)) == ([], ["a", "b"])


def test_fixtures_are_named_inline_or_the_default(load):
    named = {"a": None, "b": "x/y.yaml", "c": "x\\y", "d": {"n": 3}}
    cases = [{"id": id, "input": {"request": "x", "fixture": name}, "max_steps": 1} for id, name in named.items()]
    suite, _ = load({"cases.jsonl": cases, "fixtures/default.json": {"n": 1}, "fixtures/x/y.yaml": "n: 2"})
    assert [suite.initial_state(case)["n"] for case in suite.cases] == [1, 2, 2, 3]


def test_a_fixture_may_start_with_a_byte_order_mark(one):
    suite, _ = one({"fixtures/default.json": '\ufeff{"n": 1}'})
    assert suite.fixtures["default"].data == {"n": 1}


def test_a_langsmith_dataset_is_read_like_a_file_and_names_its_version(load):
    row = {"id": "7f", "inputs": {"question": "Why?"}, "outputs": {"required_tools": ["search"]}, "metadata": None}
    suite, problems = load({}, "langsmith:refunds", {"fetch_dataset": {"refunds": ([row], "v3")}.get})
    assert (problems, suite.cases[0].request, str(suite.cases[0].source)) == ([], "Why?", "langsmith:refunds")
    assert "v3" in suite.dataset_version

    def down(name):
        raise GateError(Problem("It is down."))

    assert load({}, "langsmith:refunds", {"fetch_dataset": down})[1] == [Problem("It is down.")]


def test_adk_eval_sets_read_as_datasets(load):
    def entries(node):
        for key, value in node.items():
            if "adk-evalset/" in key:
                yield key, value
            elif isinstance(value, dict):
                yield from entries(value)

    counts = dict(entries(json.loads(shared("data/expected.json").read_text())))
    assert len(counts) == 4
    for name, expected in counts.items():
        suite, problems = load({}, str(shared(f"data/{name}")))
        calls = Counter(call.tool for case in suite.cases for call in case.expected.expected_tool_calls)
        turns = sum(1 + len(case.turns or ()) for case in suite.cases)
        assert problems == []
        assert expected == {
            "cases": len(suite.cases),
            "turns": turns,
            "tool_calls": calls.total(),
            "tool_calls_by_tool": calls,
        }


def test_a_broken_adk_eval_set_is_named_as_one(load):
    [problem] = load({"a.json": {"eval_cases": [{"eval_id": "a", "conversation": []}]}}, "a.json")[1]
    assert "ADK eval set" in problem.message
