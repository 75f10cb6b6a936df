"""Peak memory of `gate monitor` on a large JSON Lines export with one bad line.

    python -m benchmarks.monitor_memory [--megabytes 1024] [--format spans|conversations]

Spans are the harder case: each trace's lie far apart in the file, so none is whole until near the end.
"""

import argparse
import json
import random
import resource
import sys
import tempfile
import time
from pathlib import Path

from tests.support import gate
from tests.traces.builders import run, span, tool_span

PAGE = " ".join(random.Random(0).choices(["refund", "invoice", "policy", "window", "days", "order"], k=500))
PARTS = {
    "spans": [
        lambda id: tool_span(id, "a", 1, "search", {"page": 1}, PAGE),
        lambda id: tool_span(id, "b", 2, "search", {"page": 2}, PAGE),
        lambda id: span(id, "root", 0, 3, operation__name="invoke_agent"),
    ],
    "conversations": [lambda id: run("Help", [("search", {"page": page}, PAGE) for page in (1, 2)], id=id)],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--megabytes", type=int, default=1024)
    parser.add_argument("--format", choices=PARTS, default="spans")
    args = parser.parse_args()
    lines = [json.dumps(part("TRACE_ID_" + "0" * 23)) + "\n" for part in PARTS[args.format]]
    traces = args.megabytes * 2**20 // sum(map(len, lines)) + 1
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "export.jsonl"
        with file.open("w") as export:
            for line in lines:
                export.writelines(line.replace("TRACE_ID_" + "0" * 23, f"{n + 1:032x}") for n in range(traces))
                export.write('{"cut short\n' if line is lines[0] else "")
        started = time.perf_counter()
        result = json.loads(gate("monitor", file.name, "--json", cwd=folder, timeout=None).stdout)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        print(f"{file.stat().st_size / 2**20:,.0f} MB, {result['traces']['read']:,} of {traces:,} traces read")
        print(
            f"peak {peak:.0f} MB; {time.perf_counter() - started:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU"
        )
        print(f"{result['unreadable']['count']} unreadable: {result['unreadable']['first'][0]}")
    sys.exit(peak >= 500 or result["traces"]["read"] != traces)
