import sys

from tests.run.tickets import alone, first_trials, suite

AGENT = """
import json, sys

request = json.load(sys.stdin)
open("audit.jsonl", "a").write("{}")
open(f"{request['id']}.json", "w").write("{}")
open(f"{request['id']}.json").read()
if request["request"] == "writes":
    open("memory.json", "w").write("{}")
if request["request"] != "minds-its-own":
    open("memory.json").read()
print("Done.")
"""


def test_a_program_that_reads_another_trial_s_file_gives_no_verdict(repo):
    names = ("writes", "reads", "minds-its-own")
    files = suite(cases=[{"id": name, "input": name, "max_steps": 1} for name in names], concurrency=1)
    files["gate.yaml"]["agent"] = {"command": [sys.executable, "agent.py"], "install": "none"}
    repo.write({**files, "agent.py": AGENT})

    assert alone(repo).returncode != 0
    trials = first_trials(repo)
    assert [trials[name]["outcome"] for name in names] == ["passed", "could-not-execute", "passed"]
    assert "memory.json, which another trial wrote" in trials["reads"]["error"]
