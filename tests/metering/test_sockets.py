"""Model calls over a WebSocket, through the real SDKs."""

import json
import ssl
import threading

import pytest
import trustme
from websockets.sync.server import serve

from tests.metering.scenes import metered, metrics, model_calls
from tests.model_server import Call, Failure, ModelServer, Usage
from tests.run.tickets import alone, calls, first_trials, suite
from tests.support import Repo

AGENT = """
import asyncio, json
import openai
from google import genai

OPENAI, GEMINI = openai.OpenAI(), genai.Client()
SHOP = {"type": "mcp", "server_label": "shop", "server_url": "https://shop.example.com/mcp"}

def perform(trial, name, arguments):
    return {"noted": 1} if name == "note" else trial.call(name, arguments)

def output(trial, call):
    result = json.dumps(perform(trial, call.name, call.arguments))
    return {"type": "function_call_output", "call_id": call.call_id, "output": result}

def until(connection, kind):
    event = next(event for event in connection if event.type in (kind, "error"))
    return event.response.output

def responses(request, trial):
    items = [{"role": "user", "content": request}]
    with OPENAI.responses.connect() as connection:
        while True:
            connection.response.create(model="gpt-4o", input=items, tools=[SHOP] if "mcp" in request else [])
            if "leaves" in request:
                return connection.recv() and None
            (item,) = until(connection, "response.completed")
            if item.type == "message":
                return item.content[0].text
            items += [item.model_dump(), output(trial, item)]

def realtime(request, trial):
    with OPENAI.realtime.connect(model="gpt-realtime") as connection:
        connection.session.update(session={"type": "realtime", "tools": [SHOP] if "mcp" in request else []})
        said = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": request}]}
        while True:
            connection.conversation.item.create(item=said)
            connection.response.create()
            (item,) = until(connection, "response.done")
            if item.type == "message":
                return item.content[0].text
            said = output(trial, item)

async def converse(request, trial):
    async with GEMINI.aio.live.connect(model="gemini-2.5-flash") as session:
        await session.send_client_content(turns={"role": "user", "parts": [{"text": request}]})
        text = ""
        async for message in session.receive():
            text += message.text or ""
            for call in message.tool_call.function_calls if message.tool_call else ():
                result = {"id": call.id, "name": call.name, "response": perform(trial, call.name, call.args)}
                await session.send_tool_response(function_responses=result)
        return text

def live(request, trial):
    return asyncio.run(converse(request, trial))
"""
BODY = "if answer := globals()[request.split()[0]](request, trial): return answer"
REPLIES = [Call("note", {"text": "close it"}, "c0"), Call("close_ticket", {"id": "T1"}, "c1"), "Closed T1."]
SOUND = "c291bmQgb2YgYSB2b2ljZQ=="


def responses(socket, model):
    for message in map(json.loads, socket):
        _, events = model.reply_to("/responses", {}, {**message, "stream": True})
        for event in events[:1] if "leaves" in str(message) else events:
            socket.send(json.dumps(event if "type" in event else {"type": "error", **event}))


def realtime(socket, model):
    socket.send(json.dumps({"type": "session.created", "session": {"model": "gpt-realtime"}}))
    items = []
    for message in map(json.loads, socket):
        items += [message["item"]] if "item" in message else []
        if message["type"] != "response.create":
            continue
        _, whole = model.reply_to("/responses", {}, {"model": "gpt-realtime", "input": items})
        usage = whole["usage"]
        usage["input_token_details"] = usage.pop("input_tokens_details")
        socket.send(json.dumps({"type": "response.created", "response": {"id": whole["id"], "status": "in_progress"}}))
        if "speaks" in str(items):
            usage["output_token_details"] = {"audio_tokens": 5}
            socket.send(json.dumps({"type": "response.output_audio.delta", "response_id": whole["id"], "delta": SOUND}))
        done = {key: whole[key] for key in ("id", "status", "output", "usage")}
        socket.send(json.dumps({"type": "response.done", "response": done}))


