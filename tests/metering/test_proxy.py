"""Agents that are programs of their own are metered through their base URLs."""

import sys

import pytest

from tests.metering.scenes import SDK_AGENT, closes_t1, metered, model_calls
from tests.model_server import Failure, ModelServer
from tests.run.tickets import alone, first_trials, suite

PROGRAM = """
import json, os, sys, urllib.request

def post(url, body):
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        return response.read()

job = json.load(sys.stdin)
asked = {"model": "gpt-4o", "messages": [{"role": "user", "content": job["request"]}]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
stream = post(url, {**asked, "stream": True})
assert stream.endswith(b"[DONE]\\n\\n") and b"prompt_tokens" not in stream
post(job["tools_url"] + "/close_ticket", {"id": "T1"})
print(json.loads(post(url, asked))["choices"][0]["message"]["content"])
"""
ON_THE_SDKS = """
import asyncio, json, urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
import os, agent

class Trial:
    ToolError = OSError

    def __init__(self, url):
        self.url = url

    def call(self, name, arguments):
        body = arguments if isinstance(arguments, str) else json.dumps(arguments)
        return json.load(urllib.request.urlopen(f"{self.url}/{name}", body.encode()))["result"]

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        job = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answer = loop.run_until_complete(agent.run(job["request"], Trial(job["tools_url"])))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer.encode())

loop = asyncio.new_event_loop()
HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


@pytest.mark.slow
def test_a_command_is_metered_blames_the_provider_and_replays(repo):
    with ModelServer(lambda seen: Failure(429) if seen.request == "limited" else "Closed T1.") as server:
        agent = {"python": None, "command": [sys.executable, "-S", "program.py"], "env": server.env}
        prices = {"gpt-4o": {"input": 1, "output": 1}}
        repo.commit({**suite("", ["a", "limited"], agent=agent, prices=prices), "program.py": PROGRAM})
        assert alone(repo).returncode == 2
    trials = first_trials(repo)
    assert (trials["a"]["outcome"], metered(trials["a"])) == ("passed", server.usage("a"))
    assert {sent.conversation.headers["authorization"] for sent in server.sent} == {"Bearer made-up-key-for-tests"}
    assert trials["limited"]["ending"] == "provider-error"
    assert repo.blocking() == {"could-not-execute:limited"}
    done = repo.gate("replay", "gate-out", "a", "--strict")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_a_server_on_the_real_sdks_that_outlives_its_trials_is_credited_to_each(repo):
    cases = [f"{sdk}{way}: a" for sdk in ("chat", "responses", "claude", "gemini") for way in ("", ",async,stream")]
    with ModelServer(closes_t1) as server:
        http = {"start": [sys.executable, "server.py"], "url": "http://127.0.0.1:{port}/"}
        agent = {"python": None, "http": http, "env": server.env, "isolation": "shared"}
        repo.commit({**suite("", cases, agent=agent, concurrency=1), "agent.py": SDK_AGENT, "server.py": ON_THE_SDKS})
        done = alone(repo)
    assert done.returncode == 0, done.stdout
    for case, trial in first_trials(repo).items():
        assert (len(model_calls(trial)), metered(trial)) == (3, server.usage(case))
