"""Runs `gate publish` in this process, on a made-up report, for the tests that need no agent run."""

import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from gate.cli.main import main
from gate.model.decision import Finding
from gate.model.report import Report, RunInfo, SideInfo
from gate.store.folder import RunFolder
from tests.github.runner import Step
from tests.github.team import CONFIG, FILES

REGRESSED = "case-regressed:close"


def finding(finding_id, **fields):
    rule, _, case = finding_id.partition(":")
    return Finding(id=finding_id, rule=rule, case=case or None, **{"message": "It went wrong.", **fields})


def report_of(commit, *findings, run=None, **fields):
    side = SideInfo(label="HEAD", commit=commit)
    info = RunInfo(gate_version="0", started_at=datetime.now(UTC), candidate=side, **(run or {}))
    found = [finding(each) if isinstance(each, str) else each for each in findings]
    return Report(**{"verdict": "fail" if found else "pass", "findings": found, "run": info, **fields})


class Publisher:
    def __init__(self, team, scratch, monkeypatch, capsys):
        self.team, self.scratch, self.monkeypatch, self.capsys = team, scratch, monkeypatch, capsys

    def open_pull(self, policy=None, files=None):
        with_policy = {"gate.yaml": {**CONFIG, "policy": "policy.yaml"}, "policy.yaml": policy} if policy else {}
        self.team.start({**FILES, **with_policy, **(files or {})})
        return self.team.push({"agent.py": "# changed"})

    def blocked(self, *args, **options):
        return self(report_of(self.team.head, REGRESSED, run={"used_files": []}), *args, **options)

    def __call__(self, report, *args, event_name="pull_request", event=None, sha=None):
        workspace = Path(tempfile.mkdtemp(dir=self.scratch))
        if report is not None:
            (workspace / "gate-out").mkdir()
            text = report if isinstance(report, str) else report.model_dump_json()
            RunFolder(workspace / "gate-out").write("report.json", text)
        (workspace / "event.json").write_text(json.dumps(event or self.team.pull_request_event()))
        (workspace / "summary").touch()
        variables = {"EVENT_NAME": event_name, "EVENT_PATH": "event.json", "STEP_SUMMARY": "summary", "RUN_ID": "7"}
        variables |= {"SHA": sha or "f" * 40, "OUTPUT": "output"}
        for name, value in ({f"GITHUB_{k}": v for k, v in variables.items()} | self.team.github.variables()).items():
            self.monkeypatch.setenv(name, value)
        self.monkeypatch.setattr("gate.github.retry.FIRST_PAUSE_S", 0)
        self.monkeypatch.chdir(workspace)
        code = main(["publish", "gate-out", *args])
        return Step(code, "".join(self.capsys.readouterr()), {}, (workspace / "summary").read_text(), workspace)
