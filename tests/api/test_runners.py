"""The real `langsmith.evaluate` and `deepeval test run`, offline."""

import os
import re
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest

from gate.api.langsmith import evaluator
from tests.api.test_trajectory import REFUND_7, TOOLS, messages
from tests.loopback import Loopback
from tests.support import examples

DEEPEVAL_OFFLINE = {"DEEPEVAL_DISABLE_DOTENV": "1", "DEEPEVAL_TELEMETRY_OPT_OUT": "1", "CONFIDENT_API_KEY": ""}


class EmptyService(Loopback):
    def answer(self, request):
        return 200, {}


@pytest.fixture
def address():
    with EmptyService() as service:
        yield service.address


@pytest.fixture
def evaluate(address, monkeypatch):
    import langsmith
    from langsmith.schemas import Example

    monkeypatch.setenv("LANGSMITH_ENDPOINT", address)

    def evaluate(target, outputs=REFUND_7, **options):
        data = [Example(id=uuid4(), dataset_id=uuid4(), inputs={"id": id}, outputs=outputs) for id in (7, 8)]
        client = langsmith.Client(api_url=address, api_key="test", auto_batch_tracing=False)
        evaluators = [evaluator(tools=TOOLS, **options)]
        rows = langsmith.evaluate(target, data=data, evaluators=evaluators, client=client, upload_results=False)
        return {row["example"].inputs["id"]: {r.key: r for r in row["evaluation_results"]["results"]} for row in rows}

    return evaluate


def returns_messages(inputs):
    return {"messages": messages([("refund", inputs)])}


def returns_calls(inputs):
    return {"tool_calls": [{"tool": "refund", "args": inputs, "result": "ok"}], "answer": "Refunded."}


def is_traced(inputs):
    from langsmith import traceable

    traceable(lambda id: {"ok": True}, name="refund", run_type="tool")(**inputs)
    return {"answer": "Refunded."}


@pytest.mark.parametrize("target", [returns_messages, returns_calls, is_traced])
def test_langsmith_gets_a_score_for_the_whole_and_for_each_check(evaluate, target):
    feedback = evaluate(target, {**REFUND_7, "answer": {"contains": ["refunded"]}})
    assert [feedback[id]["gate"].score for id in (7, 8)] == [1, 0]
    assert [feedback[id]["gate:wrong-target-write"].score for id in (7, 8)] == [1, 0]
    assert feedback[8]["gate:answer"].score == 1
    assert "aims at /invoices/8" in feedback[8]["gate"].comment


def test_a_langsmith_target_that_raises_does_not_pass(evaluate):
    def raises(inputs):
        raise ValueError("no model")

    assert evaluate(raises, {}, expected={"forbidden_tools": ["refund"]})[7]["gate"].score == 0


def example(heading):
    return examples("docs/python-api.md", "python", under=heading)[0]


def test_the_first_example_in_the_docs_prints_what_it_says(capsys):
    code = example("Grade a trajectory")
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^# (.*)", code, re.MULTILINE)


def test_the_langsmith_example_in_the_docs_scores_its_agent(evaluate):
    names = {}
    exec(example("In `langsmith.evaluate`").partition("\nevaluate(")[0], names)
    assert evaluate(names["target"])[7]["gate"].score == 1


@pytest.mark.slow
def test_deepeval_test_run_passes_the_docs_example_and_fails_it_with_another_invoice(tmp_path):
    right = example("In `deepeval test run`")
    (tmp_path / "test_agent.py").write_text(
        right + right.replace("test_refund", "test_wrong").replace('{"id": 7}, o', '{"id": 8}, o')
    )
    command = [Path(sys.executable).with_name("deepeval"), "test", "run", "test_agent.py"]
    environment = {**os.environ, **DEEPEVAL_OFFLINE, "COLUMNS": "200"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=200)
    assert "Passed: 1 | Failed: 1" in done.stdout, done.stdout + done.stderr
    assert done.returncode == 1
    assert "wrong-target-write at step 1" in done.stdout
