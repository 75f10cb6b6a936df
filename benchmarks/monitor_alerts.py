"""How often the monitor alerts on 30 simulated days, looking every day: on steady traffic, and on planted changes.

    python -m benchmarks.monitor_alerts [--seeds 20] [--planted-seeds 3]

Each day has 2,000 traces. Only the 5% that the monitor's own sampler picks are generated, as no other enters a rate.
"""

import argparse
import random
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from gate.model.config import Config
from gate.monitor.sampling import in_random_part
from gate.monitor.setup import Setup
from gate.monitor.watch import WatchOptions, watch
from tests.monitor import traffic
from tests.support import write_files

DAYS, PER_DAY = 30, 2000


def alerts_of_a_month(seed, planted=None):
    """Every alert that any of the daily runs raised."""
    rng, start, raised = random.Random(f"{seed}/{planted}"), time.time() - DAYS * traffic.DAY, set()
    with tempfile.TemporaryDirectory() as name:
        folder, config = Path(name), Config(tools=traffic.TOOLS)
        setup = Setup(config, folder, config.tools)
        write_files(folder, {"release.jsonl": traffic.release(seed)})
        for day in range(DAYS):
            agent = replace(traffic.Agent(), **(traffic.PLANTED[planted] if planted and day >= DAYS - 7 else {}))
            ids = (f"{seed}-{day}-{number}" for number in range(PER_DAY))
            sampled = (each for each in ids if in_random_part(each, setup.monitor.sample_rate))
            traces = [traffic.trace(rng, agent, each, start + (day + rng.random()) * traffic.DAY) for each in sampled]
            write_files(folder, {"day.jsonl": traces})
            options = WatchOptions([str(folder / "day.jsonl")], release=None if day else folder / "release.jsonl")
            raised |= {reading.id for reading in watch(setup, options).alerts}
    return raised


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--planted-seeds", type=int, default=3)
    args = parser.parse_args()
    steady = [alerts_of_a_month(seed) for seed in range(args.seeds)]
    print(f"steady: no alert in {steady.count(set())} of {args.seeds} months", *filter(None, steady), flush=True)
    for planted in traffic.PLANTED if args.planted_seeds else ():
        months = [alerts_of_a_month(seed, planted) for seed in range(args.planted_seeds)]
        others = sorted(set().union(*months) - {planted})
        print(f"{planted}: {sum(planted in raised for raised in months)} of {len(months)}; also {others}", flush=True)
