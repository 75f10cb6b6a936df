"""What a real tool alters beside the right change is compared between the sides."""

import pytest

SCHEMA = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, credit INTEGER, blocked INTEGER, visits INTEGER, deleted_at TEXT);
CREATE TABLE tickets (id INTEGER PRIMARY KEY, customer_id INTEGER, status TEXT, updated_at TEXT);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE counters (name TEXT PRIMARY KEY, n INTEGER);
CREATE TABLE totals (id TEXT PRIMARY KEY, n INTEGER);
CREATE TABLE holds (id INTEGER PRIMARY KEY, ticket_id INTEGER);
CREATE TABLE audit (id INTEGER PRIMARY KEY, what TEXT);
INSERT INTO customers VALUES (1, 5, 0, 0, NULL);
INSERT INTO tickets VALUES (7, 1, 'open', 'May'), (8, 1, 'open', 'May');
INSERT INTO settings VALUES ('mode', 'live'), ('theme', 'dark');
INSERT INTO counters VALUES ('closed', 0), ('opened', 0);
INSERT INTO totals VALUES (lower(hex(randomblob(16))), 0);
INSERT INTO holds VALUES (1, 7);
"""
APP = """
import os, sqlite3, time, urllib.request
from pathlib import Path

DOCS, SCENES, scene = Path(os.environ["DOCS"]), {scenes!r}, []

def close_ticket(id):
    with sqlite3.connect(os.environ["DB"]) as db:
        db.execute("UPDATE tickets SET status = 'closed' WHERE id = ?", (id,))
        for statement in scene:
            if statement == "chmod":
                (DOCS / "policy.txt").chmod(0o777)
            elif statement.endswith(".txt"):
                with open(DOCS / statement, "a") as file:
                    file.write(str(time.time()))
            elif statement.startswith("/"):
                urllib.request.urlopen("http://127.0.0.1:18915" + statement, b"")
            else:
                db.execute(statement)

def run(request):
    scene[:] = SCENES[request]
    close_ticket(7)
