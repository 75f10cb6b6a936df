import pytest
from hypothesis import HealthCheck, settings

from tests.support import Repo

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        # The fake GitHub is held to the OpenAPI description where that is installed.
        if "github" in item.fixturenames or item.get_closest_marker("skipif"):
            item.add_marker("tools")


@pytest.fixture(autouse=True, scope="session")
def isolated_environment(tmp_path_factory):
    """For the whole session, so that it also holds for the runs that a module's tests share."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GATE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each command compiles gate anew
        patch.delenv("CI", raising=False)
        for name in ("GITHUB_ACTIONS", "GITHUB_TOKEN", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "LANGSMITH_API_KEY"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def empty_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("GATE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")
