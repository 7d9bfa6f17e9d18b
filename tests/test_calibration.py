"""The calibration run must keep working. Its rates need too many draws for a test."""

import shlex
import sys

from support import ROOT, run

SCRIPT = """
import numpy as np, run
rng, false, true = np.random.default_rng(0), [], []
for topic in run.TOPICS:
    for check in __import__(topic).CHECKS:
        false.append(np.mean(check.under_null(rng)))
        true.append(np.mean(check.planted(rng)))
print(len(false), np.mean(false), np.mean(true))
"""


def test_one_draw_of_every_check_finds_effects_and_seldom_nulls(real):
    line = shlex.join([sys.executable, "-c", SCRIPT])
    checks, false, true = run(f"cd {ROOT}/benchmarks/calibration && {line}").stdout.split()
    assert int(checks) > 80 and float(false) < 0.12 and float(true) > 0.75
