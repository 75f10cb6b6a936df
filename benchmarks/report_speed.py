"""Times the reports of a made-up run, and how soon its page can be used: python -m benchmarks.report_speed [CASES]"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from gate.report.output.render import render_files
from scripts.pictures import CHROMIUM_FLAGS
from tests.report.runs import report_of, view_of

REPEATS = 5


def main(cases: int) -> None:
    ids = [f"duplicate-ordering-{number}" for number in range(cases)]
    report = report_of(failing=ids[: cases // 10], passing=ids[cases // 10 :])
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        files = render_files(view_of(report))
        seconds.append(time.process_time() - start)
    print(f"{cases:,} cases, {len(report.findings):,} findings: {min(seconds):.2f} s of CPU to render")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder, "report.html")
        size = file.write_bytes(files["report.html"].encode())
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        seconds = []
        for _ in range(REPEATS):
            page = browser.new_page()
            start = time.perf_counter()
            page.goto(file.as_uri())
            page.locator(".filters input").fill(ids[-1])
            page.locator(f"#case-{ids[-1]}").wait_for()
            seconds.append(time.perf_counter() - start)
            page.close()
    print(f"report.html: {size / 1e6:.1f} MB; {min(seconds):.1f} to {max(seconds):.1f} s to open it and find a case")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
