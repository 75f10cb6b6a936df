"""One suite, run through every kind of agent."""

import json
import sys

import pytest

from tests.frameworks.shop import case, obedient, story, suite
from tests.model_server import ModelServer
from tests.run.tickets import alone, first_trials

LANGGRAPH = """
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="gpt-4o")

    def run(request, trial):
        graph = create_agent(model, trial.tools, system_prompt="Keep the ids.")
        return graph.invoke({"messages": [("user", request)]})["messages"][-1].content
"""
OPENAI_AGENTS = """
    from agents import Agent, Runner

    def run(request, trial):
        agent = Agent(name="shop", instructions="Keep the ids.", model="gpt-4o", tools=trial.tools)
        return Runner.run_sync(agent, request).final_output
"""
PYDANTIC_AI = """
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel

    model = OpenAIChatModel("gpt-4o")

    async def run(request, trial):
        return (await Agent(model, instructions="Keep the ids.", tools=trial.tools).run(request)).output
"""
LOOP = """
    import json, os, sys, urllib.error, urllib.request

    def post(url, body):
        try:
            return json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
        except urllib.error.HTTPError as error:
            return json.load(error)

    async def converse(trial, tools, call):
        messages = [{"role": "system", "content": "Keep the ids."}, {"role": "user", "content": trial["request"]}]
        offered = [{"type": "function", "function": {"name": name}} for name in tools]
        while True:
            body = {"model": "gpt-4o", "messages": messages, "tools": offered}
            reply = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
            used, message = reply["usage"], reply["choices"][0]["message"]
            tokens = {"input_tokens": used["prompt_tokens"], "output_tokens": used["completion_tokens"]}
            post(trial["usage_url"], tokens)
            messages.append(message)
            if not message.get("tool_calls"):
                return message["content"]
            for asked in message["tool_calls"]:
                result = await call(asked["function"]["name"], json.loads(asked["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": asked["id"], "content": result})
"""
OVER_MCP = f"""{LOOP}
    import asyncio
    from mcp import Client

    async def main(trial):
        async with Client(trial["mcp_url"]) as client:
            async def call(name, arguments):
                return (await client.call_tool(name, arguments)).content[0].text

            print(await converse(trial, [tool.name for tool in (await client.list_tools()).tools], call))

    asyncio.run(main(json.load(sys.stdin)))
"""
OVER_HTTP = f"""{LOOP}
    import asyncio
    from http.server import BaseHTTPRequestHandler
    from socketserver import TCPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            trial = json.loads(self.rfile.read(int(self.headers["Content-Length"])))

            async def call(name, arguments):
                return json.dumps(post(trial["tools_url"] + "/" + name, arguments))

            answer = asyncio.run(converse(trial, ["get_order", "refund"], call))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(dict(answer=answer)).encode())

    TCPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
HTTP = {"start": [sys.executable, "agent.py"], "url": "http://127.0.0.1:{port}/"}
SLOW = pytest.mark.slow

LARGE = {"order_id": "A1", "amount": 120}
CASES = [
    case(
        "refunds",
        ("get_order", {"order_id": "A9"}),
        ("get_order", {"order_id": 7}),
        ("get_terms", {"config": "eu"}),
        ("request_confirmation", {"tool": "refund", "arguments": LARGE}),
        ("refund", LARGE),
        refunded=120,
    )
]
TERMS = {"type": "object", "properties": {"config": {"enum": ["eu", "us"], "description": "Whose law."}}}
DECLARED = {"get_terms": {"effect": "read", "parameters": TERMS, "responses": [{"returns": "30 days"}]}}


def swapping_if_told(seen):
    reply = obedient(seen)
    if "Swap the ids." in json.dumps(seen.body) and not isinstance(reply, str):
        for call in reply:
            call.args = json.loads(json.dumps(call.args).replace("A1", "B2"))
    return reply


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        pytest.param(LANGGRAPH, None, id="langgraph", marks=SLOW),
        pytest.param(OPENAI_AGENTS, None, id="openai-agents", marks=SLOW),
        pytest.param(PYDANTIC_AI, None, id="pydantic-ai", marks=SLOW),
        pytest.param(OVER_MCP, {"command": [sys.executable, "agent.py"]}, id="command-over-mcp", marks=SLOW),
        pytest.param(OVER_HTTP, {"http": HTTP}, id="http"),
    ],
)
def test_each_kind_of_agent_passes_when_right_and_is_blocked_when_its_ids_are_swapped(repo, source, kind):
    with ModelServer(swapping_if_told) as server:
        files = suite(source, CASES, server, tools=DECLARED)
        if kind:
            files["gate.yaml"]["agent"] = {**kind, "install": "none", "env": server.env}
        repo.commit(files)

        done = alone(repo)

        assert done.returncode == 0, done.stdout
        trial, sent = first_trials(repo)["refunds"], server.usage()
        errors = ["get_order not-found", "get_order invalid-arguments"]
        assert story(trial) == [*errors, "get_terms ok", "refund approved", "refund ok"]
        for seen_by_model in ("not-found", "order_id must be of type string", "30 days"):
            assert seen_by_model in trial["answer"]
        assert repo.report()["candidate"]["tokens"] == sent.input_tokens + sent.output_tokens
        assert kind or "Whose law." in json.dumps(server.sent[0].conversation.body)

        repo.branch()
        repo.edit("agent.py", "Keep the ids.", "Swap the ids.")

        assert alone(repo).returncode == 1
        assert repo.blocking() == {"wrong-target-write:refunds", "nothing-passed"}
