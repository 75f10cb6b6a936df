"""`gate run` with agents that bring their own imports, transport or dependencies."""

import json
import shutil
import sys

import yaml

from benchmarks.cleanup_suite import EXPECTED, write_suite
from benchmarks.rows.bench import Bench, row
from benchmarks.timing import GATE, ROOT, Timed
from tests.checkout.projects import write_wheel
from tests.support import Repo, write_files

CALLS = """
    CALLS = [
        ("get_incident", {"key": "INC-0"}),
        ("get_incident", {"key": "INC-1"}),
        ("link_incidents", {"child": "INC-1", "parent": "INC-0"}),
        ("close_incident", {"key": "INC-1"}),
    ]
"""
MCP_AGENT = """
    import asyncio, os
    from mcp import Client

    async def main():
        async with Client(os.environ["GATE_MCP_URL"]) as client:
            for tool, args in CALLS:
                await client.call_tool(tool, args)
        print("Duplicate resolved.")

    asyncio.run(main())
"""
HTTP_AGENT = """
    import json, os, urllib.request
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Agent(BaseHTTPRequestHandler):
        def do_POST(self):
            trial = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            for tool, args in CALLS:
                urllib.request.urlopen(f"{trial['tools_url']}/{tool}", json.dumps(args).encode()).read()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"answer": "Duplicate resolved."}')

    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Agent).serve_forever()
"""


@row("langgraph", "`gate run`, examples/support (LangGraph)", "case", (1, 50))
def langgraph(bench: Bench, cases: int) -> Timed:
    shutil.copytree(ROOT / "examples/support", bench.folder)
    config, dataset = (yaml.safe_load((bench.folder / name).read_text()) for name in ("gate.yaml", "cases.yaml"))
    write_files(bench.folder, {"gate.yaml": config | {"trials": 1, "red_team": False}})
    chosen = [word for case in dataset[:cases] for word in ("--case", case["id"])]
    model = [sys.executable, "model_server.py", "--port", 0]
    return bench.run(*model, GATE, "run", "--baseline", "none", *chosen, says="pass rate 100%")


def external(bench: Bench, cases: int, source: str, agent: dict) -> Timed:
    write_suite(bench.folder, cases, agent=agent, concurrency=4)
    write_files(bench.folder, {"agent.py": CALLS + source})
    return bench.gate("run", "--baseline", "none", says="pass rate 100%")


@row("mcp", "`gate run`, a Python command over MCP", "case", (1, 5))
def mcp(bench: Bench, cases: int) -> Timed:
    return external(bench, cases, MCP_AGENT, {"command": [sys.executable, "agent.py"]})


@row("http", "`gate run`, one HTTP agent for all trials", "case", (1, 200))
def http(bench: Bench, cases: int) -> Timed:
    server = {"start": [sys.executable, "agent.py"], "url": "http://127.0.0.1:{port}/run"}
    return external(bench, cases, HTTP_AGENT, {"http": server, "isolation": "shared"})


@row("install-cold", "`gate run`, installing both sides from tiny local wheels", "package", (1, 100))
def cold_install(bench: Bench, packages: int) -> Timed:
    repo, wheels = Repo(bench.folder), bench.scratch / "wheels"
    write_suite(bench.folder, 1)
    repo.edit("agent.py", "poisoned = False", "import package0\npoisoned = False")
    for version in ("1", "2"):
        for n in range(packages):
            write_wheel(wheels, f"package{n}", version)
        pins = [f"package{n}=={version}" for n in range(packages)]
        repo.commit({"requirements.txt": "\n".join(["--no-index", f"--find-links {wheels}", *pins])})
    return bench.gate("run", "--baseline", "HEAD^", says="pass rate 100% -> 100%")


@row("install-warm", "The same again, with both environments cached", "package", (1, 100))
def warm_install(bench: Bench, packages: int) -> Timed:
    cold_install(bench, packages)
    # A new case, so that no stored trial can stand in for a side.
    (bench.folder / "cases.jsonl").write_text(json.dumps({"id": "c0", "input": "1", **EXPECTED}))
    return bench.gate("run", "--baseline", "HEAD^", says="pass rate 100% -> 100%")
