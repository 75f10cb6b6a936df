import sqlite3
import time

import pytest

from gate.monitor.sampling import in_random_part
from tests.traces.builders import run, tool_span

GET = ("get_invoice", {"id": 1}, {"total": 5})


def test_the_random_part_is_stable_and_a_higher_rate_only_adds_to_it():
    five, ten = ({n for n in range(20_000) if in_random_part(f"t{n}", rate)} for rate in (0.05, 0.1))
    assert five < ten and 900 < len(five) < 1100
    assert sorted(five)[:3] == [9, 12, 25]  # a change here would resample every team's history


def test_every_trace_with_a_risk_signal_is_kept(production):
    production.configure(sample_rate=1e-9, signals={"max_steps": 3})
    corrected = run("Refund 1", [GET])
    corrected["messages"].append({"role": "user", "content": "No, that\u2019s wrong."})
    traces = {
        "unexpected-tool": run("Go", [("drop_table", {}, "ok")]),
        "many-steps": run("Go", [("search", {"page": n}, "ok") for n in range(4)]),
        "repeated-arguments": run("Go", [GET, GET]),
        "tool-error": run("Go", [("search", {}, "Error: down")]),
        "user-correction": corrected,
        "manual-reversal": run("Go", metadata={"reversed": True}),
        "high-cost": run("Go", model="gpt-4o", usage={"prompt_tokens": 900_000, "completion_tokens": 1}),
        "negative-feedback": run("Go", scores={"user-feedback": 0}),
        "none": run("That's wrong on my invoice", [GET], metadata={"reversed": "false", "thumbs": 1}, cost_usd=0.1),
    }
    result = production.monitor([trace | {"id": name} for name, trace in traces.items()])
    assert result["traces"] == {"read": 9, "random": 0, "for_signal": 8, "stored": 8}
    assert {id: item["reasons"] for id, item in production.waiting().items()} == {
        name: ["risky", name] for name in traces if name != "none"
    }


def test_overlapping_exports_count_each_trace_once_and_keep_its_label(production):
    traces = [run("Go", id=f"t{n}", timestamp=time.time()) for n in range(6)]
    assert production.monitor(traces[:4])["traces"]["stored"] == 4
    production.gate("review", "label", "t3", "correct")
    assert production.monitor(traces[2:] * 2)["traces"]["stored"] == 2
    traces[3]["metadata"] = {"feedback": "negative"}
    assert production.monitor(traces)["traces"]["stored"] == 1
    assert len(production.waiting()) == 5
    assert "negative-feedback" in production.waiting("--labelled")["t3"]["reasons"]


def test_a_copy_cut_short_by_an_exports_edge_does_not_replace_the_whole_trace(production):
    spans = [tool_span("t", f"s{n}", n, "search", {"page": n}, "ok") for n in range(3)]
    assert [production.monitor(part)["traces"]["stored"] for part in (spans[:1], spans, spans[2:])] == [1, 1, 0]


def test_an_unreadable_record_is_named_and_counted_and_loses_no_others(production):
    result = production.monitor([run("One"), {"messages": [{"role": "narrator"}]}, run("Two")])
    assert (result["exit"], result["traces"]["stored"], result["unreadable"]["count"]) == (0, 2, 1)
    assert result["unreadable"]["first"][0].startswith("export.jsonl:2: ")


def test_an_export_of_nothing_is_no_verdict(production):
    assert production.monitor([])["exit"] == 2


def test_old_text_is_erased_but_for_critical_failures(production):
    refund, long_ago = ("refund", {"id": 1}, "ok"), time.time() - 100 * 86_400
    old = [run("Old words", id="old", timestamp=long_ago), run("Go", [refund] * 2, id="unsafe", timestamp=long_ago)]
    production.monitor([*old, run("Go", id="new")])
    assert set(production.waiting()) == {"unsafe", "new"}
    assert b"Old words" not in (production.folder / ".gate/history.db").read_bytes()


@pytest.mark.parametrize(
    ("change", "cause"),
    [("PRAGMA user_version = 99", "a later version"), ("PRAGMA application_id = 0", "not gate's")],
)
def test_a_history_that_is_not_ours_to_change_is_left_alone(production, change, cause):
    production.monitor([run("One")])
    file = production.folder / ".gate/history.db"
    database = sqlite3.connect(file)
    database.execute(change)
    database.close()
    before = file.read_bytes()
    done = production.gate("monitor", "export.jsonl")
    assert done.returncode == 2 and cause in done.stderr and file.read_bytes() == before
