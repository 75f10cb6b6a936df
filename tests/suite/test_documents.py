import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gate.model.problems import GateError
from gate.suite.formats.documents import read_document, read_rows
from gate.suite.formats.json_text import parse_json
from gate.suite.formats.yaml_text import parse_yaml

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def refusal(parse, *args):
    with pytest.raises(GateError) as raised:
        parse(*args)
    return raised.value.problems


@pytest.mark.parametrize("text", ["no", "on", "007", "2027-02-01", "12:30", "0x1F", "1e5", "+15551234", ".inf", "1_0"])
def test_yaml_keeps_look_alikes_as_text(text):
    assert parse_yaml(f"a: {text}", "f").data == {"a": text}


def test_yaml_has_the_values_of_json_and_only_text_keys():
    data = parse_yaml("{1: -2, 1.50: 0.5, true: FALSE, null: ~, a: '7', b: !!str 8, c: 1e-3}", "f").data
    assert data == {"1": -2, "1.50": 0.5, "true": False, "null": None, "a": "7", "b": "8", "c": 0.001}


def test_yaml_merges_and_copies_what_an_alias_names():
    data = parse_yaml("a: &a {x: [1], y: 2}\nb: {y: 3, <<: *a}", "f").data
    assert data["b"] == {"x": [1], "y": 3}
    assert data["b"]["x"] is not data["a"]["x"]


@given(values)
def test_any_json_value_survives_both_formats(value):
    assert parse_json(json.dumps(value, indent=1), "f").data == value
    assert parse_yaml(yaml.safe_dump([value], default_style='"'), "f").data == [value]


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_yaml, "a:\n  b: 1\n  b: 2"),
        (parse_json, '{"a": {\n"b": 1,\n"b" : 2}}'),
        (parse_json, '{"a": "\\u003a",\n"b": 1,\n"\\u0062": 2}'),
        (parse_json, '{"a": "\\u0022\\u0022",\n"b": 1,\n"b": 2}'),
    ],
)
def test_a_key_written_twice_names_both_lines(parse, text):
    [problem] = refusal(parse, text, "f")
    assert (problem.line, problem.message) == (3, "The key `b` is written twice, here and on line 2.")


def test_an_escaped_quote_is_no_repeated_key():
    assert parse_json(r'["\u0022", "\\u0022", {"\"": 1}]', "f").data == ['"', r"\u0022", {'"': 1}]


@pytest.mark.parametrize("parse", [parse_yaml, parse_json])
def test_nesting_has_one_limit(parse):
    assert parse("[" * 100 + "1" + "]" * 100, "f").data
    for depth in (101, 100_000):
        assert "100 levels" in refusal(parse, "[" * depth + "1" + "]" * depth, "f")[0].message


def test_aliases_cannot_blow_up_a_file():
    lines = [f"a0: &a0 {'x' * 1000}", *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30))]
    assert "Aliases add more" in refusal(parse_yaml, "\n".join(lines), "f")[0].message
    chain = ["a0: &a0 1", *(f"a{n}: &a{n} [*a{n - 1}]" for n in range(1, 200))]
    assert "100 levels" in refusal(parse_yaml, "\n".join(chain), "f")[0].message


@pytest.mark.parametrize(
    ("name", "content", "line", "said"),
    [
        ("a.yaml", b"a: &a [*a]", 1, "nothing complete"),
        ("a.yaml", b"a: 1\nb: !!python/object:os.system x", 2, "not supported"),
        ("a.yaml", b"a:\n\tb: 1", 2, "not tabs"),
        ("a.yaml", b"a: 1\nb: \x07", 2, "control character"),
        ("a.yaml", b"a: {{name}}", 1, "not text"),
        ("a.yaml", b"a: 1\nb: caf\xe9", 2, "Save the file as UTF-8"),
        ("a.json", "{}".encode("utf-16-le"), None, "Save the file as UTF-8"),
        ("a.json", b'{"a": 1,\n}', 2, "Remove the comma"),
        ("a.json", b'{"a": NaN}', 1, "no NaN"),
        ("a.json", b"version https://git-lfs.github.com/spec/v1", None, "git lfs pull"),
        ("a.jsonl", b'{\n"a": 1\n}', 1, "not JSON Lines"),
        ("a.csv", b'id,input\n1,"open\n2,b', 2, "not valid CSV"),
        ("a.csv", b"id,input\n1,Hello, you", 2, "under no column"),
        ("a.csv", b"id,input,ID\n1,a,2", 1, "there twice"),
        ("a.yaml", "a: é #fine\nb: Refund #W1042 now".encode(), 2, "`#W1042` for a comment"),
        ("a.yaml", b"```yaml\na: 1\n```", 1, "Markdown"),
        ("a.yaml", "a:\xa01\nb: 2".encode(), 2, "no-break"),
        ("a.jsonl", b"{}\n// note", 2, "Remove the comment"),
        ("a.jsonl", b"<<<<<<< HEAD\n{}", 1, "merge conflict"),
        ("a.json", b"", None, "empty"),
        ("a.jsonl", b'{"a": "Infinity"}\n{"commit": 12e4567}', 2, "too large"),
        ("a.xlsx", b"PK", None, "known format"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(tmp_path, name, content, line, said):
    (tmp_path / name).write_bytes(content)
    [problem] = refusal(read_rows, tmp_path / name)
    assert problem.line == line
    assert said in str(problem)


def test_a_file_over_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "big.yaml").open("wb") as file:
        file.truncate(33_000_000)
    assert "32 MB" in refusal(read_document, tmp_path / "big.yaml")[0].message


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("id,user_text\n007,a b\n", 2),
        ("\ufeffID;User Text;;\r\n;;;\r\n007; a b ;;\r\n", 3),
        ("Refund cases, January\n\nid\tuserText\n007\ta b\n\n", 4),
        ('sep=;\nid;user_text\n"007";"a b"\nid;user_text\n', 3),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text, line):
    (tmp_path / "t.CSV").write_bytes(text.encode())
    [row] = read_rows(tmp_path / "t.CSV", ["id", "user_text"])
    assert (row.data, row.line) == ({"id": "007", "user_text": "a b"}, line)


def test_json_lines_break_only_at_newlines(tmp_path):
    (tmp_path / "a.jsonl").write_bytes('\ufeff{"a": "x\u2028y"}\r\n\r\n{"a": 2}'.encode())
    assert [row[:2] for row in read_rows(tmp_path / "a.jsonl")] == [({"a": "x\u2028y"}, 1), ({"a": 2}, 3)]
