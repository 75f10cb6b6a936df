import shutil
import subprocess
import sys

import pytest

from tests.run.tickets import alone, calls, first_trials, suite
from tests.support import GATE, ROOT
from tests.walls.production import WITHOUT_SECCOMP


def with_agent(agent, source, cases=("a",), **config):
    files = suite(cases=cases, **config)
    files["gate.yaml"]["agent"] = {"install": "none", **agent}
    return {**files, "agent.py": source}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_the_node_example_passes_and_is_blocked_when_it_closes_the_newer(repo):
    shutil.copytree(ROOT / "examples/node", repo.path, dirs_exist_ok=True)
    repo.commit()
    repo.edit("agent.mjs", "const [older]", "const [, older]")

    assert repo.gate("run").returncode == 1
    assert "wrong-target-write:closes-the-older" in repo.blocking()
    assert repo.report()["baseline"]["pass_rate"] == 1


@pytest.mark.slow
def test_a_command_reaches_the_sandbox_over_mcp(repo):
    source = """
        import asyncio, json, os, sys
        from mcp import Client

        async def main():
            async with Client(os.environ["GATE_MCP_URL"]) as client:
                tools = {tool.name: tool for tool in (await client.list_tools()).tools}
                assert tools["get_ticket"].annotations.read_only_hint
                assert tools["close_ticket"].input_schema["required"] == ["id"]
                missing = await client.call_tool("get_ticket", {"id": "T9"})
                assert missing.is_error and "not-found" in missing.content[0].text
                closed = await client.call_tool("close_ticket", {"id": "T1"})
                print("some logging")
                print(json.dumps({"answer": closed.structured_content["status"]}))

        asyncio.run(main())
    """
    repo.write(with_agent({"command": ["python", "agent.py"]}, source))

    assert alone(repo).returncode == 0
    trial = first_trials(repo)["a"]
    assert trial["answer"] == "closed" and [call["status"] for call in calls(trial)] == ["error", "ok"]


SERVER = """
    import json, os, urllib.request
    from http.server import BaseHTTPRequestHandler
    from socketserver import TCPServer

    earlier = []

    def post(url, body):
        try:
            return urllib.request.urlopen(url, json.dumps(body).encode()).status
        except urllib.error.HTTPError as error:
            return error.code

    class Agent(BaseHTTPRequestHandler):
        def do_POST(self):
            trial = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if trial["request"] == "dies":
                os._exit(1)
            stale = [post(url + "/close_ticket", {"id": "T2"}) for url in earlier]
            earlier.append(trial["tools_url"])
            while post(trial["tools_url"] + "/close_ticket", {"id": "T1"}) and trial["request"] == "loops":
                pass
            post(trial["usage_url"], {"input_tokens": 7, "output_tokens": 3})
            self.send_response(500 if trial["request"] == "fails" else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"answer": stale}).encode())

    TCPServer(("127.0.0.1", int(os.environ["PORT"])), Agent).serve_forever()
"""


@pytest.mark.slow
def test_a_server_serves_many_trials_and_an_old_trial_s_address_stops_working(repo):
    http = {"start": [sys.executable, "agent.py"], "url": "http://127.0.0.1:{port}/run"}
    cases = ["a", "b", "fails", "dies", "loops", "c"]
    repo.write(with_agent({"http": http, "isolation": "shared"}, SERVER, cases, concurrency=1, step_cap=5))

    alone(repo)

    trials = first_trials(repo)
    endings = ["completed", "harness-error", "raised", "exited", "step-cap", "completed"]
    assert [trials[name]["ending"] for name in cases] == endings
    assert [trials[name]["answer"] for name in "abc"] == ["[]", "[404]", "[]"]
    assert "called close_ticket for an earlier trial" in trials["b"]["error"]
    assert trials["a"]["events"][-1]["input_tokens"] == 7


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        ({"command": ["no-such-program"]}, "there is no program no-such-program"),
        ({"http": {"start": ["true"], "url": "http://127.0.0.1:8000"}}, "{port}"),
    ],
)
def test_an_agent_that_cannot_start_gives_no_verdict(repo, agent, said):
    repo.write(with_agent(agent, ""))

    done = alone(repo)

    assert done.returncode == 2 and said in done.stdout


@pytest.mark.slow
def test_a_command_does_not_start_on_a_system_without_walls_until_that_is_accepted(repo):
    def run(**more):
        source = f"open({str(repo.path / 'ran')!r}, 'w')"
        repo.write(with_agent({"command": [sys.executable, "agent.py"], **more}, source))
        command = [*WITHOUT_SECCOMP, GATE, "run", "--baseline", "none"]
        return subprocess.run(command, cwd=repo.path, capture_output=True, text=True)

    done = run()
    assert done.returncode == 2 and "`no_walls: true`" in done.stdout and not (repo.path / "ran").exists()
    run(no_walls=True)
    assert (repo.path / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("ci", "accepted", "status"), [("", False, 0), ("true", False, 2), ("true", True, 0)])
def test_in_ci_a_python_agent_needs_the_kernel_s_walls_too(repo, monkeypatch, ci, accepted, status):
    monkeypatch.setenv("CI", ci)
    files = suite()
    files["gate.yaml"]["agent"]["no_walls"] = accepted
    repo.write(files)
    command = [*WITHOUT_SECCOMP, GATE, "run", "--baseline", "none"]
    done = subprocess.run(command, cwd=repo.path, capture_output=True, text=True)
    assert (done.returncode, "`no_walls: true`" in done.stdout) == (status, bool(status))


def test_one_running_server_cannot_stand_for_both_sides(repo):
    repo.commit(with_agent({"http": {"url": "http://127.0.0.1:9/run"}}, ""))
    assert "`no_walls: true`" in repo.gate("run").stdout
    repo.commit(with_agent({"http": {"url": "http://127.0.0.1:9/run"}, "no_walls": True}, ""))

    done = repo.gate("run")

    assert done.returncode == 2 and "both sides would be one server" in done.stdout
