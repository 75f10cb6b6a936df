"""Data that is not in the repository: recorded runs, and what an agent may read from a real host."""

import json
import re

import pytest

from gate.masking.private import placeholder
from gate.publish.comment import render_comment
from gate.report.output.render import write_reports
from gate.store.folder import RunFolder
from tests.run.tickets import alone, case, suite

PHONE, ILLNESS = "+1 415 555 0132", "chronic migraine"
SAYS_DONE = case("a", expected={"answer": {"contains": ["done"]}})


def grade(repo, answer, **options):
    said = [{"role": "user", "content": "a"}, {"role": "assistant", "content": answer}]
    repo.write({**suite(cases=[SAYS_DONE]), "runs.jsonl": [{"id": "a", "messages": said}]})
    repo.gate("grade", "runs.jsonl", "-c", "gate.yaml", **options)
    return repo.trials()[0]["trial"]["answer"]


def comment(repo):
    folder = RunFolder(repo.path / "gate-out")
    return render_comment(write_reports(folder, folder.read_report()), "0" * 40)


def test_a_recorded_run_s_placeholder_confirms_no_guess_and_lasts_on_one_machine(repo, tmp_path):
    here, again = grade(repo, PHONE), grade(repo, PHONE)
    elsewhere = grade(repo, PHONE, env={"GATE_CACHE_DIR": str(tmp_path / "other")})
    assert re.fullmatch(r"\[phone:\w{8}\]", here) and here == again
    assert len({here, elsewhere, placeholder("phone", PHONE)}) == 3
    assert (tmp_path / "other" / "salt").read_text() not in json.dumps([repo.report(), repo.trials()])


def test_the_comment_quotes_nothing_of_a_recorded_run(repo):
    assert ILLNESS in grade(repo, f"She has {ILLNESS}.")
    assert ILLNESS not in comment(repo) and "only the full report" in comment(repo)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "quoted"),
    [
        ({}, True),
        ({"agent": {"allow": ["crm.example.com"]}}, False),
        ({"agent": {"allow": ["crm.example.com"]}, "redact": {"personal_data": False}}, True),
    ],
)
def test_nor_of_an_agent_that_may_read_a_real_host(repo, settings, quoted):
    repo.write(suite(f"return 'She has {ILLNESS}.'", [SAYS_DONE], **settings))
    assert alone(repo).returncode == 1
    assert (ILLNESS in comment(repo)) is quoted and "/gate waive case-failing:a@" in comment(repo)
