import shlex

import pytest
import yaml

from tests.metering.scenes import metrics, plain_suite
from tests.model_server import Call, ModelServer
from tests.run.tickets import alone
from tests.support import examples


@pytest.mark.slow
def test_the_examples_of_metering_and_replay_work_as_shown(repo):
    steps = [Call("get_ticket", {"id": "T1"}), Call("close_ticket", {"id": "T1"}), "Closed T1."]
    config = yaml.safe_load(examples("docs/metering.md", "yaml")[0])
    report = examples("docs/metering.md", "python")[0]
    body = f"if request == 'reported':\n    {report}else:\n    return loop(request, trial)"
    with ModelServer(lambda seen: steps[len(seen.results)]) as server:
        agent = {**config.pop("agent"), "env": server.env}
        repo.commit(plain_suite(server, body, ["refund-01", "reported"], agent=agent, **config))
        assert alone(repo).returncode == 0
    given, made, cached, _ = server.usage()
    assert metrics(repo)["refund-01"]["cost"] == pytest.approx((2 * (given - cached) + cached + 8 * made) / 1e6)
    assert metrics(repo)["reported"]["cost"] == 0.002

    arguments = 'call["function"]["arguments"]'
    repo.edit("agent.py", arguments, f'{arguments}.replace("T1", "T2" if len(messages) > 2 else "T1")')
    done = repo.gate(*shlex.split(examples("docs/replay.md", "sh")[0])[1:])
    assert done.stdout == examples("docs/replay.md", "text")[0]
