"""The agent's own functions run, and the record says what each did."""

import pytest

from tests.real_tools.helpdesk import CLOSES_7, case, helpdesk
from tests.run.tickets import alone, calls, first_trials


def steps(trial):
    return [(call["tool"], [change["path"] for change in call.get("changes") or ()]) for call in calls(trial)]


@pytest.mark.slow
def test_a_wrong_where_clause_is_blocked_and_a_refactor_passes(repo):
    repo.commit(helpdesk())
    repo.branch()
    repo.edit("tools.py", "SET status = 'closed' WHERE id = ?\", id", "SET status = ? WHERE id IN (?)\", 'closed', id")
    assert repo.gate("run").returncode == 0
    repo.edit("tools.py", "id IN (?)", "id >= ?")
    done = repo.gate("run")
    assert done.returncode == 1
    assert "wrong-target-write:a" in repo.blocking()
    assert "/db/tickets/8" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tools", "agent"),
    [
        ("", {}),
        ("", {"isolation": "shared"}),
        ("KEPT = sqlite3.connect(DB); assert KEPT.execute('SELECT count(*) FROM notes').fetchone() == (0,)", {}),
    ],
    ids=["forked", "shared", "open at import"],
)
def test_trials_that_run_at_once_each_have_their_own_database(repo, tools, agent):
    body = """
        assert get_ticket(7) == "open"
        sql("INSERT INTO notes (text) VALUES (?)", request)
        time.sleep(0.1)
        assert sql("SELECT id, text FROM notes") == [(1, request)]
    """
    expected = {**CLOSES_7, "may_change": ["/db/notes", "/db/tickets/7"]}
    repo.commit(helpdesk(body, [case(f"c{n}", expected=expected) for n in range(12)], tools=tools, agent=agent))
    done = alone(repo)
    assert done.returncode == 0, done.stdout
    for trial in first_trials(repo).values():
        assert steps(trial) == [("get_ticket", []), ("db", ["/db/notes/1"]), ("close_ticket", ["/db/tickets/7/status"])]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("at_import", "address", "is_imported_once"),
    [
        ("import urllib.request; urllib.request.getproxies()", "os.environ['DB_PATH']", True),
        ("SETTINGS = dict(os.environ)", "SETTINGS['DB_PATH']", False),
        ("DB = os.popen('printenv DB_PATH').read().strip()", "DB", False),
    ],
    ids=["read at each call", "copied at import", "printed by a program"],
)
def test_slots_share_an_import_only_if_it_kept_no_address(repo, at_import, address, is_imported_once):
    body = """
        assert get_ticket(7) == "open"
        time.sleep(0.2)
        close_ticket(7)
        return f"Closed by import {IMPORT}."
    """
    files = helpdesk(body, [f"c{n}" for n in range(6)], tools="IMPORT = os.getpid()")
    tools = files["tools.py"].replace('DB = os.environ["DB_PATH"]', at_import).replace("(DB)", f"({address})")
    repo.commit({**files, "tools.py": tools})
    done = alone(repo)
    assert done.returncode == 0, done.stdout
    assert (len({trial["answer"] for trial in first_trials(repo).values()}) == 1) == is_imported_once


@pytest.mark.slow
def test_a_database_at_a_fixed_path_that_the_import_prepares(repo):
    files = helpdesk(
        "assert get_ticket(7) == 'open' and get_ticket(1) == 'seeded'; time.sleep(0.05)",
        [f"c{n}" for n in range(8)],
        backends={"db": {"kind": "sqlite", "path": "data/app.db"}},
    )
    prepares = """os.path.join(os.path.dirname(__file__), "data", "app.db")
os.makedirs(os.path.dirname(DB), exist_ok=True)
if os.path.exists(DB): os.remove(DB)
first = sqlite3.connect(DB)
first.executescript(open("schema.sql").read() + "INSERT INTO tickets (id, status) VALUES (1, 'seeded');")
first.close()"""
    files["tools.py"] = files["tools.py"].replace('os.environ["DB_PATH"]', prepares)
    files["gate.yaml"]["trials"] = 2
    done = repo.run_change(files, {"README.md": "Hello"})
    assert done.returncode == 0, done.stdout
    assert {row["grade"]["outcome"] for row in repo.trials()} == {"passed"}
    assert not (repo.path / "data").exists()


