import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gate.model.evidence import Trial
from gate.traces import records
from gate.traces.identity import Scoring
from gate.traces.read import read_trials, trials_from_records
from tests.traces.builders import messages, read, run, tool_span

RUNS = [run(f"Réfund {n}", [("refund", {"id": n}, "ok")], id=f"r{n}") for n in range(3)]
LINES = [json.dumps(each, ensure_ascii=False) for each in RUNS]
TEXT = "\n".join(LINES)


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode(),
        b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        gzip.compress(TEXT.encode()),
        json.dumps(RUNS).encode(),
        json.dumps(RUNS, indent=2).encode(),
        ("[" + ",\n".join(LINES) + "]").encode(),
        ("[\n" + ",\n".join(LINES) + "\n]").encode(),
        "".join(json.dumps(each, indent=1) for each in RUNS).encode(),
        json.dumps({"data": RUNS}, indent=1).encode(),
    ],
    ids=range(10),
)
def test_every_way_of_saving_the_runs_gives_the_same_trials(tmp_path, saved):
    trials, problems = read(tmp_path, saved, "export.txt")
    assert problems == []
    assert [(trial.trace_id, trial.request, trial.calls[0].args) for trial in trials] == [
        (f"r{n}", f"Réfund {n}", {"id": n}) for n in range(3)
    ]


def test_a_list_is_read_across_chunks_with_its_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_CHUNK", 37)
    text = json.dumps([*RUNS, {"odd": 1}], indent=1)
    trials, [problem] = read(tmp_path, text.encode())
    assert len(trials) == 3 and problem.line == text.splitlines().index('  "odd": 1')


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (LINES[0][:90].encode(), "not valid JSON"),
        (LINES[0].encode("latin-1"), "not UTF-8"),
        (b'{"a":' * 5000 + b"1" + b"}" * 5000, "200 levels"),
        (b"Exported on Monday", "not valid JSON"),
        (b'{"hello": 1}', "no format"),
        (b'{"task_id": 1, "traj": 7, "reward": 1}', "tau-bench record"),
        (json.dumps(run("Hi", timestamp="02/01/2027")).encode(), "not ISO 8601"),
        (json.dumps(run("Hi", success="perhaps")).encode(), "neither a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_record_is_named_by_line_and_loses_no_others(tmp_path, place, bad, cause):
    lines = [line.encode() for line in LINES]
    lines.insert(place, bad)
    trials, [problem] = read(tmp_path, b"\n".join(lines))
    assert len(trials) == 3 and problem.line == place + 1 and cause in problem.message


def test_a_record_over_the_limit_is_refused_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORD_CHARS", 1000)
    trials, [problem] = read(tmp_path, [RUNS[0], run("x" * 5000), RUNS[1]])
    assert len(trials) == 2 and problem.line == 2 and "larger than" in problem.message


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (json.dumps(RUNS, indent=1)[:-1].encode(), "cut short"),
        (json.dumps(RUNS, indent=1)[:-40].encode(), "not valid JSON"),
        (gzip.compress(TEXT.encode())[:-20], "cut short"),
        (TEXT.encode("utf-16"), "not UTF-8"),
    ],
    ids=range(4),
)
def test_a_damaged_file_says_so(tmp_path, saved, cause):
    assert cause in read(tmp_path, saved)[1][-1].message


def test_each_list_of_bare_messages_is_a_conversation(tmp_path):
    trials, _ = read(tmp_path, [messages("One"), messages("Two")])
    assert [trial.request for trial in trials] == ["One", "Two"]
    [trial], _ = read(tmp_path, messages("A message a line", [("get", {}, "ok")]))
    assert len(trial.calls) == 1


def test_a_trace_may_be_scattered_over_files_and_repeated(tmp_path):
    first, second = (tool_span("a", name, at, "get", {"n": at}, "ok") for name, at in (("s1", 1), ("s2", 2)))
    read(tmp_path, [second, tool_span("b", "s1", 1, "get", {}, "ok")], "monday.jsonl")
    read(tmp_path, [first, second], "tuesday.jsonl")
    trials = {trial.trace_id: [call.args for call in trial.calls] for trial in read_trials(tmp_path)}
    assert trials == {"a": [{"n": 1}, {"n": 2}], "b": [{}]}


KEYS = """messages role content type parts tool_calls function name arguments id call_id request response choices output
    traj task_id reward simulations reward_info suite_name user_task_id utility span_id trace_id attributes status
    resourceSpans scopeSpans spans run_type inputs outputs trace observations traceId timestamp usage events case"""
WORDS = st.sampled_from(["user", "assistant", "tool", "llm", "TOOL", "function_call", "tool_use", "{", "", "1"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=7),
)


@pytest.mark.slow
@given(st.lists(st.dictionaries(st.sampled_from(KEYS.split()), VALUES, min_size=6), max_size=2))
def test_any_json_gives_trials_or_problems_and_never_a_crash(values):
    for item in trials_from_records(values, "made up", Scoring(pass_above=0)):
        if isinstance(item, Trial):
            assert Trial.model_validate_json(item.model_dump_json()).case
        else:
            assert item.message and item.file == "made up"
