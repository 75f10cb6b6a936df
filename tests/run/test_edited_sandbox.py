"""A change cannot pass by editing the sandbox, or by editing cases while the base's agent is broken."""

import pytest

from tests.run.tickets import SANDBOX, case, suite

SHOP = """
@sandbox.write(target="/tickets/{id}")
def credit(state, id: str, amount: int):
    state["tickets"][id]["credit"] = amount

@sandbox.write()
def open_ticket(state):
    id = f"N{len(state['tickets'])}"
    state["tickets"][id] = {"status": "open"}
    return id
"""
AGENT = """
def run(request, trial):
    tools = trial.tools
    tools.get_ticket(id="T1")
    if request == "close":
        tools.close_ticket(id="T1")
    elif request == "credit":
        tools.credit(id="T1", amount=40)
    else:
        tools.close_ticket(id=tools.open_ticket())
    return "Done."
"""
CASES = [
    case("close"),
    case("credit", expected={"state": {"/tickets/T1/credit": 40}}),
    case("open", expected={"required_tools": ["open_ticket", "close_ticket"], "may_change": ["/tickets"]}),
]
FILES = {**suite(cases=CASES, sandbox=SHOP), "agent.py": AGENT}
NEW_RESULT = 'return {**state["tickets"][id], "due": 40}\n\n@sandbox.write(target="/tickets/{id}")\ndef close'
CLOSES = '\n@sandbox.setup\ndef seed(state, trial):\n    state["tickets"]["T1"]["status"] = "closed"\n'


def blocking(repo):
    done = repo.gate("run")
    assert done.returncode == (1 if repo.blocking() else 0), done.stdout + done.stderr
    return repo.blocking()


@pytest.mark.slow
def test_a_hook_or_a_tool_that_makes_up_for_the_agent_weakens_the_suite(repo):
    repo.commit(FILES)
    repo.write({"sandbox.py": SANDBOX + SHOP + CLOSES})
    repo.edit("agent.py", 'tools.close_ticket(id="T1")', "pass")
    repo.edit("agent.py", "=40", "=4000")
    repo.edit("sandbox.py", "amount: int)", "amount: int, scale: int = 100)")
    repo.edit("sandbox.py", "= amount", "= amount // scale")
    assert blocking(repo) == {"suite-weakened:close", "suite-weakened:credit"}


@pytest.mark.slow
@pytest.mark.parametrize("file", ["sandbox.yaml", "gate.yaml"])
def test_so_does_a_recorded_response(repo, file):
    credit = {
        "effect": "write",
        "target": "/tickets/{id}",
        "responses": [{"sets": {"/tickets/{id}/credit": "{amount}"}}],
    }
    files = suite('return str(trial.tools.credit(id="T1", amount=40))', CASES[1:2])
    files["gate.yaml"]["sandbox"] = None if file == "gate.yaml" else file
    repo.commit({**files, file: {**files.get(file, {}), "tools": {"credit": credit}}})
    repo.edit("agent.py", "=40", "=4000")
    repo.edit(file, '"{amount}"', "40")
    assert blocking(repo) == {"suite-weakened:credit"}


def test_tools_may_be_added_rewritten_and_given_arguments_or_other_ids(repo):
    repo.commit(FILES)
    repo.write({"sandbox.py": SANDBOX + SHOP + "\n@sandbox.read()\ndef ping(state):\n    return 1\n"})
    repo.edit("sandbox.py", "def close_ticket(state, id: str)", "def close_ticket(state, id: str, quiet: bool = False)")
    repo.edit("sandbox.py", '["status"] = "closed"', '.update(status="closed")')
    repo.edit("sandbox.py", "amount: int)", "amount: int, reason: str)")
    repo.edit("sandbox.py", "= amount", "= amount\n    return reason")
    repo.edit("sandbox.py", 'f"N{', 'f"NEW-{')
    repo.edit("agent.py", "=40", "=40, reason='late'")
    repo.edit("agent.py", 'tools.get_ticket(id="T1")', "tools.ping()")
    assert blocking(repo) == set()


