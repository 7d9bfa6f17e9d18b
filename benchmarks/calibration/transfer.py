"""`ha-transfer`, given the training maps together with the held-out ones."""

from functools import partial

import numpy as np
from checks import Check, loaded

from hatools import Scan, api

COLUMNS = 100


def predicts(shuffled, rng):
    """Scoring the training run would give a large r even when `shuffled`."""
    runs = loaded("actions", "*.nii")
    subjects = rng.choice(sorted({scan.subject for scan, _ in runs}), 6, replace=False)
    columns = rng.choice(runs[0][0].space.size, COLUMNS, replace=False)
    scans = [
        Scan.from_array(
            (rng.permutation(values) if shuffled else values)[:, columns],
            scan.subject,
            scan.run,
            kind="maps",
        )
        for scan, values in runs
        if scan.subject in subjects
    ]
    fit = api.fit(scans, train="run-1", method="procrustes", scheme="whole", force=True)
    return np.array(api.transfer(scans, fit)[-1]["r"] > 0.05)


CHECKS = [
    Check(
        "`ha-transfer` gives an r of 0.05, with the training run among its maps",
        "100 voxels of 6 subjects of the actions, each with the videos in a random order",
        partial(predicts, True),
        partial(predicts, False),
        100,
        (0, 0.02),
    )
]