def live(socket, model):
    socket.recv()
    socket.send(json.dumps({"setupComplete": {}}).encode())
    request = socket.recv()
    usage = {"usageMetadata": {"promptTokenCount": 50, "responseTokenCount": 8}}
    for call in REPLIES[:2]:
        asked = {"toolCall": {"functionCalls": [{"id": call.id, "name": call.name, "args": call.args}]}}
        socket.send(json.dumps(asked if "uncounted" in request else {**asked, **usage}).encode())
        socket.recv()
    for text in ("Closed", " T1."):
        socket.send(json.dumps({"serverContent": {"modelTurn": {"parts": [{"text": text}]}}}).encode())
    socket.send(json.dumps({"serverContent": {"turnComplete": True}, **usage}).encode())
    list(socket)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sockets")
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost", "127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(folder / "ours.pem")

    def script(seen):
        return Failure(500, in_stream=True) if "fails" in seen.request else REPLIES[len(seen.results)]

    def answer(socket):
        path = socket.request.path
        (live if "Bidi" in path else realtime if "realtime" in path else responses)(socket, model)

    repo = Repo(folder / "repo")
    cases = [f"responses{way}" for way in ("", " mcp", " leaves", " fails")]
    cases += ["realtime", "realtime mcp", "realtime speaks", "live", "live uncounted"]
    with ModelServer(script) as model, serve(answer, "127.0.0.1", 0, ssl=context) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"https://127.0.0.1:{server.socket.getsockname()[1]}"
        env = [line.replace(model.address, address) for line in model.env]
        repo.commit(suite(BODY, cases, top=AGENT, agent={"env": env}))
        alone(repo, env={"SSL_CERT_FILE": str(folder / "ours.pem")})
    return repo, model, first_trials(repo)


@pytest.mark.parametrize("way", ["responses", "realtime", "live"])
def test_each_reply_is_a_metered_call(run, way):
    _, model, trials = run
    trial = trials[way]
    assert (trial["outcome"], trial["answer"]) == ("passed", "Closed T1."), trial.get("error")
    assert metered(trial) == (Usage(150, 24) if way == "live" else model.usage(way))
    assert [call["requested_tools"] for call in model_calls(trial)] == [["note"], ["close_ticket"], []]
    assert all(call["cost_usd"] > 0 for call in model_calls(trial))
    assert [(call["tool"], call["result"]) for call in calls(trial)] == [
        ("note", {"noted": 1}),
        ("close_ticket", {"status": "closed"}),
    ]


@pytest.mark.parametrize("way", ["responses leaves", "live uncounted"])
def test_a_reply_whose_usage_never_came_leaves_the_tokens_unknown(run, way):
    figures = metrics(run[0])[way]
    assert figures["model_calls"] and "tokens" not in figures


def test_audio_is_counted_but_neither_kept_nor_priced_as_text(run):
    figures = metrics(run[0])["realtime speaks"]
    assert figures["tokens"] > 0 and "cost" not in figures
    assert SOUND not in str(run[2]["realtime speaks"])


def test_an_error_on_the_socket_is_the_providers(run):
    assert run[2]["responses fails"]["ending"] == "provider-error"


@pytest.mark.parametrize("way", ["responses mcp", "realtime mcp"])
def test_a_message_that_offers_an_mcp_server_is_refused(run, way):
    _, model, trials = run
    refused = [event["address"] for event in trials[way]["events"] if event["type"] == "outside_access"]
    assert refused == ["POST https://shop.example.com/mcp"] and model.usage(way) == Usage()


@pytest.mark.slow
@pytest.mark.parametrize("way", ["responses", "realtime", "live"])
def test_a_conversation_replays_with_the_server_off(run, way):
    done = run[0].gate("replay", "gate-out", way, "--strict")
    assert (done.returncode, done.stdout[:4]) == (0, "SAME"), done.stdout + done.stderr
