"""The `hyperalignment` package on one hemisphere.

Prints the seconds that the whole job takes. Finding searchlights and the sparse pattern is not
counted, nor is reading, but in the job that joins a template.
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


def scaled_up(align, members, distances, radius, sample):
    """The time of `align` on a random sample of searchlights, scaled up to all of them."""

    def seconds(chosen):
        discs = [members[i] for i in chosen], [distances[i] for i in chosen], radius
        return timed(align, discs)[1]

    chosen = np.random.default_rng(0).choice(len(members), sample + 1, replace=False)
    seconds(chosen[:1])
    fixed = seconds(chosen[:1])
    return fixed + (seconds(chosen) - fixed) * len(members) / sample


def fit_profiles(runs, columns, members, distances, radius, sample):
    """A template and each subject's rotation. The profiles are made beforehand."""
    labels, empty = np.load(WORK / "glasser.npy"), empty_transform(members)
    features = np.stack([profiles(run, labels, columns) for run in runs])

    def align(discs):
        template = np.nan_to_num(hyperalignment.searchlight_template(features, *discs))
        for subject in features:
            hyperalignment.searchlight_procrustes(subject, template, *discs, T0=empty)

    return scaled_up(align, members, distances, radius, sample)


def fit_ridge(runs, columns, members, distances, radius, sample):
    """Each subject's ridge on responses, at one penalty. The template is given: it is their mean."""
    features, empty = [read_run(run, columns) for run in runs], empty_transform(members)
    template = sum(features) / len(features)

    def align(discs):
        for subject in features:
            hyperalignment.searchlight_ridge(subject, template, *discs, T0=empty)

    return scaled_up(align, members, distances, radius, sample)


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
    name, side, work, radius, sample, *runs = sys.argv[1:]
    WORK = Path(work)
    discs = read_searchlights(WORK / f"searchlights-{side}-{radius}.npz")
    job = runs, HEMISPHERES[side], *discs, float(radius)
    if name == "template":
        print(fit_to_template(*job, side))
    else:
        print({"profiles": fit_profiles, "ridge": fit_ridge}[name](*job, int(sample)))
