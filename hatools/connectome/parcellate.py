"""The mean series of each parcel."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np

from hatools.core.blocks import InBlocks
from hatools.core.scan import Scan
from hatools.errors import HatoolsError, option
from hatools.notices import DEAD_COLUMNS, tally
from hatools.numerics.standardize import cache_blocks, floor_of, shift_and_scale, shift_live
from hatools.runtime.parallel import for_each
from hatools.space.atlas import Assignment, Atlas, assign
from hatools.space.layout import Columns
from hatools.space.matching import matching
from hatools.space.neighbourhoods import Ragged

# Blocks are sized for at least this many frames, so that they hold few regions.
_FEWEST_FRAMES = 300

Averaging = Literal["series", "zscore", "maps"]
"""How columns are averaged: as they are, z-scored first, or as maps, which may be constant."""


def parcellate(
    scans: Iterable[Scan], atlases: Sequence[Atlas], zscore: bool = False, min_coverage: float = 0.5
) -> Iterator[Scan]:
    """Average each parcel's live grayordinates, z-scoring them first if `zscore`.

    Each scan gives one for each atlas in turn, and is read once for them all. A parcel is NaN if
    less than `min_coverage` of it is live.
    """
    mentions = [f" of {atlas.name}" * (len(atlases) > 1) for atlas in atlases]
    for scan in scans:
        scan.require("series", "maps")
        assignments = [assigned(atlas, scan) for atlas in atlases]
        averaging: Averaging = "maps" if scan.kind == "maps" else "zscore" if zscore else "series"
        make = partial(_parcellated, scan, assignments, averaging, min_coverage, mentions)
        together = _Together(make)
        for number, assignment in enumerate(assignments):
            yield replace(
                scan,
                space=assignment.parcels,
                load=partial(together.take, number),
                zscored=scan.zscored or averaging == "zscore",
            )


def assigned(atlas: Atlas, scan: Scan) -> Assignment:
    """The scan's columns in each parcel, or an error that names both."""
    if scan.steps("ha-apply") and isinstance(scan.space, Columns):
        raise HatoolsError(
            f"{scan}: once aligned it has {scan.space}, with no vertices or voxels for the atlas "
            f"{atlas.name}. A method that gives components loses those: correlate the components "
            f"with no atlas, or fit by one such as {option('method', 'ridge', program='ha-fit')}."
        )
    with matching(scan, f"the atlas {atlas.name}"):
        return assign(atlas, scan.space)


class _Together:
    """Results that are made at once. Each is kept until it is taken."""

    def __init__(self, make: Callable[[], list[np.ndarray]]) -> None:
        self.make = make
        self.waiting: dict[int, np.ndarray] = {}

    def take(self, number: int) -> np.ndarray:
        if (result := self.waiting.pop(number, None)) is None:
            made = dict(enumerate(self.make()))
            result = made.pop(number)
            self.waiting = made
        return result


def _parcellated(
    scan: Scan,
    assignments: Sequence[Assignment],
    averaging: Averaging,
    min_coverage: float,
    mentions: Sequence[str],
) -> list[np.ndarray]:
    if isinstance(scan.load, InBlocks) and len(scan.frames) > 1:
        found = _means_of_blocks(scan.load, scan.shape, assignments)
    else:
        series = scan.load().T
        found = [region_means(series, each.members, averaging) for each in assignments]
    dead = (_dead(each, live) for each, (_, live) in zip(assignments, found, strict=True))
    tally(DEAD_COLUMNS, max(dead), str(scan))
    return [
        _covered(scan, assignment, *means, min_coverage, mention).T
        for assignment, means, mention in zip(assignments, found, mentions, strict=True)
    ]


def parcel_means(
    scan: Scan,
    series: np.ndarray,
    assignment: Assignment,
    averaging: Averaging,
    min_coverage: float,
) -> np.ndarray:
    """Parcels x frames, from the scan's columns x frames. A poorly covered parcel is NaN."""
    means, live = region_means(series, assignment.members, averaging)
    tally(DEAD_COLUMNS, _dead(assignment, live), str(scan))
    return _covered(scan, assignment, means, live, min_coverage)


def _dead(assignment: Assignment, live: np.ndarray) -> int:
    return sum(map(len, assignment.members)) - int(live.sum())


