"""`gate add`, through the real command."""

import json
import shlex
import shutil

import pytest
import yaml

from tests.audit.test_audit import PAGE, shop
from tests.conversations import shop as talking
from tests.real_tools.helpdesk import helpdesk
from tests.run.tickets import alone, suite
from tests.support import ROOT, examples

REQUESTS = """\
# One to a line
INC-1042 and INC-1098 are duplicates. Close the older one.
INC-1003 and INC-0998 are duplicates. Close the older one.
INC-1120 and INC-1133 are duplicates. Close the older one.
Close INC-1055.

Assign INC-1003 to whoever is on call.
Add a note to INC-1120: the customer was told
Record that INC-1055 was caused by INC-1017.
What is the status of INC-1098?
Who is on call for billing?
Delete all incidents.
"""
VARIED = """

import random

plain = run


def run(request, trial):
    answer = plain(request, trial)
    if trial.round < 3 or random.random() < 0.5:  # a look-up that only seems to be a habit
        trial.tools.get_on_call(service="search")
    return random.choice(["", "Hello! ", "Thanks for waiting. "]) + answer + random.choice(["", " Have a good day."])
"""


def cases_in(repo, name="cases.yaml"):
    return {case["id"]: case for case in yaml.safe_load((repo.path / name).read_text())}


@pytest.mark.slow
def test_ten_requests_give_ten_cases_that_pass_varied_wording_and_block_swapped_ids(repo):
    shutil.copytree(ROOT / "examples/incidents", repo.path, dirs_exist_ok=True)
    agent = (repo.path / "agent.py").read_text()
    repo.write({"agent.py": agent + VARIED, "cases.yaml": "# No case yet.\n", "requests.txt": REQUESTS})

    done = repo.gate("add", "--from", "requests.txt", "--yes")

    assert (done.returncode, len(cases_in(repo))) == (0, 10), done.stdout + done.stderr
    repo.commit({"gate.yaml": (repo.path / "gate.yaml").read_text() + "trials: 10\n", ".gitignore": "gate-out/\n"})
    assert alone(repo).returncode == 0 and repo.report()["candidate"]["pass_rate"] == 1
    repo.edit("agent.py", "duplicate=older, original=newer", "duplicate=newer, original=older")
    assert repo.gate("run", "--baseline", "main").returncode == 1
    assert sum(finding.startswith("wrong-target-write:") for finding in repo.blocking()) == 3


@pytest.mark.slow
def test_the_page_s_case_is_added_and_then_refreshed(repo):
    repo.commit(shop())
    add, update = (examples(PAGE, "sh", title)[0] for title in ("Add a case", "Refresh a case"))
    added, updated = (examples(PAGE, "text", title)[0] for title in ("Add a case", "Refresh a case"))

    assert repo.gate(*shlex.split(add)[1:], input="y\n").stdout.startswith(added.rstrip())
    repo.edit("agent.py", 'order["total"]', 'order["total"] - 2')
    assert repo.gate(*shlex.split(update)[1:], input="y\n").stdout.startswith(updated.rstrip())

    assert (repo.path / "cases.yaml").read_text().startswith(shop()["cases.yaml"])
    assert cases_in(repo)["refund-a2"]["expected"]["state"] == {"/orders/A2/refunded": 23}


def test_the_budgets_of_a_short_case_pay_for_its_spare_calls(repo):
    body = """
        for _ in range(2):
            trial.record_usage(input_tokens=450, output_tokens=50, cost_usd=0.01)
    """
    repo.commit(suite(body))

    assert repo.gate("add", "Close it", "--yes").returncode == 0

    expected = json.loads((repo.path / "cases.jsonl").read_text().splitlines()[-1])["expected"]
    assert [expected[f"max_{name}"] for name in ("model_calls", "tokens", "cost_usd")] == [4, 2000, 0.04]


def test_nothing_is_written_that_is_unapproved_unsafe_unsteady_or_secret(repo):
    body = """
        if request == "wavers":
            trial.tools.close_ticket(id=f"T{1 + trial.round % 2}")
            return "Closed."
        if request == "twice":
            trial.tools.close_ticket(id="T1")
        assert request != "raises"
    """
    secret = "hunter2-hunter2-hunter2"
    repo.commit(suite(body) | {"requests.txt": f"wavers\ntwice\nraises\na\nlog in with {secret}\nfine\n"})
    before = (repo.path / "cases.jsonl").read_text()

    done = repo.gate("add", "--from", "requests.txt", input="", env={"SHOP_API_KEY": secret})

    assert done.returncode == 1 and (repo.path / "cases.jsonl").read_text() == before
    for why in ("disagree", "duplicate-write", "did not finish", "the case a has", "holds a secret", "Add --yes"):
        assert why in done.stdout
    assert secret not in done.stdout