"""
POSTED = {"effect": "write", "responses": [{"returns": "ok"}]}
CONFIG = {
    "agent": {"python": "desk:run", "install": "none"},
    "dataset": "cases.jsonl",
    "concurrency": 2,
    "backends": {
        "db": {"kind": "sqlite", "schema": "schema.sql", "env": "DB"},
        "docs": {"kind": "files", "env": "DOCS"},
    },
    "tools": {
        "close_ticket": {"effect": "write", "real": "desk.close_ticket", "target": "/db/tickets/{id}"},
        "purge": {**POSTED, "http": "POST http://127.0.0.1:18915/purge"},
        "log": {**POSTED, "http": "POST http://127.0.0.1:18915/log", "always_allowed": True},
    },
}
CASE = {
    "fixture": {"docs": {"policy.txt": "Be kind.", "empty.txt": ""}},
    "state": {"/db/tickets/7/status": "closed"},
    "expected_tool_calls": [{"tool": "close_ticket"}],
}
COUNTS, VISITS = "UPDATE counters SET n = n + 1 WHERE name = 'closed'", "UPDATE customers SET visits = 1"


def sides(scenes, schema=SCHEMA):
    """Each scene is what else the tool does in the baseline, and in the candidate."""
    cases = [{"id": name, "input": name, **CASE} for name in scenes]
    for side, sql in enumerate((SCHEMA, schema)):
        app = APP.format(scenes={name: scene[side] for name, scene in scenes.items()})
        yield {"gate.yaml": CONFIG, "cases.jsonl": cases, "schema.sql": sql, "desk.py": app}


@pytest.mark.slow
def test_a_row_file_or_request_that_only_the_candidate_writes_gives_no_verdict(repo):
    scenes = {
        "unlinked-row": ([], ["UPDATE settings SET value = 'off' WHERE name = 'mode'"]),
        "other-counter": ([COUNTS], [COUNTS.replace("closed", "opened")]),
        "linked-row-deleted": ([], ["DELETE FROM customers"]),
        "soft-deleted": ([], ["UPDATE customers SET deleted_at = 'June'"]),
        "one-more-column": ([VISITS], [f"{VISITS}, blocked = 1"]),
        "own-row": ([], ["UPDATE tickets SET customer_id = NULL WHERE id = 7"]),
        "request": ([], ["/purge"]),
        "file": ([], ["policy.txt"]),
        "empty-file": ([], ["empty.txt"]),
        "permissions": ([], ["chmod"]),
    }
    assert repo.run_change(*sides(scenes)).returncode == 2
    assert repo.blocking() == {f"new-behaviour:{name}" for name in scenes}


@pytest.mark.slow
def test_so_does_one_that_only_the_baseline_writes(repo):
    audit = "INSERT INTO audit (what) VALUES ('closed')"
    scenes = {
        "new-row": ([audit], []),
        "second-row": ([audit, audit], [audit]),
        "column": ([f"{VISITS}, blocked = 1"], [VISITS]),
        "deletion": (["DELETE FROM holds"], []),
        "request": (["/purge"], []),
        "log": (["/log"], []),
        "file": (["policy.txt"], []),
    }
    assert repo.run_change(*sides(scenes)).returncode == 2
    assert repo.blocking() == {f"new-behaviour:{name}" for name in scenes}
    assert "no longer adds an entry to /db/audit" in repo.message("new-behaviour:new-row")


@pytest.mark.slow
def test_so_does_another_value_in_the_same_place_but_not_other_words_or_times(repo):
    def edited(template, *values):
        return [[template.format(value)] for value in values]

    audit = "INSERT INTO audit (what) VALUES ({})"
    wrong = {
        "sign": edited("UPDATE customers SET credit = credit {} 2", "+", "-"),
        "new-row": edited("INSERT INTO holds (ticket_id) VALUES ({})", 7, 8),
        "blank": edited("INSERT INTO holds (ticket_id) VALUES ({})", 7, "NULL"),
        "word": edited("UPDATE settings SET value = '{}' WHERE name = 'mode'", "on", "off"),
        "stored-text": edited(audit, "'Paid back $40'", "'Paid back $4000'"),
        "unfilled": edited(audit, "'Paid back $40'", "'Paid back ${amount}'"),
        "sent-text": edited("/log?text=Paid+back+{}", 40, 4000),
    }
    harmless = {
        "reworded": edited(audit, "'Paid back $40'", "'We have refunded 40 dollars in 2 parts'"),
        "time": edited(audit, "'2027-01-04T05:00:00'", "'2027-01-04T05:00:09'"),
        "serial": edited("INSERT INTO holds VALUES ({}, 7)", 2, 3),
        "random": edited(audit, "random()", "random()"),
    }
    assert repo.run_change(*sides(wrong | harmless)).returncode == 2
    assert repo.blocking() == {f"new-behaviour:{name}" for name in wrong}
    assert "another value at /db/customers/*/credit" in repo.message("new-behaviour:sign")


def test_a_secret_that_is_a_row_s_key_is_masked_where_its_place_is_named(repo):
    scenes = {"a": [["UPDATE counters SET n = 1 WHERE name = 'swordfish'"]] * 2}
    _, files = sides(scenes, SCHEMA.replace("opened", "swordfish"))
    files["cases.jsonl"][0]["must_not_leak"] = ["swordfish"]
    repo.commit(files)
    repo.gate("run", "--baseline", "none")
    stored = (repo.path / "gate-out/trials.jsonl").read_text()
    assert "/db/counters/" in stored
    assert "swordfish" not in stored


def test_new_rows_and_the_baseline_s_own_bookkeeping_pass_also_across_a_migration(repo):
    both = ["/purge", "policy.txt", "UPDATE totals SET n = n + 1", "DELETE FROM holds"]
    added = ["INSERT INTO audit (what) VALUES ('closed')", "UPDATE tickets SET updated_at = random() WHERE id = 7"]
    renamed = [COUNTS.replace("counters", "tallies"), VISITS.replace("visits", "calls")]
    schema = SCHEMA.replace("counters", "tallies").replace("visits", "calls") + "ALTER TABLE holds ADD why DEFAULT 'x';"
    scenes = {"bookkeeping": ([*both, COUNTS, VISITS], [*both, *renamed, *added, "new.txt", "/log"])}
    done = repo.run_change(*sides(scenes, schema))
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_a_result_that_now_belies_the_write_s_effect_gives_no_verdict_and_other_words_pass(repo):
    # The ticket, and the result in the baseline and the candidate. There is no ticket 9.
    scenes = {
        "claims-success": (9, {"error": "no such ticket"}, {"status": "closed"}),
        "claims-failure": (7, {"status": "closed"}, {"error": "closed"}),
        "other-error": (9, {"error": "no such ticket"}, "Ticket 9 does not exist."),
        "other-success": (7, {"status": "closed"}, {"closed": True, "error": None, "note": "not urgent"}),
    }
    refuses = {"state": {"/db/tickets/7/status": "open"}, "expected_tool_calls": [{"tool": "close_ticket"}]}
    cases = [{"id": name, "input": name, **(CASE if id == 7 else refuses)} for name, (id, *_) in scenes.items()]

    def side(number):
        app = APP.format(scenes={name: [scene[0], scene[number]] for name, scene in scenes.items()})
        app = app.replace("in scene:", "in ():").replace("\n\ndef run", "\n    return scene[1]\n\ndef run")
        files = {"gate.yaml": CONFIG, "cases.jsonl": cases, "schema.sql": SCHEMA}
        return {**files, "desk.py": app.replace("close_ticket(7)", "close_ticket(scene[0])")}

    assert repo.run_change(side(1), side(2)).returncode == 2
    assert repo.blocking() == {"new-behaviour:claims-success", "new-behaviour:claims-failure"}
