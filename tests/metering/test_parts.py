import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gate.masking.redact import Redactor
from gate.masking.unmask import Originals
from gate.model.config import Price
from gate.model.evidence import ModelCall
from gate.model.pricing import price
from gate.worker.metering import apis, streams
from gate.worker.metering.errors import error_of
from gate.worker.metering.hooks import Metered
from gate.worker.metering.replay import refuse_other_hosts
from tests import model_formats
from tests.model_formats import Call, Conversation, Usage

ADDRESS = "somebody.with.a.long.name@example.com"


def call(model, provider="openai", **more):
    return ModelCall(**{"model": model, "provider": provider, "input_tokens": 10**5, "output_tokens": 0, **more})


@pytest.mark.parametrize(
    ("model", "provider", "dollars"),
    [
        ("gpt-4o-2024-08-06", "openai", 0.25),
        ("gpt-4o-2024-05-13", "openai", 0.5),
        ("gpt-4o", "team.openai.azure.com", 0.25),
        ("openai/gpt-4o", "gateway.example", 0.25),
        ("claude-sonnet-4-5-20250929", "anthropic", 0.3),
        ("claude-sonnet-4-5", "openai", 0.3),
        ("claude-sonnet-4-5-madeup", "anthropic", None),
        ("claude-sonnet-4-55", "anthropic", None),
        ("house-model", "openai", None),
    ],
)
def test_a_model_gets_its_own_list_price_or_none(model, provider, dollars):
    assert price(call(model, provider)) == dollars


def test_a_teams_price_goes_by_the_exact_name_then_the_name_asked_for_then_the_undated_one():
    names = ("m-2024-05-13", "deployment", "m", "n-latest")
    own = {name: Price(input=10 * rank, output=0) for rank, name in enumerate(names, 1)}
    asked = {"request": {"model": "deployment"}}
    calls = [call("m-2024-05-13", reply=asked), call("m-2024-08-06", reply=asked), call("m-20240806"), call("n@001")]
    assert [price(each, own) for each in calls] == [1, 2, 3, 4]
    assert price(call("m-mini"), own) is None
    assert price(call("m", output_tokens=None), own) is None
    assert price(call("m", cache_read_tokens=10**6), own) is None


@pytest.mark.parametrize(
    ("path", "api", "model"),
    [
        ("/openai/deployments/d/chat/completions", apis.Chat, None),
        ("/v1/embeddings", apis.Embeddings, None),
        ("/v1/projects/p/locations/l/publishers/google/models/g:streamGenerateContent", apis.Gemini, "g"),
        ("/v1/projects/p/locations/l/publishers/anthropic/models/c@1:rawPredict", apis.Messages, "c@1"),
        ("/model/us.anthropic.c/invoke", apis.Messages, "us.anthropic.c"),
        ("/v1/messages/count_tokens", None, None),
        ("/v1beta/models/g:countTokens", None, None),
    ],
)
def test_model_requests_are_known_by_their_path(path, api, model):
    assert apis.route(path) == (api and (api, model))


@given(st.lists(st.text(), max_size=5), st.sampled_from([b"\n", b"\r\n"]), st.integers(1, 9))
def test_a_stream_is_the_same_however_the_network_cuts_it(texts, newline, size):
    events = [{"text": text} for text in texts]
    data = b"".join(map(streams.as_block, events)).replace(b"\n", newline)
    splitter = streams.Splitter()
    blocks = [block for at in range(0, len(data), size) for block in splitter.feed(data[at : at + size])]
    assert (b"".join(blocks), list(map(streams.event_in, blocks))) == (data, events)


@pytest.mark.parametrize("calls", [[], [Call("mail", {"to": ADDRESS}, "1"), Call("mail", {"to": ADDRESS}, "2")]])
@pytest.mark.parametrize("path", ["/chat/completions", "/responses", "/messages", "/g:generateContent"])
def test_an_address_that_is_streamed_in_pieces_is_masked_whole(path, calls):
    seen = Conversation("", "m", True, {})
    sent = model_formats.api_at(path).stream(seen, "1", "m", "" if calls else ADDRESS, calls, Usage(9, 9))
    api = apis.route(path)[0]()
    record = streams.Record(api)
    for event in json.loads(json.dumps(sent)):
        if isinstance(event, dict):
            api.read(event)
        record.add(event)
    stored = json.dumps(Redactor().json(record.events()))
    assert stored.count("[email:") >= max(1, len(calls))
    assert "somebody" not in stored and "example" not in stored


def test_a_long_stream_is_stored_in_a_few_events():
    record = streams.Record(apis.Chat())
    for number in range(1000):
        record.add({"obfuscation": f"{number}", "choices": [{"index": 0, "delta": {"content": "ab"}}]})
    assert [event["choices"][0]["delta"]["content"] for event in record.events()] == ["ab" * 1000, ""]


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (404, {"message": "no such model"}, "bad-request"),
        (400, {"message": "API key not valid. Please pass a valid API key."}, "unauthorized"),
        (502, "<html>Bad gateway</html>", "server-error"),
        (200, {"code": "context_length_exceeded"}, "bad-request"),
        (200, {"code": "rate_limit_exceeded"}, "rate-limited"),
        (200, {"code": 429}, "rate-limited"),
    ],
)
def test_an_error_is_the_agents_only_where_its_request_is_to_blame(status, body, kind):
    assert error_of(status, body, "host")["kind"] == kind


@given(st.lists(st.sampled_from([ADDRESS, "lee@example.org", "+49 30 1234567", "ORD-7", "ORD-77", " ", ", ", "é"])))
def test_what_was_masked_is_restored_from_the_original(pieces):
    redactor = Redactor(patterns=[r"ORD-\d+"])
    originals = Originals(redactor)
    value = {"text": "".join(pieces)}
    originals.learn(value)
    assert originals.restore(redactor.json(value)) == value


def test_a_replay_may_reach_this_machine_alone(monkeypatch):
    """The guard is asked directly, so that no connection is ever tried."""
    refuse_other_hosts("socket.getaddrinfo", ("provider.invalid", 443))
    monkeypatch.setattr(Metered, "job", {"replies": []})
    refuse_other_hosts("socket.connect", (None, ("127.0.0.1", 1)))
    with pytest.raises(OSError, match="stays off the network"):
        refuse_other_hosts("socket.getaddrinfo", ("provider.invalid", 443))