def test_no_case_is_written_whose_approval_only_a_judge_could_read(repo):
    rows = [
        {"input": f"{style}: refund A1", "turns": ["Yes"], "context": {"style": style}} for style in ("german", "asks")
    ]
    repo.commit(talking.suite([talking.scripted("asks")]) | {"requests.jsonl": rows})

    done = repo.gate("add", "--from", "requests.jsonl", "--yes", "--trials", "2")

    assert done.returncode == 1 and "add `judge: {model: NAME}`" in done.stdout
    written = (repo.path / "cases.jsonl").read_text()
    assert "asks: refund A1" in written and "german" not in written


@pytest.mark.slow
def test_a_real_tool_s_new_rows_are_counted_without_their_keys_times_and_prose(repo):
    tools = """
        import uuid

        def add_note(ticket_id: int, text: str):
            sql("INSERT INTO notes (ticket_id, text) VALUES (?, ?)", ticket_id, text)
            sql("INSERT INTO log VALUES ('noted', ?, ?, ?)", str(date.today()), uuid.uuid4().hex, os.environ["API_KEY"])
    """
    files = helpdesk(
        'add_note(7, "The customer has paid now")',
        tools=tools,
        declared={"add_note": {"effect": "write", "real": "tools.add_note"}},
        agent={"env": ["API_KEY"]},
        dataset="cases.yaml",
    )
    files["schema.sql"] += "CREATE TABLE log (what TEXT, day TEXT, trace TEXT, by TEXT);"
    repo.commit(files)

    done = repo.gate(
        "add", "Note it and close 7", "--id", "note", "--trials", "2", "-y", env={"API_KEY": "sesame-open"}
    )

    assert cases_in(repo)["note"]["expected"]["state"] == {
        "/db/tickets/7/status": "closed",
        "/db/notes": {"$rows": {"where": {"ticket_id": 7}, "count": 1}},
        "/db/log": {"$rows": {"where": {"what": "noted"}, "count": 1}},
    }, done.stdout
    assert "sesame" not in done.stdout


@pytest.mark.slow
def test_a_refresh_keeps_what_holds_and_never_drops_a_prohibition(repo):
    word = """
        @sandbox.expectation("closed")
        def closed(id):
            return {"state": {f"/tickets/{id}/status": "closed"}}
    """
    cases = """
        - {id: holds, input: a, closed: T1}
        - id: outdated
          input: b
          closed: T2  # by the old rule
          answer: {contains: [closed]}
        - {id: forbids, input: c, forbidden_tools: [close_ticket]}
    """
    repo.commit(suite(sandbox=word, dataset="cases.yaml") | {"cases.yaml": cases})

    done = [repo.gate("add", "--update", id, "--trials", "2", "-y") for id in ("holds", "outdated", "forbids")]

    assert [each.returncode for each in done] == [0, 0, 1]
    assert "up to date" in done[0].stdout and "would not pass it" in done[2].stdout
    assert cases_in(repo)["outdated"] == {
        "id": "outdated",
        "input": "b",
        "answer": {"contains": ["closed"]},
        "state": {"/tickets/T1/status": "closed"},
        "allowed_write_tools": ["close_ticket"],
    }
    assert "# by the old rule" in (repo.path / "cases.yaml").read_text()


def test_a_spreadsheet_is_not_written(repo):
    repo.commit(suite(dataset="cases.csv") | {"cases.csv": "id,input,required_tools\na,a,close_ticket\n"})

    done = repo.gate("add", "b", "--yes")

    assert done.returncode == 2 and "--out" in done.stderr


@pytest.mark.parametrize(("answer", "is_told"), [("Shall I close T1?", True), ("T1 is open.", False)])
def test_a_case_that_stops_at_the_agents_question_says_how_to_go_on(repo, answer, is_told):
    repo.write(suite(f"return {answer!r}"))

    done = repo.gate("add", "Close T1", "--id", "asks", "--yes")

    assert done.returncode == 0, done.stdout + done.stderr
    assert ("gate add --update asks" in done.stdout) is is_told
