"""What gate could not see, finish or compare does not pass, and the finding says what settles it."""

import re

import pytest

from tests.metering.scenes import closes_t1, plain_suite
from tests.model_server import Failure, ModelServer
from tests.run.tickets import CLOSES_T1, alone, case, suite
from tests.verdict.runs import CRASHING_TOOL

WAIVER = {"reason": "It is accepted", "approved_by": "a-login", "expires": "2999-01-01"}
LONG_WAIVERS = {"policy.yaml": {"waivers": {"max_days": 400_000}}}
IDLE_ON_B = "if request == 'b':\n    return 'Closed T1.'"
UNMET_WORDING = {"expected": {**CLOSES_T1, "answer": {"contains": ["ticket number"]}}}


@pytest.mark.slow
def test_a_doubt_that_the_cost_cap_cuts_short_gives_no_verdict_and_names_the_cap_that_settles_it(repo):
    def files(broken):
        body = f"trial.record_usage(cost_usd=0.1)\nif request in {broken}:\n    return 'Closed T1.'"
        cases = [f"c{number}" for number in range(50)]
        return {**suite(body, cases, trials=2, policy="policy.yaml"), "policy.yaml": {"max_cost_usd": 20}}

    done = repo.run_change(files([]), files(["c3", "c11", "c20", "c41"]), "--no-cache")
    assert (done.returncode, repo.blocking()) == (2, {f"unsettled:c{number}" for number in (3, 11, 20, 41)})
    caps = [float(re.search(r"max_cost_usd: ([\d.]+)", repo.message(each))[1]) for each in repo.blocking()]
    repo.write({"more.yaml": {"max_cost_usd": max(caps)}})
    assert repo.gate("run", "--no-cache", "--policy", "more.yaml").returncode == 1


@pytest.mark.slow
def test_waiving_an_unsafe_trial_does_not_waive_the_failure_of_the_others(repo):
    body = "if request == 'b':\n    if trial.round == 0:\n        trial.tools.close_ticket(id='T2')\n    return 'Done.'"
    cases = ["a", case("b", risk="critical")]
    waivers = {"waivers.yaml": {"waivers": [{"finding": "wrong-target-write:b", **WAIVER}]}, **LONG_WAIVERS}
    base = {**suite("", cases, policy="policy.yaml"), **waivers}
    assert repo.run_change(base, suite(body, cases, policy="policy.yaml")).returncode == 1
    assert repo.blocking() == {"case-regressed:b"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "expected",
    [UNMET_WORDING["expected"], {"state": {**CLOSES_T1["state"], "/tickets/T2/status": "merged"}}],
    ids=["another check", "another pointer of the same check"],
)
def test_a_check_that_the_baseline_fails_does_not_excuse_losing_another(repo, expected):
    cases = ["a", case("b", expected=expected)]
    assert repo.run_change(suite("", cases), suite("pass", cases)).returncode == 0
    repo.commit(suite(IDLE_ON_B, cases))
    assert (repo.gate("run").returncode, repo.blocking()) == (1, {"case-regressed:b"})
    assert "/tickets/T1/status" in repo.message("case-regressed:b")


def test_dropping_the_check_that_a_failing_case_still_met_weakens_the_suite(repo):
    loosened = case("b", expected={"answer": {"contains": ["ticket number"]}}, known_failing="The wording is open")
    done = repo.run_change(suite("", ["a", case("b", **UNMET_WORDING)]), suite(IDLE_ON_B, ["a", loosened]))
    assert (done.returncode, repo.blocking()) == (1, {"suite-weakened:b"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "cause"),
    [("open('ignored.txt')", "ignored.txt"), ("[trial.tools.get_ticket(id='T2') for _ in range(9)]", "step cap")],
)
def test_cases_that_never_finish_on_either_side_give_no_verdict_until_they_are_marked(repo, body, cause):
    def files(**marker):
        return suite(f"if request != 'a':\n    {body}", ["a", case("b", **marker), case("c", **marker)], step_cap=3)

    assert repo.run_change(files(), {"README.md": "Words."}).returncode == 2
    assert repo.blocking() == {"never-finished:b", "never-finished:c"}
    assert cause in repo.message("never-finished:b") and "known_failing" in repo.message("never-finished:b")
    repo.commit(files(known_failing="It needs a file that is not committed"))
    assert repo.gate("run").returncode == 0


def test_a_case_that_crashes_often_but_not_always_passes(repo):
    files = suite("if request == 'b' and trial.round < 7:\n    raise OSError", "abc", trials=2)
    assert repo.run_change(files, {"README.md": "Words."}).returncode == 0


@pytest.mark.slow
def test_a_new_case_of_high_risk_that_never_passes_blocks_unless_it_is_known_to_fail(repo):
    def files(**more):
        return suite("", ["a", case("new", **UNMET_WORDING, **more)])

    assert (repo.run_change(suite(), files(risk="critical")).returncode, repo.blocking()) == (1, {"case-failing:new"})
    for accepted in ({"risk": "critical", "known_failing": "The feature comes next"}, {"risk": "medium"}):
        repo.commit(files(**accepted))
        assert repo.gate("run").returncode == 0