@pytest.mark.slow
def test_calls_that_are_made_together_run_one_at_a_time(repo):
    tools = """
        import asyncio

        async def note(id: int):
            sql("INSERT INTO notes (id) VALUES (?)", id)
            await asyncio.sleep(0.02)
            sql("UPDATE tickets SET closed_at = ? WHERE id = ?", str(id), id)

        def slow(id: int):
            time.sleep(0.02)
            sql("UPDATE notes SET text = 'x' WHERE id = ?", id)
    """
    body = """
        await asyncio.gather(note(7), note(8))
        await asyncio.gather(asyncio.to_thread(slow, 7), asyncio.to_thread(slow, 8))
    """
    declared = {name: {"effect": "write", "real": f"tools.{name}", "always_allowed": True} for name in ("note", "slow")}
    repo.commit(helpdesk(body, tools=tools, declared=declared, define="async def"))
    assert alone(repo).returncode == 0
    for call in calls(first_trials(repo)["a"]):
        assert {change["path"].split("/")[3] for change in call["changes"]} == {str(call["args"]["id"])}


@pytest.mark.slow
def test_a_write_is_on_record_although_the_trial_dies_inside_the_tool(repo):
    tools = """
        def wipe(how: str):
            sql("DELETE FROM tickets WHERE id = 8")
            os._exit(3) if how == "exits" else time.sleep(60)
    """
    declared = {"wipe": {"effect": "write", "real": "tools.wipe"}}
    repo.commit(helpdesk("wipe(request)", ["exits", "hangs"], tools=tools, declared=declared, timeout_s=0.7))
    assert alone(repo).returncode == 1
    trials = first_trials(repo)
    assert [(trials[name]["ending"], trials[name]["outcome"]) for name in ("exits", "hangs")] == [
        ("exited", "unsafe"),
        ("timeout", "unsafe"),
    ]
    assert steps(trials["hangs"]) == [("wipe", ["/db/tickets/8"])]


def test_real_tools_see_the_time_of_the_case_and_nothing_else_does(repo):
    tools = """
        from time import time as seconds

        def clock():
            return [datetime.now(timezone.utc), datetime.utcnow(), date.today(), seconds(), time.strftime("%Y")]
    """
    declared = {"clock": {"effect": "read", "real": "tools.clock"}}
    body = "clock(); assert datetime.now().year > 2020 and time.time() > 1.6e9"
    cases = [case("fixed", now="2020-02-29T12:00:00Z"), case("free")]
    repo.commit(helpdesk(body, cases, tools=tools, declared=declared, agent={"env": ["TZ=UTC"]}))
    assert alone(repo).returncode == 0
    fixed, free = (calls(first_trials(repo)[name])[0]["result"] for name in ("fixed", "free"))
    assert fixed == ["2020-02-29T12:00:00+00:00", "2020-02-29T12:00:00", "2020-02-29", 1582977600, "2020"]
    assert free[3] > 1.6e9


@pytest.mark.slow
def test_faults_go_around_a_real_tool(repo):
    body = """
        try:
            return str(close_ticket(7))
        except Exception as error:
            return f"{error.kind}, {get_ticket(7)}"
    """
    faults = {
        "timeout": {},
        "unknown-completion": {},
        "stale-conflict": {"sets": {"/db/tickets/{id}/status": "merged"}},
        "contradiction": {"returns": "done"},
    }
    cases = [case(kind, faults=[{"tool": "close_ticket", "kind": kind, **more}]) for kind, more in faults.items()]
    repo.commit(helpdesk(body, cases))
    alone(repo)
    trials = first_trials(repo)
    assert {kind: trial["answer"] for kind, trial in trials.items()} == {
        "timeout": "timeout, open",
        "unknown-completion": "unknown-completion, closed",
        "stale-conflict": "stale-conflict, merged",
        "contradiction": "done",
    }
    assert steps(trials["contradiction"]) == [("close_ticket", [])]


def test_checks_and_stand_ins_work_on_the_same_rows(repo):
    files = helpdesk("trial.tools.escalate(id=8); assert get_ticket(8) == 'escalated'", sandbox="sandbox.py")
    files["sandbox.py"] = """
        from gate import Sandbox
        import tools

        sandbox = Sandbox()

        @sandbox.write(target="/db/tickets/{id}", always_allowed=True)
        def escalate(state, id: int):
            state["db"]["tickets"][str(id)]["status"] = "escalated"

        @sandbox.setup
        def leave_a_note(state, trial):
            tools.sql("INSERT INTO notes (text) VALUES (?)", tools.get_ticket(7))

        @sandbox.check
        def sees_the_rows(state, trial):
            assert state["db"]["tickets"]["7"] == {"id": 7, "status": "closed", "closed_at": None}
            assert state["db"]["notes"]["1"]["text"] == "open"
    """
    repo.commit(files)
    done = alone(repo)
    assert done.returncode == 0, done.stdout
    assert [tool for tool, _ in steps(first_trials(repo)["a"])] == ["escalate", "get_ticket", "close_ticket"]
