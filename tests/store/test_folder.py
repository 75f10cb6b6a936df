"""Finding one trial in a run folder."""

import json

import pytest

from gate.model.evidence import Trial
from gate.model.grades import Grade, StoredTrial
from gate.model.problems import GateError
from gate.store.folder import RunFolder

CASES = ["plain", "größe 😀", 'a "quoted" \\ id', "line\nbreak"]


@pytest.fixture
def log(tmp_path):
    folder = RunFolder(tmp_path)
    folder.make_room()
    for answer in ("replaced", "last"):
        for case in CASES:
            for lane, round in (("candidate", 0), ("candidate", 10), ("on-base", 0)):
                trial = Trial(case=case, lane=lane, round=round, events=[], answer=answer)
                folder.add(StoredTrial(trial=trial, grade=Grade("passed")))
    folder.close()
    return tmp_path / "trials.jsonl"


@pytest.mark.parametrize("reformatted", [False, True])
def test_the_last_trial_of_each_place_is_found(log, reformatted):
    if reformatted:
        lines = log.read_text().splitlines()
        log.write_text("".join(json.dumps(json.loads(line), sort_keys=True) + "\n" for line in lines))
    folder = RunFolder(log.parent)

    assert len(folder.places()) == 3 * len(CASES)
    for case in CASES:
        trial = folder.load(case, "candidate", 10).trial
        assert (trial.case, trial.lane, trial.round, trial.answer) == (case, "candidate", 10, "last")
        assert folder.load(case, "baseline", 0) is None


def test_a_damaged_trial_is_refused_when_it_is_asked_for(log):
    log.write_text(log.read_text().replace('"passed"', '"?"'))
    with pytest.raises(GateError, match="outcome"):
        RunFolder(log.parent).load("plain", "candidate", 0)