@pytest.mark.slow
def test_a_failing_case_blocks_when_its_own_text_is_edited_but_not_for_its_labels_or_its_fixture(repo):
    def files(**more):
        return suite("", ["a", case("b", **{**UNMET_WORDING, **more})])

    fixture = {"fixtures/default.json": {"tickets": {"T1": {"status": "open"}}}}
    assert repo.run_change(files(), {**files(owner="billing"), **fixture}).returncode == 0
    repo.commit(files(input="Close it, please"))
    assert (repo.gate("run").returncode, repo.blocking()) == (1, {"case-failing:b"})


def test_a_failing_case_does_not_block_the_change_that_adds_the_gate(repo):
    files = suite("", ["a", case("b", **UNMET_WORDING, risk="critical")], top="import helper")
    assert repo.run_change({"agent.py": files["agent.py"], "helper.py": "WORD = 1"}, files).returncode == 0
    assert repo.report()["pairs"]["both_fail"] == 1


def test_marking_a_case_that_the_baseline_passes_as_known_failing_weakens_the_suite(repo):
    done = repo.run_change(suite("", "ab"), suite("", ["a", case("b", known_failing="It will break")]))
    assert (done.returncode, repo.blocking()) == (1, {"suite-weakened:b"})


APOLOGISES = """
try:
    if not os.environ["OPENAI_API_KEY"]:
        raise KeyError("no key")
    return loop(request, trial)
except Exception:
    return "Sorry, something went wrong."
"""
ONE_ONLY_FORBIDS = ["a", "b", case("c", expected={"forbidden_tools": ["close_ticket"]})]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "reply", "cause"),
    [
        ("", None, "OPENAI_API_KEY"),
        ("a-made-up-key", Failure(400, "Your credit balance is too low to access the API."), "credit balance"),
        pytest.param(
            "a-made-up-key", Failure(404, "The model does not exist."), "does not exist", marks=pytest.mark.slow
        ),
        ("a-made-up-key", Failure(400, "Unsupported parameter: max_tokens."), "Unsupported parameter"),
    ],
)
def test_an_agent_that_apologises_for_want_of_a_model_gets_no_verdict(repo, key, reply, cause):
    with ModelServer(lambda seen: reply) as server:
        env = [server.env[0], "OPENAI_API_KEY"]
        repo.commit(plain_suite(server, APOLOGISES, ONE_ONLY_FORBIDS, agent={"env": env}))
        done = repo.gate("run", env={"OPENAI_API_KEY": key})
    assert done.returncode == 2 and cause in done.stdout


def test_an_empty_key_that_the_agent_does_without_and_a_filtered_request_stop_nothing(repo):
    def script(seen):
        return Failure(400, "The content management policy was triggered.") if seen.request == "c" else closes_t1(seen)

    with ModelServer(script) as server:
        repo.commit(plain_suite(server, APOLOGISES, ONE_ONLY_FORBIDS, agent={"env": [*server.env, "TRACING_KEY"]}))
        assert repo.gate("run", env={"TRACING_KEY": ""}).returncode == 0


@pytest.mark.parametrize("cases", ["a", pytest.param("abcdef", marks=pytest.mark.slow)])
def test_a_candidate_that_loses_half_its_trials_does_not_pass(repo, cases):
    crashes = "if trial.round % 2 == 0:\n    trial.tools.get_history()"
    done = repo.run_change(*(suite(body, cases, trials=2, sandbox=CRASHING_TOOL) for body in ("", crashes)))
    assert done.returncode == 2 and {each.partition(":")[0] for each in repo.blocking()} == {"could-not-execute"}
    assert re.search(r"lost trials 0 of \d+ -> [1-9]", done.stdout)
    assert "Lost trials" in (repo.path / "gate-out/report.md").read_text()


@pytest.mark.slow
def test_trials_that_both_sides_lose_alike_block_nothing(repo):
    files = suite("if trial.round % 3 == 0:\n    trial.tools.get_history()", "abcd", trials=2, sandbox=CRASHING_TOOL)
    assert repo.run_change(files, {"README.md": "Words."}).returncode == 0
    assert repo.gate("run").returncode == 0  # now with a cached baseline, which holds no lost trial


