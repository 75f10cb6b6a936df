"""What the record says of an agent's model calls."""

import pytest

from tests.metering.scenes import closes_t1, metered, metrics, model_calls, plain_suite
from tests.model_server import Call, ModelServer
from tests.run.tickets import CLOSES_T1, alone, case, first_trials, suite
from tests.support import Repo

AGENT = """
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
streamed = {"model": "gpt-4o", "stream": True, "messages": [{"role": "user", "content": request}]}
if request == "unknown model":
    say(request, model="house-model-7")
elif request == "reports each":
    for _ in range(2):
        usage = say(request)["usage"]
        trial.record_usage(input_tokens=usage["prompt_tokens"], output_tokens=usage["completion_tokens"], cost_usd=9)
elif request == "reports the total":
    usage = say(request)["usage"] and say(request)["usage"]
    trial.record_usage(input_tokens=2 * usage["prompt_tokens"], output_tokens=2 * usage["completion_tokens"])
elif request == "reports another":
    say(request)
    trial.record_usage(input_tokens=1000, output_tokens=1, cost_usd=1)
elif request == "reports the price":
    say(request, model="house-model-7")
    trial.record_usage(cost_usd=0.25)
elif request == "dies in a call":
    say(request)
    with CLIENT.stream("POST", url, json=streamed):
        os._exit(3)
elif request in ("stops reading", "stops at the last word"):
    with CLIENT.stream("POST", url, json=streamed) as response:
        for line in response.iter_lines():
            if request == "stops reading" or '"stop"' in line:
                break
elif request == "requests":
    import requests
    requests.post(url, json={**streamed, "stream": False}).json()["choices"]
    lines = list(requests.post(url, json=streamed, stream=True).iter_lines())
    assert lines[-2] == b"data: [DONE]" and not any(b"prompt_tokens" in line for line in lines), lines
elif request == "aiohttp":
    import asyncio, aiohttp
    async def both():
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            async with session.post(url, json={**streamed, "stream": False}) as response:
                (await response.json())["choices"]
            async with session.post(url, json=streamed) as response:
                lines = [line async for line in response.content]
        assert lines[-2] == b"data: [DONE]\\n" and not any(b"prompt_tokens" in line for line in lines), lines
    asyncio.run(both())
elif request == "embeds":
    CLIENT.post("/embeddings", json={"model": "gpt-4o-2024-08-06", "input": request})
elif request == "spans":
    with trial.span("planning", strategy="short"):
        say(request)
else:
    say(request)
"""
SANDBOX = """
@sandbox.check
def asks_a_model(state, trial):
    import agent
    agent.say("the check")
    return True
"""
CASES = [
    *("reports each", "reports the total", "reports another", "reports the price", "dies in a call"),
    *("stops reading", "stops at the last word", "requests", "aiohttp", "embeds", "spans", "bypasses the sandbox"),
    case("unknown model", expected={**CLOSES_T1, "max_cost_usd": 1}),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("evidence") / "repo")
    bypass = Call("get_ticket", {"id": "T1"})
    with ModelServer(lambda seen: bypass if seen.request.startswith("bypasses") else "Fine.", "-2024-08-06") as server:
        prices = {"gpt-4o": {"input": 1e6, "output": 2e6}}
        repo.commit(plain_suite(server, AGENT, CASES, sandbox=SANDBOX, prices=prices))
        alone(repo, "--no-cache")
    return repo, server, first_trials(repo)


@pytest.mark.parametrize(
    "name", ["requests", "aiohttp", "embeds", "stops at the last word", "reports each", "reports the total"]
)
def test_each_call_counts_once_at_the_teams_price_for_the_undated_name(run, name):
    repo, server, trials = run
    usage = server.usage(name)
    assert trials[name]["outcome"] == "passed", trials[name].get("error")
    assert metered(trials[name]) == usage
    assert {call["model"] for call in model_calls(trials[name])} == {"gpt-4o-2024-08-06"}
    assert metrics(repo)[name]["cost"] == usage.input_tokens + 2 * usage.output_tokens


def test_a_report_of_a_call_that_was_not_seen_is_added(run):
    repo, server, _ = run
    assert metrics(repo)["reports another"]["tokens"] == sum(server.usage("reports another")[:2]) + 1001


def test_a_report_supplies_a_price_that_nobody_else_knows(run):
    figures = metrics(run[0])["reports the price"]
    assert (figures["model_calls"], figures["cost"]) == (1, 0.25)


def test_a_model_with_no_price_does_not_meet_a_cost_limit(run):
    repo = run[0]
    assert "cost" not in metrics(repo)["unknown model"] and metrics(repo)["unknown model"]["tokens"] > 0
    assert "unmeasured:unknown model" in repo.blocking()
    assert repo.report()["candidate"]["cost_usd"] is None


@pytest.mark.parametrize(("name", "count"), [("dies in a call", 2), ("stops reading", 1)])
def test_a_call_that_the_agent_leaves_counts_in_full_or_has_no_figure(run, name, count):
    figures = metrics(run[0])[name]
    assert figures["model_calls"] == count
    trials = sum(row["trial"]["case"] == name for row in run[0].trials())
    assert figures.get("tokens") in (None, sum(run[1].usage(name)[:2]) / trials)
    assert run[2][name]["ending"] != "provider-error"


def test_a_tool_that_the_model_asked_for_and_the_sandbox_never_saw_is_missing_telemetry(run):
    assert [name for name in run[0].blocking() if "telemetry" in name] == ["missing-telemetry:bypasses the sandbox"]


def test_a_span_encloses_the_agents_call_and_a_checks_call_is_not_the_agents(run):
    _, server, trials = run
    span, call = (event for event in trials["spans"]["events"] if event["type"] in ("span", "model_call"))
    assert (span["name"], span["attributes"]) == ("planning", {"strategy": "short"})
    assert span["started_s"] <= call["started_s"] < call["ended_s"] <= span["ended_s"]
    assert server.usage("the check").input_tokens > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["requests", "aiohttp", "stops reading", "reports each"])
def test_a_replay_serves_every_library(run, name):
    done = run[0].gate("replay", "gate-out", name, "--strict")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_trials_process_loads_no_http_library_of_gates(repo):
    repo.commit(suite("print([name for name in sys.modules if name.startswith(('gate.gateway', 'http', 'ssl'))])"))
    assert alone(repo).returncode == 0
    assert first_trials(repo)["a"]["output"] == "[]\n"


@pytest.mark.slow
def test_large_replies_stay_out_of_the_trial_log_and_still_replay(repo):
    long = " ".join(f"word{number}" for number in range(20_000))
    with ModelServer(lambda seen: long if seen.request == "think" else closes_t1(seen)) as server:
        body = "assert say('think')['choices'][0]['message']['content'].endswith('word19999')"
        repo.commit(plain_suite(server, body, prices={"gpt-4o": {"input": 1, "output": 1}}))
        assert alone(repo).returncode == 0
    assert (repo.path / "gate-out/trials.jsonl").stat().st_size < 3000
    assert repo.gate("replay", "gate-out", "a").returncode == 0
