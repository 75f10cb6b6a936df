"""`agent.command` and `agent.http`. Both get the same JSON, and answer with text or `{"answer": ...}`."""

import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from typing import IO, Any
from urllib.parse import urlsplit

from gate.sandbox.encoding import encode
from gate.sandbox.shortening import shorten
from gate.sandbox.stopwatch import core_wait, core_waits, longest_core_wait
from gate.worker.external.endpoint import Endpoint
from gate.worker.external.leftovers import LeftFiles
from gate.worker.external.programs import Programs, preload_variables
from gate.worker.failures import Ended, LoadError
from gate.worker.processes import adopt_orphans
from gate.worker.toolbox import active_session
from gate.worker.trial import AgentTrial
from gate.worker.wire import as_bytes

LONGEST_ANSWER = 4 * 2**20


def external_agent(spec: Mapping[str, Any]) -> "ExternalAgent":
    agent = spec["agent"]
    command = agent["command"] or agent["http"]["start"] or []
    if command and not shutil.which(command[0]):
        if os.path.isfile(command[0]):
            raise LoadError(f"{command[0]} cannot be run; write it as ./NAME, and make it executable with `chmod +x`")
        raise LoadError(f"there is no program {command[0]}; install it, or give its path from `agent.root`")
    # The baseline may predate the setting, and runs no trial unless the candidate loads.
    if spec["walls"].get("are_down") and not agent["no_walls"] and spec["label"] != "the baseline":
        cure = "run on Linux 5.9 or later, or accept that with `no_walls: true` under `agent`"
        raise LoadError(f"this system has no walls to keep a program from real services; {cure}", True)
    for word in command[1:]:
        if word.startswith(spec["checkout"] + os.sep) and not word.startswith(spec["export"]):
            raise LoadError(f"{word} is in the checkout, for both sides; write it relative to `agent.root`", True)
    if agent["command"]:
        return CommandAgent(spec, command)
    url = agent["http"]["url"]
    if not command and spec["label"] == "the baseline":
        raise LoadError("`agent.http` has no `start`, so both sides would be one server; use --baseline none", True)
    if command and "{port}" not in url:
        raise LoadError("`agent.http.url` must hold {port}, since many servers run at once")
    return HttpAgent(spec, command, url)


class ExternalAgent:
    def __init__(self, spec: Mapping[str, Any], command: list[str]) -> None:
        self.command = command
        self.programs = Programs(spec)
        self._left_files = LeftFiles(spec)
        self._endpoint: Endpoint | None = None

    def __call__(self, request: str, trial: AgentTrial) -> str | None:
        adopt_orphans()  # Linux may tell only an ancestor what a process waits for
        endpoint = self._endpoint = self._endpoint or Endpoint(self.programs.note_activity)
        endpoint.serve_trial(trial)
        active_session().on_request = self.programs.note_activity
        own = f"http://127.0.0.1:{endpoint.port}/{endpoint.token}"
        message = {
            "request": request,
            "context": trial.context,
            "history": trial.history,
            "now": trial.now,
            "id": trial.id,
            "tools_url": f"{own}/tools",
            "usage_url": f"{own}/usage",
            "mcp_url": f"{own}/mcp",
        }
        self._left_files.watch(trial.id)
        try:
            return _answer_in(self.ask(message))
        finally:
            self.programs.note_activity()
            if path := self._left_files.read():
                cure = "keep a trial's files in $TMPDIR, or name them after the request's id"
                raise Ended("harness-error", f"it read {path}, which another trial wrote; {cure}")

    def finish(self) -> None:
        """Once no more work can be seen."""
        if self._endpoint and (tool := self._endpoint.late_write):
            self._endpoint.late_write = None
            cause = f"the agent's server called {tool} for an earlier trial, after its answer"
            raise Ended("harness-error", f"{cause}; finish every call before answering")
        self.programs.finish()

    def ask(self, message: dict[str, Any]) -> bytes:
        raise NotImplementedError


