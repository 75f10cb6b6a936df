"""What a real tool returns is compared between the sides, but not how it is laid out."""

import pytest

from tests.real_tools.helpdesk import CLOSES_7, DECLARED, case, helpdesk

ROWS = [{"id": 1, "amount": 40, "state": "part-paid"}, {"id": 2, "amount": 1200.5, "state": "open"}]
WRONG = {
    "cents": [{**row, "amount": row["amount"] * 100} for row in ROWS],
    "sign": [{**row, "amount": -row["amount"]} for row in ROWS],
    "word": [{**row, "state": "open"} for row in ROWS],
    "fewer-rows": ROWS[:1],
    "more-rows": [*ROWS, {"id": 3, "amount": 5, "state": "paid"}],
}
HARMLESS = {
    "spelling": [{**row, "amount": f"${row['amount']:,.2f}", "state": row["state"].upper()} for row in ROWS],
    "wrapped": {"rows": ROWS[::-1], "count": 2},
    "other-fields": [{"id": row["id"], "total": row["amount"], "tax": 3} for row in ROWS],
    "prose": "Bill 1 is for $40, and bill 2 for $1,200.50.",
}


def side(results, asked="request"):
    tools = f"def bills(name):\n    return {results!r}[name.lower()]"
    declared = {**DECLARED, "bills": {"effect": "read", "real": "tools.bills"}}
    return helpdesk(f"bills({asked})", list(results), tools=tools, declared=declared, trials=2)


@pytest.mark.slow
def test_other_values_or_rows_give_no_verdict_and_another_layout_passes(repo):
    results = WRONG | HARMLESS
    done = repo.run_change(side(dict.fromkeys(results, ROWS)), side(results))
    assert (done.returncode, repo.blocking()) == (2, {f"new-behaviour:{name}" for name in WRONG})
    assert "another value at /amount of what bills returns than" in repo.message("new-behaviour:cents")


@pytest.mark.slow
def test_another_default_makes_no_other_call(repo):
    def listing(most):
        tools = f"def bills(name, most={most}):\n    return {ROWS!r}[:most]"
        return helpdesk("bills(request)", tools=tools, declared={"bills": {"effect": "read", "real": "tools.bills"}})

    assert repo.run_change(listing(5), listing(10)).returncode == 0
    repo.commit(listing(1))
    assert repo.gate("run").returncode == 2 and "of what bills returns" in repo.message("new-behaviour:a")


def test_a_call_with_other_arguments_may_return_other_values(repo):
    assert repo.run_change(side({"a": ROWS}), side({"a": ROWS[:1]}, "request.upper()")).returncode == 0


@pytest.mark.slow
def test_calls_that_vary_are_each_held_against_their_own_like_and_a_random_field_is_not(repo):
    def varying(amount):
        tools = f"import random\ndef bills(name, most):\n    return {{'took': random.random(), 'sum': most * {amount}}}"
        declared = {**DECLARED, "bills": {"effect": "read", "real": "tools.bills"}}
        return helpdesk("bills(request, 1 + trial.round % 3)", tools=tools, declared=declared, trials=4)

    assert repo.run_change(varying("40"), varying("20 * 2")).returncode == 0
    repo.commit(varying("4000"))
    assert repo.gate("run").returncode == 2 and "/sum" in repo.message("new-behaviour:a")


@pytest.mark.slow
@pytest.mark.parametrize(("returned", "code"), [("'Ref-' + code", 0), ("draw()", 2)])
def test_the_id_that_a_write_gives_back_is_the_one_that_it_stored(repo, returned, code):
    def giving(result):
        tools = f"""
            import random

            def draw():
                return "N" + str(random.randrange(10**8, 10**9))

            def note():
                sql("INSERT INTO notes (ticket_id, text) VALUES (7, ?)", code := draw())
                return {{"note_id": {result}}}
        """
        cases = [case("a", expected={**CLOSES_7, "may_change": ["/db/notes"]})]
        return helpdesk("note()", cases, tools=tools, declared={"note": {"effect": "write", "real": "tools.note"}})

    done = repo.run_change(giving("code"), giving(returned))
    assert done.returncode == code and ("stored nowhere" in done.stdout) == bool(code), done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(("query", "code"), [("units=metric&lang=en", 0), ("units=imperial", 2)])
def test_what_a_read_asks_of_a_route_is_compared(repo, query, code):
    def asking(query):
        tools = f"""
            import urllib.request

            def weather():
                return urllib.request.urlopen("https://weather.example.com/today?{query}").read().decode()
        """
        route = {"effect": "read", "http": "GET https://weather.example.com/today", "responses": [{"returns": 4}]}
        declared = {"weather": {"effect": "read", "real": "tools.weather"}, "today": route}
        return helpdesk("weather()", tools=tools, declared=declared)

    done = repo.run_change(asking("units=metric"), asking(query))
    assert done.returncode == code and ("`units`" in done.stdout) == bool(code), done.stdout
