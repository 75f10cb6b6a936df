import pytest

from gate.suite.changes.compare import compare_suites
from gate.suite.load import load_suite
from tests.support import write_files

CLOSE = {"effect": "write", "target": "/orders/{id}", "confirm": True}
OTHERS = {"get": {"effect": "read", "target": "/orders/{id}"}, "note": {"effect": "write", "target": "/orders/{id}"}}


def suite_with(folder, tools):
    config = {"agent": {"python": "agent:run"}, "dataset": "cases.jsonl", "tools": {**OTHERS, **tools}}
    write_files(folder, {"gate.yaml": config, "cases.jsonl": [{"id": "a", "input": "x", "max_steps": 1}]})
    return load_suite(folder / "gate.yaml")[0]


@pytest.mark.parametrize(
    ("added", "weakens"),
    [
        ({"resolve": {**CLOSE, "target": "/orders/{order}", "confirm": False}}, True),
        ({"resolve": CLOSE}, False),
        ({"resolve": CLOSE, "tag": {**CLOSE, "confirm": False}}, False),
        ({"mail": {"effect": "write", "target": "/mails/{id}"}}, False),
        ({"peek": OTHERS["get"]}, False),
        ({}, False),
    ],
)
def test_a_new_name_does_not_hide_that_a_write_was_loosened(tmp_path, added, weakens):
    changes, _ = compare_suites(suite_with(tmp_path / "base", {"close": CLOSE}), suite_with(tmp_path / "new", added))
    assert [change.name for change in changes if change.weakens] == (["close"] if weakens else [])