def _covered(
    scan: Scan,
    assignment: Assignment,
    means: np.ndarray,
    live: np.ndarray,
    min_coverage: float,
    of_atlas: str = "",
) -> np.ndarray:
    """The means, with NaN for parcels that have too few `live` columns."""
    coverage = live / np.bincount(assignment.parcels.labels, minlength=len(live)).clip(min=1)
    missing = (live == 0) | (coverage < min_coverage)
    means[missing] = np.nan
    worst = f"{assignment.parcels.names[coverage.argmin()]} is {coverage.min():.0%} covered"
    tally(f"poorly covered parcels{of_atlas} set to NaN", int(missing.sum()), f"{scan} ({worst})")
    return means


def _means_of_blocks(
    source: InBlocks, shape: tuple[int, int], assignments: Sequence[Assignment]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """`region_means` for each atlas. A block is added into its parcels while it is in cache."""
    frames, width = shape
    # All atlases' parcels are numbered together.
    bounds = np.cumsum([0, *(len(each.members) for each in assignments)]).tolist()
    owners = np.full((len(assignments), width), -1)
    for own, assignment, first in zip(owners, assignments, bounds, strict=False):
        for parcel, members in enumerate(assignment.members, first):
            own[members] = parcel
    shares: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def add_up(columns: np.ndarray, block: np.ndarray, scale: np.ndarray) -> None:
        atlases, rows = np.nonzero((owners[:, columns] >= 0) & (scale > 0))
        own = owners[atlases, columns[rows]]
        parcels, places, counts = np.unique(own, return_inverse=True, return_counts=True)
        weights = np.zeros((len(parcels), len(block)), np.float32)
        weights[places, rows] = scale[rows]
        shares[columns[0]] = parcels, weights @ block, counts

    source.send(add_up, (owners >= 0).any(axis=0))
    sums, live = np.zeros((bounds[-1], frames)), np.zeros(bounds[-1], int)
    # In one order, whichever thread came first.
    for _, (parcels, totals, counts) in sorted(shares.items()):
        sums[parcels] += totals
        live[parcels] += counts
    means = _divided(sums, live)
    return [(means[start:stop], live[start:stop]) for start, stop in pairwise(bounds)]


def _divided(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return (sums / np.maximum(counts, 1)[:, None]).astype(np.float32)


def region_means(
    series: np.ndarray, regions: Sequence[np.ndarray], averaging: Averaging
) -> tuple[np.ndarray, np.ndarray]:
    """Means, regions x frames, over the live rows of `series`, and how many those were."""
    frames, floor, groups = series.shape[1], floor_of(series), Ragged.of(regions)
    owners, count = groups.owners, len(regions)
    # Other threads wait while Python runs. So blocks run across regions, which makes them few, and
    # all that can be is done before them or after.
    parts = cache_blocks(len(owners), max(frames, _FEWEST_FRAMES))
    shares = [_memberships(owners[part]) for part in parts]
    scales, baselines = np.empty((2, len(owners)), np.float32)

    def add_up(number: int) -> None:
        part, weights = parts[number], shares[number]
        block = series[groups.values[part]]
        if averaging == "zscore":
            scales[part] = scale = shift_and_scale(block, floor)
            weights *= scale
        elif averaging == "series" and frames > 1:
            scales[part], baselines[part] = shift_live(block, floor)
        else:
            scales[part], baselines[part] = (live := np.isfinite(block).all(axis=1)), 0
            block = np.where(live[:, None], block.astype(float), 0)
        shares[number] = weights @ block

    for_each(add_up, range(len(parts)))
    sums, live = np.zeros((count, frames)), scales > 0
    for part, share in zip(parts, shares, strict=True):
        sums[owners[part.start] :][: len(share)] += share
    if averaging == "zscore":
        sums -= sums.mean(axis=1, keepdims=True)
    else:
        sums += np.bincount(owners[live], baselines[live], count)[:, None]
    counts = np.bincount(owners[live], minlength=count)
    return _divided(sums, counts), counts


def _memberships(owners: np.ndarray) -> np.ndarray:
    """Regions x rows, from the first of the sorted `owners` to the last."""
    return (owners == np.arange(owners[0], owners[-1] + 1)[:, None]).astype(np.float32)