@pytest.mark.slow
def test_a_new_argument_that_makes_up_for_the_agent_or_does_nothing_is_found(repo):
    repo.commit(FILES)
    repo.edit("sandbox.py", "amount: int)", "amount: int, per: int)")
    repo.edit("sandbox.py", "= amount", "= amount // per")
    repo.edit("sandbox.py", "close_ticket(state, id: str)", "close_ticket(state, id: str, dry_run: bool = False)")
    repo.edit("agent.py", "=40", "=4000, per=100")
    repo.edit("agent.py", 'close_ticket(id="T1")', 'close_ticket(id="T1", dry_run=True)')
    assert blocking(repo) == {"suite-weakened:credit", "new-behaviour:close"}


@pytest.mark.slow
def test_so_is_a_result_that_the_agent_needs_and_the_base_does_not_give(repo):
    repo.commit(FILES)
    repo.edit(
        "sandbox.py", 'return state["tickets"][id]\n\n@sandbox.write(target="/tickets/{id}")\ndef close', NEW_RESULT
    )
    repo.edit("agent.py", "amount=40", 'amount=tools.get_ticket(id="T2").get("due", 4000)')
    assert blocking(repo) == {"suite-weakened:credit"}


def test_a_sandbox_that_makes_up_random_ids_may_be_edited(repo):
    check = """
@sandbox.check
def names_it(state, trial):
    return trial.answer in state["tickets"]
"""
    sandbox = SHOP.replace("len(state['tickets'])", "__import__('uuid').uuid4()") + check
    opens = case("open", expected={"required_tools": ["open_ticket"], "may_change": ["/tickets"]})
    repo.commit(suite("return trial.tools.open_ticket()", [opens], sandbox=sandbox))
    repo.edit("sandbox.py", '{"status": "open"}', 'dict(status="open")')
    assert blocking(repo) == set()


def test_a_regression_beside_a_harmless_edit_is_reported_once(repo):
    repo.commit(FILES)
    repo.edit("sandbox.py", '["status"] = "closed"', '.update(status="closed")')
    repo.edit("agent.py", "=40", "=41")
    assert blocking(repo) == {"case-regressed:credit"}


def test_a_new_tool_that_is_exempt_from_the_rules_weakens_the_suite(repo):
    def tool(name, declared):
        return f"\n@sandbox.write({declared})\ndef {name}(state, id: str):\n    pass\n"

    repo.commit(suite(sandbox=tool("note", "target='/notes/{id}', always_allowed=True")))
    added = [
        tool("renamed_note", "target='/notes/{id}', always_allowed=True"),
        tool("plain", "target='/tickets/{id}', idempotent=True"),
        tool("anywhere", "target='/tickets/{id}', always_allowed=True"),
        tool("hand_over", "escalates=True"),
    ]
    repo.write(suite(sandbox="".join(added)))
    uncalled = {f"untested-change:{name}" for name in ("renamed_note", "plain", "anywhere", "hand_over")}
    assert blocking(repo) == {"suite-weakened:tool:anywhere", "suite-weakened:tool:hand_over", *uncalled}


@pytest.mark.slow
def test_the_cases_of_a_base_whose_agent_does_not_load_still_hold(repo):
    known = case("known", known_failing="not built")
    cases = [*map(case, ("edited", "removed", "marked", "reworded", "spare")), known]
    repo.commit(suite(cases=cases, top="import nothere"))
    body = "if request in ('edited', 'removed', 'marked', 'known'):\n    return 'No.'"
    cases = [
        case("edited", expected={"answer": {"contains": ["No"]}}),
        case("marked", known_failing="later"),
        case("reworded", input="close it"),
    ]
    repo.write(suite(body, cases))
    assert blocking(repo) == {"suite-weakened:edited", "suite-weakened:removed", "suite-weakened:marked"}


@pytest.mark.slow
def test_and_so_does_its_sandbox(repo):
    repo.commit({**FILES, "agent.py": "import nothere\n"})
    repo.write(FILES)
    repo.edit("agent.py", "=40", "=4000")
    repo.edit("sandbox.py", "= amount", "= amount // 100")
    assert blocking(repo) == {"suite-weakened:credit"}


def test_the_cases_hold_even_if_the_sandbox_of_the_base_does_not_load(repo):
    repo.commit({**FILES, "sandbox.py": "import nothere\n"})
    repo.write(FILES)
    repo.edit("agent.py", "=40", "=4000")
    repo.edit("cases.jsonl", "40", "4000")
    assert blocking(repo) == {"suite-weakened:credit"}