class CommandAgent(ExternalAgent):
    def ask(self, message: dict[str, Any]) -> bytes:
        named = {f"GATE_{key.upper()}": message[key] for key in ("tools_url", "usage_url", "mcp_url")}
        pipe = subprocess.PIPE
        process = subprocess.Popen(self.command, stdin=pipe, stdout=pipe, bufsize=0, env={**os.environ, **named})
        printed = bytearray()
        # Neither may hold up the trial: the agent need not read, and a child of its own can keep the pipe open.
        threading.Thread(target=_feed, args=(process.stdin, as_bytes(message) + b"\n"), daemon=True).start()
        reader = threading.Thread(target=_collect, args=(process.stdout, printed), daemon=True)
        reader.start()
        if sys.platform == "linux":  # its figures go once it is reaped
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            active_session().stopwatch.leave_out(core_wait(str(process.pid)))
        status = process.wait()
        reader.join(0.5)
        self.programs.is_out_of_sight = sys.platform != "linux" and reader.is_alive()
        if status:
            raise Ended("exited", f"the agent exited with status {status}")
        return bytes(printed)


class HttpAgent(ExternalAgent):
    """Its server lives as long as the process that runs the trial: for one trial, or many under `shared`."""

    def __init__(self, spec: Mapping[str, Any], command: list[str], url: str) -> None:
        super().__init__(spec, command)
        self.programs.is_out_of_sight = sys.platform != "linux" or not command
        self._template = url
        self._url = urlsplit(url.replace("{port}", "80"))
        self._server: subprocess.Popen[bytes] | None = None

    def ask(self, message: dict[str, Any]) -> bytes:
        if self.command and (self._server is None or self._server.poll() is not None):
            with active_session().stopwatch.paused():
                self._start()
        waits = core_waits(self._server.pid) if self._server else {}
        url = self._url
        connect = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        try:
            with contextlib.closing(connect(url.netloc)) as connection:
                path = (url.path or "/") + (url.query and f"?{url.query}")
                connection.request("POST", path, as_bytes(message), {"Content-Type": "application/json"})
                response = connection.getresponse()
                body = response.read(LONGEST_ANSWER)
        except (OSError, http.client.HTTPException) as error:
            if self._server:
                self._server.kill()
                self._server.wait()
            ending = "exited" if self.command else "harness-error"
            raise Ended(ending, f"the agent's server gave no reply: {error}") from None
        if self._server:
            active_session().stopwatch.leave_out(longest_core_wait(waits, self._server.pid))
        if not 200 <= response.status < 300:
            said = shorten(body.decode(errors="replace"), 2000)
            raise Ended("raised", f"the agent's server replied {response.status}: {said}")
        return body

    def _start(self) -> None:
        self._claim = _claim_port()
        port = str(self._claim.getsockname()[1])
        self._url = urlsplit(self._template.replace("{port}", port))
        command = [word.replace("{port}", port).replace("$PORT", port) for word in self.command]
        self._server = subprocess.Popen(command, env={**os.environ, **preload_variables(), "PORT": port})
        while not _listens(self._url.hostname or "", int(port)):
            if self._server.poll():
                raise Ended("harness-error", f"the agent's server exited with {self._server.poll()} before it listened")
            time.sleep(0.01)
        self.programs.note_rest()


def _claim_port() -> socket.socket:
    """A free TCP port. Holding its UDP twin keeps another trial, perhaps the other side's, from choosing it too."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            claim = socket.socket(type=socket.SOCK_DGRAM)
            try:
                claim.bind(probe.getsockname())
            except OSError:
                claim.close()
            else:
                return claim


def _listens(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port)).close()
    except OSError:
        return False
    return True


def _feed(stream: IO[bytes], data: bytes) -> None:
    with contextlib.suppress(OSError), stream:
        while data:
            data = data[stream.write(data) :]


def _collect(stream: IO[bytes], into: bytearray) -> None:
    with stream:
        while data := stream.read(65_536):
            into += data
            del into[:-LONGEST_ANSWER]


def _answer_in(reply: bytes) -> str | None:
    """The JSON may also be the last line, below whatever else a program printed."""
    text = reply.decode(errors="replace").strip()
    for candidate in (text, text.rpartition("\n")[2]):
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
            answer = json.loads(candidate)["answer"]
            return answer if answer is None or isinstance(answer, str) else encode(answer)
    return text
