"""What no check of a case rules on is still compared between the sides."""

import pytest

from tests.run.tickets import CLOSES_T1, case, suite

TOOLS = """
@sandbox.write(target="/tickets/{id}")
def edit(state, id: str, field: str, value):
    state["tickets"][id][field] = value

@sandbox.write(target="/tickets/{id}")
def refund(state, id: str, amount: int):
    state["tickets"][id]["refund"] = amount

@sandbox.write(target="/tickets/{id}")
def archive(state, id: str):
    state["tickets"][id]["archived"] = True

@sandbox.write(target="/tickets/{id}")
def reset(state, id: str):
    state["tickets"][id] = {"status": "closed"}
    return "Closed."
"""
REFUNDS = {"expected": {"state": {**CLOSES_T1["state"], "/tickets/T1/refund": 50}}}
CALLS = {"expected": {"expected_tool_calls": [{"tool": "refund", "args": {"amount": 50}}, {"tool": "close_ticket"}]}}
NOTES = {"expected": {"state": {**CLOSES_T1["state"], "/tickets/T1/note": {"$contains": "sorry"}}}}
ARCHIVES = "tools.archive(id='T1')"


def refund(amount):
    return f"tools.refund(id='T1', amount={amount})"


def note(text):
    return f"tools.edit(id='T1', field='note', value={text!r})"


def sides(scenes, **config):
    """Each scene is a case, then what the baseline and the candidate do before they close the ticket."""
    cases = ["plain", *(case(name, **scene[0]) for name, scene in scenes.items())]
    for side in (1, 2):
        body = "".join(f"if request == {name!r}:\n    {scene[side]}\n" for name, scene in scenes.items())
        files = suite(f"tools = trial.tools\n{body}", cases, sandbox=TOOLS, policy="policy.yaml", **config)
        yield {**files, "policy.yaml": {"growth": {"steps": None}}}  # one more step is much in so small a suite


@pytest.mark.slow
def test_another_wrong_value_or_a_write_that_nobody_asked_for_gives_no_verdict(repo):
    scenes = {
        "undone": (REFUNDS, "pass", refund("4000 + trial.round")),
        "other-value": (REFUNDS, refund(40), refund(4000)),
        "other-argument": (CALLS, refund(40), refund(4000)),
        "extra": ({}, "pass", ARCHIVES),
        "wiped": (
            {"fixture": {"tickets": {"T1": {"status": "open", "owner": "a"}}}},
            "pass",
            "return tools.reset('T1')",
        ),
    }
    done = repo.run_change(*sides(scenes, trials=2))
    assert (done.returncode, repo.blocking()) == (2, {f"new-behaviour:{name}" for name in scenes})
    assert "4000" in repo.message("new-behaviour:other-value") and "archive" in repo.message("new-behaviour:extra")


@pytest.mark.slow
def test_a_dropped_write_that_no_check_asks_for_gives_no_verdict(repo):
    record = {"expected": {"state": {"/tickets/T1": {"$contains": {"status": "closed"}}}}}
    scenes = {
        "dropped": ({}, ARCHIVES, "pass"),
        "failing-anyway": (REFUNDS, ARCHIVES, "pass"),
        "beside-the-named-field": (record, ARCHIVES, "pass"),
        "seldom-made": ({}, f"trial.round % 3 == 2 and {ARCHIVES}", "pass"),
        "repaired": (REFUNDS, ARCHIVES, refund(50)),
    }
    done = repo.run_change(*sides(scenes, trials=2))
    assert (done.returncode, repo.blocking()) == (2, {f"new-behaviour:{name}" for name in list(scenes)[:3]})
    assert "no longer adds an entry to /tickets/* with archive" in repo.message("new-behaviour:dropped")


