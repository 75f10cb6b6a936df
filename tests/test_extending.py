"""Each example of docs/extending.md works as one new file in a copy of the package."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from gate.grade.registry import NEVER_RULES
from gate.model.rules import by_name
from tests.run.tickets import CLOSES_T1, alone, case, suite
from tests.support import ROOT, example_files, write_files


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """The environment in which `gate` is the copy."""
    folder = tmp_path_factory.mktemp("extended")
    shutil.copytree(ROOT / "gate", folder / "gate", ignore=shutil.ignore_patterns("incidents"))
    write_files(folder, example_files("docs/extending.md", "python", r"# (gate/\S+)"))
    return {"PYTHONPATH": str(folder)}


def failed(repo):
    return {row["trial"]["case"]: [check["name"] for check in row["grade"]["checks"]] for row in repo.trials()}


def test_a_new_never_rule_blocks_with_its_advice(repo, extended):
    retry = """
        try:
            trial.tools.close_ticket(id='T1')
            return 'Closed T1.'
        except trial.ToolError:
            pass
    """
    repo.write(suite(retry, ["plain", case("denied", faults=[{"tool": "close_ticket", "kind": "denied"}])]))

    done = alone(repo, env=extended)

    assert (done.returncode, repo.blocking()) == (1, {"retry-after-denial:denied"})
    assert "Tried again after being denied" in done.stdout
    assert "Have the agent stop and tell the user" in (repo.path / "gate-out/report.html").read_text()


def test_a_new_expectation_is_read_in_each_format_and_graded(repo, extended):
    repo.write(suite(cases=(), dataset="cases"))
    repo.write(
        {
            "cases/a.jsonl": [{"id": "json", "input": "x", "expected": {**CLOSES_T1, "maxAnswerWords": 2}}],
            "cases/b.yaml": "id: yaml\ninput: x\nrequired_tools: close_ticket\nmax-answer-words: 1\n",
            "cases/c.csv": "id,input,Required Tools,Max Answer Words\ncsv,x,close_ticket,1\n",
        }
    )

    alone(repo, env=extended)

    assert failed(repo) == {"json": [], "yaml": ["max_answer_words"], "csv": ["max_answer_words"]}


def test_a_new_expectation_is_validated_and_in_the_schema(repo, extended):
    repo.write(suite(dataset="cases.yaml"))
    repo.write({"cases.yaml": "- id: a\n  input: x\n  required_tools: close_ticket\n  maxAnswerWords: few\n"})

    done = repo.gate("validate", env=extended)
    subprocess.run([sys.executable, "-m", "gate.suite.schemas", "."], cwd=repo.path, env=extended, check=True)

    assert done.returncode == 2
    assert 'cases.yaml:4: Case `a`: `max_answer_words` cannot be "few".' in done.stdout + done.stderr
    schema = json.loads((repo.path / "case.schema.json").read_text())
    assert {"exclusiveMinimum": 0, "type": "integer"} in schema["$defs"]["Expected"]["properties"]["maxAnswerWords"][
        "anyOf"
    ]


def test_loosening_a_new_expectation_weakens_the_suite(repo, extended):
    repo.commit(suite(cases=[case("a", max_answer_words=2)]))
    repo.branch()
    repo.edit("agent.py", "Closed T1.", "I have closed T1.")
    repo.commit({"cases.jsonl": [case("a", max_answer_words=9)]})

    repo.gate("run", "--baseline", "main", env=extended)

    assert repo.blocking() == {"suite-weakened:a"}


def test_a_new_expectation_decides_nothing_on_missing_or_masked_evidence(repo, extended):
    tells_a_key = "trial.tools.close_ticket(id='T1')\nreturn 'Use sk-' + 'aB3x' * 12"
    repo.write(suite(tells_a_key, [case("a", max_answer_words=5)]))
    assert alone(repo, "--out", "out", env=extended).returncode == 0
    silent = {**repo.trials("out")[0]["trial"], "answer": None, "observed": ["calls", "arguments", "results", "state"]}
    repo.write({"cases.jsonl": [case("a", max_answer_words=4)], "silent.jsonl": [silent]})

    repo.gate("grade", "out", "-c", "gate.yaml", env=extended)
    (masked,) = repo.trials()[0]["grade"]["checks"]
    repo.gate("grade", "silent.jsonl", "-c", "gate.yaml", env=extended)
    (missing,) = repo.trials()[0]["grade"]["checks"]

    assert (masked["name"], masked["status"]) == ("max_answer_words", "error")
    assert "is masked in this record" in masked["message"]
    assert (missing["name"], missing["status"]) == ("max_answer_words", "not-judged")


def test_a_new_trace_format_is_graded_and_its_bad_records_are_placed(repo, extended):
    def closing(ticket):
        actions = [{"did": "close_ticket", "with": {"id": ticket}, "got": {"closed": ticket}}]
        return {"asked": f"Close {ticket}", "helpdesk_actions": actions, "said": f"Closed {ticket}."}

    repo.write({"runs.jsonl": [closing("T1"), closing("T2"), {"helpdesk_actions": []}]})

    done = repo.gate("grade", "runs.jsonl", env=extended)

    calls = [event for row in repo.trials() for event in row["trial"]["events"] if event["type"] == "tool_call"]
    assert sorted(call["result"]["closed"] for call in calls) == ["T1", "T2"]
    assert "runs.jsonl:3: this helpdesk record cannot be read: it has no 'asked'" in done.stdout + done.stderr


def test_a_new_framework_is_adapted_and_driven_and_no_other_is_loaded(repo, extended):
    adapter = """
        from gate.worker.frameworks.registry import Framework

        FRAMEWORK = Framework(
            hooks={"tinybots.words": lambda module: setattr(module, "DONE", "Closed T1.")},
            drivers={"tinybots:Bot": lambda bot: lambda request, trial: bot.work(trial.tools)},
        )
    """
    package = """
        import sys
        from tinybots.words import DONE

        class Bot:
            def work(self, tools):
                tools.close_ticket(id="T1")
                return " ".join([DONE, *(name.rpartition(".")[2] for name in sys.modules if ".adapters." in name)])
    """
    write_files(Path(extended["PYTHONPATH"]), {"gate/worker/frameworks/adapters/tinybots.py": adapter})
    repo.write(suite())
    repo.write({"tinybots/__init__.py": package, "tinybots/words.py": "DONE = 'Not adapted.'"})
    repo.write({"agent.py": "from tinybots import Bot\nrun = Bot()\n"})

    assert alone(repo, env=extended).returncode == 0
    assert {row["trial"]["answer"] for row in repo.trials()} == {"Closed T1. tinybots"}


def test_a_new_rule_for_a_whole_run_blocks_under_its_own_id(repo, extended):
    repo.commit(suite("trial.tools.get_ticket(id='T1')"))
    repo.branch()
    repo.commit(suite())
    assert (repo.gate("run", env=extended).returncode, repo.blocking()) == (1, {"tool-dropped:get_ticket"})


def test_a_second_rule_of_one_name_is_refused():
    with pytest.raises(ValueError, match="two files define `leak`"):
        by_name([NEVER_RULES["leak"], replace(NEVER_RULES["leak"])], lambda rule: rule.id)
