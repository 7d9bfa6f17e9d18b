"""The kernel: one subject's map to a target, solved in every neighbourhood and blended.

Neighbourhoods overlap, so each cross-product that any of them needs is taken once, in the dense
blocks of a `Tiling`. Each neighbourhood's matrix is cut out of those blocks, solved in a batch
with others of its size, and added back into blocks of the same shape, which are the map.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from hatools.align.device import Array, Device
from hatools.align.maps import Block, StoredMap, SubspaceForm, SubspaceMap, TiledForm, TiledMap
from hatools.align.methods import LocalSolver
from hatools.parallel import chunks
from hatools.space.neighbourhoods import Neighbourhoods, Ragged
from hatools.transform import Tiling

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

    def of(self, chosen: Array) -> "Batch":
        parts = (
            getattr(self, name)[chosen] if name != "lookup" else self.lookup
            for name in self._fields
        )
        return Batch(*parts)


class TiledEngine:
    def __init__(self, neighbourhoods: Neighbourhoods, solver: LocalSolver, device: Device) -> None:
        self.solver, self.device = solver, device
        self.tiling, batches = _lay_out(neighbourhoods, device.batch_values)
        self.form = TiledForm(self.tiling, device)
        self.batches = [Batch(*map(device.put, batch)) for batch in batches]
        self.cross = device.zeros(self.form.size)

    def fit(self, data: Array, target: Array, draft: bool = False) -> StoredMap:
        """The map that takes `data` nearest to `target`. Both are columns x rows."""
        device = self.device

        def multiply(block: Block) -> None:
            inputs = device.take(data, block.inputs)
            # BLAS's kernels for small matrices want neither factor transposed.
            block.of(self.cross)[:] = (inputs @ device.contiguous(target[block.outputs].mT)).mT

        device.for_each(multiply, self.form.blocks)
        blended = device.zeros(self.form.size)
        # Adding in a fixed order gives the same bits on any number of threads.
        for places, maps in device.in_order(partial(self._solve, draft=draft), self.batches):
            device.add_at(blended, places.reshape(-1), maps.reshape(-1))
        return TiledMap(self.form, blended)

    def places(self, batch: Batch) -> Array:
        """Where each neighbourhood's entries are in the flat blocks."""
        return self.device.take(batch.lookup, batch.lookup_rows) + batch.row_starts[:, :, None]

    def _solve(self, batch: Batch, draft: bool) -> tuple[Array, Array]:
        places = self.places(batch)
        cross = self.device.take(self.cross, places)
        cross[:, -_PADDING:, :] *= batch.real[:, :, None]
        cross[:, :, -_PADDING:] *= batch.real[:, None, :]
        maps = self.solver(cross, self.device, draft)
        maps *= batch.weights[:, :, None]
        return places, maps


class SubspaceEngine:
    """One region with far more columns than rows, solved in the span of the data and target."""

    tiling = None

    def __init__(self, solver: LocalSolver, device: Device) -> None:
        self.solver, self.device = solver, device
        self.form = SubspaceForm(device)

    def fit(self, data: Array, target: Array, draft: bool = False) -> StoredMap:
        xp, rows = self.device.xp, data.shape[1]
        basis, both = xp.linalg.qr(xp.concatenate([data, target], 1))
        cross = both[:, rows:] @ both[:, :rows].mT
        return SubspaceMap(self.device, basis, self.solver(cross[None], self.device, draft)[0])


Engine = TiledEngine | SubspaceEngine


def suits_subspace(columns: int, rows: int) -> bool:
    """Whether one region's map is smaller as a basis than as a matrix."""
    return columns > 4 * rows


def make_engine(
    neighbourhoods: Neighbourhoods, rows: int, solver: LocalSolver, device: Device
) -> Engine:
    members = neighbourhoods.members
    if len(members) == len(neighbourhoods.tiles) == 1 and suits_subspace(len(members[0]), rows):
        return SubspaceEngine(solver, device)
    return TiledEngine(neighbourhoods, solver, device)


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