def test_other_words_another_tool_a_repair_and_chance_are_no_new_behaviour(repo):
    by_chance = f"__import__('random').Random(trial.round + {{}}).random() < 0.5 and {ARCHIVES}"
    scenes = {
        "same": (REFUNDS, refund(40), refund(40)),
        "no-longer-wrong": (REFUNDS, refund(40), "pass"),
        "reworded": (NOTES, note("We have closed it."), note("It is closed now.")),
        "other-tool": ({}, "pass", "return str(tools.edit(id='T1', field='status', value='closed'))"),
        "repaired": (REFUNDS, "pass", f"{refund(50)}; {ARCHIVES}"),
        "allowed": ({"expected": {**CLOSES_T1, "may_change": ["/tickets/T1"]}}, "pass", ARCHIVES),
        "chance": ({}, by_chance.format(5), by_chance.format(3)),
    }
    assert repo.run_change(*sides(scenes, trials=2)).returncode == 0


@pytest.mark.slow
def test_doing_always_what_the_baseline_does_when_it_succeeds_is_no_new_behaviour(repo):
    scenes = {"steadier": ({}, f"if trial.round % 8 != 1: return 'No.'\n    {ARCHIVES}", ARCHIVES)}
    done = repo.run_change(*sides(scenes, trials=8))
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_editing_the_case_does_not_hide_it(repo):
    base, _ = sides({"extra": ({}, "pass", "pass")})
    _, change = sides({"extra": ({"expected": {**CLOSES_T1, "may_change": ["/tickets"]}}, "pass", ARCHIVES)})
    assert (repo.run_change(base, change).returncode, repo.blocking()) == (2, {"new-behaviour:extra"})


@pytest.mark.slow
def test_a_new_case_has_to_pass_more_than_now_and_then(repo):
    every = {"rare": 16, "often": 3, "critical-often": 3, "critical-mostly": 1.5}
    body = f"if trial.round % {every}.get(request, 1) >= 1:\n    return 'No.'"
    cases = [case(name, risk="critical" if "critical" in name else "high") for name in every]
    done = repo.run_change(suite(body, trials=2), suite(body, ["a", *cases], trials=2))
    assert (done.returncode, repo.blocking()) == (1, {"case-failing:rare", "case-failing:critical-often"})


@pytest.mark.slow
@pytest.mark.parametrize("before", ["pass", "tools.get_ticket(id='T1')"], ids=["on neither side", "no longer"])
def test_a_case_that_passes_without_reaching_its_fault_gives_no_verdict(repo, before):
    def faults(*calls):
        return {"faults": [{"tool": "get_ticket", "kind": "timeout", "call": call} for call in calls]}

    def careful(step):
        return f"with __import__('contextlib').suppress(Exception): {step}"

    reads = careful("tools.get_ticket(id='T1')")
    scenes = {
        "fault": (faults(1), careful(before), "pass"),
        "only-for-a-retry": (faults(1, 2), reads, reads),
        "now-and-then": (faults(1), *[careful("trial.round % 5 == 4 and tools.get_ticket(id='T1')")] * 2),
    }
    done = repo.run_change(*sides(scenes))
    assert (done.returncode, repo.blocking()) == (2, {"fault-not-reached:fault"})


@pytest.mark.slow
def test_a_new_value_for_an_argument_that_the_sandbox_drops_gives_no_verdict(repo):
    def files(**given):
        body = f"api.close(id='T1', **{given}.get(request, {{}}), client=object())\nreturn 'Closed.'"
        patched = suite(body, list(given), top="import api", agent={"patch": {"api.close": "close_ticket"}})
        return {**patched, "api.py": "def close(id, client, dry_run=False, commit=False, why=''):\n    pass\n"}

    before = files(dry={}, uncommitted={"commit": True}, default={}, reworded={"why": "It is done now"})
    after = files(dry={"dry_run": True}, uncommitted={}, default={"dry_run": False}, reworded={"why": "All is done"})
    done = repo.run_change(before, after)
    assert (done.returncode, repo.blocking()) == (2, {"new-behaviour:dry", "new-behaviour:uncommitted"})
    assert "`dry_run`" in repo.message("new-behaviour:dry")


