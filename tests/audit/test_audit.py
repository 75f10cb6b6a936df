"""`gate audit`: what it finds, what it offers, and what it will not count."""

import json
import shlex

import pytest
import yaml

from tests.real_tools.helpdesk import helpdesk
from tests.run.tickets import alone
from tests.support import Repo, example_files, examples, shared

PAGE = "docs/growing-the-suite.md"


def shop():
    return example_files(PAGE, "python", r"# (\S+)") | example_files(PAGE, "yaml", r"# (\S+)")


def audit(repo, *args):
    done = repo.gate("audit", *args)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    found = json.loads((repo.path / "gate-out/audit.json").read_text())
    return done, {case["id"]: case for case in found["cases"]}, found


@pytest.fixture(scope="module")
def audited_page(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("audit") / "repo")
    repo.commit(shop())
    run, _ = (shlex.split(line, comments=True)[1:] for line in examples(PAGE, "sh", "Audit the cases")[0].splitlines())
    assert repo.gate(*run).returncode == 0
    return repo, *audit(repo)


def test_a_required_tool_alone_passes_a_refund_of_the_wrong_order(audited_page):
    _, done, cases, found = audited_page

    assert done.returncode == 1
    assert done.stdout == examples(PAGE, "text", "Audit the cases")[0]
    assert {"wrong-target", "wrong-value"} <= set(cases["refund"]["missed"])
    assert {"do-nothing", "skip-write", "write-twice"} <= set(cases["refund"]["caught"])
    assert found["unused_tools"] == ["cancel"]


def test_the_offered_lines_catch_every_fault_once_pasted(audited_page):
    repo, _, cases, _ = audited_page
    pasted = "".join(f"  {offer['line']}\n" for offer in cases["refund"]["offers"])
    repo.write({"cases.yaml": shop()["cases.yaml"] + pasted})

    done, cases, _ = audit(repo)

    assert (done.returncode, cases["refund"]["missed"]) == (0, [])


SANDBOX = """
from gate import Sandbox
import uuid

sandbox = Sandbox()

@sandbox.write(target="/orders/{id}")
def refund(state, id: str, amount: int, trace: bool = False):
    state["orders"][id].update(refunded=amount, receipt=uuid.uuid4().hex, paid_to=state["orders"][id]["email"])

@sandbox.write(target="/orders/{id}", idempotent=True)
def hold(state, id: str):
    state["orders"][id]["held"] = True

@sandbox.check()
def polite(state, trial):
    return trial.request != "checked" or "Thanks" in (trial.answer or "")
"""
AGENT = """
def run(request, trial):
    if request == "hold":
        trial.confirm("hold", id="A")
        trial.tools.hold("A")
    elif request != "broken":
        trial.tools.refund("A", 5 + trial.round if request == "varies" else 5)
    return "Thanks, done."
"""


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("audit") / "repo")
    refunds = {"required_tools": ["refund"]}
    repo.commit(
        {
            "gate.yaml": {"agent": {"python": "agent:run", "install": "none"}, "dataset": "cases.jsonl"}
            | {"sandbox": "sandbox.py"},
            "agent.py": AGENT,
            "sandbox.py": SANDBOX,
            "fixtures/default.json": {"orders": {id: {"refunded": 0, "email": f"{id}nn@corp.com"} for id in "AB"}},
            "cases.jsonl": [
                {"id": "varies", "input": "varies", **refunds},
                {"id": "checked", "input": "checked", **refunds, "state": {"/orders/A/refunded": 5}},
                {"id": "broken", "input": "broken", **refunds, "known_failing": "not built"},
                {"id": "hold", "input": "hold", "state": {"/orders/A/held": True}},
                {"id": "kept", "input": "kept", **refunds, "state": {"/orders/B/refunded": 0}},
            ],
        }
    )
    alone(repo)
    return repo, *audit(repo)


def test_no_line_pins_what_varies_or_is_private(mixed):
    repo, done, cases, _ = mixed
    offered = {offer["key"]: offer["value"] for offer in cases["varies"]["offers"]}

    assert offered["expected_tool_calls"] == [{"tool": "refund", "args": {"id": "A", "trace": False}}]
    assert "state" not in offered and cases["varies"]["still_missed"] == []
    assert "corp.com" not in done.stdout + (repo.path / "gate-out/audit.json").read_text()


def test_a_line_for_a_key_that_the_case_has_keeps_what_it_said(mixed):
    offer = mixed[2]["kept"]["offers"][0]

    assert offer["replaces"]
    assert json.loads(f"{{{offer['line']}}}") == {"state": {"/orders/B/refunded": 0, "/orders/A/refunded": 5}}


