"""Writing cases into a dataset's file keeps all else in it."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gate.model.problems import GateError
from gate.suite.cases.writing import CaseFile, flow_yaml
from gate.suite.formats.yaml_text import parse_yaml

NEW = {"id": "new", "input": "Refund #7: it's “broken”", "expected": {"state": {"/a/7": "no"}, "max_steps": 3}}
OLD = {"id": "a", "input": "x", "state": {"/a": 1, "/b": 2}, "required_tools": ["t"]}
BLOCK = """\
- id: a  # first
  input: |-
    x
  state:
    # why
    /a: 1  # one
    /b: 2  # two
  required_tools:
  - t  # tool
  # own
"""
LAYOUTS = {
    "block.yaml": f"# Head\n\n{BLOCK}\n# Tail\n",
    "crlf.yaml": "\ufeff" + BLOCK.replace("\n", "\r\n"),
    "under.yaml": "cases:\n" + "".join(f"    {line}\n" for line in BLOCK.splitlines()) + "x-after: 1  # kept",
    "flow.yaml": f"[\n  {flow_yaml(OLD)},  # a\n]\n",
    "items.yml": f"- {flow_yaml(OLD)}  # a",
    "one.yaml": "# a\nid: a\ninput: x\nstate: {/a: 1, /b: 2}\nrequired_tools: [t]\n",
    "documents.yaml": f"---\n{flow_yaml({'id': 'z'})}\n--- # a\n{flow_yaml(OLD)}\n---\n",
    "list.json": json.dumps([OLD], indent=4),
    "tabs.json": json.dumps({"cases": [OLD]}, indent="\t"),
    "one.json": json.dumps(OLD),
    "lines.jsonl": '{"id":"z",  "input": "😀"}\n\n' + json.dumps(OLD),
}


def written(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    return CaseFile(tmp_path / name)


@pytest.mark.parametrize("name", LAYOUTS)
def test_appending_only_inserts(tmp_path, name):
    file = written(tmp_path, name, LAYOUTS[name])
    before = file.cases()

    file.append(NEW)

    text = file.path.read_bytes().decode()
    rest = iter(text)
    assert file.cases() == [*before, NEW]
    assert all(character in rest for character in LAYOUTS[name])
    assert text.count("\r\n") in (0, text.count("\n"))


@pytest.mark.parametrize(
    "name, text", [*LAYOUTS.items(), ("a.yaml", ""), ("a.yaml", "cases: []"), ("a.json", "[]"), ("a.jsonl", "")]
)
def test_cases_appended_together_stand_as_if_appended_in_turn(tmp_path, name, text):
    cases = [NEW | {"id": f"n{n}"} for n in range(4)]
    together, in_turn = written(tmp_path, name, text), written(tmp_path, f"other-{name}", text)

    together.append(*cases)
    for case in cases:
        in_turn.append(case)

    assert together.cases()[-4:] == cases
    assert together.path.read_bytes() == in_turn.path.read_bytes()


@pytest.mark.parametrize("name", LAYOUTS)
def test_replacing_keeps_every_comment(tmp_path, name):
    file = written(tmp_path, name, LAYOUTS[name])
    before = file.cases()
    new = {"id": "a", "input": "x", "state": {"/a": 5, "/c": [1]}, "required_tools": ["u"], "max_steps": 2}

    file.replace(OLD, new)

    assert file.cases() == [*before[:-1], new]
    assert re.findall(r"# \w+", file.path.read_text()) == re.findall(r"# \w+", LAYOUTS[name])


@pytest.mark.parametrize(
    "name, text", [("a.yaml", "# c"), ("a.yaml", "cases: []  # c\n"), ("a.json", "[]"), ("a.jsonl", "")]
)
def test_a_file_with_no_case_takes_its_first(tmp_path, name, text):
    file = written(tmp_path, name, text)

    file.append(NEW)

    assert file.cases() == [NEW] and ("# c" in text) == ("# c" in file.path.read_text())


def test_an_edit_that_would_reach_another_case_through_an_alias_is_refused(tmp_path):
    text = "- {id: a, state: &same {/a: 1}}\n- {id: b, state: *same}\n"
    file = written(tmp_path, "a.yaml", text)

    with pytest.raises(GateError, match="by hand"):
        file.replace({"id": "b", "state": {"/a": 1}}, {"id": "b", "state": {"/a": 2}})

    assert file.path.read_text() == text


def test_a_link_and_the_file_s_mode_stay(tmp_path):
    file = written(tmp_path, "real.yaml", BLOCK)
    file.path.chmod(0o640)
    (tmp_path / "link.yaml").symlink_to("real.yaml")

    CaseFile(tmp_path / "link.yaml").append(NEW)

    assert (len(file.cases()), file.path.stat().st_mode & 0o777) == (2, 0o640)


NUMBERS = st.integers(-(10**12), 10**12) | st.floats(allow_nan=False, min_value=-1e30, max_value=1e30)
TEXT = st.text(max_size=8) | st.sampled_from(["no", "007", "1e3", "null", "a: b", "a #b", "\\S", "😀\n", "<<"])
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=6,
)


@pytest.mark.slow
@given(VALUES)
def test_any_value_reads_back_from_its_line(value):
    line = f"key: {flow_yaml(value)}"

    assert len(line.splitlines()) == 1 and parse_yaml(line, "").data == {"key": value}
