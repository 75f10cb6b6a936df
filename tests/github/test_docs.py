import shlex

import yaml

from gate.cli.main import main
from gate.github.inputs import Inputs
from gate.publish.waiver_comments import parse_commands
from gate.suite.waivers import load_waivers
from tests.github.publisher import report_of
from tests.github.team import CONFIG
from tests.support import ROOT, examples, write_files


def test_the_waiver_examples_agree_with_each_other(tmp_path, monkeypatch):
    entry, policy = examples("docs/waivers.md", "yaml")
    write_files(
        tmp_path, {"gate.yaml": {**CONFIG, "policy": "policy.yaml"}, "policy.yaml": policy, "shown.yaml": entry}
    )
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(examples("docs/waivers.md", "sh")[0])[1:]) == 0
    waivers = [*load_waivers(tmp_path / "waivers.yaml"), *load_waivers(tmp_path / "shown.yaml")]
    waivers += parse_commands(examples("docs/waivers.md", "text")[0])
    assert [(each.finding, each.reason, each.defect) for each in waivers] == 3 * [
        ("case-regressed:t01", "The refund flow moves to v2", None)
    ]


def test_the_commands_and_the_step_on_the_github_page_work(publisher, team, monkeypatch):
    init, publish = (shlex.split(example, comments=True) for example in examples("docs/github.md", "sh"))
    assert publisher(report_of(publisher.open_pull()), *publish[3:]).code == 0
    monkeypatch.chdir(team.repo.path)
    assert main([*init[1:], "--workflows-only"]) == 0
    assert "uses: OWNER/REPO@REF" in (team.repo.path / ".github/workflows/gate.yml").read_text()
    assert Inputs(**yaml.safe_load(examples("docs/github.md", "yaml")[0])[0]["with"]).tag == "smoke"


def test_every_input_is_documented():
    page = (ROOT / "docs/github.md").read_text()
    assert [name for name in Inputs.model_fields if f"`{name}`" not in page] == []
