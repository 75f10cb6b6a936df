from datetime import date
from pathlib import Path

import pytest

from gate.model.problems import GateError
from gate.suite.config import load_config
from gate.suite.load import load_suite
from gate.suite.policy import load_policy
from gate.suite.waivers import load_waivers
from tests.support import write_files

CASES = {"cases.jsonl": [{"id": "a", "input": "x", "max_steps": 1}]}
WAIVER = {"finding": "case-regressed:a", "reason": "Moves to v2", "approved_by": "a-login", "expires": "2027-02-01"}


def refusal(function, *args, **options):
    with pytest.raises(GateError) as raised:
        function(*args, **options)
    return raised.value.problems


@pytest.mark.parametrize(
    ("files", "dataset", "said"),
    [
        ({"cases.jsonl": "\n \n"}, "cases.jsonl", "has no cases"),
        ({"cases.csv": "id,input\n"}, "cases.csv", "has no cases"),
        ({"cases.yaml": "cases: []"}, "cases.yaml", "has no cases"),
        (CASES, "case.jsonl", "Did you mean `cases.jsonl`?"),
        (CASES, "cases/*.jsonl", "matches no file"),
        (CASES, [], "`dataset` is missing"),
    ],
)
def test_no_cases_is_refused(load, files, dataset, said):
    [problem] = load(files, dataset)[1]
    assert said in str(problem)


def test_zero_trials_is_refused_along_with_the_cases_problems(load):
    problems = refusal(load, {"cases.jsonl": [{"id": "a", "input": "x"}]}, trials=0)
    assert [problem.file for problem in problems] == ["gate.yaml", "cases.jsonl"]
    assert (problems[0].message, problems[0].cure) == ("`trials` cannot be 0.", "Make it at least 1.")


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("trials: 2\ntrails: 3", 2, "Did you mean `trials`?"),
        ("timeout_s: 2\ntimeoutS: 3", 2, "written twice"),
        ("agent:\n  pyton: a:b", 2, "Did you mean `python`?"),
        ("agent: {root: .}", 1, "exactly one"),
        ("agent: {python: 'a:b', command: [x]}", 1, "has python and command"),
        ("agent:\n  python: agent.py", 2, "module:function"),
        ("agent:\n  python: a:b\n  install: atuo", 3, "'auto' or 'none' or a list"),
        ("agent:\n  http: {start: [x]}", 2, "`agent.http.url` is missing"),
        ("agent:\n  python: a:b\n  env: [A B]", 3, "NAME=value"),
        ("judge:\n  modle: m", 2, "Did you mean `model`?"),
        ("timeout_s: 2m", 1, "no unit"),
        ("redact:\n  patterns:\n    - a\n    - (", 4, "regular expression"),
        ("tools:\n  a: {effect: read, confirm: true}", 2, "effect: write"),
        ("tools:\n  a: {effect: write, target: '/a/{b}', parameters: {properties: {c: {}}}}", 2, "no argument `b`"),
        ("- agent", 1, "not a mapping"),
    ],
)
def test_a_bad_setting_is_named_with_its_line(tmp_path, text, line, said):
    write_files(tmp_path, {"gate.yaml": text})
    [problem] = refusal(load_config, tmp_path / "gate.yaml")
    assert problem.line == line
    assert said in str(problem)


def test_settings_take_the_shorthands_that_people_try(tmp_path):
    text = (
        "agent: {command: node 'my agent.js', env: {A: 1, B: }, install: npm ci}\nTimeout-S: '5'\nname:\npaths: src/**"
    )
    write_files(tmp_path, {"gate.yaml": text})
    config = load_config(tmp_path / "gate.yaml")
    assert (config.agent.command, config.agent.env) == (["node", "my agent.js"], ["A=1", "B"])
    assert (config.agent.install, config.timeout_s, config.paths, config.name) == (["npm ci"], 5, ["src/**"], "gate")


def test_paths_are_relative_to_the_file_that_names_them(tmp_path, monkeypatch):
    files = {
        "gate.yaml": "dataset: cases.jsonl\npolicy: rules/ours.yaml",
        "rules/ours.yaml": "extends: base.yaml",
        "rules/base.yaml": "enforce: false",
    }
    write_files(tmp_path / "evals", files | CASES)
    monkeypatch.chdir(tmp_path)
    from_root = load_suite(Path("evals/gate.yaml"))
    monkeypatch.chdir("evals")
    assert load_suite(Path("gate.yaml")) == from_root
    assert (from_root[1], from_root[0].policy.enforce, len(from_root[0].files)) == ([], False, 4)


