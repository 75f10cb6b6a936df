"""The examples of docs/agents.md."""

from gate.suite.config import load_config
from tests.frameworks.shop import case, story, suite
from tests.run.tickets import alone, first_trials
from tests.support import examples


def test_the_page_s_agent_asks_before_it_refunds(repo):
    agent, answer = examples("docs/agents.md", "python")
    config, live_case = examples("docs/agents.md", "yaml")
    cases = [case("yes", refunded=120), case("no", user={"confirms": False})]
    files = suite(agent, cases, sandbox=answer, dataset=["cases.jsonl", "live.yaml"])
    repo.write({**files, "live.yaml": live_case, "other.yaml": config})

    assert alone(repo).returncode == 0
    assert story(first_trials(repo)["no"]) == ["get_order ok", "refund declined"]
    assert load_config(repo.path / "other.yaml").agent.patch
