"""The groups of columns that are aligned together: searchlights, parcels or the whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from hatools.errors import UsageError, option
from hatools.runtime.parallel import chunks
from hatools.space.geometry import Patch, compact_groups
from hatools.space.matching import Mismatch

# Coordinates come from float32 files, so a voxel exactly on the rim may measure a hair beyond it.
_RIM = 1e-5
# Enough that one shortest-path call serves many centres, and few enough that they lie close together.
_CANDIDATES_AT_ONCE = 256
# The width from which a matrix product runs near its full speed.
_TILE_COLUMNS = 32
# Thinning the centres this far scored as well as keeping all. Under 1, every column has some weight.
SPACING_PER_RADIUS = 0.85
# In millimetres, as in Zhu (2021): about 40 vertices of fs_LR 32k.
USUAL_RADIUS = 5.0
# On 3 mm voxels, the usual radius is this much further than a voxel's tenth nearest neighbour, and
# holds 19. Coarser grids and meshes keep that proportion.
_NEIGHBOURS, _RADIUS_PER_REACH = 10, 1.17
# Enough for a steady quartile of the distances between neighbours.
_SAMPLED_COLUMNS = 40


@dataclass(frozen=True, eq=False)
class Ragged:
    """Lists of integers, end to end: list `i` is `values[bounds[i]:bounds[i + 1]]`."""

    values: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, lists: Sequence[np.ndarray]) -> Ragged:
        return cls(np.concatenate(lists), np.cumsum([0, *map(len, lists)]))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.values[self.bounds[index] : self.bounds[index + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.bounds)

    @property
    def owners(self) -> np.ndarray:
        """The list that each value is in."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def where(self, keep: np.ndarray) -> Ragged:
        """The values for which `keep` is true, without the lists that are left empty."""
        return Ragged(self.values[keep], np.unique(np.append(0, keep.cumsum())[self.bounds]))


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Groups of columns, which may overlap.

    `weights` says how much each member's output takes from that group's solution. `tiles`
    splits the same columns into compact sets with no overlap, the engine's units of work.
    """

    members: Ragged
    weights: np.ndarray
    tiles: Ragged

    def among(self, columns: np.ndarray) -> Neighbourhoods:
        """The same groups, in the same order, with these columns alone."""
        keep = np.isin(self.members.values, columns)
        tiles = self.tiles.where(np.isin(self.tiles.values, columns))
        return Neighbourhoods(self.members.where(keep), self.weights[keep], tiles)


def settled_radius(patches: Sequence[tuple[Patch, slice]], radius: float | None) -> float:
    """The given radius, or else one that suits the columns' spacing. Refuses one that holds one column."""
    nearest, reach = _neighbour_distances([patch for patch, _ in patches])
    suitable = max(USUAL_RADIUS, round(_RADIUS_PER_REACH * reach, 1))
    if radius and radius + _RIM < nearest:
        raise Mismatch(
            f"its columns are {nearest:.3g} mm apart, so a searchlight of {option('radius', radius)} "
            f"holds only one. Use {option('radius', suitable)}, which is the default for them"
        )
    return radius or suitable


def _neighbour_distances(patches: Sequence[Patch]) -> tuple[float, float]:
    """From a column to its nearest and its tenth nearest, on the coarser of surface and volume."""
    found: dict[type, list[np.ndarray]] = {}
    for patch in patches:
        total = sum(len(other.points) for other in patches if type(other) is type(patch))
        for point in (
            patch.points[:: 1 + total // _SAMPLED_COLUMNS] if patch.points[1:].size else ()
        ):
            squares = np.square(patch.points - point).sum(axis=1)
            ranks = [1, min(_NEIGHBOURS, len(squares) - 1)]
            found.setdefault(type(patch), []).append(np.partition(squares, ranks)[ranks] ** 0.5)
    # The lower quartile passes over the columns at the edge of a mask.
    typical = [np.sort(some, axis=0)[len(some) // 4] for some in found.values()]
    nearest, reach = np.max(typical or [(0, 0)], axis=0)
    return float(nearest), float(reach)


def settled_spacing(radius: float, spacing: float | None) -> float:
    """The distance between searchlight centres; by default, a share of the radius."""
    if spacing is None or spacing < 0:
        return round(SPACING_PER_RADIUS * radius, 6)
    if spacing > radius:
        raise UsageError(
            f"{option('spacing', spacing)} would leave gaps between searchlights of "
            f"{option('radius', radius)}. Keep the spacing within the radius."
        )
    return spacing


def disjoint(groups: Sequence[np.ndarray]) -> Neighbourhoods:
    """Neighbourhoods that share no column."""
    members = Ragged.of([group for group in groups if len(group)])
    return Neighbourhoods(members, np.ones(len(members.values), np.float32), members)


def searchlights(
    patches: Sequence[tuple[Patch, slice]],
    radius: float,
    spacing: float,
    among: np.ndarray | None = None,
) -> Neighbourhoods:
    """Discs and spheres whose centres are at least `spacing` apart, on all columns or `among` some.

    Weights fall linearly from the centre and sum to one for each column.
    """
    members, distances, tiles = [], [], []
    sizes: list[np.ndarray] = []
    for patch, span in patches:
        first, columns = len(sizes), np.arange(span.start, span.stop)
        if among is not None:
            if not len(columns := np.intersect1d(columns, among)):
                continue
            patch = patch.among(columns - span.start)
        for centres in _centres(patch, spacing):
            near, lengths = patch.distances(centres, radius + _RIM)
            inside = lengths <= radius + _RIM
            members.append(columns[near[np.nonzero(inside)[1]]])
            distances.append(lengths[inside])
            sizes.append(inside.sum(axis=1))
        # Big enough to multiply quickly, and never wider than a searchlight.
        typical = np.concatenate(sizes[first:]).mean()
        tile_size = np.clip(_TILE_COLUMNS, typical / 2, typical)
        groups = compact_groups(patch.points, ceil(len(patch.points) / tile_size))
        tiles += [columns[group] for group in groups]
    discs = Ragged(np.concatenate(members), np.cumsum(np.concatenate([[0], *sizes])))
    weights = np.maximum(radius - np.concatenate(distances), 0)
    weights /= np.bincount(discs.values, weights)[discs.values]
    return Neighbourhoods(discs, weights.astype(np.float32), Ragged.of(tiles))


def _centres(patch: Patch, spacing: float) -> Iterator[np.ndarray]:
    """Batches of nearby centres. Each column is nearer than `spacing` to one, or is one."""
    covered = np.zeros(len(patch.points), bool)
    for group in compact_groups(patch.points, ceil(len(covered) / _CANDIDATES_AT_ONCE)):
        candidates = group[~covered[group]]
        if spacing > 0 and len(candidates):
            near, lengths = patch.distances(candidates, spacing)
            too_close = lengths < spacing - _RIM
            chosen = []
            for row, candidate in enumerate(candidates.tolist()):
                if not covered[candidate]:
                    chosen.append(candidate)
                    covered[near[too_close[row]]] = True
            candidates = np.array(chosen)
        if len(candidates):
            yield candidates


def sample_sizes(patch: Patch, radius: float, samples: int = 6) -> np.ndarray:
    """The number of columns in a few searchlights, to estimate a job before it is built."""
    centres = [
        np.array([part.start]) for part in chunks(len(patch.points), len(patch.points) // samples)
    ]
    return np.array([(patch.distances(centre, radius)[1] <= radius).sum() for centre in centres])
