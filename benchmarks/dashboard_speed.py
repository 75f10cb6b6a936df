"""The processor time that the dashboard takes to read a large folder: python -m benchmarks.dashboard_speed"""

import tempfile
import time
from pathlib import Path

from gate.dashboard.runs import RunIndex
from tests.dashboard.history import add_run
from tests.report.runs import report_of

with tempfile.TemporaryDirectory() as scratch:
    cases = [f"case-{number}" for number in range(10_000)]
    for hour in range(500):
        add_run(Path(scratch, str(hour)), hour, report_of(cases[:5], cases[5:50]))
    add_run(Path(scratch, "large"), 500, report_of(cases[:1000], cases[1000:]))
    library = RunIndex(Path(scratch))
    for reading in ("first", "second"):
        started = time.process_time()
        runs = library.scan().runs
        print(f"{reading} reading of {len(runs)} runs: {time.process_time() - started:.2f} s")
