import pytest

from tests.judges.judge_server import JudgeServer


@pytest.fixture
def model():
    with JudgeServer() as server:
        yield server