def test_a_policy_merges_its_chain_at_every_depth(tmp_path):
    base = "extends: pre-release\nlimits: {min_pass_rate: 0.9, mean_cost_usd: 1}\ngrowth: {steps: null}"
    ours = "extends: base.yaml\nlimits: {meanCostUsd: null}\ntiers: {critical: {trials: 9}}\nmax_judge_false_pass: null"
    write_files(tmp_path, {"base.yaml": base, "ours.yaml": ours})
    policy = load_policy("ours.yaml", tmp_path)
    assert (policy.name, policy.limits, policy.max_judge_false_pass) == ("ours", {"min_pass_rate": 0.9}, None)
    assert (policy.growth["steps"], policy.growth["tokens"]) == (None, 0.25)
    assert (policy.tiers["critical"].trials, policy.tiers["critical"].must_pass) == (9, True)


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("extends: p.yaml", 1, "circle"),
        ("enforce: true\nextends: prerelease", 2, "Did you mean `pre-release`?"),
        ("limits:\n  mean_cost_usd: 1\n  min_pas_rate: 0.9", 3, "min_pass_rate"),
        ("tiers:\n  high:\n    trails: 3", 3, "Did you mean `trials`?"),
        ("tiers:\n  severe: {}", 2, "'critical'"),
        ("limits:\n  mean_cost_usd: null", 2, "cannot be null"),
        ("enforce: flase", 1, "true or false"),
        ("enforce: {a: 1}", 1, "true or false"),
        ("name: {a: {b: 1}}", 1, "text"),
    ],
)
def test_a_bad_policy_is_refused(tmp_path, text, line, said):
    write_files(tmp_path, {"p.yaml": text})
    [problem] = refusal(load_policy, "p.yaml", tmp_path)
    assert problem.line == line
    assert said in str(problem)


def test_the_base_decides_how_strict_the_gate_is(load, tmp_path):
    base = {"gate.yaml": "policy: pre-release\ntrials: 4\nconcurrency: 1\nretired: 1"}
    write_files(tmp_path / "base", base)
    lax = CASES | {"lax.yaml": "enforce: false", "waivers.yaml": {"waivers": [WAIVER]}}
    options = {"rules_from": tmp_path / "base/gate.yaml"}
    suite, problems = load(lax, options=options, policy="lax.yaml", trials=1, paths=["none"])
    assert (problems, suite.policy.name, suite.waivers) == ([], "pre-release", [])
    assert (suite.config.trials, suite.config.paths, suite.config.concurrency) == (4, [], 8)

    suite, _ = load(lax, options=options | {"policy": "read-only", "waivers": tmp_path / "waivers.yaml"})
    assert (suite.policy.name, len(suite.waivers)) == ("read-only", 1)


def test_a_base_whose_rules_cannot_be_read_is_a_problem(load, tmp_path):
    write_files(tmp_path / "base", {"gate.yaml": "policy: gone.yaml"})
    [problem] = load(CASES, options={"rules_from": tmp_path / "base/gate.yaml"})[1]
    assert str(problem).startswith("gate.yaml:1: In the baseline")


@pytest.mark.parametrize(
    "expires", ["2027-02-01", "2027/2/1", "1 Feb 2027", "February 1, 2027", "2027-02-01T10:00:00Z"]
)
def test_a_waivers_day_may_be_in_any_unambiguous_spelling(tmp_path, expires):
    write_files(tmp_path, {"w.yaml": f"waivers:\n- finding: a\n  reason: b\n  approvedBy: c\n  expires: {expires}"})
    [waiver] = load_waivers(tmp_path / "w.yaml")
    assert (waiver.expires, waiver.defect, waiver.source) == (date(2027, 2, 1), None, "w.yaml:2")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"expires": "01/02/2027"}, "not a date"),
        ({"expires": "2027-02-30"}, "not a date"),
        ({"finding": " "}, "`finding` is missing"),
        ({"finding": ["a", "b"]}, "`finding` is missing"),
        ({"approved_by": None}, "`approved_by` is missing"),
        ({"case": "a"}, "unknown key `case`"),
    ],
)
def test_a_faulty_waiver_has_a_defect_and_stops_nothing(load, change, said):
    suite, problems = load(CASES | {"waivers.yaml": {"waivers": [WAIVER | change, WAIVER, "all"]}})
    assert problems == []
    assert said in suite.waivers[0].defect
    assert [waiver.defect is None for waiver in suite.waivers] == [False, True, False]


def test_a_yaml_sandbox_joins_the_tools_of_the_config(load):
    files = CASES | {"s.yaml": "tools:\n  get: {effect: Read, responses: {when: {id: 007}, returns: no}}"}
    suite, problems = load(files, sandbox="s.yaml", tools={"put": {"effect": "write"}})
    [response] = suite.tools["get"].responses
    assert (problems, sorted(suite.tools), response.when, response.returns) == ([], ["get", "put"], {"id": "007"}, "no")
    assert "in gate.yaml too" in load(files, sandbox="s.yaml", tools={"get": {"effect": "read"}})[1][0].message
