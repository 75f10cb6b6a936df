"""Runs the real `gate run` many times on an unchanged agent that fails at random.

Run it as `python -m benchmarks.verdict_real_runs [OPTION FOR gate run]...`. It exits with 1 below 48 passes in 50.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.run.tickets import suite
from tests.support import Repo

RUNS, NEEDED, CASES = 50, 48, 12
FAILS_AT_RANDOM = f"""
if random.SystemRandom().random() < (int(request) + 1) / {CASES + 4}:
    return "I could not close T1."
"""


def main() -> int:
    verdicts: Counter[str] = Counter()
    trials = 0
    with tempfile.TemporaryDirectory() as folder:
        repo = Repo(Path(folder) / "repo")
        repo.commit(suite(FAILS_AT_RANDOM, [str(index) for index in range(CASES)], top="import random", trials=2))
        repo.branch()
        repo.commit({"NOTES.md": "The agent is unchanged.\n"})
        for _ in range(RUNS):
            repo.gate("run", *sys.argv[1:], env={"GATE_CACHE_DIR": f"{folder}/cache"})
            report = repo.report()
            verdicts[report["verdict"]] += 1
            trials += report["candidate"]["fresh_trials"] + report["baseline"]["fresh_trials"]
    print(f"{dict(verdicts)} in {RUNS} runs of {CASES} cases, at {trials / RUNS:.0f} agent runs each")
    return int(verdicts["pass"] < NEEDED)


if __name__ == "__main__":
    sys.exit(main())
