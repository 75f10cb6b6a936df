import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from gate.model.base import BUNDLED
from gate.model.config import AgentConfig, Config
from gate.model.tools import Tool
from gate.suite.config import load_config
from gate.suite.schemas import schema_files
from tests.support import ROOT, examples, write_files

CASE_FILES = [(kind, text) for kind in ("jsonl", "yaml", "csv") for text in examples("docs/cases.md", kind)]


def validator(name):
    schema = json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_published_schemas_are_current():
    published = {path.name: path.read_text() for path in (ROOT / "schemas").glob("*.json")}
    generated = schema_files()
    stale = [name for name in published | generated if published.get(name) != generated.get(name)]
    assert not stale, "run: python -m gate.suite.schemas schemas/"


@pytest.mark.parametrize(("kind", "text"), CASE_FILES, ids=lambda value: value[:5])
def test_the_cases_in_the_docs_load_and_meet_the_schema(load, kind, text):
    files = {f"cases.{kind}": text, "sandbox.py": "", "fixtures/incidents/duplicate-ordering-11.json": {}}
    suite, problems = load(files, f"cases.{kind}", sandbox="sandbox.py")
    assert (problems, len(suite.cases)) == ([], {"jsonl": 3, "yaml": 1, "csv": 2}[kind])
    if kind != "csv":
        validator("case").validate(yaml.safe_load(text) if kind == "yaml" else list(map(json.loads, text.splitlines())))


@pytest.mark.parametrize("text", examples("docs/configuration.md", "yaml"), ids=lambda text: text[:5])
def test_the_settings_in_the_docs_load_and_meet_the_schema(tmp_path, text):
    write_files(tmp_path, {"gate.yaml": text})
    assert load_config(tmp_path / "gate.yaml").model_fields_set == yaml.safe_load(text).keys()
    validator("config").validate(yaml.safe_load(text))


def test_the_docs_name_every_setting():
    page = (ROOT / "docs/configuration.md").read_text()
    assert [key for model in (Config, AgentConfig, Tool) for key in model.model_fields if f"`{key}`" not in page] == []


def test_the_built_in_policies_meet_the_schema():
    policies = [yaml.safe_load(path.read_text()) for path in (BUNDLED / "policies").glob("*.yaml")]
    assert [validator("policy").is_valid(policy) for policy in policies] == [True] * 3


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("config", {"trials": 1}, {"trails": 1}),
        ("config", {"agent": {"command": "node a.js"}}, {"agent": {"python": "a:b", "command": ["c"]}}),
        ("case", {"id": "a", "expected": {"maxSteps": 1}}, {"id": "a", "expected": {"maxSteps": "many"}}),
        ("policy", {"limits": {"min_pass_rate": 1}}, {"limits": {"pass_rate": 1}}),
        ("sandbox", {"tools": {"a": {"effect": "read"}}}, {"tools": {"a": {}}}),
        ("waivers", {"waivers": []}, {"waivers": [{"finding": "a"}]}),
    ],
)
def test_an_editor_would_mark_a_slip(name, good, bad):
    assert (validator(name).is_valid(good), validator(name).is_valid(bad)) == (True, False)
