"""How a model's requests, streams and errors are read and stored."""

import json

import pytest
from gate.worker.metering import apis, streams
from gate.worker.metering.errors import error_of
from hypothesis import given
from hypothesis import strategies as st

from gate.masking.redact import Redactor
from tests import model_formats
from tests.model_formats import Call, Conversation, Usage

ADDRESS = "somebody.with.a.long.name@example.com"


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
    record = streams.StreamRecord(api)
    for event in json.loads(json.dumps(sent)):
        if isinstance(event, dict):
            api.read(event)
        record.add(event)
    stored = json.dumps(Redactor().json(record.events()))
    assert stored.count("[email:") >= max(1, len(calls))
    assert "somebody" not in stored and "example" not in stored


def test_a_long_stream_is_stored_in_a_few_events():
    record = streams.StreamRecord(apis.Chat())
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
