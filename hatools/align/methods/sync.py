"""Synchronised projections, after Rustamov and Guibas (2013).

Every pair of subjects gets a regression that pays for distance. The components are those on which
all of these maps agree best.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hatools.align.methods.base import Components, fewer_subjects, millimetres
from hatools.core.transform import Arrays, FitSettings
from hatools.errors import HatoolsError, option
from hatools.numerics.algebra import RegionData, leading
from hatools.runtime.parallel import chunks, for_each

# Time grows with the fourth power of the columns, and all subjects' make one square matrix.
_MOST_COLUMNS, _MOST_STACKED = 1000, 10_000


class Synchronised(Components):
    """Components from maps between all pairs, in small regions."""

    citation = "Rustamov and Guibas, 2013"
    penalties = (1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1)
    """For each square millimetre."""
    matched = True
    places = millimetres
    reducible = False
    trial_columns = 100
    growth = 2

    @classmethod
    def check_size(cls, subjects: int, columns: int, rows: int, settings: FitSettings) -> None:
        if columns > _MOST_COLUMNS or subjects * columns > _MOST_STACKED:
            raise HatoolsError(
                f"{option('method', 'sync')} takes regions of up to {_MOST_COLUMNS:,} columns, and "
                f"{_MOST_STACKED:,} over all subjects; there are {subjects} x {columns:,}. Use "
                f"{option('scheme', 'parcels')} or {option('select_features')}. {fewer_subjects()}"
            )

    @cached_property
    def _stacked(self) -> np.ndarray:
        return np.stack([rows.values for rows in self.subjects])

    def build(self, settings: FitSettings) -> Arrays:
        count, _, size = self._stacked.shape
        form = np.zeros((count, size, count, size), np.float32)
        for own, other, pair in self._pairs(settings.penalty or 0):
            # The square of `pair @ R[other] - R[own]`, multiplied out.
            form[other, :, other] += pair.T @ pair
            form[own, :, own] += np.eye(size)
            form[own, :, other] -= pair
            form[other, :, own] -= pair.T
        vectors = leading(-form.reshape(count * size, -1), settings.components or 1)[1]
        return {"data": self._stacked, "projections": vectors.reshape(count, size, -1)}

    def _pairs(self, penalty: float) -> Iterator[tuple[int, int, np.ndarray]]:
        for own, rows in enumerate(self.subjects):
            pairs = pair_maps(rows, self._stacked, penalty)
            yield from ((own, other, pair) for other, pair in enumerate(pairs) if other != own)

    def align(self, rows: RegionData, template: Arrays, settings: FitSettings) -> Arrays:
        pairs = pair_maps(rows, template["data"], settings.penalty or 0)
        return {"weights": (pairs @ template["projections"]).mean(axis=0)}

    @classmethod
    def shared_response(cls, template: Arrays) -> np.ndarray:
        return (template["data"] @ template["projections"]).mean(axis=0)


def pair_maps(rows: RegionData, others: np.ndarray, penalty: float) -> np.ndarray:
    """For each of `others`, the `C` that minimises `|X C - other|^2 + penalty |distances * C|^2`."""
    assert rows.points is not None
    values, (frames, size) = rows.values, rows.values.shape
    squares = ((rows.points[:, None] - rows.points) ** 2).sum(axis=2)
    products = values.T @ values / frames
    maps = np.ascontiguousarray((values.T @ others / frames).T)

    def solve(outputs: slice) -> None:
        systems = np.repeat(products[None], outputs.stop - outputs.start, axis=0)
        # The small constant holds a dead column's weight at zero.
        systems[:, np.arange(size), np.arange(size)] += penalty * squares[outputs] + 1e-6
        maps[outputs] = np.linalg.solve(systems, maps[outputs])

    for_each(solve, chunks(size, 500_000 // size**2))
    return np.ascontiguousarray(maps.T)
