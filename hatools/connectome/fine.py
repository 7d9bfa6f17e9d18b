"""Fine connectomes: each column's profile, which is its correlations with the parcels' means."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from hatools.connectome.connectivity import (
    require_frames,
    require_freedom,
    require_live,
    to_fisher_z,
)
from hatools.connectome.parcellate import assigned, parcel_means
from hatools.core.scan import Scan
from hatools.errors import HatoolsError, option
from hatools.notices import tally
from hatools.numerics.standardize import floor_of, shift_and_scale, zscore
from hatools.runtime.parallel import chunks, for_each
from hatools.runtime.resources import require_memory
from hatools.space.atlas import Assignment, Atlas, assign
from hatools.space.layout import Grayordinates, Space
from hatools.space.matching import Mismatch, locate_all, matching

# Enough rows that repacking the targets for each product costs little.
_PRODUCT_ROWS = 384


def fine_connectomes(
    scans: Iterable[Scan],
    atlas: Atlas,
    fisher_z: bool = False,
    residual: bool = False,
    cortex_only: bool = False,
    min_coverage: float = 0.5,
) -> Iterator[Scan]:
    """Each scan's targets x columns, where a target is a parcel's mean of z-scored columns.

    A dead column is NaN, as is a target with less than `min_coverage` of its parcel live. The
    `residual` is what is left without each parcel's mean profile, after any `fisher_z`.
    """
    for scan in scans:
        scan.require("series")
        require_frames(scan)
        assignment = assigned(atlas, scan)
        with matching(scan, f"the atlas {atlas.name}"):
            space = _cortex_of(scan.space) if cortex_only else scan.space
            groups = _parcels_and_rest(atlas, space) if residual else []
        targets = assignment.parcels
        job = f"{scan}: a connectome of {targets} x {space}"
        require_memory(4 * targets.size * space.size, job, "Use an atlas of fewer parcels.")
        yield replace(
            scan,
            kind="connectome",
            space=space,
            targets=targets,
            load=partial(_profiles, scan, space, assignment, min_coverage, fisher_z, groups),
            measure="residual" if residual else "correlation",
            fisher_z=fisher_z,
        )


def add_products(
    series: np.ndarray, columns: np.ndarray, means: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Add to `out`, columns x targets, the products of z-scored `columns` of `series` with `means`.

    `means` are targets x frames, demeaned. Returns which of the columns are live.
    """
    targets = np.ascontiguousarray(means.T)
    live, floor = np.empty(len(columns), bool), floor_of(series)

    def correlate(part: slice) -> None:
        block = series[columns[part]]
        # The targets have no mean, so an offset in a series does not reach the products.
        scale = shift_and_scale(block, floor)
        products = block @ targets
        products *= scale[:, None]
        out[part] += products
        live[part] = scale > 0

    for_each(correlate, chunks(len(columns), _PRODUCT_ROWS))
    return live


@lru_cache(maxsize=4)
def _cortex_of(space: Grayordinates) -> Grayordinates:
    if not space.on_surface.any():
        raise Mismatch(f"it has {space}, and no cortex. Leave out {option('structures')}")
    return space.subset(space.on_surface)


@lru_cache(maxsize=4)
def _parcels_and_rest(atlas: Atlas, space: Grayordinates) -> list[np.ndarray]:
    """The columns of each parcel, and then those of each structure that are in no parcel."""
    members = assign(atlas, space).members
    rest = np.ones(space.size, bool)
    rest[np.concatenate(members)] = False
    return [*members, *(part.start + np.flatnonzero(rest[part]) for _, part in space)]


def _profiles(
    scan: Scan,
    space: Space,
    assignment: Assignment,
    min_coverage: float,
    fisher_z: bool,
    groups: list[np.ndarray],
) -> np.ndarray:
    series, columns = scan.load().T, locate_all(space, scan.space)
    means = parcel_means(scan, series, assignment, "zscore", min_coverage)
    usable = zscore(means)
    profiles = np.zeros((len(columns), len(means)), np.float32)
    live = add_products(series, columns, means / len(scan.frames), profiles)
    require_live(live, scan)
    if not usable.any():
        raise HatoolsError(
            f"{scan}: has data on too little of every parcel. Use an atlas of the part of the "
            f"brain that it covers, or lower {option('min_coverage')}."
        )
    tally("constant or missing columns given NaN profiles", int((~live).sum()), str(scan))
    require_freedom(series, columns[live], scan)

    def bound(part: slice) -> None:
        block = profiles[part]
        to_fisher_z(block) if fisher_z else np.clip(block, -1, 1, out=block)

    def remove_mean(group: np.ndarray) -> None:
        if len(own := group[live[group]]):
            profiles[own] -= profiles[own].mean(axis=0, dtype=float).astype(np.float32)

    for_each(bound, chunks(len(columns), _PRODUCT_ROWS))
    for_each(remove_mean, groups)
    profiles[~live], profiles[:, ~usable] = np.nan, np.nan
    return profiles.T
