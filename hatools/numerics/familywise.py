"""Student's or Welch's t in every column, with p from the largest score of each rearrangement.

Columns differ in their degrees of freedom, so they are scored by t's normal deviate, squared.

One group is tested by flipping signs. Two are tested twice, and the larger p counts. Relabelling
is exact if the groups are alike in every way, but far out in the tail, where the largest of many
columns lies, Welch's t does not save it from unequal variances: with 8 subjects three times as
noisy as 24 others, a quarter of null maps had a finding. Flipping the signs of residuals leaves
each subject their own variance, but takes the noise to be symmetric, which relabelling does not.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from hatools.numerics.resampling import Resampling, relabellings, sign_flips
from hatools.runtime.parallel import chunks, in_order

LEVEL = 0.05
# A task's columns, and how many rearrangements of them stay in cache together.
_COLUMNS, _BATCH_VALUES = 512, 64_000
# With so few subjects a rearrangement may tie with the data, which float32 could miss.
_FEW = 20
# Scores within this share of each other differ only by rounding.
_TIE = {np.float32: 1e-5, np.float64: 1e-9}
# As a share of a column's mean square. Below it a variance is rounding, and might be negative.
_LEAST_VARIANCE = 1e-6

type Moments = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A group's counts, sums and sums of squares, which broadcast to rearrangements x columns."""


