"""Success that falls below an earlier revision's, though no single change showed it."""

from datetime import UTC, datetime

import pytest

from gate.model.base import RISKS
from gate.model.decision import Finding
from gate.model.policy import Policy
from gate.model.trend import Revision
from gate.verdict.slide import KEPT_REVISIONS, best_of, is_in_doubt, still_counting, with_revision
from tests.run.tickets import alone, suite

CASES = [str(number) for number in range(16)]


def losing(share, **config):
    """Each case fails this many of every four rounds, so none is broken outright."""
    body = f"if (int(request) + trial.round) % 4 < {share} or os.path.exists(os.environ['OUTAGE']):\n    return 'Done.'"
    policy = {"tiers": {risk: {"failing": "warn"} for risk in RISKS}, "waivers": {"max_days": 400_000}}
    return {**suite(body, CASES, trials=2, policy="p.yaml", **config), "p.yaml": policy}


@pytest.fixture
def files(tmp_path):
    return lambda share: losing(share, agent={"env": [f"OUTAGE={tmp_path / 'outage'}"]})


def revision(commit, passed, **more):
    scores = dict.fromkeys(CASES, (passed, 4))
    return Revision(commit=commit, at=datetime.now(UTC), scores=scores, **more)


def test_only_cases_of_the_same_version_raise_a_doubt():
    then, now = revision("a", 4).scores, revision("b", 2).scores
    assert is_in_doubt(then, now, Policy(), release=False)
    assert not is_in_doubt(then, now, Policy(tolerated_drop=0.4), release=False)
    assert not is_in_doubt(then, {f"{case} edited": score for case, score in now.items()}, Policy(), release=False)


def test_the_best_revision_outlasts_any_number_of_later_ones():
    revisions = [revision("best", 4)]
    for commit in range(3 * KEPT_REVISIONS):
        newest = revision(str(commit), 3)
        revisions = with_revision(revisions, newest, best_of(revisions, newest.scores))
    assert revisions[0].commit == "best" and len(revisions) == KEPT_REVISIONS + 2


def test_a_waiver_makes_the_level_that_it_accepts_the_new_mark():
    slid = revision("b", 2, slide=Finding(id="slide:a", rule="slide", message=""), since="a")
    revisions = [revision("a", 4), slid, revision("c", 2)]
    assert still_counting(revisions, {"slide:other"}) == revisions
    assert [(each.commit, each.slide) for each in still_counting(revisions, {"slide:a"})] == [("b", None), ("c", None)]


@pytest.mark.slow
def test_a_slide_fails_the_default_branch_and_is_mentioned_until_it_is_waived(repo, files):
    name = f"slide:{repo.commit(files(0))[:7]}"
    assert alone(repo).returncode == 0
    repo.commit(files(2))
    assert alone(repo).returncode == 1 and repo.blocking() == {name}
    assert "from 100% to 50%" in repo.message(name)

    repo.branch()
    repo.commit({"agent.py": files(2)["agent.py"] + "# a refactor\n"})
    assert repo.gate("run").returncode == 0 and "On the default branch" in repo.message(name)

    repo.git("checkout", "-q", "main")
    waiver = {"finding": name, "reason": "Accepted", "approved_by": "a", "expires": "2999-01-01"}
    repo.commit({"waivers.yaml": {"waivers": [waiver]}})
    assert alone(repo).returncode == 0 and repo.report()["candidate"]["trials"] < 5 * len(CASES)


@pytest.mark.slow
def test_an_old_score_that_its_commit_no_longer_reaches_is_no_slide(repo, files, tmp_path):
    repo.commit(files(0))
    alone(repo)
    (tmp_path / "outage").touch()
    repo.commit({"README.md": "Words."})
    alone(repo)
    assert not any(each["rule"] == "slide" for each in repo.report()["findings"])


@pytest.mark.slow
def test_a_drop_that_a_release_cannot_show_is_shown_by_its_commit(repo, files):
    name = f"slide:{repo.commit(files(1))[:7]}"
    assert alone(repo, "--out", "out-release").returncode == 0
    repo.commit({"agent.py": files(2)["agent.py"].replace("+ trial.round", "+ trial.round + 2")})
    assert repo.gate("run", "--baseline", "out-release").returncode == 1 and repo.blocking() == {name}


@pytest.mark.slow
def test_a_slide_from_a_commit_that_no_longer_runs_gives_no_verdict_until_it_is_waived(repo, files, tmp_path):
    fragile = f"import os\nassert not os.path.exists({str(tmp_path / 'gone')!r})\n{files(0)['agent.py']}"
    name = f"unsettled:slide:{repo.commit({**files(0), 'agent.py': fragile})[:7]}"
    assert alone(repo).returncode == 0
    (tmp_path / "gone").touch()
    repo.commit(files(2))
    assert alone(repo).returncode == 2 and repo.blocking() == {name}
    assert "its agent does not load" in repo.message(name)

    waiver = {"finding": name, "reason": "Accepted", "approved_by": "a", "expires": "2999-01-01"}
    repo.commit({"waivers.yaml": {"waivers": [waiver]}})
    assert alone(repo).returncode == 0
