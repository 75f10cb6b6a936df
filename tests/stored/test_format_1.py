"""What gate 0.1.0 stored opens whole.

That release wrote `format-1/`: the run folders, the last two waivers, the calibration, the monitor's history, and what
`gate review` listed and exported from it. The suite that it ran lies beside them. Never edit or regenerate these files.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest
import yaml

from gate.dashboard.runs import RunIndex
from gate.judges.calibration import Calibration
from gate.model.config import Alerts
from gate.monitor.history import open_history
from gate.monitor.signals.production import read_production
from gate.store.folder import RunFolder
from tests.judges.judge_server import JudgeServer
from tests.model_server import ModelServer

STORED = Path(__file__).with_name("format-1")
RUNS = {"blocked": "fail", "release": "pass", "recorded": "pass"}


@pytest.fixture
def repo(repo):
    shutil.copytree(STORED, repo.path, dirs_exist_ok=True)
    repo.commit({".gitignore": "gate-out/\nruns/\nhistory.db\n"})
    return repo


@pytest.fixture
def model():
    with ModelServer(lambda seen: "Done.") as server:
        yield server


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


def assert_whole(stored, read, place="."):
    """A later version may add fields, but neither drop nor change one."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert key in read, f"{place}/{key} is lost"
            assert_whole(value, read[key], f"{place}/{key}")
    elif isinstance(stored, list):
        assert len(read) == len(stored), place
        for index, pair in enumerate(zip(stored, read, strict=True)):
            assert_whole(*pair, f"{place}/{index}")
    else:
        assert read == stored, place


def stored_report(name):
    return json.loads((STORED / "runs" / name / "report.json").read_text())


def stored_trials(name):
    """With each blob in its place."""
    folder = STORED / "runs" / name

    def expand(value):
        return json.loads((folder / f"blobs/{value['$blob']}.json").read_text()) if "$blob" in value else value

    return [json.loads(line, object_hook=expand) for line in (folder / "trials.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("name", RUNS)
def test_every_field_of_a_run_folder_is_read(name):
    folder = RunFolder(STORED / "runs" / name)
    assert_whole(stored_report(name), folder.read_report().model_dump(mode="json"))
    assert_whole(stored_trials(name), [each.model_dump(mode="json") for each in folder.trials()])


@pytest.mark.parametrize("name", RUNS)
def test_a_run_is_rendered_again_with_its_findings_and_waivers(repo, name):
    done = repo.gate("report", f"runs/{name}")
    assert done.returncode == 0, done.stderr
    stored = stored_report(name)
    assert repo.report(f"runs/{name}") == stored
    page, junit = ((repo.path / "runs" / name / file).read_text() for file in ("report.html", "junit.xml"))
    assert all(case["id"] in page and case["id"] in junit for case in stored["cases"])
    assert all(finding["id"] in page for finding in stored["findings"])
    assert all(use["waiver"]["reason"] in page for use in stored["waivers"])
    assert done.stdout.startswith({"fail": "BLOCKED", "pass": "PASSED"}[RUNS[name]])


def test_both_paths_of_a_case_are_shown(repo):
    shown = repo.gate("show", "runs/blocked", "close-t1").stdout
    assert 'close_ticket(id="T3")' in shown and 'close_ticket(id="T1")' in shown
    assert "Close a ticket once it is solved." in repo.gate("show", "runs/blocked", "manual").stdout


def test_the_dashboard_lists_the_runs():
    listing = RunIndex(STORED / "runs").scan()
    assert not listing.damaged and {run.name: run.verdict for run in listing.runs} == RUNS


def test_a_trial_is_replayed_from_its_stored_model_calls(repo, model):
    done = repo.gate("replay", "runs/release", "manual", env=model.variables)
    assert done.returncode == 0 and "1 model call" in done.stdout, done.stdout + done.stderr
    assert not model.sent


def test_a_release_is_still_a_baseline_and_the_waivers_still_apply(repo, model):
    repo.edit("agent.py", "close_ticket(id=ticket)", "close_ticket(id='T3' if ticket == 'T2' else ticket)")
    repo.edit("agent.py", '"close_ticket", id=ticket', "'close_ticket', id='T3' if ticket == 'T2' else ticket")
    done = repo.gate("run", "--baseline", "runs/release", env=model.variables)
    report = repo.report()
    assert report["suite_changes"] == [] and report["pairs"]["broken"] == 1, done.stdout + done.stderr
    released = stored_trials("release")
    for each in released:
        each["origin"], each["trial"]["lane"] = "release", "baseline"
    taken = [each for each in RunFolder(repo.path / "gate-out").trials() if each.trial.lane == "baseline"]
    assert_whole(released, [each.model_dump(mode="json") for each in taken])
    written = yaml.safe_load((STORED / "waivers.yaml").read_text())["waivers"]
    assert_whole(json.loads(json.dumps(written, default=str)), [use["waiver"] for use in report["waivers"]])
    assert [use["status"] for use in report["waivers"]] == ["expired", "applied", "unused"]


def test_every_field_of_the_calibration_is_read():
    text = (STORED / "judge-calibration.json").read_text()
    assert_whole(json.loads(text), Calibration.model_validate_json(text).model_dump(mode="json"))


@pytest.mark.slow
def test_the_calibration_is_still_current_and_the_labels_give_it_again(repo, model):
    stored = json.loads((STORED / "judge-calibration.json").read_text())
    with JudgeServer(lambda prompt: int("Done" in prompt)) as judge:
        config = yaml.safe_load((STORED / "judged.yaml").read_text())
        repo.write({"judged.yaml": config | {"judge": config["judge"] | {"base_url": judge.url}}})
        repo.gate("run", "-c", "judged.yaml", "--baseline", "none", env=model.variables)
        kept = {key: stored_report("blocked")["judge"][key] for key in ("calibration", "false_pass_upper")}
        assert_whole(kept, repo.report()["judge"])
        assert repo.gate("calibrate", "-c", "judged.yaml", "labels.csv").returncode == 0
        del stored["made_on"]
        assert_whole(stored, json.loads((repo.path / "judge-calibration.json").read_text()))
        assert "against 2 labels" in repo.gate("calibrate", "-c", "judged.yaml", "labels.jsonl").stdout


def test_the_review_queue_and_its_labels_are_as_they_were(repo):
    for file, options in {"waiting.jsonl": [], "labelled.jsonl": ["--labelled"]}.items():
        assert_whole(rows((STORED / file).read_text()), rows(repo.gate("review", "--json", *options).stdout))
    assert repo.gate("review", "export", "again.jsonl").returncode == 0
    assert_whole(rows((STORED / "labels.jsonl").read_text()), rows((repo.path / "again.jsonl").read_text()))
    assert "Error: unavailable" in repo.gate("review", "show", "retried").stdout


def test_every_figure_of_the_history_is_read(repo):
    with closing(sqlite3.connect(repo.path / "history.db")) as database:
        figures = [json.loads(row[0]) for row in database.execute("SELECT figures FROM traces ORDER BY at")]
        [(name, released)] = database.execute("SELECT name, observations FROM release")
    with open_history(repo.path / "history.db") as history:
        assert_whole(figures, [asdict(seen) for seen in history.observations()])
        assert_whole({"name": name, "observations": json.loads(released)}, asdict(history.release()))
        assert read_production(history, Alerts()).traces == 5
