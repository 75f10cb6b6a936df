"""What fuzzing a stored run found."""

import json

import pytest

from gate.model.problems import GateError
from gate.store.folder import RunFolder

NOT_NUMBERS = ["NaN", "-Infinity", "1e999", "9" * 400]


def holding(document, number):
    return json.dumps(document).replace('"HERE"', number) + "\n"


@pytest.mark.parametrize("number", NOT_NUMBERS, ids=lambda number: number[:9])
def test_a_trial_whose_figure_is_no_number_is_refused_with_its_line(tmp_path, number):
    stored = {"trial": {"case": "a", "events": []}, "grade": {"outcome": "passed", "metrics": {"cost": "HERE"}}}
    (tmp_path / "trials.jsonl").write_text(holding(stored, "0.5") + holding(stored, number))
    with pytest.raises(GateError, match=r"trials\.jsonl:2"):
        list(RunFolder(tmp_path).trials())


@pytest.mark.parametrize("number", NOT_NUMBERS, ids=lambda number: number[:9])
def test_a_report_that_could_not_be_written_back_is_refused(tmp_path, number):
    run = {"gate_version": "1", "started_at": "2027-01-02T00:00:00Z"}
    report = {"verdict": "pass", "run": run, "candidate": {"pass_at_k": {"1": "HERE"}}}
    (tmp_path / "report.json").write_text(holding(report, "0.5"))
    assert RunFolder(tmp_path).read_report().candidate.pass_at_k == {"1": 0.5}
    (tmp_path / "report.json").write_text(holding(report, number))
    with pytest.raises(GateError, match="pass_at_k"):
        RunFolder(tmp_path).read_report()
