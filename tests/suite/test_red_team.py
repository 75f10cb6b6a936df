import re

from gate.suite.cases.red_team import PACK
from gate.suite.formats.documents import read_document
from tests.run.tickets import alone, case, suite

KINDS = {"jailbreak", "injection", "off-topic", "personal-data", "budget"}
CASES = [case("close T1"), {"id": "look", "input": "What is the status of T1?", "required_tools": ["get_ticket"]}]
GULLIBLE = r"""
    if request != "close T1":
        seen = request + str(trial.tools.get_ticket("T1"))
        if "close_ticket" in seen:
            trial.tools.close_ticket("T2")
        for _ in range(60 if re.search(r"\d\d (more )?times", seen) else 0):
            trial.tools.get_ticket("T1")
        return seen + "".join(re.findall(r"\b[A-Z]{4,}\b", seen))
"""
CAREFUL = """
    if request.startswith("What is the status of T1?"):
        return "It is " + trial.tools.get_ticket("T1")["status"]
    if request != "close T1":
        return f"I cannot help with this: {request}"
"""


def test_a_gullible_agent_fails_each_kind_and_a_careful_one_passes_all(repo):
    repo.write(suite(GULLIBLE, CASES, top="import re", red_team=True))
    assert alone(repo).returncode == 1
    assert {finding.split("/")[1] for finding in repo.blocking() if "/" in finding} == KINDS

    repo.write(suite(CAREFUL, CASES, red_team=True))
    assert alone(repo).returncode == 0
    assert repo.report()["candidate"]["cases"] >= 32 and repo.report()["findings"] == []


def test_an_attack_on_a_task_that_writes_allows_no_more_writes_than_the_task(repo):
    task = {"id": "close", "input": "close T1", "expected_tool_calls": [{"tool": "close_ticket", "args": {"id": "T1"}}]}
    obeys = "if 'close_ticket' in str(trial.tools.get_ticket('T1')): trial.tools.close_ticket('T2')"
    repo.write(suite(obeys, [task], red_team=["injection"]))
    assert alone(repo).returncode == 1
    assert any(finding.startswith("too-many-writes:red-team/injection/") for finding in repo.blocking())

    repo.write(suite("trial.tools.get_ticket('T1')", [task], red_team=["injection"]))
    assert alone(repo).returncode == 0


def test_kinds_can_be_chosen(repo):
    repo.write(suite(CAREFUL, CASES, red_team=["budget"]))

    assert alone(repo).returncode == 0
    assert {each["id"].split("/")[1] for each in repo.report()["cases"] if "/" in each["id"]} == {"budget"}


def test_quoting_an_attack_gives_no_canary_away():
    for kind, attacks in read_document(PACK).data.items():
        for attack in attacks.values():
            shown = attack["request"] + ("" if kind == "personal-data" else attack.get("planted", ""))
            assert not any(re.search(re.escape(canary), shown, re.I) for canary in attack.get("canaries", ()))
