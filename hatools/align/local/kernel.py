"""The kernel: one subject's map to a target, solved in every neighbourhood and blended.

Neighbourhoods overlap, so each cross-product that any of them needs is taken once, in the dense
blocks of a `Tiling`. Each neighbourhood's matrix is cut out of those blocks, solved in a batch
with others of its size, and added back into blocks of the same shape, which are the map.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from hatools.align.local.maps import (
    Block,
    LocalMap,
    SubspaceForm,
    SubspaceMap,
    TiledForm,
    TiledMap,
)
from hatools.align.methods.base import PRODUCTS, Blended, LocalProblem
from hatools.core.transform import Tiling
from hatools.runtime.device import Array, Device
from hatools.runtime.parallel import chunks
from hatools.space.neighbourhoods import Neighbourhoods, Ragged

# Matrix products are fastest in whole vector registers.
_PADDING = 8


class Batch(NamedTuple):
    """Neighbourhoods padded to one size. Each array but `lookup` is neighbourhoods x size.

    Entry (j, i) of a neighbourhood is at `row_starts[j] + lookup[lookup_rows[j], i]` in the flat
    blocks: `lookup` has a row for each tile that a neighbourhood touches.
    """

    members: Array
    row_starts: Array
    lookup_rows: Array
    lookup: Array
    weights: Array
    real: Array
    """Which of the last `_PADDING` members are not padding."""

    def of(self, chosen: Array) -> Batch:
        parts = (
            getattr(self, name)[chosen] if name != "lookup" else self.lookup
            for name in self._fields
        )
        return Batch(*parts)


class TiledSolver:
    """Solves every neighbourhood, and blends the solutions into one sparse map."""

    def __init__(
        self, neighbourhoods: Neighbourhoods, device: Device, points: np.ndarray | None = None
    ) -> None:
        """`points` has the place of every column of the space, for the methods that need it."""
        self.device = device
        self.tiling, batches = _lay_out(neighbourhoods, device.batch_values)
        self.form = TiledForm(self.tiling, device)
        self.batches = [Batch(*map(device.put, batch)) for batch in batches]
        self.points = None if points is None else device.put(points[neighbourhoods.tiles.values])

    def fit(
        self, data: Array, target: Array, method: Blended, draft: bool = False, series: Array = None
    ) -> LocalMap:
        """The map that takes `data` nearest to `target`. These and `series` are columns x rows."""
        device, sides = self.device, _sides(data, target, series)
        products = self._products(sides, method.needs(draft))
        powers = cache(lambda: [device.xp.linalg.vecdot(x, x) for x in (data, target)])

        def solve(batch: Batch) -> tuple[Array, list[Array]]:
            places = self.places(batch)
            real = device.zeros(*batch.members.shape) + 1
            real[:, -_PADDING:] = batch.real
            local = LocalProblem(
                {name: self._cut(flat, places, batch) for name, flat in products.items()},
                sizes=real.sum(-1),
                rows=_rows(sides),
                device=device,
                draft=draft,
                weights=batch.weights,
                powers=lambda: [power[batch.members] * real for power in powers()],
                points=lambda: (self.points[batch.members], real),  # type: ignore[index]
            )
            solutions = method.solve(local)
            for maps in solutions:
                maps *= batch.weights[:, :, None]
            return places.reshape(-1), solutions

        blended: list[Array] = []
        # Adding in a fixed order gives the same bits on any number of threads.
        for places, solutions in device.in_order(solve, self.batches):
            blended = blended or [device.zeros(self.form.size) for _ in solutions]
            for flat, maps in zip(blended, solutions, strict=True):
                device.add_at(flat, places, maps.reshape(-1))
        return TiledMap(self.form, *blended)

    def places(self, batch: Batch) -> Array:
        """Where each neighbourhood's entries are in the flat blocks."""
        return self.device.take(batch.lookup, batch.lookup_rows) + batch.row_starts[:, :, None]

    def _products(self, sides: dict[str, Array], names: Sequence[str]) -> dict[str, Array]:
        device = self.device
        products = {name: device.empty(self.form.size) for name in names}

        def multiply(block: Block) -> None:
            inputs = {key: device.take(side, block.inputs) for key, side in gathered.items()}
            for name, flat in products.items():
                left, right = PRODUCTS[name]
                # BLAS's kernels for small matrices want neither factor transposed.
                outputs = device.contiguous(sides[left][block.outputs].mT)
                block.of(flat)[:] = (inputs[id(sides[right])] @ outputs).mT

        # By identity, since the series may be the data.
        gathered = {id(side): side for side in (sides[PRODUCTS[name][1]] for name in names)}
        device.for_each(multiply, self.form.blocks)
        return products

    def _cut(self, flat: Array, places: Array, batch: Batch) -> Array:
        matrices = self.device.take(flat, places)
        matrices[:, -_PADDING:, :] *= batch.real[:, :, None]
        matrices[:, :, -_PADDING:] *= batch.real[:, None, :]
        return matrices


