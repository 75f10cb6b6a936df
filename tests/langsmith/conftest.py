import os
import warnings

import pytest

from gate.langsmith.connection import Connection
from tests.judges.conftest import model  # noqa: F401
from tests.langsmith.server import LangSmithServer


@pytest.fixture
def smith(monkeypatch, tmp_path):
    """Points the SDK at the loopback server and nowhere else. Any deprecated call fails the test."""
    for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LANGSMITH_CONFIG_FILE", str(tmp_path / "no-profile.json"))
    with LangSmithServer() as server, warnings.catch_warnings():
        warnings.simplefilter("error", DeprecationWarning)
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        assert Connection().client.api_url == server.address
        yield server
    assert server.refused == []


@pytest.fixture(params=["401", "429", "down"])
def trouble(request, smith, monkeypatch):
    """A function that makes the server fail from then on, and returns what the user should be told."""
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # the SDK's pauses between retries

    def begin():
        if request.param == "down":
            smith.stop()
            return "could not be reached"
        smith.before = lambda _: int(request.param)
        return request.param

    return begin
