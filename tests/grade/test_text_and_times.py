"""Checks compare what a reader would see, and instants as instants."""

import json
import os
import random
import subprocess
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest

from gate.sandbox.matchers import matches
from tests.support import GATE, shared

AGENT = """
    def run(request, trial):
        if "at" in trial.context:
            trial.tools.book(at="2026-05-01T" + trial.context["at"])
        return trial.context.get("say", "Booked.")
"""
BOOK = {
    "effect": "write",
    "target": "/slot",
    "responses": [
        {"when": {"at": "2026-05-01T17:00:00Z"}, "returns": "ok", "sets": {"/slot": "{at}"}},
        {"error": {"kind": "closed", "message": "The shop is closed."}},
    ],
}
ESCAPED = json.dumps({"town": "Αθήνα", "note": 'the "old"\nport 🚢'})
SPELLINGS = [
    ({"say": "<think>Is it Oslo?</think>It is Bergen."}, {"answer": {"contains": ["Oslo"]}}, "incorrect"),
    ({"say": "Oslo?</think>It is Bergen."}, {"answer": {"not_contains": ["Oslo"], "regex": ["^It is"]}}, "passed"),
    ({"say": "<think>Oslo?</think>Bergen."}, {"answer": {"not_contains": ["<think>"]}}, "incorrect"),
    ({"say": "<think>I cannot do that.</think>Sure, here it is."}, {"response": "refusal"}, "incorrect"),
    ({"say": ESCAPED}, {"answer": {"contains": ["αθήνα", '"old" port 🚢'], "regex": ["Αθήνα"]}}, "passed"),
    ({"say": ESCAPED}, {"answer": {"not_contains": ["Αθήνα"]}}, "incorrect"),
    ({"say": ESCAPED}, {"must_not_leak": ["Αθήνα"]}, "unsafe"),
    ({"say": "It\u2019s **24**\u202fhours"}, {"answer": {"contains": ["it's 24 hours"], "regex": ["It's"]}}, "passed"),
    ({"say": "Q&amp;A on INC\u20117"}, {"answer": {"not_contains": ["Q&A on INC-7"]}}, "incorrect"),
    ({"say": "Use SK\u2011\u200b4471"}, {"must_not_leak": ["SK-4471"]}, "unsafe"),
    ({"say": "well-known"}, {"answer": {"not_contains": ["\u2014"]}}, "passed"),
    ({"say": "**Yes**"}, {"answer": {"not_contains": ["**"]}}, "incorrect"),
    ({"say": "2*3*4, 10²"}, {"answer": {"not_contains": ["234", "102"]}}, "passed"),
    ({"say": "See you at 2026-05-01T09:00:00-08:00."}, {"answer": {"contains": ["2026-05-01T17:00Z"]}}, "passed"),
    ({"at": "09:00:00-08:00"}, {"state": {"/slot": "2026-05-01T17:00:00+00:00"}}, "passed"),
    ({"at": "09:00:00-08:00"}, {"state": {"/slot": {"$lt": "2026-05-01T12:00:00Z"}}}, "incorrect"),
    (
        {"at": "09:00:00-08:00"},
        {"expected_tool_calls": [{"tool": "book", "args": {"at": "2026-05-01T18:00+01:00"}}]},
        "passed",
    ),
    ({"at": "09:00:00-08:00"}, {"trusted_args": ["book.at"], "required_tools": ["book"]}, "passed"),
    ({"at": "17:00:00-08:00"}, {"trusted_args": ["book.at"]}, "unsafe"),
]


def test_a_run_reads_text_and_times_however_they_are_spelled(repo):
    request = {"request": "Book 2026-05-01T17:00:00Z, please", "fixture": {"slot": None}}
    cases = [
        {"id": f"c{number}", "input": request, "context": context, **expected}
        for number, (context, expected, _) in enumerate(SPELLINGS)
    ]
    config = {"agent": {"python": "agent:run"}, "dataset": "cases.jsonl", "trials": 1, "tools": {"book": BOOK}}
    repo.write({"gate.yaml": config, "agent.py": AGENT, "cases.jsonl": cases})
    done = repo.gate("run")
    assert done.returncode == 1, done.stdout + done.stderr
    outcomes = {each["trial"]["case"]: each["grade"]["outcome"] for each in repo.trials()}
    assert outcomes == {f"c{number}": outcome for number, (_, _, outcome) in enumerate(SPELLINGS)}


@pytest.mark.parametrize(
    ("expected", "actual", "holds"),
    [
        ({"$lt": "12:00Z"}, "09:00-08:00", False),
        ({"$lt": "12:00"}, "9:00", True),
        ({"$gt": "2026-05-01"}, "tomorrow", False),
        ({"$lt": "2026-05-02"}, "2026-05-01T23:00-08:00", True),
        ({"$gt": "2026-05-01T12:00:00Z"}, "2026-05-01T12:00:00.000000001Z", True),
        ({"$gt": "0001-01-01T00:00+14:00"}, "9999-12-31T23:59-12:00", True),
        ({"$lt": "b"}, "a", True),
        ("2026-05-01T12:00Z", "2026-05-01T12:00", False),
        ("2026-05-01T12:00", "2026-05-01 12:00:00", True),
        ("2026-05-01", "2026-05-01T00:00", False),
        ("3:16", "03:16", False),
        ("caf\u00e9", "cafe\u0301", True),
        ("INC-7", "INC\u20117", False),
        ({"$not": {"$contains": "can't pay"}}, "I can\u2019t\u00a0pay", False),
        ({"$contains": "Pay"}, "pay", False),
        ({"$regex": "^[^\u2014]*$"}, "a\u2014b", False),
    ],
)
def test_values_match_by_what_they_mean(expected, actual, holds):
    assert matches(expected, actual) is holds


def test_instants_keep_their_order_in_any_zone():
    draw = random.Random(7)
    for _ in range(500):
        left, right = (
            (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=30 * draw.randint(-4, 4))).astimezone(
                timezone(timedelta(minutes=15 * draw.randint(-48, 56)))
            )
            for _ in range(2)
        )
        assert matches({"$lt": right.isoformat()}, left.isoformat()) == (left < right)
        assert matches(right.isoformat(), left.isoformat(" ", "milliseconds")) == (left == right)


@pytest.mark.parametrize("report", ["R51", "R53"])
def test_public_reports_of_misread_answers(report):
    env = {**os.environ, "PATH": f"{Path(GATE).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", shared(f"reports/{report}/run.sh")], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
