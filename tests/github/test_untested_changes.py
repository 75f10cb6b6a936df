import pytest

from tests.github.team import AGENT, CONFIG, FILES


@pytest.mark.slow
def test_a_comment_waives_an_untested_change_until_a_file_that_the_agent_uses_changes(team):
    agent = AGENT + "\nPROMPT = open('prompts/system.md').read()\n"
    config = {**CONFIG, "paths": ["agent.py", "prompts/", "!*.md"]}
    team.start({**FILES, "gate.yaml": config, "agent.py": agent, "prompts/system.md": "One."})
    team.push({"requirements.txt": "dep==2"})
    assert team.check()["publish"].blocking == {"untested-change:requirements.txt"}
    assert team.status == "error"

    team.comment("maintainer", team.waiver_lines("Tried in staging"))
    assert team.status == "success"

    team.push({"README.md": "An agent."})
    team.check()
    assert team.status == "success"

    team.push({"prompts/system.md": "Two."})
    team.check()
    assert team.status == "error"
    assert "the agent or its suite has changed since" in team.the_comment
