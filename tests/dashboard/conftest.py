import os
import re
import signal
import subprocess

import pytest

from tests.support import GATE, write_files

# Notes, and stops, any attempt by the server to look up or reach anything but this machine.
WATCH = """
    import os, sys

    def watch(event, args):
        if event in ("socket.connect", "socket.getaddrinfo"):
            host = args[1][0] if event == "socket.connect" else args[0]
            if host not in ("127.0.0.1", "localhost", "::1"):
                with open(os.path.join(os.path.dirname(__file__), "outside"), "a") as log:
                    print(event, host, file=log)
                raise OSError("not on this machine")

    sys.addaudithook(watch)
"""


@pytest.fixture
def serve(tmp_path, tmp_path_factory):
    """Starts `gate dashboard` and gives its address. It must stay off the network, log no fault, and stop on Ctrl-C."""
    pytest.importorskip("streamlit")
    home, servers = tmp_path_factory.mktemp("home"), []
    write_files(home, {"sitecustomize.py": WATCH, "log": ""})

    def serve(*args, **variables):
        env = {**os.environ, "PYTHONPATH": str(home), "HOME": str(home), **variables}
        with (home / "log").open("a") as log:
            server = subprocess.Popen(
                [GATE, "dashboard", "--port", "0", *map(str, args)],
                cwd=tmp_path,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        servers.append(server)
        address = re.search(r"http://\S+", server.stdout.readline())
        assert address, (home / "log").read_text()
        return address[0]

    yield serve
    for server in servers:
        with server:
            server.send_signal(signal.SIGINT)
            try:
                assert server.wait(60) == 0
            finally:
                server.kill()
    assert not (home / "outside").exists(), (home / "outside").read_text()
    assert "Traceback" not in (home / "log").read_text(), (home / "log").read_text()
