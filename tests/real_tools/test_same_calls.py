"""What the code makes of a call that the model asks for only now and then, and that no check looks at."""

import json
from itertools import count

import pytest

from tests.metering.scenes import PLAIN_AGENT
from tests.model_server import Call, ModelServer
from tests.real_tools.helpdesk import CLOSES_7, case, helpdesk

TOOLS = """
import random

TURNS = 5

def search(word):
    return [{"id": id, "status": status} for id, status in sql("SELECT id, status FROM tickets")]

def note(id, text):
    sql("INSERT INTO notes (ticket_id, text) VALUES (?, ?)", id, text)
    return "noted"

def escalate(id):
    raise ValueError("nobody is on call")

def perform(name, args):
    try:
        return json.dumps(globals()[name](**args))
    except ValueError as error:
        return f"Error: {error}"
"""
LOOP = """
    close_ticket(7)
    messages = [{"role": "user", "content": request}]
    for _ in range(TURNS):
        messages.append(message := ask(messages)["choices"][0]["message"])
        for call in message.get("tool_calls") or ():
            result = perform(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        if not message.get("tool_calls"):
            return message["content"]
    return "Sorry, something went wrong."
"""
DECLARED = {
    name: {"effect": effect, "real": f"tools.{name}"}
    for name, effect in (("search", "read"), ("note", "write"), ("escalate", "read"))
}
SEARCH, NOTE = Call("search", {"word": "printer"}), Call("note", {"id": 7, "text": "It's the paper tray <again>"})
CASE = case("a", expected={**CLOSES_7, "may_change": ["/db/notes"]})
ESCALATE = Call("escalate", {"id": 7})
ROW, SWALLOW = '{"id": id, "status": status}', 'return f"Error: {error}"'


def run_change(repo, call, old, new, *, every=3, before=("", ""), history=False):
    """The model makes the call in one conversation of `every`. Gives gate's result and the number of paid calls."""
    conversations = count()

    def script(seen):
        return call if not seen.results and next(conversations) % every == 0 else "Done."

    with ModelServer(script) as server:

        def side(tools):
            more = {"declared": DECLARED, "agent": {"env": server.env}, "trials": 3}
            return helpdesk(LOOP, [CASE], tools=PLAIN_AGENT + tools, **more)

        tools = TOOLS.replace(*before)
        assert old in tools
        repo.commit(side(tools))
        if history:
            assert repo.gate("run", "--baseline", "none").returncode == 0
            server.sent.clear()
        repo.branch()
        repo.commit(side(tools.replace(old, new)))
        return repo.gate("run"), len(server.sent)


@pytest.mark.slow
@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize(
    ("call", "old", "new", "said"),
    [
        (SEARCH, "FROM tickets", "FROM tickets LIMIT 1", "gets another value at /id of what search returns"),
        (SEARCH, "FROM tickets", "FROM tickets LIMIT 5 OFFSET 5", "gets no rows from search"),
        (NOTE, "VALUES (?, ?)", "VALUES (? + 1, ?)", "gives another value at /db/notes/*/ticket_id"),
        (NOTE, "id, text)\n", "id, None)\n", "has note neither store nor send its `text`"),
    ],
)
def test_one_round_that_differs_is_confirmed_by_free_repeats(repo, call, old, new, said, history):
    done, paid = run_change(repo, call, old, new, history=history)
    assert (done.returncode, repo.blocking()) == (2, {"new-behaviour:a"}), done.stdout
    assert said in repo.message("new-behaviour:a") and paid < 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "before", "old", "new"),
    [
        (SEARCH, ("", ""), ROW, '{"id": id, "status": status.upper(), "has_password": True, "token": None}'),
        (SEARCH, (ROW, '{"id": id, "coin": random.random() < 0.8}'), "< 0.8", "<= 0.8"),
        (SEARCH, (ROW, '{"id": id, "took": random.random()}'), "random.random()", "1 - random.random()"),
        (NOTE, ("", ""), "id, text)\n", "id, __import__('html').escape(text).upper())\n"),
        (NOTE, ("id, text)\n", "id, None)\n"), "id, None)\n", "id, text)\n"),
    ],
)
def test_another_layout_a_random_field_and_a_text_that_is_tidied_or_newly_kept_pass(repo, call, before, old, new):
    done, _ = run_change(repo, call, old, new, before=before)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_a_tool_that_only_the_models_traffic_shows_is_compared_too(repo, monkeypatch):
    monkeypatch.setitem(DECLARED, "search", {"effect": "read", "real": True})
    done, _ = run_change(repo, SEARCH, "FROM tickets", "FROM tickets LIMIT 1", history=True)
    assert done.returncode == 2 and "first bad step  2. search(" in done.stdout, done.stdout


@pytest.mark.slow
def test_a_random_field_does_not_hide_the_rows_beside_it_in_the_history(repo):
    timed = ROW, '{"id": id, "took": random.random()}'
    done, _ = run_change(repo, SEARCH, "FROM tickets", "FROM tickets LIMIT 1", before=timed, history=True)
    assert done.returncode == 2 and "another value at /id" in repo.message("new-behaviour:a"), done.stdout


@pytest.mark.slow
def test_a_stored_value_that_is_random_is_given_up_after_one_set_of_repeats(repo):
    drawn = "id, text)\n", "random.randrange(10**9), text)\n"
    done, _ = run_change(repo, NOTE, "10**9", "10**9 + 0", every=1, before=drawn, history=True)
    assert done.returncode == 0, done.stdout
    assert sum(row["trial"].get("replies_of") is not None for row in repo.trials()) == 8


@pytest.mark.slow
def test_a_result_that_changes_harmlessly_in_the_history_is_said_to_change(repo):
    done, _ = run_change(repo, SEARCH, ROW, '{"id": id, "status": status, "new": 1}', history=True)
    assert done.returncode == 0 and "A change in 1 of 1 case" in done.stdout, done.stdout


@pytest.mark.slow
def test_a_loop_that_now_gives_up_before_the_models_answer_gives_no_verdict(repo):
    done, _ = run_change(repo, SEARCH, "TURNS = 5", "TURNS = 1")
    assert done.returncode == 2 and "words that its model did not write" in repo.message("new-behaviour:a")


@pytest.mark.slow
@pytest.mark.parametrize("told", ['"ok"', '""', repr(json.dumps({"status": "success"}))])
def test_a_failure_that_the_model_is_not_told_of_gives_no_verdict(repo, told):
    done, _ = run_change(repo, ESCALATE, SWALLOW, f"return {told}", every=1)
    assert done.returncode == 2, done.stdout
    assert "does not tell the model that escalate failed" in repo.message("new-behaviour:a")


@pytest.mark.slow
@pytest.mark.parametrize("told", ['"The service is unavailable."', "search('x') and 'ok'"])
def test_a_failure_may_be_reworded_or_made_good(repo, told):
    done, _ = run_change(repo, ESCALATE, SWALLOW, f"return {told}", every=1)
    assert done.returncode != 2 and repo.blocking() <= {"growth:steps"}, done.stdout


@pytest.mark.slow
def test_a_secret_that_a_tool_newly_returns_gives_no_verdict_and_is_not_shown(repo):
    done, _ = run_change(repo, SEARCH, ROW, '{"id": id, "password_hash": "x9" + "Tr0ub4dor"}', every=1)
    assert done.returncode == 2 and "x9Tr0ub4dor" not in done.stdout, done.stdout
    assert "has search return `password_hash`" in repo.message("new-behaviour:a")
