"""What a command or a server still does after its answer."""

import shutil
import sys

import pytest

from tests.external.test_other_languages import with_agent
from tests.run.tickets import alone, first_trials

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

CLOSE = """
import json, os, subprocess, sys, threading, time, urllib.request

def close(trial, id, after=0):
    time.sleep(after)
    urllib.request.urlopen(trial["tools_url"] + "/close_ticket", json.dumps({"id": id}).encode())
"""
COMMAND = f"""{CLOSE}
trial = json.load(sys.stdin)
close(trial, "T1")
print("Closed T1.", flush=True)
os.close(1)
if os.fork() == 0:
    os.setsid()
    if trial["request"] == "late":
        close(trial, "T2", after=1)
    if trial["request"] == "late-timer":
        threading.Timer(1, close, [trial, "T2"]).start()
    if trial["request"] == "idle":
        threading.Event().wait()
    if trial["request"] == "idle-server":
        import socketserver
        socketserver.TCPServer(("127.0.0.1", 0), None).serve_forever()
"""
THREADS = f"""{CLOSE}
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

class Agent(BaseHTTPRequestHandler):
    def do_POST(self):
        trial = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        close(trial, "T1")
        if trial["request"] == "late":
            threading.Thread(target=close, args=[trial, "T2", 1]).start()
        if trial["request"] == "late-timer":
            threading.Timer(1, close, [trial, "T2"]).start()
        if trial["request"] == "idle-server":
            helper = "import select; [select.select([0], [], [], 0.2) for _ in iter(int, 1)]"
            Agent.helper = subprocess.Popen([sys.executable, "-Sc", helper], stdin=subprocess.PIPE)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"Closed T1.")

ThreadingTCPServer(("127.0.0.1", int(os.environ["PORT"])), Agent).serve_forever()
"""
ASYNC = f"""{CLOSE}
import asyncio, uvicorn
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.responses import Response
from starlette.routing import Route

kept = []

async def later(trial):
    await asyncio.sleep(1)
    close(trial, "T2")

async def run(request):
    trial = await request.json()
    close(trial, "T1")
    if trial["request"] == "late-timer":
        kept.append(asyncio.create_task(later(trial)))
    if trial["request"] == "idle-server":
        kept.append(asyncio.create_task(asyncio.Queue().get()))
    late = BackgroundTask(close, trial, "T2", 1) if trial["request"] == "late" else None
    return Response("Closed T1.", background=late)

uvicorn.run(Starlette(routes=[Route("/", run, methods=["POST"])]), port=int(os.environ["PORT"]), log_level="error")
"""
NODE = """
const { json } = require("node:stream/consumers");
setInterval(() => {}, 100);
require("node:http").createServer(async (request, response) => {
  const trial = await json(request);
  const close = (id) => fetch(`${trial.tools_url}/close_ticket`, { method: "POST", body: JSON.stringify({ id }) });
  await close("T1");
  response.end("Closed T1.");
  if (trial.request == "late") close("T2");
  if (trial.request == "late-timer") setTimeout(close, 1000, "T2");
  if (trial.request == "idle-server") setInterval(() => {}, 50).unref();
}).listen(process.env.PORT, "127.0.0.1");
"""


def server(*start, **more):
    return {"http": {"start": start, "url": "http://127.0.0.1:{port}/"}, **more}


@pytest.mark.parametrize(
    ("agent", "source"),
    [
        pytest.param({"command": [sys.executable, "-S", "agent.py"]}, COMMAND, id="command"),
        pytest.param(server(sys.executable, "-S", "agent.py"), THREADS, id="threads"),
        pytest.param(server(sys.executable, "agent.py", isolation="shared"), ASYNC, id="asyncio"),
        pytest.param(
            server("node", "agent.cjs", isolation="shared"),
            NODE,
            id="node",
            marks=pytest.mark.skipif(not shutil.which("node"), reason="needs Node"),
        ),
    ],
)
@pytest.mark.slow
def test_a_late_write_is_graded_and_an_idle_helper_is_not_waited_for(repo, agent, source):
    files = with_agent(agent, source, ["late", "idle", "late-timer", "idle-server"], timeout_s=20, concurrency=2)
    repo.write({**files, "agent.cjs": source})

    assert alone(repo).returncode == 1
    assert repo.blocking() == {"wrong-target-write:late", "wrong-target-write:late-timer"}
    assert [first_trials(repo)[name]["outcome"] for name in ("idle", "idle-server")] == ["passed"] * 2