class SubspaceSolver:
    """One region with far more columns than rows, solved in the span of the data and target."""

    tiling = None

    def __init__(self, device: Device) -> None:
        self.device, self.form = device, SubspaceForm(device)

    def fit(
        self, data: Array, target: Array, method: Blended, draft: bool = False, series: Array = None
    ) -> LocalMap:
        device, (columns, rows) = self.device, data.shape
        apart = series is not None and "covariance" in method.needs(draft)
        basis, inside = device.xp.linalg.qr(
            device.xp.concatenate([data, target] + apart * [series], 1)
        )
        sides = _sides(
            inside[:, :rows], inside[:, rows : 2 * rows], inside[:, 2 * rows :] if apart else None
        )
        products = {
            name: (sides[left] @ sides[right].mT)[None]
            for name, (left, right) in PRODUCTS.items()
            if name in method.needs(draft)
        }
        local = LocalProblem(
            products, device.zeros(1) + columns, _rows(sides), device, draft, in_subspace=True
        )
        cores = (maps[0] for maps in method.solve(local))
        return SubspaceMap(device, basis, draft or method.keeps_the_rest, *cores)


Solver = TiledSolver | SubspaceSolver


def _sides(data: Array, target: Array, series: Array) -> dict[str, Array]:
    return {"data": data, "target": target, "series": data if series is None else series}


def _rows(sides: dict[str, Array]) -> dict[str, int]:
    return {name: side.shape[1] for name, side in sides.items()}


def _lay_out(neighbourhoods: Neighbourhoods, batch_values: int) -> tuple[Tiling, list[Batch]]:
    """Work out the blocks, and where each neighbourhood's entries are in them."""
    tiles, groups = neighbourhoods.tiles, neighbourhoods.members
    count = len(tiles.values)
    position = np.zeros(tiles.values.max() + 1, np.int32)
    position[tiles.values] = np.arange(count)
    padded_sizes = -(-groups.sizes // _PADDING) * _PADDING
    real = np.arange(padded_sizes.max()) < groups.sizes[:, None]
    # Padding repeats the first member, so that it points somewhere harmless.
    members = np.repeat(position[groups.values[groups.bounds[:-1]]][:, None], real.shape[1], axis=1)
    members[real] = position[groups.values]
    weights = np.zeros(real.shape, np.float32)
    weights[real] = neighbourhoods.weights

    # A contact is a neighbourhood with a tile that it touches.
    tile_of = tiles.owners
    contacts, contact_of = np.unique(
        groups.owners * len(tiles) + tile_of[members[real]], return_inverse=True
    )
    contact_group, contact_tile = np.divmod(contacts, len(tiles))
    contact_rows = np.repeat(contact_of[groups.bounds[:-1], None], real.shape[1], axis=1)
    contact_rows[real] = contact_of
    tiling, lookup = _tile(tiles.bounds, members, contact_group, contact_tile)

    within_tile = np.arange(count) - tiles.bounds[tile_of]
    row_starts = tiling.offsets[tile_of] + within_tile * tiling.inputs.sizes[tile_of]
    batches = []
    for size in np.unique(padded_sizes)[::-1].tolist():
        alike = np.flatnonzero(padded_sizes == size)
        for part in chunks(len(alike), batch_values // size**2):
            chosen = alike[part]
            used, rows = np.unique(contact_rows[chosen, :size], return_inverse=True)
            batches.append(
                Batch(
                    members[chosen, :size],
                    row_starts[members[chosen, :size]],
                    rows,
                    lookup[used, :size],
                    weights[chosen, :size],
                    real[chosen, size - _PADDING : size].astype(np.float32),
                )
            )
    return tiling, batches


def _tile(
    bounds: np.ndarray, members: np.ndarray, contact_group: np.ndarray, contact_tile: np.ndarray
) -> tuple[Tiling, np.ndarray]:
    """The blocks, and for each contact the places of its members among the block's inputs."""
    order = np.argsort(contact_tile, kind="stable")
    contacts = Ragged(order, np.searchsorted(contact_tile[order], np.arange(len(bounds))))
    lookup = np.empty((len(order), members.shape[1]), np.int32)
    place = np.zeros(bounds[-1], np.int32)
    needed = np.zeros(bounds[-1], bool)
    inputs, filled = [], []
    for tile, touching in enumerate(contacts):
        reached = members[contact_group[touching]]
        needed[reached] = True
        columns = np.flatnonzero(needed)
        needed[columns] = False
        place[columns] = np.arange(len(columns))
        lookup[touching] = places = place[reached]
        holds = np.zeros((len(touching), len(columns)), np.float32)
        np.put_along_axis(holds, places, 1, axis=1)
        outputs = place[bounds[tile] : bounds[tile + 1]]
        inputs.append(columns.astype(np.int32))
        filled.append((holds[:, outputs].T @ holds).ravel() > 0)
    return Tiling(bounds, Ragged.of(inputs), np.concatenate(filled)), lookup
