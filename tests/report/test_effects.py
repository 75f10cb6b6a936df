"""A finding shows the rows, files and requests that its step changed, briefly and in every output."""

import pytest

from gate.model.evidence import Change
from gate.model.report import Report
from gate.report.output.render import render
from gate.report.paths.effects import change_lines
from gate.report.view import build_view
from gate.store.folder import RunFolder
from tests.real_tools.helpdesk import case, helpdesk
from tests.support import Repo

TOOLS = """
    import json, urllib.request, uuid

    def refund(id: int):
        get_ticket(id)
        for _ in range(2):
            key = f"refund-{id}"
            url = f"https://billing.example.com/orders/{id}/refunds"
            try:
                urllib.request.urlopen(urllib.request.Request(url, b"", {"Idempotency-Key": key})).close()
                break
            except Exception:
                continue
        sql("INSERT INTO notes (ticket_id, text) VALUES (?, ?)", id, "<b>Refunded</b> ``` @ann")

    def stamp(id: int):
        with sqlite3.connect(DB) as db:
            db.execute("UPDATE tickets SET closed_at = 'today' WHERE id = ?", (id,))
            db.commit()
"""
DECLARED = {
    "refund": {"effect": "write", "real": "tools.refund"},
    "stamp": {"effect": "write", "real": "tools.stamp"},
    "create_refund": {
        "effect": "write",
        "http": "POST https://billing.example.com/orders/{order}/refunds",
        "responses": [{"returns": {"ok": True}}],
    },
}
CASES = [
    case("close"),
    case(
        "refund",
        expected={"state": {"/db/notes": {"$rows": {"where": {"ticket_id": 7}, "count": 1}}}},
        faults=[{"tool": "create_refund", "kind": "unknown-completion"}],
    ),
    case("stamp", expected={"state": {"/db/tickets/7/closed_at": "today"}}),
]


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("effects") / "repo")
    body = "if request != 'close':\n    globals()[request](7)\n    return 'Done.'"
    files = helpdesk(body, CASES, tools=TOOLS, declared=DECLARED, concurrency=2)
    repo.commit({**files, "fixtures/default.yaml": {"db": {"tickets": {str(id): {} for id in range(7, 47)}}}})
    repo.branch()
    repo.edit("tools.py", "'closed' WHERE id = ?", "'closed' WHERE id >= ?")
    repo.edit("tools.py", 'f"refund-{id}"', "str(uuid.uuid4())")
    repo.edit("tools.py", "db.commit()", "db.rollback()")
    done = repo.gate("run")
    assert done.returncode == 1, done.stdout
    folder = repo.path / "gate-out"
    view = build_view(Report.model_validate_json((folder / "report.json").read_text()), RunFolder(folder).load)
    comment = {"most": 10, "commit": "abcdef0", "queued": False, "can_be_waived": False, "run_url": None}
    return {
        "terminal": done.stdout,
        "show": "".join(repo.gate("show", "gate-out", each["id"]).stdout for each in CASES),
        "markdown": (folder / "report.md").read_text(),
        "comment": render("comment.md.j2", view, waiver_lines=lambda *_: "", waive_all="", quotes=True, **comment),
        "page": (folder / "report.html").read_text().replace("&#34;", '"'),
    }


@pytest.mark.parametrize("output", ["terminal", "markdown", "comment", "page"])
def test_many_wrong_rows_are_a_count_and_the_first_few(outputs, output):
    text = outputs[output]
    assert "40 rows changed, among them:" in text
    assert '/db/tickets/8  status: "open" → "closed"' in text
    assert "/db/tickets/20 " not in text


def test_gate_show_has_every_row(outputs):
    assert outputs["show"].count('status: "open" → "closed"') == 41


@pytest.mark.parametrize("output", ["terminal", "show", "markdown", "comment", "page"])
def test_inner_calls_and_a_dropped_commit_show_under_their_step(outputs, output):
    text = outputs[output]
    assert '4. create_refund(order="7")' in text
    assert "POST https://billing.example.com/orders/7/refunds, with Idempotency-Key no. 2" in text
    assert "no row or file changed" in text
    assert "The state did not change" not in text


def test_a_row_s_text_stays_text(outputs):
    assert "&lt;b&gt;Refunded" in outputs["page"]
    assert "<b>Refunded" not in outputs["page"]
    assert "````diff\n" in outputs["comment"]


def lines(*changes):
    return [line.text for line in change_lines([Change(**each) for each in changes], (), 4, 80)]


def test_a_file_s_change_is_a_short_diff():
    old = "".join(f"line {n}\n" for n in range(5000))
    edit = {"op": "replace", "path": "/docs/a/plan.md", "before": old}
    assert lines(edit | {"after": old.replace("line 4000\n", "new\n")}) == [
        "~ /docs/a/plan.md",
        "-   line 4000",
        "+   new",
    ]
    assert lines(edit | {"after": "Gone.\n"})[4:] == [
        "-   line 3",
        "    … and at least 1,996 more lines removed",
        "+   Gone.",
    ]
    assert lines(edit | {"after": old.strip()})[1] == "    only its line ends differ"
    assert lines({"op": "add", "path": "/docs/Makefile", "after": "all:\n"}) == ["+ /docs/Makefile", "+   all:"]


def test_a_row_s_cells_go_on_one_line_at_any_depth():
    cells = [
        {"op": "replace", "path": f"{row}/{column}", "before": 1, "after": 2}
        for row in ("/db/users/ann", "/bank/account/orders/1")
        for column in "ab"
    ]
    added = [{"op": "add", "path": "/db/log/-", "after": {"n": n}} for n in (1, 2)]
    assert lines(*cells, *added) == [
        "~ /db/users/ann  a: 1 → 2, b: 1 → 2",
        "~ /bank/account/orders/1  a: 1 → 2, b: 1 → 2",
        '+ /db/log  {"n":1}',
        '+ /db/log  {"n":2}',
    ]
