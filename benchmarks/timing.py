"""Timing whole processes, with their peak memory."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from timeit import repeat
from typing import NamedTuple

import numpy as np

# A child inherits its parent's peak memory, so each command is started by a small process.
_STOPWATCH = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
seconds = time.perf_counter() - start
if done.returncode:
    sys.exit(done.stderr[-2000:])
print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, done.stdout]))
"""


class Timing(NamedTuple):
    seconds: float
    peak_bytes: int
    """Of the largest process, pages mapped from files included."""
    printed: Sequence[str]

    def as_printed(self) -> Timing:
        """The time that the slowest process reported for itself, as a scaled peer does."""
        return self._replace(seconds=max(float(text.split()[-1]) for text in self.printed))


def warm(paths: Sequence[object]) -> None:
    """Read the files, so that neither side pays for the disk."""
    subprocess.run(["cat", *map(str, paths)], stdout=subprocess.DEVNULL, check=True)


def run(*commands: Sequence[object]) -> Timing:
    """Run commands side by side. Several share the cores, one thread each."""
    environment = os.environ | ({"OMP_NUM_THREADS": "1"} if len(commands) > 1 else {})
    processes = [
        subprocess.Popen(
            [sys.executable, "-S", "-c", _STOPWATCH, *map(str, command)],
            stdout=subprocess.PIPE,
            env=environment,
        )
        for command in commands
    ]
    reports = [process.communicate()[0] for process in processes]
    if not all(reports):
        raise RuntimeError(f"failed: {commands[0][:2]}")
    seconds, peaks, printed = zip(*map(json.loads, reports), strict=True)
    return Timing(max(seconds), max(peaks) * (1 if sys.platform == "darwin" else 1024), printed)


def best(
    *commands: Sequence[object], tries: int = 2, before: Callable[[], object] = object
) -> Timing:
    timings = []
    for _ in range(tries):
        before()
        timings.append(run(*commands))
    return min(timings)


def dense_rate() -> float:
    """This machine's float32 matrix product, in GFLOP/s."""
    square = np.ones((3000, 3000), np.float32)
    return 2 * 3000**3 / 1e9 / min(repeat(lambda: square @ square.copy(), number=1))
