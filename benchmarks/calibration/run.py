"""Measure how often each p-value, interval, bold cell and guard gives a false finding.

    HATOOLS_TEST_DATA=... python benchmarks/calibration/run.py [--seed N] [TOPIC...]

Prints the table of docs/statistics.md, and fails if a rate is outside its limits. Each topic is a
file here with a list called CHECKS.
"""

import argparse
import logging
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from zlib import crc32

# One draw a process uses the cores better than threads do on data this small.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np

TOPICS = sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - {"run", "checks"})
LEAST_POWER = 0.5


def measure(topic, number, seed):
    """The table's row for one check, and whether it passed."""
    logging.getLogger("hatools").setLevel(logging.ERROR)
    check, start = import_module(topic).CHECKS[number], time.perf_counter()
    rng = np.random.default_rng([seed, crc32(f"{check.claim} {check.null}".encode())])
    false, true = (
        np.concatenate([np.ravel(draw(rng)) for _ in range(count)])
        for draw, count in ((check.under_null, check.draws), (check.planted, -(-check.draws // 4)))
    )
    passed = check.allowed[0] <= false.mean() <= check.allowed[1] and true.mean() >= LEAST_POWER
    print(f"{topic} {number}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    cells = check.claim, check.null, f"{len(false):,}", f"{false.mean():.1%}", f"{true.mean():.0%}"
    return f"| {' | '.join(cells)} |{'' if passed else ' FAILED'}", passed


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("topics", nargs="*", default=TOPICS, help=", ".join(TOPICS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if "HATOOLS_TEST_DATA" not in os.environ:
        parser.error("set HATOOLS_TEST_DATA to the folder of real data")
    print("| Claim | True null | Tests | False findings | Power |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(options.jobs) as pool:
        jobs = [
            pool.submit(measure, topic, number, options.seed)
            for topic in options.topics
            for number in range(len(import_module(topic).CHECKS))
        ]
        for job in jobs:
            print(job.result()[0], flush=True)
    sys.exit(not all(job.result()[1] for job in jobs))


if __name__ == "__main__":
    main()
