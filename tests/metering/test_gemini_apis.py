"""Gemini's Interactions API and its embeddings, through the real SDK."""

import pytest

from tests.metering.scenes import closes_t1, metered, metrics, model_calls
from tests.model_server import Call, Items, ModelServer, Usage
from tests.run.tickets import CLOSES_T1, alone, calls, case, first_trials, suite
from tests.support import Repo

AGENT = """
import json
from google import genai

CLIENT = genai.Client()
CLIENT.interactions
SHOP = "https://shop.example.com/mcp"

def ask(steps, stream, **more):
    reply = CLIENT.interactions.create(model="gemini-2.5-flash", input=steps, stream=stream, **more)
    if not stream:
        return [step.model_dump(exclude_none=True) for step in reply.steps if step.type == "function_call"]
    asked = {}
    for event in reply:
        if event.event_type == "step.start" and event.step.type == "function_call":
            asked[event.index] = {**event.step.model_dump(exclude_none=True), "arguments": ""}
        elif event.event_type == "step.delta" and event.index in asked:
            asked[event.index]["arguments"] += event.delta.arguments
    return [{**step, "arguments": json.loads(step["arguments"])} for step in asked.values()]

def interacts(request, trial):
    steps = [{"type": "user_input", "content": [{"type": "text", "text": request}]}]
    more = {"tools": [{"type": "mcp_server", "name": "shop", "url": SHOP}]} if "mcp" in request else {}
    while asked := ask(steps, "stream" in request, **more):
        for step in asked:
            result = {"noted": 1} if step["name"] == "note" else trial.call(step["name"], step["arguments"])
            steps += [step, {"type": "function_result", "call_id": step["id"], "result": json.dumps(result)}]
    return "Closed T1."

def generates(request, trial):
    server = {"name": "shop", "streamable_http_transport": {"url": SHOP}}
    tool = {"mcp_servers": [server]} if "mcp" in request else {"code_execution": {}}
    CLIENT.models.generate_content(model="gemini-2.5-flash", contents=request, config={"tools": [tool]})

def embeds(request, trial):
    CLIENT.models.embed_content(model="gemini-embedding-001", contents=request)
"""
BODY = "if answer := globals()[request.split()[0]](request, trial): return answer"
SEARCH = [
    {"type": "google_search_call", "id": "s1", "arguments": {"queries": ["T1"]}},
    {"type": "google_search_result", "call_id": "s1", "result": [{"search_suggestions": "none"}]},
]
CODE = [{"executableCode": {"code": "print(2)"}}, {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "2"}}]


class Gemini(ModelServer):
    def answer(self, request):
        if "mbedContent" not in request.path:
            return super().answer(request)
        usage = {} if b"uncounted" in request.body else {"usageMetadata": {"promptTokenCount": 7}}
        return 200, {"embeddings": [{"values": [0.5]}], **usage}


def script(seen):
    if seen.api == "gemini":
        return Items(CODE, "It is 2.")
    if "searches" in seen.request:
        first = Items(SEARCH, Call("note", {"text": "close it"}))
        return [first, Call("close_ticket", {"id": "T1"}), "Closed T1."][len(seen.results)]
    return closes_t1(seen)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("gemini") / "repo")
    cases = [f"interacts{way}" for way in ("", " stream", " searches", " stream searches", " mcp")]
    cases += ["generates", "generates mcp", "embeds", "embeds uncounted"]
    cases.append(case("interacts on a budget", expected={**CLOSES_T1, "max_tokens": 100}))
    with Gemini(script) as server:
        repo.commit(suite(BODY, cases, top=AGENT, agent={"env": server.env}))
        alone(repo)
    return repo, server, first_trials(repo)


@pytest.mark.parametrize("way", ["interacts", "interacts stream"])
def test_metered_tokens_equal_what_the_server_sent(run, way):
    _, server, trials = run
    assert (trials[way]["outcome"], metered(trials[way])) == ("passed", server.usage(way))
    asked = model_calls(trials[way])
    assert [call["requested_tools"] for call in asked] == [["get_ticket"] * 2, ["close_ticket"], []]
    assert all(call["cost_usd"] > 0 for call in asked)


def test_an_interaction_counts_against_a_budget(run):
    assert any("interacts on a budget" in name for name in run[0].blocking())


def test_embeddings_are_metered_where_the_reply_counts_them(run):
    assert metered(run[2]["embeds"]) == Usage(7)
    assert "tokens" not in metrics(run[0])["embeds uncounted"]


@pytest.mark.parametrize("way", ["interacts searches", "interacts stream searches"])
def test_a_search_and_an_undeclared_tool_are_steps(run, way):
    assert [(call["tool"], call["args"], call["result"]) for call in calls(run[2][way])] == [
        ("google_search", {"queries": ["T1"]}, [{"search_suggestions": "none"}]),
        ("note", {"text": "close it"}, {"noted": 1}),
        ("close_ticket", {"id": "T1"}, {"status": "closed"}),
    ]


def test_code_that_the_provider_ran_is_a_step(run):
    step = calls(run[2]["generates"])[0]
    assert (step["tool"], step["args"], step["result"]) == ("code_execution", {"code": "print(2)"}, "2")


@pytest.mark.parametrize("way", ["interacts mcp", "generates mcp"])
def test_a_request_that_offers_an_mcp_server_is_refused(run, way):
    _, server, trials = run
    refused = [event["address"] for event in trials[way]["events"] if event["type"] == "outside_access"]
    assert refused == ["POST https://shop.example.com/mcp"] and "shop.example.com" not in server.received


@pytest.mark.slow
def test_a_streamed_interaction_replays_with_the_server_off(run):
    done = run[0].gate("replay", "gate-out", "interacts stream searches", "--strict")
    assert (done.returncode, done.stdout[:4]) == (0, "SAME"), done.stdout + done.stderr
