"""The real SDKs, unchanged. They take seconds to import, so one run holds many cases."""

import pytest

from tests.metering.scenes import closes_t1, metered, model_calls, sdk_suite
from tests.model_server import Failure, ModelServer
from tests.run.tickets import alone, calls, first_trials
from tests.support import Repo

SDKS = {"chat": "openai", "responses": "openai", "claude": "anthropic", "gemini": "google"}
WAYS = [f"{sdk}{way}: close T1" for sdk in SDKS for way in ("", ",async", ",stream", ",async,stream")]
WAYS.append("chat,stream,usage: close T1")
FAILURES = {
    **{f"{sdk},swallow: 429": "rate-limited" for sdk in SDKS},
    "chat,async: 503": "server-error",
    "gemini,async: 503": "server-error",
    "claude: 401": "unauthorized",
    "claude,stream,swallow: 529 in the stream": "server-error",
    "chat,stream: 500 in the stream": "server-error",
}


def scripted():
    failed_once = set()

    def script(seen):
        text = seen.request.partition(": ")[2]
        if text[:3].isdecimal():
            return Failure(int(text[:3]), in_stream="stream" in text)
        if text == "once" and seen.request not in failed_once:
            failed_once.add(seen.request)
            return Failure(500)
        if text == "old server" and "stream_options" in seen.body:
            return Failure(422, "stream_options is not permitted")
        return closes_t1(seen)

    return script


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("sdks") / "repo")
    with ModelServer(scripted()) as server:
        cases = [*WAYS, "chat: once", "claude,async: once", "chat: 400", "chat,stream: old server"]
        # One failure after each success, as several in a row are an outage.
        cases[: len(FAILURES)] = [each for pair in zip(cases, FAILURES, strict=False) for each in pair]
        repo.commit(sdk_suite(server, cases, agent={"isolation": "shared"}, concurrency=1))
        alone(repo, "--no-cache")
    return repo, server, first_trials(repo)


@pytest.mark.parametrize("way", WAYS)
def test_metered_tokens_equal_what_the_server_sent(run, way):
    repo, server, trials = run
    trial = trials[way]
    assert (trial["outcome"], trial["answer"]) == ("passed", "Closed T1.")
    rounds = [row["trial"] for row in repo.trials() if row["trial"]["case"] == way]
    assert tuple(map(sum, zip(*map(metered, rounds), strict=True))) == server.usage(way)
    asked = model_calls(trial)
    assert [call["requested_tools"] for call in asked] == [["get_ticket"] * 2, ["close_ticket"], []]
    assert {call["provider"] for call in asked} == {SDKS[way.partition(":")[0].split(",")[0]]}
    assert {call["model"] for call in asked} <= {"gpt-4o", "claude-sonnet-4-6", "gemini-2.5-flash"}
    assert all(call["cost_usd"] > 0 and 0 <= call["started_s"] < call["ended_s"] for call in asked)
    first, second, third = (call.get("turn") for call in calls(trial))
    assert first == second is not None and third is None


def test_cached_tokens_are_priced_at_their_own_rates(run):
    call = model_calls(run[2]["claude: close T1"])[0]
    read, written = call["cache_read_tokens"], call["cache_write_tokens"]
    dollars = (call["input_tokens"] - read - written) * 3 + read * 0.3 + written * 3.75 + call["output_tokens"] * 15
    assert call["cost_usd"] == pytest.approx(dollars / 1e6)


@pytest.mark.parametrize("case", FAILURES)
def test_a_fault_that_the_sdk_does_not_get_past_is_the_providers(run, case):
    trial = run[2][case]
    assert (trial["ending"], trial["outcome"]) == ("provider-error", "could-not-execute")
    assert model_calls(trial)[-1]["error"]["kind"] == FAILURES[case]
    assert "the script says so" in trial["error"]


@pytest.mark.parametrize("case", ["chat: once", "claude,async: once"])
def test_a_fault_that_the_sdk_gets_past_is_on_record_and_no_more(run, case):
    trial = run[2][case]
    assert trial["outcome"] == "passed"
    assert ["error" in call for call in model_calls(trial)] == [True, False, False, False]


def test_a_refused_prompt_is_the_agents_failure(run):
    trial = run[2]["chat: 400"]
    assert (trial["ending"], trial["outcome"]) == ("raised", "incorrect")


def test_a_server_that_refuses_to_stream_usage_still_works_at_an_unknown_cost(run):
    trial = run[2]["chat,stream: old server"]
    assert trial["outcome"] == "passed"
    assert not any(call.keys() & {"error", "input_tokens", "cost_usd"} for call in model_calls(trial))


def test_no_key_or_header_is_stored(run):
    stored = "".join(
        file.read_text() for file in (run[0].path / "gate-out").rglob("*.json*") if "report" not in file.name
    )
    assert "chatcmpl-" in stored
    assert not any(text in stored.lower() for text in ("made-up-key", "[secret:", "bearer", "x-api-key", "stainless"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        "chat,async,stream: close T1",
        "claude,stream: close T1",
        "gemini,async,stream: close T1",
    ],
)
def test_a_trial_replays_exactly_with_the_server_off(run, case):
    done = run[0].gate("replay", "gate-out", case, "--strict")
    assert (done.returncode, done.stdout[:4]) == (0, "SAME"), done.stdout + done.stderr


@pytest.mark.slow
def test_clients_built_at_import_are_metered_in_forked_trials_and_over_the_older_httpx(repo):
    with ModelServer(closes_t1) as server:
        cases = ["chat,async: a", "claude,stream: a", "gemini: a", "gemini,async,stream: a"]
        repo.commit(sdk_suite(server, cases, agent={"env": [*server.env, "GOOGLE_GENAI_HTTP_CLIENT=httpx"]}))
        assert alone(repo).returncode == 0
    assert {case: metered(trial) for case, trial in first_trials(repo).items()} == {c: server.usage(c) for c in cases}
