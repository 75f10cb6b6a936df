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
# Its one timer thread ticks from the start, so no thread's wait changes when a job is added.
JAVA = """
import java.net.*;
import java.util.concurrent.*;

public class Agent {
    static Object close(String trial, String id) throws java.io.IOException {
        String tools = trial.replaceAll(".*\\"tools_url\\": ?\\"([^\\"]*).*", "$1");
        URLConnection call = URI.create(tools + "/close_ticket").toURL().openConnection();
        call.setDoOutput(true);
        call.getOutputStream().write(("{\\"id\\": \\"" + id + "\\"}").getBytes());
        return call.getInputStream().readAllBytes();
    }

    public static void main(String[] args) throws Exception {
        var timers = Executors.newSingleThreadScheduledExecutor();
        timers.scheduleAtFixedRate(() -> {}, 0, 200, TimeUnit.MILLISECONDS);
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(System.getenv("PORT")));
        var server = com.sun.net.httpserver.HttpServer.create(address, 0);
        server.createContext("/", exchange -> {
            String trial = new String(exchange.getRequestBody().readAllBytes());
            close(trial, "T1");
            if (trial.contains("late")) timers.schedule(() -> close(trial, "T2"), 3, TimeUnit.SECONDS);
            exchange.sendResponseHeaders(200, 0);
            exchange.getResponseBody().write("Closed T1.".getBytes());
            exchange.close();
        });
        server.start();
    }
}
"""
# One thread and one loop. TICK is how long that sleeps, and without one, an alarm is the timer.
PERL = r"""
use IO::Socket::INET; use IO::Select; use HTTP::Tiny; use JSON::PP;
my ($tick, $due, $trial) = @ARGV;
sub close_ticket { HTTP::Tiny->new->post("$trial->{tools_url}/close_ticket", {content => qq({"id": "$_[0]"})}) }
my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ENV{PORT}", Listen => 5);
while (1) {
    if ($due && time >= $due) { $due = 0; close_ticket("T2") }
    IO::Select->new($server)->can_read($tick) or next;
    my ($client, $length) = scalar $server->accept;
    while (<$client>) { $length = $1 if /length: (\d+)/i; last if /^\r$/ }
    read($client, my $body, $length // 0) or next;
    $trial = decode_json($body);
    close_ticket("T1");
    if ($trial->{request} eq "late") { $due = time + 3; $SIG{ALRM} = sub {}, alarm 3 unless $tick }
    print $client "HTTP/1.0 200 OK\r\n\r\nClosed T1.";
}
"""
FLUSHER = THREADS.replace(
    "class Agent",
    """queued = []
def flush():
    while not time.sleep(1):
        while queued:
            close(queued.pop(), "T2")
threading.Thread(target=flush).start()

class Agent""",
).replace('threading.Thread(target=close, args=[trial, "T2", 1]).start()', "queued.append(trial)")


def server(*start, **more):
    return {"http": {"start": start, "url": "http://127.0.0.1:{port}/"}, **more}