def test_a_change_with_the_same_effects_is_no_fault(mixed):
    cases = mixed[2]

    assert "write-twice" not in cases["hold"]["caught"] + cases["hold"]["missed"]
    assert "wrong-value" in cases["checked"]["caught"]  # though `trace` makes no difference


def test_the_sandbox_s_own_checks_catch_faults_too(mixed):
    assert "empty-answer" in mixed[2]["checked"]["caught"]
    assert "empty-answer" in mixed[2]["kept"]["missed"]


def test_an_approval_that_nothing_demands_is_missed(mixed):
    _, done, cases, found = mixed

    assert "no-confirmation" in cases["hold"]["missed"]
    assert found["confirm"] == ["hold"] and "declare hold with `confirm: true`" in done.stdout


def test_a_case_that_never_passed_is_tried_with_doing_nothing_alone(mixed):
    _, done, cases, _ = mixed

    assert (cases["broken"]["caught"], cases["broken"]["missed"]) == (["do-nothing"], [])
    assert "only do-nothing was planted in: broken" in done.stdout


@pytest.mark.slow
def test_a_planted_call_runs_the_real_tool_unless_it_needs_what_is_not_on_record(repo):
    tools = """
        async def add_note(ticket_id: int, text: str):
            sql("INSERT INTO notes (ticket_id, text) VALUES (?, ?)", ticket_id, text)

        def reopen(db, id: int):
            db.execute("UPDATE tickets SET status = 'reopened' WHERE id = ?", (id,))
            db.commit()
    """
    body = """
        if request == "note":
            await add_note(7, "paid")
        else:
            reopen(sqlite3.connect(DB), 8)
        return "Done."
    """
    declared = {name: {"effect": "write", "real": f"tools.{name}"} for name in ("add_note", "reopen")}
    cases = [{"id": id, "input": id, "required_tools": [tool]} for id, tool in (("note", "add_note"), ("re", "reopen"))]
    repo.commit(helpdesk(body, cases, tools=tools, declared=declared, define="async def", concurrency=1))
    assert alone(repo).returncode == 0

    done, cases, found = audit(repo)

    assert {"wrong-target", "wrong-value"} <= set(cases["note"]["missed"])
    rows = {"$rows": {"where": {"ticket_id": 7, "text": "paid"}, "count": 1}}
    assert yaml.safe_load(cases["note"]["offers"][0]["line"]) == {"state": {"/db/notes": rows}}
    assert "reopen needs what is not on record" in cases["re"]["not_played"]["wrong-target"]
    assert "wrong-target" not in cases["re"]["caught"] + cases["re"]["missed"]
    assert "skip-write" in cases["re"]["caught"] and "Not counted: " in done.stdout
    assert found["unused_tools"] == ["get_ticket", "close_ticket"]


def test_a_folder_with_no_run_is_an_error(repo):
    done = repo.gate("audit")

    assert done.returncode == 2 and "gate run --baseline none" in done.stderr


@pytest.mark.slow
def test_doing_nothing_passes_19_of_tau_bench_s_airline_tasks(repo):
    shared("data/tau-bench/airline-env")
    from benchmarks.audit import airline_suite

    idle = airline_suite(repo.path)
    assert alone(repo).returncode == 0

    _, cases, _ = audit(repo)

    assert {name for name, case in cases.items() if "do-nothing" in case["missed"]} == idle
    assert len(idle) == 19


@pytest.mark.slow
def test_a_judge_is_never_asked_and_a_spoken_approval_is_a_confirmation(repo):
    agent = """
        def run(request, trial):
            if not trial.history:
                return "Shall I refund $40 for order A1?"
            trial.tools.refund("A1", 40)
            return "I have refunded A1."
    """
    cases = """
        - id: talk
          input: Refund A1
          user: {replies: [{when: "refund.*[?]", say: "Yes", approves: true}]}
          required_tools: [refund]
    """
    repo.commit(shop() | {"agent.py": agent, "cases.yaml": cases})
    repo.edit("sandbox.py", '{id}")\ndef refund', '{id}", confirm=True)\ndef refund')
    assert alone(repo).returncode == 0
    repo.edit("cases.yaml", "  required_tools", "  rubric: It is polite.\n  required_tools")
    repo.edit("gate.yaml", "dataset", "judge: {model: absent}\ndataset")

    talk = audit(repo)[1]["talk"]

    assert {"no-confirmation", "skip-write"} <= set(talk["caught"]) and talk["missed"] == []
    assert "only its judge" in talk["not_played"]["wrong-value"]
