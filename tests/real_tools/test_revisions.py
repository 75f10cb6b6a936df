"""Each side has its own schema, and what does not load or fit says where."""

import sys

import pytest

from tests.real_tools.helpdesk import case, helpdesk
from tests.run.tickets import alone

MIGRATED = {"db": {"kind": "sqlite", "migrate": f"{sys.executable} migrate.py", "env": "DB_PATH"}}
MIGRATE = "import os, sqlite3\nsqlite3.connect(os.environ['DB_PATH']).executescript(open('schema.sql').read())\n"


def rename_status(repo):
    for name in ("schema.sql", "tools.py", "cases.jsonl", "fixtures/default.yaml"):
        repo.edit(name, "status", "phase")


@pytest.mark.slow
def test_a_renamed_column_passes_and_does_not_hide_a_break(repo):
    repo.commit({**helpdesk(backends=MIGRATED), "migrate.py": MIGRATE})
    repo.branch()
    rename_status(repo)
    done = repo.gate("run")
    assert done.returncode == 0, done.stdout
    assert any("each side ran its own of: a" in note for note in repo.report()["notes"])

    repo.edit("tools.py", "= 'closed'", "= 'done'")
    assert repo.gate("run").returncode == 1
    assert "case-regressed:a" in repo.blocking()

    repo.edit("cases.jsonl", '"closed"', '"done"')
    assert repo.gate("run").returncode == 1
    assert "may expect less" in repo.message("suite-weakened:a")


@pytest.mark.slow
def test_a_slip_that_both_sides_make_is_the_same_under_a_columns_new_name(repo):
    expected = {"state": {"/db/tickets/7/status": "closed", "/db/tickets/8/status": "closed"}}
    repo.commit(helpdesk(cases=["a", case("b", expected=expected)]))
    repo.branch()
    rename_status(repo)
    assert repo.gate("run").returncode == 0

    repo.edit("agent.py", "    close_ticket(7)", "    close_ticket(7 if request == 'a' else 8)")
    assert (repo.gate("run").returncode, repo.blocking()) == (1, {"case-regressed:b"})


@pytest.mark.slow
def test_a_target_may_follow_a_renamed_table_but_not_move_to_another(repo):
    repo.commit(helpdesk())
    repo.branch()
    repo.edit("gate.yaml", "/db/tickets/", "/db/notes/")
    assert repo.gate("run").returncode == 1 and "suite-weakened:tool:close_ticket" in repo.blocking()

    repo.edit("gate.yaml", "/db/notes/", "/db/issues/")
    for name in ("schema.sql", "tools.py", "cases.jsonl", "fixtures/default.yaml"):
        repo.edit(name, "tickets", "issues")
    done = repo.gate("run")
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_a_new_case_that_needs_a_new_column_passes(repo):
    repo.commit(helpdesk())
    repo.branch()
    repo.edit("schema.sql", "closed_at TEXT", "closed_at TEXT, owner TEXT")
    repo.write({"cases.jsonl": [case("a"), case("b", fixture={"db": {"tickets": {"7": {"owner": "x"}}}})]})
    done = repo.gate("run")
    assert done.returncode == 0, done.stdout


def test_a_migration_stands_inside_the_walls(repo, tmp_path):
    production = tmp_path / "production.db"
    repo.commit(
        {**helpdesk(backends=MIGRATED), "migrate.py": MIGRATE.replace("os.environ['DB_PATH']", f"'{production}'")}
    )
    done = alone(repo)
    assert done.returncode == 2
    assert "The walls kept it from" in done.stdout + done.stderr
    assert not production.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("fixtures/default.yaml", "'8': {status", "'8': {statos", ["fixtures/default.yaml:4", "status"]),
        ("cases.jsonl", "7/status", "7/statos", ["cases.jsonl:1", "status"]),
        ("cases.jsonl", '"input"', '"faults": [{"tool": "close_ticket", "kind": "partial"}], "input"', ["only a part"]),
        ("gate.yaml", '"env": "DB_PATH"', '"path": "/var/app.db"', ["gate.yaml:", "below `agent.root`"]),
        ("gate.yaml", "tools.close_ticket", "tools.close_tiket", ["did you mean close_ticket"]),
        ("gate.yaml", "{id}", "{ticket}", ["names ticket, but it takes id"]),
    ],
)
def test_what_does_not_fit_is_named_before_any_trial(repo, name, old, new, said):
    repo.commit(helpdesk())
    repo.edit(name, old, new)
    done = repo.gate("validate")
    assert done.returncode == 2
    assert [text for text in said if text not in done.stdout + done.stderr] == []


@pytest.mark.slow
def test_a_run_folder_is_graded_again_from_all_that_the_database_held(repo):
    expected = {"state": {"/db/tickets/7/status": "closed", "/db/tickets/8/id": 8}}
    repo.commit(helpdesk())
    assert alone(repo).returncode == 0
    repo.write({"cases.jsonl": [case("a", expected=expected)]})
    done = repo.gate("grade", "gate-out", "--out", "again")
    assert done.returncode == 0, done.stdout + done.stderr
    assert repo.gate("replay", "gate-out", "a").returncode == 0


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"env": "DB_PATH"', '"env": "DB_PATH", "ignore": ["notes"]', "now leaves out notes"),
        ('"real": "tools.get_ticket",', "", "its code no longer runs"),
    ],
)
def test_a_change_that_has_less_looked_at_weakens_the_suite(repo, old, new, said):
    repo.commit(helpdesk())
    repo.edit("gate.yaml", old, new)
    done = repo.gate("run")
    assert done.returncode == 1
    assert said in done.stdout
