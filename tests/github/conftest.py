import pytest

from tests.github.fake_github import FakeGitHub
from tests.github.publisher import Publisher
from tests.github.team import Team


@pytest.fixture
def github(repo):
    with FakeGitHub(repo.path) as server:
        yield server


@pytest.fixture
def team(repo, github, tmp_path):
    return Team(repo, github, tmp_path)


@pytest.fixture
def publisher(team, tmp_path, monkeypatch, capsys):
    return Publisher(team, tmp_path, monkeypatch, capsys)
