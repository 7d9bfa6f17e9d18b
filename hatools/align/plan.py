"""From settings and a space to the neighbourhoods and connectivity targets of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from hatools.align.methods import method_class
from hatools.core.transform import FitSettings, Plan
from hatools.errors import listing, option
from hatools.runtime.parallel import thread_count
from hatools.runtime.resources import require_memory
from hatools.space import atlas as atlases
from hatools.space import hcp
from hatools.space.atlas import Atlas
from hatools.space.geometry import Patch, VolumePatch, compact_groups, patches, rough_positions
from hatools.space.layout import Grayordinates, Space, digest
from hatools.space.matching import ABSENT, Mismatch, locate
from hatools.space.mesh import Meshes
from hatools.space.neighbourhoods import (
    Neighbourhoods,
    Ragged,
    disjoint,
    sample_sizes,
    searchlights,
)

# As many as Glasser's atlas has, which gives the targets where it can.
TARGETS = 360
# For each target, as in Guntupalli et al. (2018).
REFINED_COMPONENTS = 3


@dataclass(frozen=True)
class Anatomy:
    """The files that a fit's settings name, read."""

    meshes: Meshes = field(default_factory=dict)
    atlas: Atlas | None = None
    target_atlas: Atlas | None = None


def make_plan(space: Space, frames: int, settings: FitSettings, anatomy: Anatomy) -> Plan:
    """Plan a fit on `space`, for subjects with `frames` training frames."""
    targets = None if settings.features == "response" else connectivity_targets(space, anatomy)
    names: tuple[str, ...] = ()
    if settings.scheme == "searchlight":
        rows = feature_rows(frames, targets, settings)
        neighbourhoods = _searchlights(space, settings, anatomy.meshes, rows)
    elif settings.scheme == "parcels":
        found = atlases.assign(anatomy.atlas or atlases.built_in("glasser"), space)
        neighbourhoods = disjoint(found.members)
        names = tuple(
            n for n, own in zip(found.parcels.names, found.members, strict=True) if len(own)
        )
    else:
        neighbourhoods = disjoint([np.arange(space.size)])
    points = None
    if places := method_class(settings.method).places:
        if not isinstance(space, Grayordinates):
            name = option("method", settings.method)
            raise Mismatch(f"its {space} have no places in the brain, which {name} needs")
        points = places(space, anatomy.meshes)
    return Plan(space, neighbourhoods, targets, points, names)


def feature_rows(frames: int, targets: Ragged | None, settings: FitSettings) -> int:
    """How many rows a subject's features have when they are read."""
    if targets is None or settings.features != "connectivity":
        return frames
    return len(targets) * (REFINED_COMPONENTS if settings.refine_targets else 1)


def plan_digest(plan: Plan) -> str:
    groups = plan.neighbourhoods
    lists = [ragged for ragged in (groups.members, groups.tiles, plan.targets) if ragged]
    numbers = (array.astype(np.int32) for r in lists for array in (r.values, r.bounds))
    return digest(plan.space.identity, *numbers, groups.weights, plan.points, plan.names)


@lru_cache(maxsize=2)
def own_plan(plan: Plan, space: Space, settings: FitSettings) -> Plan:
    """The plan on a subject's own columns, for methods that need no correspondence between them."""
    space = chosen_structures(space, settings)
    if space == plan.space:
        return plan

    def moved(groups: Ragged) -> list[np.ndarray]:
        where = locate(plan.space, space)
        return [own[own != ABSENT] for own in (where[group] for group in groups)]

    regions = [np.arange(space.size)]
    if settings.scheme == "parcels":
        regions = moved(plan.neighbourhoods.members)
        if lacking := [n for n, own in zip(plan.names, regions, strict=True) if not len(own)]:
            raise Mismatch(f"it has no columns in {listing(lacking)}")
    targets = Ragged.of(moved(plan.targets)) if plan.targets else None
    return replace(plan, space=space, neighbourhoods=disjoint(regions), targets=targets)


def chosen_structures(space: Space, settings: FitSettings) -> Space:
    if settings.structures != "cortex":
        return space
    if not isinstance(space, Grayordinates) or not space.on_surface.any():
        raise Mismatch(f"it has {space} and no surface. Leave out {option('structures', 'cortex')}")
    return space.subset(space.on_surface)


def connectivity_targets(space: Space, anatomy: Anatomy = Anatomy()) -> Ragged:
    """The chosen atlas's parcels; else Glasser's; else, on other spaces, even patches."""
    atlas = anatomy.target_atlas
    if atlas is None and has_standard_hemisphere(space):
        atlas = atlases.built_in("glasser")
    if atlas is not None:
        members = [group for group in atlases.assign(atlas, space).members if len(group)]
    else:
        members = [
            columns.start + group
            for points, columns in rough_positions(space, anatomy.meshes)
            for group in compact_groups(points, round(TARGETS * len(points) / space.size))
        ]
    if len(members) < 3:
        raise Mismatch(f"it gives {len(members)} connectivity targets, and profiles need 3 or more")
    return Ragged.of(members)


def has_standard_hemisphere(space: Space) -> bool:
    if not isinstance(space, Grayordinates):
        return False
    surfaces = [structure for structure in space.structures if structure.on_surface]
    if not surfaces or not all(map(hcp.is_standard_mesh, surfaces)):
        return False
    # One hemisphere is about half of the cortex.
    return bool((locate(hcp.cortex(), space) != ABSENT).mean() > 0.45)


def searchlight_sizes(
    parts: Sequence[tuple[Patch, slice]], radius: float, spacing: float
) -> tuple[float, float, int]:
    """From a few searchlights: the values in a map, the members of all, and those of the largest."""
    map_values, members, largest = 0.0, 0.0, 0
    for patch, _ in parts:
        count, sizes = len(patch.points), sample_sizes(patch, radius)
        dimensions = 3 if isinstance(patch, VolumePatch) else 2
        # A column draws on all that is within two radii of it.
        map_values += count * min(count, 2**dimensions * sizes.mean())
        members += count * min((radius / max(spacing, 1e-3)) ** dimensions * 2, sizes.mean())
        largest = max(largest, int(sizes.max()))
    return map_values, members, largest


def _searchlights(space: Space, settings: FitSettings, meshes: Meshes, rows: int) -> Neighbourhoods:
    parts = patches(space, meshes)
    map_values, members, largest = searchlight_sizes(parts, settings.radius, settings.spacing)
    require_memory(
        # The tables that place a searchlight's members take about 200 bytes for each.
        peak_bytes(map_values, largest, space.size * rows) + 200 * members,
        f"{option('radius', settings.radius)}, with searchlights of up to {largest:,} columns,",
        f"Use a smaller {option('radius')}, a wider {option('spacing')} or {option('structures', 'cortex')}.",
    )
    return searchlights(parts, settings.radius, settings.spacing)


def peak_bytes(map_values: float, largest: int, feature_values: int) -> float:
    """The memory for aligning one subject's columns, in neighbourhoods of up to `largest`.

    In float32: three arrays of a map's size and a mask; eight matrices on each thread; and the
    features, the target, and the group's sum before and after.
    """
    return 13 * map_values + 32 * thread_count() * largest**2 + 16 * feature_values