@pytest.mark.parametrize(
    ("agent", "source"),
    [
        pytest.param({"command": [sys.executable, "-S", "agent.py"], "watch_s": 2}, COMMAND, id="command"),
        pytest.param(server(sys.executable, "-S", "agent.py", watch_s=2), THREADS, id="threads"),
        pytest.param(server(sys.executable, "agent.py", isolation="shared", watch_s=2), ASYNC, id="asyncio"),
        pytest.param(
            server("node", "agent.cjs", isolation="shared", watch_s=2),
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


@pytest.mark.parametrize(
    "start",
    [("java", "Agent.java"), ("perl", "agent.pl", "0.2"), ("perl", "agent.pl"), (sys.executable, "-S", "agent.py")],
    ids=["java", "event-loop", "alarm", "flusher"],
)
@pytest.mark.slow
def test_a_write_from_a_timer_that_cannot_be_seen_is_graded(repo, start):
    if not shutil.which("javac" if start[0] == "java" else start[0]):
        pytest.skip(f"needs {start[0]}")
    files = with_agent(server(*start, watch_s=5), FLUSHER, ["late", "idle"], timeout_s=40, concurrency=2)
    repo.write({**files, "Agent.java": JAVA, "agent.pl": PERL})

    assert (alone(repo).returncode, repo.blocking()) == (1, {"wrong-target-write:late"})
    assert first_trials(repo)["idle"]["outcome"] == "passed"


@pytest.mark.parametrize(
    "start",
    [("perl", "agent.pl"), (sys.executable, "threads.py"), (sys.executable, "agent.py")],
    ids=["perl", "threads", "asyncio"],
)
@pytest.mark.slow
def test_a_server_that_only_a_request_can_wake_is_not_watched(repo, start):
    files = with_agent(server(*start), ASYNC, ["idle"])
    repo.write({**files, "agent.pl": PERL, "threads.py": THREADS})
    assert alone(repo).returncode == 0


UNREFERENCED = NODE.replace("setInterval(() => {}, 100);", "").replace('1000, "T2")', '7000, "T2").unref()')
STARTS_A_SERVER = """
import subprocess, sys

def run(request, trial):
    serve = "import socketserver as s; s.TCPServer(('127.0.0.1', 0), None).serve_forever()"
    run.server = subprocess.Popen([sys.executable, "-Sc", serve])
    trial.tools.close_ticket(id="T1")
    return "Closed T1."
"""


@pytest.mark.parametrize(
    ("agent", "source", "case", "once_stated"),
    [
        pytest.param(server("perl", "agent.pl", "0.2"), "", "late", 1, id="event-loop"),
        pytest.param(server("node", "agent.cjs"), "", "late-timer", 1, id="unref"),
        pytest.param({"python": "agent:run"}, STARTS_A_SERVER, "idle", 0, id="helper"),
    ],
)
@pytest.mark.slow
def test_a_program_that_can_still_wake_gives_no_verdict_until_its_delay_is_stated(
    repo, agent, source, case, once_stated
):
    if "http" in agent and not shutil.which(agent["http"]["start"][0]):
        pytest.skip("needs its language")
    repo.write({"agent.pl": PERL.replace("time + 3", "time + 7"), "agent.cjs": UNREFERENCED})
    repo.write(with_agent(agent, source, [case], concurrency=1))
    done = alone(repo)
    assert (done.returncode, len(repo.trials())) == (2, 1) and "`agent.watch_s`" in done.stdout, done.stdout

    repo.write(with_agent({**agent, "watch_s": 8 * once_stated}, source, [case]))
    assert alone(repo).returncode == once_stated
    assert repo.blocking() - {"nothing-passed"} == ({f"wrong-target-write:{case}"} if once_stated else set())


@pytest.mark.parametrize("before", [4, None])
@pytest.mark.slow
def test_the_watch_is_no_timeout_and_shortening_it_weakens_the_suite(repo, before):
    def files(watch_s):
        agent = server("perl", "agent.pl", "0.2", watch_s=watch_s)
        return {**with_agent(agent, "", ["idle"], timeout_s=3), "agent.pl": PERL}

    repo.run_change(files(before), files(0))
    assert repo.blocking() == {"suite-weakened:config:agent.watch_s"}
    assert first_trials(repo, lane="baseline")["idle"]["outcome"] == "passed"


# As any Go program does, the helper catches the alarm. It then reads until its input ends.
WITH_HELPER = f"""{CLOSE}
def start_helper(name):
    os.symlink(sys.executable, program := os.path.join(os.environ["TMPDIR"], name))
    code = "import os, signal; signal.signal(signal.SIGALRM, print); print(flush=True); os.read(0, 1); os._exit(0)"
    helper = subprocess.Popen([program, "-Sc", code], executable=program, stdin=-1, stdout=-1)
    helper.stdout.readline()
    return helper
"""


@pytest.mark.slow
def test_a_helper_that_has_ended_with_its_command_cannot_wake(repo):
    rest = "helper = start_helper('helper')\nclose(json.load(sys.stdin), 'T1')\nos._exit(0)"
    repo.write(with_agent({"command": [sys.executable, "agent.py"]}, WITH_HELPER + rest))
    assert alone(repo).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize(("name", "status"), [("esbuild", 0), ("helper", 2)])
def test_of_a_server_s_restless_helpers_only_the_compiler_needs_no_watch(repo, name, status):
    source = THREADS.replace("class Agent", f"{WITH_HELPER}\nHELPER = start_helper({name!r})\n\nclass Agent")
    repo.write(with_agent(server(sys.executable, "agent.py"), source))
    done = alone(repo)
    assert done.returncode == status, done.stdout
    assert ("the program helper lives on" in done.stdout + done.stderr) == bool(status)
