"""The `hyperalignment` package on one hemisphere. The other runs beside it, on the other core.

Prints the seconds that the whole job takes. Finding searchlights and the sparse pattern is not
counted.
"""

import sys
import time
from pathlib import Path

import hyperalignment
import numpy as np
from loading import HEMISPHERES, profiles, read_run, read_searchlights
from scipy import sparse


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def empty_transform(members):
    bounds = np.cumsum([0, *map(len, members)])
    held = sparse.csr_matrix((np.ones(bounds[-1], np.float32), np.concatenate(members), bounds))
    pattern = (held.T @ held).tocsc()
    pattern.sort_indices()
    pattern.data[:] = 0
    return pattern


def fit_on_sample(runs, columns, members, distances, radius, sample):
    """Profiles in full; the template and maps on a random sample of searchlights, scaled up."""
    labels, empty = np.load(WORK / "glasser.npy"), empty_transform(members)
    features, seconds = timed(lambda: np.stack([profiles(run, labels, columns) for run in runs]))

    def align(chosen):
        discs = [members[i] for i in chosen], [distances[i] for i in chosen], radius
        template = np.nan_to_num(hyperalignment.searchlight_template(features, *discs))
        for subject in features:
            hyperalignment.searchlight_procrustes(subject, template, *discs, T0=empty)

    chosen = np.random.default_rng(0).choice(len(members), sample + 1, replace=False)
    align(chosen[:1])
    fixed, sampled = timed(align, chosen[:1])[1], timed(align, chosen)[1]
    return seconds + fixed + (sampled - fixed) * len(members) / sample


def fit_to_template(runs, columns, members, distances, radius, side):
    """Every searchlight, with response features. The maps are saved, to compare with ours."""
    template, empty = np.load(WORK / "template.npy")[:, columns], empty_transform(members)
    start = time.perf_counter()
    for number, run in enumerate(runs):
        transform = hyperalignment.searchlight_procrustes(
            read_run(run, columns), template, members, distances, radius, T0=empty
        )
        sparse.save_npz(WORK / f"peer-{side}-{number}.npz", transform, compressed=False)
    return time.perf_counter() - start


if __name__ == "__main__":
    side, work, radius, sample, *runs = sys.argv[1:]
    WORK = Path(work)
    discs = read_searchlights(WORK / f"searchlights-{side}-{radius}.npz")
    job = runs, HEMISPHERES[side], *discs, float(radius)
    print(fit_on_sample(*job, int(sample)) if int(sample) else fit_to_template(*job, side))
