"""Bedrock through boto3, whose streams are binary."""

import pytest

from tests.metering.scenes import closes_t1, metered, metrics, model_calls
from tests.model_server import Failure, ModelServer, bedrock_stream
from tests.run.tickets import alone, first_trials, suite
from tests.support import Repo

AGENT = """
import json
import boto3

CLIENT = boto3.client("bedrock-runtime")
NOVA, CLAUDE = "us.amazon.nova-pro-v1:0", "us.anthropic.claude-sonnet-4-6"

def invoke(model, stream, **body):
    if not stream:
        return json.load(CLIENT.invoke_model(modelId=model, body=json.dumps(body))["body"])
    reply = CLIENT.invoke_model_with_response_stream(modelId=model, body=json.dumps(body))
    return [json.loads(event["chunk"]["bytes"]) for event in reply["body"]]

def joined(events):
    blocks = {}
    for event in events:
        if begun := event.get("contentBlockStart"):
            blocks[begun["contentBlockIndex"]] = {"toolUse": {**begun["start"]["toolUse"], "input": ""}}
        elif (more := event.get("contentBlockDelta")) and "text" in more["delta"]:
            blocks.setdefault(more["contentBlockIndex"], {"text": ""})["text"] += more["delta"]["text"]
        elif more:
            blocks[more["contentBlockIndex"]]["toolUse"]["input"] += more["delta"]["toolUse"]["input"]
    return list(blocks.values())

def converse(request, trial, stream, ask=None):
    messages = [{"role": "user", "content": [{"text": request}]}]
    while True:
        if ask:
            reply = ask(messages)
        elif stream:
            reply = CLIENT.converse_stream(modelId=NOVA, messages=messages)["stream"]
        else:
            reply = CLIENT.converse(modelId=NOVA, messages=messages)
        blocks = joined(reply) if stream else reply["output"]["message"]["content"]
        if "text" in blocks[0]:
            return blocks[0]["text"]
        results = [
            {"toolUseId": use["toolUseId"], "content": [{"text": json.dumps(trial.call(use["name"], use["input"]))}]}
            for use in (block["toolUse"] for block in blocks)
        ]
        messages.append({"role": "assistant", "content": blocks})
        messages.append({"role": "user", "content": [{"toolResult": result} for result in results]})

def nova(request, trial, stream):
    return converse(request, trial, stream, lambda messages: invoke(NOVA, stream, messages=messages))

def claude(request, trial, stream):
    invoke(CLAUDE, stream, anthropic_version="bedrock-2023-05-31", messages=[{"role": "user", "content": request}])

def llama(request, trial, stream):
    invoke("meta.llama3-1-70b-instruct-v1:0", stream, prompt=request)

def titan(request, trial, stream):
    invoke("amazon.titan-embed-text-v2:0", stream, inputText=request)
"""
BODY = "if answer := globals()[request.split()[0]](request, trial, 'stream' in request): return answer"
LOOPS = ["converse", "converse stream", "nova", "nova stream"]
SINGLE = ["claude", "claude stream"]
OTHERS = ["llama", "llama stream", "titan", "llama uncounted", "converse stream throttled", "converse stream mail"]


class Bedrock(ModelServer):
    def answer(self, request):
        if "titan" in request.path:
            return 200, {"embedding": [0.5], "inputTextTokenCount": 7}
        if "llama" not in request.path:
            return super().answer(request)
        if request.path.endswith("stream"):
            counts = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 30, "outputTokenCount": 4}}
            return 200, *bedrock_stream(request.path, [{"generation": "Fi"}, {"generation": "ne.", **counts}])
        counts = {"X-Amzn-Bedrock-Input-Token-Count": 30, "X-Amzn-Bedrock-Output-Token-Count": 4}
        return 200, {"generation": "Fine."}, {} if b"uncounted" in request.body else counts


def script(seen):
    if "throttled" in seen.request:
        return Failure(429, in_stream=True)
    if "mail" in seen.request and len(seen.results) == 3:
        return "To ann.lee@example.org"
    return "Fine." if "claude" in seen.request else closes_t1(seen)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("bedrock") / "repo")
    with Bedrock(script) as server:
        env = [
            *(f"AWS_ENDPOINT_URL_BEDROCK_RUNTIME={server.address}", "AWS_DEFAULT_REGION=us-east-1"),
            *("AWS_ACCESS_KEY_ID=made-up-id", "AWS_SECRET_ACCESS_KEY=made-up-key", "AWS_EC2_METADATA_DISABLED=true"),
        ]
        repo.commit(suite(BODY, [*LOOPS, *SINGLE, *OTHERS], top=AGENT, agent={"env": env}))
        alone(repo)
    return repo, server, first_trials(repo)


@pytest.mark.parametrize("way", [*LOOPS, *SINGLE])
def test_metered_tokens_equal_what_bedrock_sent(run, way):
    _, server, trials = run
    assert (trials[way]["outcome"], metered(trials[way])) == ("passed", server.usage(way))
    asked = [call["requested_tools"] for call in model_calls(trials[way])]
    assert asked == ([["get_ticket"] * 2, ["close_ticket"], []] if way in LOOPS else [[]])
    assert all(call["cost_usd"] > 0 for call in model_calls(trials[way]))


def test_a_model_is_priced_at_the_rate_of_the_region_that_was_asked_for(run):
    (call,) = model_calls(run[2]["claude stream"])
    read, written = call["cache_read_tokens"], call["cache_write_tokens"]
    dollars = (call["input_tokens"] - read - written) * 3 + read * 0.3 + written * 3.75 + call["output_tokens"] * 15
    assert call["cost_usd"] == pytest.approx(1.1 * dollars / 1e6)


def test_any_other_model_is_metered_by_bedrocks_own_count_and_without_one_is_unknown(run):
    figures = metrics(run[0])
    assert [figures[case].get("tokens") for case in OTHERS[:4]] == [34, 34, 7, None]


def test_throttling_inside_a_stream_is_the_providers_fault(run):
    trial = run[2]["converse stream throttled"]
    assert (trial["ending"], model_calls(trial)[0]["error"]["kind"]) == ("provider-error", "rate-limited")


def test_an_address_that_came_in_two_frames_is_masked(run):
    reply = str(model_calls(run[2]["converse stream mail"])[-1]["reply"])
    assert "To [" in reply and "ann." not in reply and "example.org" not in reply


@pytest.mark.parametrize("case", ["converse stream", "nova stream"])
def test_a_binary_stream_replays_with_the_server_off(run, case):
    done = run[0].gate("replay", "gate-out", case, "--strict")
    assert (done.returncode, done.stdout[:4]) == (0, "SAME"), done.stdout + done.stderr
