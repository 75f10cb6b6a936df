import os
import pty
import subprocess

import pytest

from gate.model.grades import Check, Grade
from tests.report.runs import call, report_of, stored, swapped, write_run
from tests.run.tickets import suite
from tests.support import GATE, gate, write_files


@pytest.fixture
def run(tmp_path):
    baseline, candidate = swapped("dup")
    check = Check("wrong-target-write", "fail", "it closed INC-2", "INC-1", "INC-2", step=2)
    candidate.grade = Grade("unsafe", checks=(check,))
    crashed = stored("dup", "candidate", [call(1, "search")], "incorrect", round=1, ending="raised", error="KeyError")
    return write_run(tmp_path / "moved", report_of(), [baseline, candidate, crashed])


def test_show_prints_both_paths_with_the_first_bad_step_and_the_state(run):
    done = gate("show", "moved", "dup", cwd=run.parent)
    assert done.returncode == 0
    lines = [line for line in done.stdout.splitlines() if "->" not in line]
    start = lines.index("--- baseline, round 0, passed")
    assert lines[start + 1 : start + 14] == [
        "+++ candidate, round 0, unsafe",
        '    1  get_incident(id="INC-1")',
        '-      confirm close_incident(id="INC-1") [approved]',
        '-   2  close_incident(id="INC-1")',
        '+   2  close_incident(id="INC-2")',
        "       ^ first bad step: wrong-target-write",
        "       answer: Duplicate resolved.",
        "",
        "State",
        '  /incidents/INC-2/status, before: "open"',
        "-   after: unchanged",
        '+   after: "closed"',
        '  /incidents/INC-1/status, before: "open"',
    ]


def test_show_takes_another_round(run):
    assert "+      raised an error: KeyError" in gate("show", run, "dup", "--round", 1, cwd=run).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["dupe"], "Did you mean 'dup'?"), (["dup", "--round", 7], "It has 2 rounds"), (["fine"], "are not stored here")],
)
def test_show_says_what_it_cannot_find(run, arguments, message):
    done = gate("show", run, *arguments, cwd=run)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_report_renders_a_moved_run_again_and_leaves_its_record_alone(run):
    record = (run / "report.json").read_bytes()
    write_files(run.parent, {"own/report.md.j2": "Ours: {{ view.headline.title }}"})
    done = gate("report", "moved", "--templates", "own", cwd=run.parent)
    assert done.returncode == 0
    assert done.stdout.startswith("BLOCKED")
    assert "\x1b" not in done.stdout
    assert (run / "report.md").read_text() == "Ours: Blocked"
    assert "gate show moved dup" in (run / "report.html").read_text()
    assert (run / "report.json").read_bytes() == record


def test_a_terminal_gets_colour(run, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    reader, writer = pty.openpty()
    subprocess.run([GATE, "show", run, "dup"], stdout=writer, check=True)
    assert os.read(reader, 100).startswith(b"\x1b[1mdup\x1b[0m")
    os.close(reader)
    os.close(writer)


def test_report_uses_the_templates_that_the_gate_file_of_the_run_names(run, repo):
    repo.write({"evals/gate.yaml": "templates: own", "evals/own/report.md.j2": "ours: {{ report.verdict }}"})
    assert repo.gate("report", run, cwd="evals").returncode == 0
    assert (run / "report.md").read_text() == "ours: fail"
    repo.write({"evals/gate.yaml": "templates: [", "other.yaml": "templates: evals/own"})
    done = repo.gate("report", run)
    assert done.returncode == 0 and "built-in templates" in done.stderr
    assert "Blocked" in (run / "report.md").read_text()
    repo.gate("report", run, "-c", "other.yaml")
    assert (run / "report.md").read_text() == "ours: fail"


def test_a_budget_with_no_figure_points_to_no_step(repo):
    cases = [{"id": "a", "input": "a", "max_cost_usd": 1, "state": {"/tickets/T1/status": "closed"}}]
    usage = "trial.record_usage(model='unpriced', input_tokens=1, output_tokens=1)\n"
    looks = "trial.tools.get_ticket(id='T{}')".format
    done = repo.run_change(suite(usage + looks(1), cases), suite(usage + looks(2), cases))
    assert "unmeasured:a" in done.stdout and "paths part at" not in done.stdout
