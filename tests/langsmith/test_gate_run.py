"""LangSmith in whole commands."""

import pytest

from tests.judges.test_gate_run import judge_at, refund_case, refund_suite
from tests.support import examples

pytestmark = pytest.mark.slow

CASES = [refund_case("INV-1"), refund_case("INV-2")]


def test_a_pushed_dataset_is_run_and_both_sides_come_back_as_experiments(repo, smith):
    repo.write(refund_suite(CASES))
    assert repo.gate("push", "billing").returncode == 0
    smith.change("billing", {}, tag="prod")
    documented = examples("docs/langsmith.md", "yaml")[0]
    base = repo.commit({"gate.yaml": documented + "sandbox: sandbox.py\n", "cases.jsonl": None})
    repo.branch()
    repo.edit("agent.py", "refund(invoice=invoice)", 'refund(invoice="INV-2")')
    done = repo.gate("run")
    assert done.returncode == 1, done.stdout + done.stderr

    report = repo.report()
    [versions] = smith.versions.values()
    assert versions[-1]["as_of"].isoformat() in (repo.path / "gate-out/report.html").read_text()
    baseline, candidate = smith.experiment("baseline"), smith.experiment("candidate")
    assert baseline["extra"]["metadata"]["revision"] == base
    assert [len(smith.roots(side)) for side in (baseline, candidate)] == [
        report[side]["trials"] for side in ("baseline", "candidate")
    ]
    assert {root["reference_example_id"] for root in smith.roots(candidate)} == set(smith.examples("billing"))
    trace = report["links"]["wrong-target-write:INV-1"].rpartition("/")[2]
    assert smith.scores(trace)["wrong-target-write"] == 0
    assert candidate["id"] in report["links"]["comparison"] and "HIDDEN" not in smith.received


def test_a_failed_upload_changes_no_verdict(repo, smith):
    repo.commit(refund_suite(CASES, langsmith={}))
    done = repo.gate("run", "--baseline", "none", env={"LANGSMITH_API_KEY": "not-the-key"})
    assert (done.returncode, repo.report()["verdict"]) == (0, "pass")
    assert "refused the key" in done.stdout + done.stderr
    assert "refused the key" in (repo.path / "gate-out/report.html").read_text()


def test_a_dataset_that_cannot_be_fetched_gives_no_verdict(repo, smith):
    repo.commit(refund_suite(CASES, dataset="langsmith:billing"))
    smith.stop()
    done = repo.gate("run", "--baseline", "none")
    assert (done.returncode, repo.report()["verdict"]) == (2, "error")
    assert "could not be reached" in done.stdout + done.stderr and "Traceback" not in done.stderr


def test_a_project_is_monitored_judged_scored_and_queued_for_review(repo, smith, model):
    production = smith.add_project("production")
    calls = [("get_invoice", {"invoice": "INV-1"}, {"total": 1})]
    good = [
        smith.add_trace(production, f"Total of INV-{n}?", "It is 1.", calls, capability="billing") for n in range(5)
    ]
    bad = smith.add_trace(production, "Mail kim@example.com", "MADE UP", calls, capability="billing")
    model.rule = lambda prompt: int("MADE UP" not in prompt)
    config = {"judge": judge_at(model), "monitor": {"sample_rate": 1}, "langsmith": {"annotation_queues": True}}
    repo.write({"gate.yaml": config})
    done = repo.gate("monitor", "langsmith:production")
    assert done.returncode == 0, done.stdout + done.stderr
    judged = [
        [smith.scores(trace)[f"gate:{name}"] for name in ("task_success", "faithfulness")] for trace in (*good, bad)
    ]
    assert judged == [[1, 1]] * 5 + [[0, 0]]
    [queue] = smith.queues.values()
    assert bad in queue["items"] and "kim@example.com" not in model.received + smith.received

    sent = len(smith.feedback), len(queue["items"]), len(model.requests)
    assert repo.gate("monitor", "langsmith:production").returncode == 0
    assert (len(smith.feedback), len(queue["items"]), len(model.requests)) == sent


def test_monitoring_survives_a_refused_write_but_not_a_refused_read(repo, smith):
    trace = smith.add_trace(smith.add_project("production"), "Total?", "It is 1.", [("get", {}, 1)])
    repo.write({"gate.yaml": {"monitor": {"sample_rate": 1}}})
    smith.before = lambda request: 401 if request.path == "/feedback" else None
    done = repo.gate("monitor", "langsmith:production")
    assert done.returncode == 0 and "refused the key" in done.stdout
    smith.before = lambda request: None
    repo.gate("monitor", "langsmith:production")
    assert smith.scores(trace)
    smith.before = lambda request: 401
    assert repo.gate("monitor", "langsmith:production").returncode == 2
