import io
import json
import os
from contextlib import chdir, redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

import pytest

from gate.cli.main import main
from tests.monitor.traffic import TOOLS
from tests.support import gate, write_files


class Production:
    """Most commands are called through `main` in this process, which spares half a second of imports each."""

    def __init__(self, folder):
        self.folder, self.in_process = folder, True
        self.configure()

    def configure(self, config=None, **monitor):
        self.write({"gate.yaml": {"tools": TOOLS, "monitor": {"sample_rate": 1} | monitor} | (config or {})})

    def write(self, files):
        write_files(self.folder, files)

    def gate(self, *args, env=None):
        if args[0] == "run" or not self.in_process:
            return gate(*args, cwd=self.folder, env=env)
        out, errors = io.StringIO(), io.StringIO()
        with chdir(self.folder), patch.dict(os.environ, env or {}), redirect_stdout(out), redirect_stderr(errors):
            code = main([*map(str, args)])
        return CompletedProcess(args, code, out.getvalue(), errors.getvalue())

    def monitor(self, traces, *args, **options):
        self.write({"export.jsonl": traces})
        done = self.gate("monitor", "export.jsonl", "--json", *args, **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout) | {"exit": done.returncode}

    def waiting(self, *args):
        rows = self.gate("review", "--json", "--limit", 0, *args).stdout.splitlines()
        return {item["id"]: item for item in map(json.loads, rows)}


@pytest.fixture
def production(tmp_path):
    return Production(tmp_path)
