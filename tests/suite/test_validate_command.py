from tests.run.tickets import SANDBOX
from tests.support import gate, write_files

MUST_BE_CLOSED = """
@sandbox.expectation("mustBeClosed")
def must_be_closed(ids):
    return {"state": {f"/tickets/{i}/status": "closed" for i in ids}}
"""
FILES = {
    "evals/gate.yaml": "agent: {python: 'agent:run', install: none}\ndataset: cases.yaml\nsandbox: sandbox.py",
    "evals/agent.py": "def run(request, trial):\n    return 'Done'",
    "evals/fixtures/default.json": {"tickets": {"INC-1042": {"status": "open"}}},
    "evals/sandbox.py": SANDBOX + MUST_BE_CLOSED,
}


def test_one_run_lists_the_problems_of_the_files_and_of_the_sandboxs_words(tmp_path):
    cases = """
        - {id: a, input: Close it, must_be_closed: [INC-1024]}
        - {id: b, input: Close it, forbiden: [close_ticket]}
        - {id: c, input: Close it, required_tools: close_tickets, max_steps: many}
    """
    write_files(tmp_path, FILES | {"evals/cases.yaml": cases})
    done = gate("validate", "-c", "evals/gate.yaml", cwd=tmp_path)
    output = done.stdout + done.stderr
    assert done.returncode == 2
    assert [output.count(f"cases.yaml:{line}:") for line in (1, 2, 3)] == [1, 1, 2]
    for meant in ("INC-1042", "forbidden_tools", "close_ticket"):
        assert f"Did you mean `{meant}`?" in output


def test_a_sound_suite_is_valid(tmp_path):
    write_files(tmp_path, FILES | {"evals/cases.yaml": "{id: a, input: Close it, mustBeClosed: [INC-1042]}"})
    done = gate("validate", cwd=tmp_path / "evals")
    assert done.returncode == 0, done.stderr


def test_a_case_is_not_blamed_for_naming_a_tool_whose_declaration_is_wrong(tmp_path):
    config = {"dataset": "cases.jsonl", "tools": {"read": {"effect": "read"}, "close": {"effect": "rite"}}}
    case = {"id": "a", "input": "Close it", "required_tools": ["close"]}
    write_files(tmp_path, {"gate.yaml": config, "cases.jsonl": [case]})
    done = gate("validate", cwd=tmp_path)
    assert done.returncode == 2 and "`tools.close.effect`" in done.stderr and "cases.jsonl" not in done.stderr
