import pytest

from gate.suite.load import load_suite
from tests.support import write_files


@pytest.fixture
def load(tmp_path):
    """Writes the files, beside a gate.yaml with any further `settings`, and loads them."""

    def load(files, dataset="cases.jsonl", options=None, **settings):
        write_files(tmp_path, {"gate.yaml": {"agent": {"python": "agent:run"}, "dataset": dataset, **settings}} | files)
        return load_suite(tmp_path / "gate.yaml", **(options or {}))

    return load


@pytest.fixture
def one(load):
    """Loads a single case, which is sound unless its keys make it otherwise."""

    def one(files=None, settings=None, **keys):
        case = {"id": "c", "input": "Do it", "max_tokens": 9} | keys
        return load({"cases.jsonl": [case]} | (files or {}), **(settings or {}))

    return one
