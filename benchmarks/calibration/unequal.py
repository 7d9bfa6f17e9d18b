"""`ha-group --target` on groups with one activation, whose training data are not equally noisy.

No real data set has enough subjects, so brains are simulated. Each fit is of one large pool, from
which the cohorts are drawn.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from checks import Check

from hatools import api

NOISES, EACH, SIZE, NOISE_MAPS, DRAWS = (1, 1.3, 2), 60, 12, 40, 200
POINTS = np.array([(x, y, 0) for x in range(0, 20, 2) for y in range(0, 20, 2)], float)
DESIGN = pd.DataFrame({"Subject": [f"s{n}" for n in range(2 * SIZE)], "ill": [0, 1] * SIZE})


@cache
def pool(method, kind, features):
    """For each level of noise, subjects' aligned maps: an activation, a focal one, and noise."""
    rng = np.random.default_rng(0)
    rows = 40 if kind == "maps" else 120
    film, sources = rng.standard_normal((rows, 30)), rng.uniform(0, 18, (30, 3)) * (1, 1, 0)
    training, maps = [], []
    for n, noise in enumerate(np.tile(NOISES, EACH)):
        warped = POINTS + rng.normal(0, 1.5, 3) * (1, 1, 0)
        fields = np.exp(-np.square(warped - sources[:, None]).sum(axis=2) / 18)
        # People differ within a group too, which makes a difference between groups harder to see.
        spread = noise * np.exp(rng.normal(0, 0.15))
        values = film @ fields + spread * rng.standard_normal((rows, len(POINTS)))
        tested = [fields[:3].sum(axis=0), fields[3], *rng.normal(size=(NOISE_MAPS, len(POINTS)))]
        training.append(api.Scan.from_array(values, f"s{n}", "a", kind=kind, coordinates=POINTS))
        maps.append(api.Scan.from_array(tested, f"s{n}", "b", kind="maps", coordinates=POINTS))
    penalty = 1 if method == "ridge" else None
    fit = api.fit(training, features=features, method=method, penalty=penalty, force=True)
    aligned = {scan.subject: (scan.alignment, scan.load()) for scan in api.apply(maps, fit)}
    everyone = [aligned[scan.subject] for scan in maps]
    return {noise: everyone[n :: len(NOISES)] for n, noise in enumerate(NOISES)}


def outcome(rng, source, noise=1, effect=0, force=False):
    """Whether a cohort is "refused", has a "finding", or neither. The activation is 3 or 10 SDs."""
    people, size, scans = pool(*source), rng.choice([3, 10]), []
    for n, who in enumerate(rng.permutation(EACH)[: 2 * SIZE]):
        alignment, (activation, focal, *noises) = people[noise if n % 2 else 1][who]
        values = size * activation + n % 2 * effect * focal + noises[rng.integers(NOISE_MAPS)]
        scan = api.Scan.from_array(values[None], f"s{n}", "b", kind="maps")
        scans.append(replace(scan, alignment=alignment))
    try:
        (row,) = api.group(scans, behavior=DESIGN, target="ill", permutations=99, force=force)
    except api.HatoolsError as error:
        if "unequally well" not in str(error):
            raise
        return "refused"
    return "finding" if row["surviving"] else None


def is_(wanted, rng, **design):
    return outcome(rng, **design) == wanted


SOURCES = {
    "`ridge` on maps": ("ridge", "maps", "response"),
    "`ridge` on series": ("ridge", "series", "response"),
    "`procrustes` on connectivity": ("procrustes", "series", "connectivity"),
}
CHECKS = [
    Check(
        "`ha-group` `--target`: any column's p (power: equal noise)",
        f"Simulated, {words}, one group's training {noise:g} times as noisy",
        partial(is_, "finding", source=source, noise=noise),
        # So few targets leave a connectivity fit loose, and it scatters a focal effect.
        partial(is_, "finding", source=source, effect=8 if "connectivity" in source else 3),
        DRAWS,
        (0, 0.08),
    )
    for words, source in SOURCES.items()
    for noise in NOISES[1:]
] + [
    Check(
        "`ha-group` `--target` refuses (power: twice as noisy)",
        "Simulated, `ridge` on maps, equal noise",
        partial(is_, "refused", source=SOURCES["`ridge` on maps"]),
        partial(is_, "refused", source=SOURCES["`ridge` on maps"], noise=2),
        2 * DRAWS,
        (0, 0.04),  # It is a test at 2%.
    )
]
