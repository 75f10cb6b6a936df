"""The commands that work on a suite or a stored run, and the Python API."""

import json
import sys

from benchmarks.cleanup_suite import write_suite
from benchmarks.rows.bench import Bench, row
from benchmarks.timing import Timed
from tests.support import Repo, write_files

API = """
    import sys
    from gate.api.trajectory import grade_trajectory

    tools = {"get": {"effect": "read"}, "refund": {"effect": "write", "target": "/invoices/{id}"}}
    passed = 0
    for n in range(int(sys.argv[1])):
        calls = [{"tool": "get", "args": {"id": n}}, {"tool": "refund", "args": {"id": n + n % 2}}]
        calls = [{**call, "result": "ok"} for call in calls]
        expected = {"expected_tool_calls": [{"tool": "get"}, {"tool": "refund", "args": {"id": n}}]}
        passed += grade_trajectory(calls, expected, tools=tools).passed
    print(passed, "passed")
"""


def stored_run(bench: Bench, cases: int) -> None:
    """A blocked run in gate-out/. Case c9 is the first that fails."""
    repo = Repo(bench.folder)
    write_suite(bench.folder, cases, isolation="shared")
    repo.commit()
    bench.gate("run", "--baseline", "none", code=1, says="BLOCKED")


@row("help", "`gate --help`")
def usage(bench: Bench, _: int) -> Timed:
    return bench.gate("--help", says="COMMAND")


@row("init", "`gate init`")
def init(bench: Bench, _: int) -> Timed:
    Repo(bench.folder)
    return bench.gate("init", says="gate.yaml")


@row("demo", "`gate demo`")
def demo(bench: Bench, _: int) -> Timed:
    return bench.gate("demo", bench.scratch / "demo", says="BLOCKED")


@row("validate", "`gate validate`", "case", (10, 10_000))
def validate(bench: Bench, cases: int) -> Timed:
    write_suite(bench.folder, cases)
    return bench.gate("validate", says=f"{cases:,} cases")


@row("show", "`gate show`", "case", (10, 2_000))
def show(bench: Bench, cases: int) -> Timed:
    stored_run(bench, cases)
    return bench.gate("show", "gate-out", f"c{cases - 1}", says="close_incident")


@row("report", "`gate report`", "case", (10, 2_000))
def report(bench: Bench, cases: int) -> Timed:
    stored_run(bench, cases)
    return bench.gate("report", "gate-out", says="report.html")


@row("replay", "`gate replay` of one trial", "case", (10, 2_000))
def replay(bench: Bench, cases: int) -> Timed:
    stored_run(bench, cases)
    return bench.gate("replay", "gate-out", f"c{cases - 2}", says="SAME")


@row("waive", "`gate waive`", "case", (10, 2_000))
def waive(bench: Bench, cases: int) -> Timed:
    stored_run(bench, cases)
    finding = json.loads((bench.folder / "gate-out/report.json").read_bytes())["findings"][0]["id"]
    terms = ["--reason", "Known, and being mended", "--approved-by", "maintainer", "--days", 7]
    return bench.gate("waive", finding, *terms, says=finding)


@row("api", "`grade_trajectory`, with its import", "call", (2, 10_000))
def api(bench: Bench, calls: int) -> Timed:
    write_files(bench.folder, {"grading.py": API})
    return bench.run(sys.executable, "grading.py", calls, says=f"{calls // 2} passed")


@row("unaffected", "`gate run`, a change outside `paths`", "case", (10, 10_000))
def unaffected(bench: Bench, cases: int) -> Timed:
    repo = Repo(bench.folder)
    write_suite(bench.folder, cases, paths=["agent.py"])
    repo.commit()
    repo.branch()
    repo.commit({"notes.md": "Unrelated."})
    return bench.gate("run", says="NOT AFFECTED")