def squared_deviate(squared_t: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Wallace's (1959) normal deviate of t, squared. It is never above t's square."""
    return _shrinkage(freedom) * freedom * np.log1p(squared_t / freedom)


def _shrinkage[T: (float, np.ndarray)](freedom: T) -> T:
    return ((8 * freedom + 1) / (8 * freedom + 3)) ** 2


class Tested(NamedTuple):
    """A value for each column, and NaN where it has too few subjects or, but for `effect`, no spread."""

    effect: np.ndarray
    t: np.ndarray
    freedom: np.ndarray
    score: np.ndarray


class MaximumTest:
    """Tests maps one after another, and then gives p corrected for all their columns.

    `second` marks the second of two groups. Without `studentised`, one group's mean is tested.
    """

    def __init__(
        self,
        families: np.ndarray,
        second: np.ndarray | None,
        resampling: Resampling,
        studentised: bool = True,
    ) -> None:
        self.second, self.studentised = second, studentised or second is not None
        self.sides = [np.ones(len(families), bool)] if second is None else [~second, second]
        self.schemes = [sign_flips(families, resampling)]
        self.schemes += [] if second is None else [relabellings(second, families, resampling)]
        self.least_p = max(scheme.least_p for scheme in self.schemes)
        """What the subjects and families allow, however many permutations are drawn."""
        self.largest = [np.zeros(len(scheme.rows)) for scheme in self.schemes]
        self.dtype = np.float32 if len(families) > _FEW and self.studentised else np.float64

    def add(self, values: np.ndarray) -> Tested:
        """Test one map: subjects x columns, with NaN where a subject has no value."""
        # Complete columns go together, since they need no product for their counts.
        order = np.argsort(np.isnan(values).any(axis=0), kind="stable")
        blocks = [order[part] for part in chunks(len(order), _COLUMNS)]
        result = np.empty((len(Tested._fields), len(order)))
        found = in_order(lambda columns: self._block(values[:, columns].astype(float)), blocks)
        for columns, (tested, maxima) in zip(blocks, found, strict=True):
            result[:, columns] = tested
            self.largest = list(map(np.maximum, self.largest, maxima, strict=True))
        return Tested(*result)

    def p(self, scores: np.ndarray) -> np.ndarray:
        """The share of rearrangements whose largest score is as large, the data's own among them."""
        shares = [
            1 - np.sort(null[1:]).searchsorted(scores * (1 - _TIE[self.dtype])) / len(null)
            for null in self.largest
        ]
        return np.where(np.isnan(scores), np.nan, np.max(shares, axis=0).round(12))

    def threshold(self, freedom: float) -> float:
        """The size of t, or of the mean, beyond which a column of this `freedom` has p <= `LEVEL`."""
        allowed = [int(LEVEL * len(null) + 1e-9) for null in self.largest]
        if not min(allowed) or self.least_p > LEVEL:
            return np.nan
        score = max(np.sort(null[1:])[-n] for null, n in zip(self.largest, allowed, strict=True))
        if not self.studentised:
            return float(np.sqrt(score / (freedom + 1)))
        return float(np.sqrt(freedom * np.expm1(score / freedom / _shrinkage(freedom))))

    @np.errstate(invalid="ignore", divide="ignore")
    def _block(self, values: np.ndarray) -> tuple[Tested, list[np.ndarray]]:
        """Some columns' results, and each rearrangement's largest score among them."""
        effect, t, freedom = _observed([values[side] for side in self.sides])
        live = np.isfinite(effect) & (np.fmax.reduce(values) > np.fmin.reduce(values))
        t[~live] = freedom[~live] = np.nan
        scores = np.full(len(live), np.nan)
        maxima = [largest.copy() for largest in self.largest]
        if live.any():
            present = ~np.isnan(values := values[:, live])
            values = np.nan_to_num(
                values if self.second is None else values - np.nanmean(values, 0)
            )
            if self.studentised:
                values /= np.sqrt((values**2).sum(axis=0) / present.sum(axis=0))
            # Where nothing is missing, one column of counts serves for all.
            present = present[:, :1] if present.all() else present
            own = values.astype(self.dtype), present.astype(self.dtype)
            ways = partial(_flipped, *own, self.sides), partial(_relabelled, *own)
            for way, scheme, largest in zip(ways, self.schemes, maxima, strict=False):
                batches = chunks(len(largest), _BATCH_VALUES // values.shape[1])
                rows = (scheme.rows[batch].astype(self.dtype) for batch in batches)
                for batch, groups in zip(batches, way(rows), strict=True):
                    squares, score_at = self._scores(groups)
                    if batch.start == 0:
                        scores[live] = score_at((0, slice(None)))
                    # A score is at most t's square, so few can beat the largest so far.
                    beats = squares > largest[batch, None].astype(self.dtype)
                    places = np.divmod(np.flatnonzero(beats), beats.shape[1])
                    np.maximum.at(largest[batch], places[0], score_at(places).astype(float))
        return Tested(effect, t, freedom, scores), maxima

    def _scores(self, groups: list[Moments]) -> tuple[np.ndarray, Callable[[tuple], np.ndarray]]:
        """An upper bound on each score, and a function that gives those at some places exactly."""
        if not self.studentised:
            ((counts, sums, _),) = groups
            # A mean of fewer subjects is noisier, and would otherwise set everyone's threshold.
            return (scores := sums**2 / counts), scores.__getitem__
        means, errors, spares = [], [], []
        for counts, sums, squares in groups:
            spares.append(np.where(counts > 1, counts - 1, np.nan))
            means.append(sums / counts)
            error = squares / counts - np.square(means[-1])
            np.maximum(error, _LEAST_VARIANCE, out=error)
            errors.append(np.divide(error, spares[-1], out=error))
        squared_t = np.square(means[0] if len(groups) == 1 else means[1] - means[0])
        squared_t /= sum(errors[1:], errors[0])

        def score_at(places: tuple) -> np.ndarray:
            own = [np.broadcast_to(spare, squared_t.shape)[places] for spare in spares]
            return squared_deviate(squared_t[places], _freedom([e[places] for e in errors], own))

        return squared_t, score_at


def _observed(groups: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, or the second group's less the first's; its t; and t's degrees of freedom."""
    means, errors, spares = [], [], []
    for values in groups:
        counts = (~np.isnan(values)).sum(axis=0)
        spares.append((counts := np.where(counts > 1, counts, np.nan)) - 1)
        means.append(np.nansum(values, axis=0) / counts)
        errors.append(np.nansum((values - means[-1]) ** 2, axis=0) / counts / spares[-1])
    effect = means[0] if len(groups) == 1 else means[1] - means[0]
    return effect, effect / np.sqrt(sum(errors)), _freedom(errors, spares)


def _freedom(errors: list[np.ndarray], spares: list[np.ndarray]) -> np.ndarray:
    """Satterthwaite's, from each group's squared standard error and its size less one."""
    if len(errors) == 1:
        return spares[0]
    return (errors[0] + errors[1]) ** 2 / (errors[0] ** 2 / spares[0] + errors[1] ** 2 / spares[1])


def _flipped(
    values: np.ndarray, present: np.ndarray, sides: list[np.ndarray], batches: Iterator[np.ndarray]
) -> Iterator[list[Moments]]:
    """Each group's moments under each batch of signs, which change only the sums."""
    fixed = [(s, present[s].sum(axis=0), values[s], (values[s] ** 2).sum(axis=0)) for s in sides]
    for signs in batches:
        yield [(counts, signs[:, side] @ own, squares) for side, counts, own, squares in fixed]


def _relabelled(
    values: np.ndarray, present: np.ndarray, batches: Iterator[np.ndarray]
) -> Iterator[list[Moments]]:
    """Both groups' moments under each batch of masks of the second."""
    powers = present, values, values**2
    totals = [power.sum(axis=0) for power in powers]
    for masks in batches:
        counts, sums, squares = (masks @ power for power in powers)
        yield [(totals[0] - counts, totals[1] - sums, totals[2] - squares), (counts, sums, squares)]
