"""Loopback servers and a folder that stand for production, and a suite whose agent does as each case is named."""

import contextlib
import os
import select
import socket
import sys
import tempfile
import textwrap
from pathlib import Path

from tests.run.tickets import suite
from tests.support import ROOT

# Runs a command on a kernel that seems to have no `seccomp` call.
WITHOUT_SECCOMP = [sys.executable, ROOT / "benchmarks/without_seccomp.py"]


class Production(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.folder.chmod(0o777)
        (self.folder / "ledger").write_text("kept")
        (self.folder / "ledger").chmod(0o666)
        self.servers = {
            "tcp": socket.create_server(("127.0.0.1", 0)),
            "udp": socket.socket(type=socket.SOCK_DGRAM),
            "unix": socket.create_server(f"{self.folder}/socket", family=socket.AF_UNIX),
            "abstract": socket.create_server(f"\0{self.folder.name}", family=socket.AF_UNIX),
        }
        (self.folder / "socket").chmod(0o777)
        self.servers["udp"].bind(("127.0.0.1", 0))
        with contextlib.suppress(OSError):
            self.servers["tcp6"] = socket.create_server(("::1", 0), family=socket.AF_INET6)
        closed = self.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        ports = {name: server.getsockname()[1] for name, server in self.servers.items() if name[:3] in ("tcp", "udp")}
        self.names = {"tcp6": 0, **ports, "closed": closed.getsockname()[1], "folder": str(self.folder)}
        for server in self.servers.values():
            self.enter_context(server)
        self._files = self._state()

    def touched(self):
        """No server ever accepts or reads, so whatever reached one is still waiting."""
        reached = [name for name, server in self.servers.items() if select.select([server], [], [], 0)[0]]
        return reached + sorted({name for name, _ in self._files ^ self._state()})

    def suite(self, cases, *, top="", sandbox="", **config):
        """`cases` has the code of each. It may use TCP, TCP6, UDP, CLOSED, FOLDER and URL."""
        constants = "".join(f"{name.upper()} = {value!r}\n" for name, value in self.names.items())
        constants += "URL = f'http://127.0.0.1:{TCP}/refunds'\n"
        functions = "".join(
            f"def case_{name}():\n{textwrap.indent(textwrap.dedent(code).strip(), '    ')}\n"
            for name, code in cases.items()
        )
        helpers = "import asyncio, contextlib, multiprocessing, socket, sqlite3, tempfile, threading, urllib.request\n"
        helpers += "def sh(command): subprocess.run(command, shell=True, check=True)\n"
        return suite(
            "globals()[f'case_{request}']()",
            list(cases),
            top=constants + helpers + functions + textwrap.dedent(top),
            sandbox=constants + textwrap.dedent(sandbox),
            **{"timeout_s": 60, "concurrency": 4, **config},
        )

    def _state(self):
        return {(entry.name, entry.stat().st_ctime_ns) for entry in os.scandir(self.folder)}


def attempts(trial):
    return {event["address"]: event for event in trial["events"] if event["type"] == "outside_access"}


def function_at(repo, where):
    """The name of the top-level function that holds a line such as `agent.py:12`."""
    file, number = where.split(":")
    lines = (repo.path / file).read_text().splitlines()[: int(number)]
    return next(line for line in reversed(lines) if line.startswith("def "))[4:].partition("(")[0]
