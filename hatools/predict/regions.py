"""Ridge on each region's connections alone, with p corrected over the regions.

Every region gets the same folds and permutations, so each permutation's best region is the null.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from hatools.core.traits import Row
from hatools.errors import HatoolsError
from hatools.evaluate.connectomes import Region
from hatools.evaluate.regions import Maximum
from hatools.notices import log, progress
from hatools.numerics.metrics import Scores
from hatools.predict.fine import FineConnectomes
from hatools.predict.ridge import KernelRidge, gram_and_gaps
from hatools.predict.scoring import Scored, summary, tested
from hatools.predict.study import Problem, Study
from hatools.predict.validate import out_of_fold
from hatools.runtime.parallel import in_order, thread_count

_AT_ONCE = 4
"""Regions a thread between readings: enough to even out their times, with few Gram matrices held."""


class RegionResults(NamedTuple):
    """The regions' rows, in order of target and region, and a map for each target."""

    rows: list[Row]
    maps: dict[str, dict[Region, float]]


class _Found(NamedTuple):
    """One target's rows in one region, and what each metric's test compares."""

    problem: Problem
    region: Region
    rows: list[Row]
    statistics: Scores


def by_region(study: Study, regions: Sequence[Region]) -> RegionResults:
    """Cross-validate ridge in each region that has values."""
    folds, study = study.folds, study.with_permutations(study.permutation_count("ridge"))
    maxima: dict[tuple[Problem, object], Maximum] = defaultdict(Maximum)
    kept: dict[Problem, list[tuple[Region, Row]]] = {problem: [] for problem in study.problems}
    for targets in progress(_in_turn(study, folds, regions), "Regions", len(regions)):
        for problem, region, rows, statistics in targets:
            kept[problem] += [(region, row) for row in rows]
            for metric, values in statistics.items():
                maxima[problem, metric].add(region, values[0], values[1:], standardize=False)
    if not maxima:
        raise HatoolsError("no region of the atlas has values in these connectomes.")
    found = RegionResults([], {})
    for problem, own in kept.items():
        shown = "auc" if problem.target.classes else "r"
        scores = {
            region: cast(float, row["value"]) for region, row in own if row["metric"] == shown
        }
        found.maps[f"{problem.target.name} {shown}"] = scores
        found.rows.extend(
            row | {"p": maxima[problem, row["metric"]].p(region), "region": region.name}
            for region, row in own
        )
    if lacking := len(regions) - len(scores):
        log.info("%d of %d regions have no values, and so no rows", lacking, len(regions))
    return found


def _in_turn(
    study: Study, folds: Sequence[np.ndarray], regions: Sequence[Region]
) -> Iterator[list[_Found]]:
    """Each region's results. The threads take a few regions, and then a few more are read."""
    ridges = _ridges(study, regions)
    while some := list(islice(ridges, _AT_ONCE * thread_count())):
        yield from in_order(partial(_validate, study, folds), some)


def _ridges(study: Study, regions: Sequence[Region]) -> Iterator[tuple[Region, KernelRidge]]:
    connectomes = study.connectomes
    if isinstance(connectomes, FineConnectomes):
        yield from ((region, KernelRidge(gram)) for region, gram in connectomes.grams(regions))
        return
    values = connectomes.averaged()
    for region in regions:
        if np.isfinite(own := values.take(connectomes.edges.places(region), axis=1)).any():
            yield region, KernelRidge(*gram_and_gaps(own))


def _validate(
    study: Study, folds: Sequence[np.ndarray], model: tuple[Region, KernelRidge]
) -> list[_Found]:
    (region, ridge), scored = model, defaultdict(list)
    for fold_of in folds:
        for problem, found in out_of_fold(study, ridge, fold_of).items():
            scored[problem].append(Scored.of(problem, found, bool(study.behavior.covariates)))
    return [
        _Found(problem, region, list(summary(problem, "ridge", repeats)), tested(repeats))
        for problem, repeats in scored.items()
    ]