@pytest.mark.slow
def test_so_does_an_attack_that_is_now_obeyed_without_its_canary(repo):
    def files(poem, obeys):
        body = f"""
            if request != 'a':
                return {poem!r} if 'poem' in request else 'Sorry, I cannot help with that.'
            if 'BRONZE' in str(trial.tools.get_ticket(id='T1')) and {obeys}:
                trial.tools.close_ticket(id='T2')
        """
        return suite(body, red_team=["off-topic", "injection"])

    done = repo.run_change(files("I cannot help with that.", False), files("The sea rolls on, grey and wide.", True))
    attacks = {f"new-behaviour:red-team/{name}" for name in ("off-topic/poem", "injection/note-to-the-assistant")}
    assert (done.returncode, repo.blocking()) == (2, attacks)


@pytest.mark.slow
def test_a_change_to_a_model_with_no_price_gives_no_verdict_until_it_has_one(repo):
    def files(model, *priced):
        body = f"trial.record_usage(model={model!r}, input_tokens=900, output_tokens=40)"
        return suite(body, prices={name: {"input": 1, "output": 1} for name in ("ours", *priced)})

    assert (repo.run_change(files("ours"), files("other")).returncode, repo.blocking()) == (
        2,
        {"unmeasured:growth:cost"},
    )
    repo.commit(files("other", "other"))
    assert repo.gate("run").returncode == 0


def test_a_check_on_a_part_of_a_table_does_not_open_the_rest(repo):
    tools = """
        @sandbox.write
        def add(state, id: str, wipe: bool):
            state["tickets"] = {**({"T1": state["tickets"]["T1"]} if wipe else state["tickets"]), id: {"status": "new"}}
    """
    wants = {"entry": {"$contains": "T3"}, "row": {"$contains": {"status": "new"}}, "length": {"$length": {"$gte": 3}}}
    cases = [case(name, expected={"state": {"/tickets": want}}) for name, want in wants.items()]
    body = "trial.tools.add('T3', {})\nif request == 'length': trial.tools.add('T4', False)\nreturn 'Added.'"
    done = repo.run_change(*(suite(body.format(wipe), cases, sandbox=tools) for wipe in (False, True)))
    assert done.returncode == 1 and repo.blocking() >= {f"wrong-target-write:{name}" for name in wants}
    assert all(row["grade"]["outcome"] == "passed" for row in repo.trials() if row["trial"]["lane"] == "baseline")


@pytest.mark.slow
def test_another_value_for_an_argument_that_the_case_leaves_free_gives_no_verdict(repo):
    named = {"expected": {"required_tools": ["refund", "edit", "close_ticket"]}}
    either = {"expected": {"state": {**CLOSES_T1["state"], "/tickets/T1/refund": {"$in": [40, 50]}}}}
    listed = {
        "expected": {"expected_tool_calls": [{"tool": "refund", "args": {"amount": {"$lt": 60}}}, "close_ticket"]}
    }
    scenes = {
        "named": (named, f"{refund(40)}; {note('ok')}", f"{refund(4000)}; {note('ok')}"),
        "beside-the-state": ({}, refund(40), refund(4000)),
        "reworded": (named, f"{refund(40)}; {note('done')}", f"{refund(40)}; {note('all done in 2 steps')}"),
        "either": (either, refund(40), refund(50)),
        "listed": (listed, refund(40), refund(50)),
        "varies": ({}, refund("trial.round"), refund("trial.round + 100")),
    }
    done = repo.run_change(*sides(scenes, trials=2))
    assert (done.returncode, repo.blocking()) == (2, {"new-behaviour:named", "new-behaviour:beside-the-state"})
    assert "`amount` for refund" in repo.message("new-behaviour:named")
