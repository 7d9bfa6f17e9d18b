"""What is aligned: for each column, its connectivity profile or its response, z-scored."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from hatools.align.methods import method_class
from hatools.connectome.fine import add_products
from hatools.connectome.parcellate import region_means
from hatools.core.scan import Scan
from hatools.core.transform import Arrays, FitSettings, Plan
from hatools.errors import HatoolsError
from hatools.notices import DEAD_COLUMNS, tally
from hatools.numerics.standardize import cache_blocks, zscore, zscored
from hatools.runtime.parallel import for_each
from hatools.space.matching import locate_all

# Enough for a searchlight's covariance and for validation, at half the size of an HCP run.
SAMPLED_FRAMES = 600


class Features(NamedTuple):
    values: np.ndarray
    """The plan's columns x rows. A dead column is zeros."""
    live: np.ndarray
    series: np.ndarray | None = None
    """Beside profiles, for the methods that ask: some of the z-scored frames, columns x frames."""
    targets: np.ndarray | None = None
    """The targets' series at those frames."""
    means: np.ndarray | None = None
    """Beside profiles that have just been made: the targets' series at every frame."""

    @classmethod
    def of(cls, arrays: Arrays) -> Features:
        return cls(**{name: arrays[name] for name in cls._fields if name in arrays})

    def arrays(self) -> Arrays:
        return {name: array for name, array in self._asdict().items() if array is not None}

    def among(self, columns: np.ndarray | slice) -> Features:
        series = None if self.series is None else self.series[columns]
        return Features(self.values[columns], self.live[columns], series, self.targets)


class Profiles:
    """Correlations with the targets' mean series, over runs z-scored apart and then joined."""

    def __init__(self, columns: int, targets: int, whitened: bool = False) -> None:
        self.products = np.zeros((columns, targets), np.float32)
        self.target_power = np.zeros(targets)
        self.target_products = np.zeros((targets, targets)) if whitened else None

    def add(self, series: np.ndarray, columns: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Add a run, and say which columns are live. `means` are targets x frames, demeaned."""
        self.target_power += np.vecdot(means, means)
        if self.target_products is not None:
            self.target_products += means @ means.T
        return add_products(series, columns, means, self.products)

    def finish(self) -> Features:
        usable = self.target_power > 0
        rows = slice(None) if usable.all() else usable
        scale = (self.target_power[rows] ** -0.5).astype(np.float32)
        live, whitening = np.empty(len(self.products), bool), None
        if self.target_products is not None:
            # (R + I)^-1/2, for the targets' correlations R: a full whitening would amplify noise.
            values, vectors = np.linalg.eigh(
                self.target_products[rows][:, rows] * np.outer(scale, scale)
            )
            whitening = (vectors / np.sqrt(values + 1) @ vectors.T).astype(np.float32)

        def standardize(part: slice) -> None:
            block = self.products[part, rows] * scale
            block = block if whitening is None else block @ whitening
            live[part] = zscore(block)
            self.products[part, rows] = block

        for_each(standardize, cache_blocks(*self.products.shape))
        return Features(self.products, live)


def _responses(scan: Scan, plan: Plan) -> Features:
    """One run, z-scored. A dropped frame is zeros, so that later ones keep their places."""
    values, live = zscored(scan.load().T, locate_all(plan.space, scan.space)[plan.columns])
    _report_dead(scan, live)
    if (frames := scan.frames).dropped:
        kept, values = values, np.zeros((len(values), frames.stop - frames.start), np.float32)
        values[:, frames.numbers - frames.start] = kept
    return Features(values, live)


def profiles_of(series: np.ndarray, means: np.ndarray, whitened: bool = False) -> Features:
    """From columns x frames and targets x frames that are in memory."""
    profiles = Profiles(len(series), len(means), whitened)
    profiles.add(series, np.arange(len(series)), means - means.mean(axis=1, keepdims=True))
    return profiles.finish()


def extract(
    scans: Sequence[Scan],
    plan: Plan,
    settings: FitSettings = FitSettings(method="procrustes"),
    weights: Sequence[np.ndarray] = (),
) -> Features:
    """One subject's features, from their training runs.

    `weights` has columns x components for each target, if targets are not to be plain means.
    """
    if plan.targets is None:
        runs = [_responses(scan, plan) for scan in scans]
        values, live = [run.values for run in runs], [run.live for run in runs]
        return Features(np.hstack(values), np.any(live, axis=0)) if runs[1:] else runs[0]
    count = sum(w.shape[1] for w in weights) or len(plan.targets)
    profiles = Profiles(len(plan.columns), count, settings.whitened_targets)
    stride, samples = ceil(sum(len(scan.frames) for scan in scans) / SAMPLED_FRAMES), []
    every = []
    for scan in scans:
        where, series = locate_all(plan.space, scan.space), scan.load().T
        means = _target_series(series, [where[group] for group in plan.targets], weights)
        every.append(means)
        _report_dead(scan, profiles.add(series, where[plan.columns], means))
        if method_class(settings.method).needs_series(settings):
            samples.append(
                (zscored(series[:, ::stride], where[plan.columns])[0], means[:, ::stride])
            )
        del series
    joined = (np.concatenate(runs, axis=1) for runs in zip(*samples, strict=True))
    features = profiles.finish()
    return Features(features.values, features.live, *joined)._replace(means=np.hstack(every))


def _target_series(
    series: np.ndarray, regions: Sequence[np.ndarray], weights: Sequence[np.ndarray]
) -> np.ndarray:
    if not weights:
        return region_means(series, regions, "zscore")[0]
    pairs = zip(regions, weights, strict=True)
    return np.concatenate([w.T @ zscored(series, region)[0] for region, w in pairs])


def _report_dead(scan: Scan, live: np.ndarray) -> None:
    if not live.any():
        raise HatoolsError(
            f"{scan}: every column is constant or holds NaN, so nothing can be fitted."
        )
    tally(DEAD_COLUMNS, int((~live).sum()), str(scan))
