"""What is aligned: for each column, its connectivity profile or its response, z-scored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hatools.connectome.parcellate import region_means
from hatools.errors import HatoolsError
from hatools.notices import DEAD_COLUMNS, tally
from hatools.parallel import chunks, for_each
from hatools.scan import Scan
from hatools.space.matching import locate_all
from hatools.standardize import cache_blocks, shift_and_scale, zscore, zscored
from hatools.transform import Plan

# Enough rows that repacking the targets for each product costs little.
_PRODUCT_ROWS = 384


class Features(NamedTuple):
    values: np.ndarray
    """The plan's columns x rows. A dead column is zeros."""
    live: np.ndarray


class Profiles:
    """Correlations with the targets' mean series, over runs z-scored apart and then joined."""

    def __init__(self, columns: int, targets: int) -> None:
        self.products = np.zeros((columns, targets), np.float32)
        self.target_power = np.zeros(targets)

    def add(
        self,
        series: np.ndarray,
        columns: np.ndarray,
        regions: Sequence[np.ndarray],
        weights: Sequence[np.ndarray] = (),
    ) -> np.ndarray:
        """Add a run, and say which columns are live. `weights` replace each region's mean."""
        if weights:
            pairs = zip(regions, weights, strict=True)
            means = np.concatenate([w.T @ zscored(series, region)[0] for region, w in pairs])
        else:
            means, _ = region_means(series, regions, "zscore")
        self.target_power += np.vecdot(means, means)
        targets = np.ascontiguousarray(means.T)
        live = np.empty(len(columns), bool)

        def correlate(part: slice) -> None:
            block = series[columns[part]]
            # The targets have no mean, so an offset in a series does not reach the products.
            scale = shift_and_scale(block)
            products = block @ targets
            products *= scale[:, None]
            self.products[part] += products
            live[part] = scale > 0

        for_each(correlate, chunks(len(columns), _PRODUCT_ROWS))
        return live

    def finish(self) -> Features:
        usable = self.target_power > 0
        rows = slice(None) if usable.all() else usable
        scale = (self.target_power[rows] ** -0.5).astype(np.float32)
        live = np.empty(len(self.products), bool)

        def standardize(part: slice) -> None:
            block = self.products[part, rows] * scale
            live[part] = zscore(block)
            self.products[part, rows] = block

        for_each(standardize, cache_blocks(*self.products.shape))
        return Features(self.products, live)


class Responses:
    """Runs z-scored apart and joined. A dropped frame is zeros, so later ones keep their places."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.runs: list[Features] = []

    def add(self, scan: Scan) -> None:
        columns = locate_all(self.plan.space, scan.space)[self.plan.columns]
        values, live = zscored(scan.load().T, columns)
        _report_dead(scan, live)
        frames = scan.frames
        if frames.dropped:
            kept, values = values, np.zeros((len(values), frames.stop - frames.start), np.float32)
            values[:, frames.numbers - frames.start] = kept
        self.runs.append(Features(values, live))

    def finish(self) -> Features:
        if len(self.runs) == 1:
            return self.runs[0]
        values, live = zip(*self.runs, strict=True)
        return Features(np.concatenate(values, axis=1), np.any(live, axis=0))


def extract(scans: Sequence[Scan], plan: Plan, weights: Sequence[np.ndarray] = ()) -> Features:
    """One subject's features, from their training runs.

    `weights` has columns x components for each target, if targets are not to be plain means.
    """
    if plan.targets is None:
        responses = Responses(plan)
        for scan in scans:
            responses.add(scan)
        return responses.finish()
    profiles = Profiles(len(plan.columns), sum(w.shape[1] for w in weights) or len(plan.targets))
    for scan in scans:
        where = locate_all(plan.space, scan.space)
        regions = [where[group] for group in plan.targets]
        _report_dead(scan, profiles.add(scan.load().T, where[plan.columns], regions, weights))
    return profiles.finish()


def _report_dead(scan: Scan, live: np.ndarray) -> None:
    if not live.any():
        raise HatoolsError(
            f"{scan}: every column is constant or holds NaN, so nothing can be fitted."
        )
    tally(DEAD_COLUMNS, int((~live).sum()), str(scan))