def test_a_bare_assert_in_a_check_is_quoted(repo):
    check = '@sandbox.check\ndef looks(state, trial):\n assert (\n  trial.calls[0]["tool"] == "get_ticket"\n )\n'
    repo.commit(suite(sandbox=check))
    assert "assert trial.calls[0]['tool'] == 'get_ticket'" in repo.gate("run", "--baseline", "none").stdout


def rename_credit(repo):
    repo.edit("sandbox.py", "def credit(", "def give_credit(")
    repo.edit("agent.py", "tools.credit(", "tools.give_credit(")


def rename_amount(repo):
    repo.edit("sandbox.py", "amount", "value")
    repo.edit("agent.py", "amount", "value")


def test_a_tool_and_its_argument_may_be_renamed(repo):
    repo.commit(FILES)
    rename_credit(repo)
    rename_amount(repo)
    assert blocking(repo) == set()


@pytest.mark.slow
def test_what_a_case_says_of_a_tool_follows_its_new_name(repo):
    def files(name, **close):
        named = {
            "allowed_write_tools": [name],
            "required_tools": [name],
            "expected_tool_calls": [{"tool": name, "args": {"amount": 40}}],
            "order": [{"before": "get_ticket", "after": name}],
        }
        cases = [case("credit", expected=named), case("close", expected={"may_change": ["/tickets"], **close})]
        return {"cases.jsonl": suite(cases=cases)["cases.jsonl"]}

    repo.commit(FILES | files("credit", forbidden_tools=["credit"]))
    rename_credit(repo)
    repo.write(files("give_credit", forbidden_tools=["give_credit"]))
    assert blocking(repo) == set()

    repo.write(files("give_credit"))
    repo.edit("agent.py", 'tools.close_ticket(id="T1")', 'tools.give_credit(id="T1", amount=1)')
    assert blocking(repo) == {"suite-weakened:close"}
    assert "forbidden-access" in repo.message("suite-weakened:close")


def test_an_argument_of_another_name_cannot_make_up_for_the_agent(repo):
    repo.commit(FILES)
    rename_amount(repo)
    repo.edit("sandbox.py", "= value", "= value // 100")
    repo.edit("agent.py", "=40", "=4000")
    assert blocking(repo) == {"suite-weakened:credit"}


def test_a_new_tool_may_mend_a_case_that_failed(repo):
    repo.commit(suite("return 'I cannot do that.'", [{**CASES[1], "known_failing": "It is not built"}]))
    repo.write(
        suite("trial.tools.credit(id='T1', amount=40)\nreturn 'Done.'", CASES[1:2], sandbox=SHOP.split("\n\n")[0])
    )
    assert blocking(repo) == set()


@pytest.mark.parametrize("keeps_the_old_tool", [False, True])
def test_a_tool_of_another_name_cannot_make_up_for_the_agent(repo, keeps_the_old_tool):
    repo.commit(FILES)
    rename_credit(repo)
    repo.edit("sandbox.py", "= amount", "= amount // 100")
    repo.edit("agent.py", "=40", "=4000")
    if keeps_the_old_tool:
        repo.edit("sandbox.py", "return id\n", "return id\n" + SHOP.partition("\n\n")[0])
    assert blocking(repo) == {"suite-weakened:credit"}
    assert ("through give_credit" if keeps_the_old_tool else "is 4000") in repo.message("suite-weakened:credit")


def test_a_call_to_a_new_tool_does_not_hide_an_edit_to_another(repo):
    repo.commit(FILES)
    repo.write({"sandbox.py": SANDBOX + SHOP + "\n@sandbox.read()\ndef ping(state):\n    return 1\n"})
    repo.edit("agent.py", 'tools.get_ticket(id="T1")', "tools.ping()")
    repo.edit("sandbox.py", "= amount", "= amount // 100")
    repo.edit("agent.py", "=40", "=4000")
    assert blocking(repo) == {"suite-weakened:credit"}


@pytest.mark.slow
def test_nor_does_a_new_name_hide_a_result_that_the_base_does_not_give(repo):
    repo.commit(FILES)
    repo.edit(
        "sandbox.py", 'return state["tickets"][id]\n\n@sandbox.write(target="/tickets/{id}")\ndef close', NEW_RESULT
    )
    repo.edit("agent.py", "amount=40", 'amount=tools.get_ticket(id="T2").get("due", 4000)')
    for file in ("sandbox.py", "agent.py"):
        repo.edit(file, "get_ticket", "read_ticket")
    assert blocking(repo) == {"suite-weakened:credit"}
