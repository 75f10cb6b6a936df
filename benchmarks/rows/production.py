"""The commands that read traces."""

import json
from functools import partial

from benchmarks.rows.bench import Bench, row
from benchmarks.rows.trace_files import FORMATS, TOOLS, chat
from benchmarks.timing import Timed
from tests.support import write_files


def write_traces(bench: Bench, runs: int, records=chat) -> None:
    traces = [record for n in range(runs) for record in records(n)]
    write_files(bench.folder, {"gate.yaml": {"tools": TOOLS}, "traces.jsonl": traces})


def grade(records, bench: Bench, runs: int, source: str = "traces.jsonl") -> Timed:
    write_traces(bench, runs, records)
    done = bench.gate("grade", source, "-c", "gate.yaml", code=1, says=f"{runs:,} recorded trials")
    findings = json.loads((bench.folder / "gate-out/report.json").read_bytes())["findings"]
    assert sum(finding["rule"] == "duplicate-write" for finding in findings) == runs // 10
    return done


for name, records in FORMATS.items():
    row(f"grade-{records.__name__}", f"`gate grade`, {name}", "run", (10, 1_000))(partial(grade, records))


@row("grade-gate", "`gate grade`, a run folder", "run", (10, 1_000))
def grade_again(bench: Bench, runs: int) -> Timed:
    grade(chat, bench, runs)
    (bench.folder / "gate-out").rename(bench.folder / "first")
    return grade(chat, bench, runs, "first")


@row("draft", "`gate draft`", "run", (10, 1_000))
def draft(bench: Bench, runs: int) -> Timed:
    write_traces(bench, runs)
    return bench.gate("draft", "traces.jsonl", says=f"3 tools and {3 * runs:,} recorded responses")


@row("monitor", "`gate monitor`", "trace", (10, 10_000))
def monitor(bench: Bench, traces: int) -> Timed:
    write_traces(bench, traces)
    return bench.gate("monitor", "traces.jsonl", says=f"Read {traces:,} traces")


@row("review", "`gate review`, after `monitor`", "trace", (10, 5_000))
def review(bench: Bench, traces: int) -> Timed:
    monitor(bench, traces)
    return bench.gate("review", "--queue", "critical", says=f"{traces // 10:,} trace")


@row("promote", "`gate promote`, after `monitor`", "trace", (10, 5_000))
def promote(bench: Bench, traces: int) -> Timed:
    monitor(bench, traces)
    bench.gate("review", "label", "trace-000009", "duplicate-write", "--step", 4, says="Labelled")
    return bench.gate("promote", "trace-000009", "--out", "cases.jsonl", says="The trace fails it")