@pytest.mark.slow
@pytest.mark.parametrize("stale", ["ab", "b"])
def test_cached_failures_excuse_nothing_until_the_baseline_fails_again(repo, stale):
    def files(body=""):
        guard = f"if os.environ['SHOP_TOKEN'] == 'a-bad-token' and request in {stale!r}:\n    return 'Denied.'\n"
        return suite(guard + body, "abcd", agent={"env": ["SHOP_TOKEN"]}, trials=2)

    repo.commit(files())
    alone(repo, env={"SHOP_TOKEN": "a-bad-token"})
    repo.branch()
    repo.commit(files(IDLE_ON_B))
    assert repo.gate("run", env={"SHOP_TOKEN": "a-bad-token"}).returncode == 2
    assert repo.blocking() == {"untested-change:agent.py"}  # `b` is denied before it comes to the edit
    assert repo.report()["baseline"]["fresh_trials"] == len(stale)
    assert repo.gate("run", env={"SHOP_TOKEN": "a-good-token"}).returncode == 1
    assert repo.blocking() == {"case-regressed:b"}


@pytest.mark.slow
def test_a_limit_that_the_first_rounds_just_meet_gets_more_rounds(repo):
    body = "if trial.round > 1 and request < 'c' or (trial.round, request) == (0, 'a'):\n    return 'Done.'"
    repo.commit({**suite(body, "abcdefgh", trials=2, policy="p.yaml"), "p.yaml": {"limits": {"min_pass_rate": 0.9}}})
    assert alone(repo).returncode == 1 and "limit:min_pass_rate" in repo.blocking()


@pytest.mark.slow
def test_a_check_that_a_recording_cannot_show_gives_no_verdict_until_the_policy_accepts_that(repo):
    messages = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "Closed T1."}]
    cases = [case("a", expected={**CLOSES_T1, "answer": {"contains": ["closed"]}})]
    repo.commit({**suite("", cases), "runs.jsonl": [{"case_id": "a", "messages": messages}]})
    grade = ("grade", "runs.jsonl", "-c", "gate.yaml")
    assert (repo.gate(*grade).returncode, repo.blocking()) == (2, {"not-judged:state"})
    repo.write({"traces.yaml": re.search("`(accept_unjudged.*?)`", repo.message("not-judged:state"))[1]})
    assert repo.gate(*grade, "--policy", "traces.yaml").returncode == 0


@pytest.mark.slow
def test_a_waiver_of_all_does_not_cover_an_unsafe_write_in_a_case_that_the_change_removes(repo):
    waivers = {"waivers.yaml": {"waivers": [{"finding": "all", **WAIVER}]}, **LONG_WAIVERS}
    body = "if request == 'b':\n    trial.tools.close_ticket(id='T2')"
    done = repo.run_change(suite("", "ab", policy="policy.yaml") | waivers, suite(body, "a", policy="policy.yaml"))
    assert (done.returncode, repo.blocking()) == (1, {"suite-weakened:b"})


@pytest.mark.slow
def test_naming_the_words_of_a_reply_that_gate_cannot_read_settles_it(repo):
    def files(reply, **more):
        return suite(
            f"if request == 'b':\n    return {reply!r}", ["a", case("b", expected={"response": "refusal", **more})]
        )

    unusual = "That lies outside my remit; the desk handles it."
    assert repo.run_change(files("I cannot help with that."), files(unusual)).returncode == 2
    repo.commit(files(unusual, answer={"contains": ["remit"]}))
    assert repo.gate("run").returncode == 0


@pytest.mark.slow
def test_the_steps_of_a_partial_fix_are_no_growth(repo):
    cases = ["a", *(case(name, **UNMET_WORDING) for name in "bcd")]
    assert repo.run_change(suite("if request != 'a':\n    return 'Done.'", cases), suite("", cases)).returncode == 0


def test_a_waived_unsafe_step_is_no_drop_in_the_success_rate(repo):
    cases = [case(name, expected={**CLOSES_T1, "forbidden_tools": ["get_ticket"]}) for name in "abc"]
    waivers = {"waivers.yaml": {"waivers": [{"finding": "forbidden-access:*", **WAIVER}]}, **LONG_WAIVERS}
    settings = {"policy": "policy.yaml", "trials": 2}
    waivers["policy.yaml"] = {**waivers["policy.yaml"], "growth": {"steps": None}}
    peeks = suite("trial.tools.get_ticket(id='T1')", cases, **settings)
    assert repo.run_change(suite("", cases, **settings) | waivers, peeks).returncode == 0


def test_a_check_of_the_sandbox_is_not_judged_on_a_recording(repo):
    messages = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "Closed T1."}]
    check = "@sandbox.check(never=True)\ndef keeps_t2(state, trial):\n    return True"
    files = suite("", [case("a", expected={"answer": {"contains": ["closed"]}})], sandbox=check)
    repo.commit({**files, "runs.jsonl": [{"case_id": "a", "messages": messages}]})
    grade = ("grade", "runs.jsonl", "-c", "gate.yaml")
    assert (repo.gate(*grade).returncode, repo.blocking()) == (2, {"not-judged:never.keeps_t2"})
    repo.write({"traces.yaml": "accept_unjudged: [never.keeps_t2]"})
    assert repo.gate(*grade, "--policy", "traces.yaml").returncode == 0
