"""Connectome-based predictive modelling, after Shen et al. (2017).

In the training fold, the edges that correlate with the target are summed, positive and negative
apart, and the target is regressed on the two sums.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from hatools.core.transform import Arrays
from hatools.predict.gaps import filled
from hatools.predict.model import Model, Output, ParcelConnectomes, Split, Training
from hatools.runtime.parallel import chunks, in_order

_THRESHOLD = 0.01
"""The two-sided p below which an edge is kept, as is usual for this method."""
# The masks are edges x columns, so permutations are taken this many at a time.
_COLUMNS_AT_ONCE = 1000
# Edges are judged one by one, so a block of them can stay in cache from start to end.
_BLOCK_VALUES = 200_000


class _Selection(NamedTuple):
    """What was selected in a block of edges. Axes of length 2 are positive, then negative."""

    means: np.ndarray
    """Each edge's training mean."""
    fills: np.ndarray
    """Design x edges: the covariates' fit of each edge, which fills its gaps."""
    masks: np.ndarray
    """2 x edges x columns: which edges were selected."""
    sums: np.ndarray
    """2 x subjects x columns: the sums of the selected edges."""


class Cpm(Model):
    """Regression on the sums of the edges that correlate with the target."""

    def __init__(
        self, connectomes: ParcelConnectomes, training: Training, seed: int, fits: int
    ) -> None:
        self.values = connectomes.averaged()

    def _select(self, split: Split, targets: np.ndarray) -> Iterator[_Selection]:
        """Select edges for each column of `targets`, a block of edges at a time."""
        from scipy.special import stdtrit

        freedom = max(len(split.train) - split.rank - 1, 1)
        t, dtype = float(stdtrit(freedom, 1 - _THRESHOLD / 2)), self.values.dtype
        unit = targets / np.maximum(np.linalg.norm(targets, axis=0), 1e-300)
        unit, to_coefficients, to_least = (
            split.padded(own).astype(dtype)
            for own in (unit, split.to_coefficients.T, t**2 / (t**2 + freedom))
        )
        design = split.design.astype(dtype)

        def select(edges: slice) -> _Selection:
            means, features = filled(self.values[:, edges], split)
            fills = np.zeros((1, len(means)), dtype)
            if design.shape[1] > 1:
                fills = to_coefficients.T @ features
                features -= design @ fills
            products, least = features.T @ unit, np.sqrt(to_least @ np.square(features))
            masks = np.array([sign * products > least[:, None] for sign in (1, -1)], dtype)
            return _Selection(means, fills, masks, features @ masks)

        count, edges = self.values.shape
        return in_order(select, chunks(edges, max(_BLOCK_VALUES // count, 256)))

    def predict_columns(self, split: Split, residuals: np.ndarray) -> Output:
        predictions = []
        for part in chunks(residuals.shape[1], _COLUMNS_AT_ONCE):
            sums = _total(self._select(split, residuals[:, part]))
            predictions.append((sums * _slopes(sums, residuals[:, part], split)).sum(axis=0))
        return Output(np.hstack(predictions))

    def train_columns(self, split: Split, residuals: np.ndarray) -> Arrays:
        blocks = list(self._select(split, residuals))
        masks = np.concatenate([block.masks for block in blocks], axis=1)
        weights = (masks * _slopes(_total(blocks), residuals, split)).sum(axis=0)
        means = np.concatenate([block.means for block in blocks])
        fills = np.hstack([block.fills for block in blocks])
        return {"means": means, "fills": fills, "weights": weights.astype(means.dtype)}


def _total(blocks: Iterable[_Selection]) -> np.ndarray:
    return reduce(np.add, (block.sums for block in blocks), np.zeros((2, 1, 1)))


def _slopes(sums: np.ndarray, targets: np.ndarray, split: Split) -> np.ndarray:
    """The regression of each target on its two sums, as 2 x 1 x columns.

    An empty selection sums to zero, and the pseudo-inverse gives it no weight.
    """
    return (np.linalg.pinv(sums[:, split.train].T, 1e-6) @ targets.T[:, :, None]).transpose(1, 2, 0)
