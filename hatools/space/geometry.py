"""Distances between columns: along mesh edges on a surface, straight within a volume."""

from functools import cache
from typing import Protocol

import numpy as np

from hatools.errors import Wording, option
from hatools.notices import log
from hatools.space import fsaverage, hcp
from hatools.space.layout import Columns, Grayordinates, Space, Structure
from hatools.space.matching import Mismatch
from hatools.space.mesh import EITHER_SIDE, Mesh, Meshes, standard_mesh
from hatools.space.templates import ICOSAHEDRA


class Patch(Protocol):
    """One structure's columns, numbered from 0."""

    points: np.ndarray

    def distances(self, sources: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
        """Columns near `sources`, and distances, sources x those. Exact up to `limit`."""

    def among(self, columns: np.ndarray) -> Patch:
        """The geometry of these columns alone."""


class SurfacePatch:
    def __init__(self, mesh: Mesh, vertices: np.ndarray) -> None:
        self.mesh, self.vertices = mesh, vertices
        self.points = mesh.points[vertices]
        self.axes = np.ascontiguousarray(mesh.points.T)
        self.column_of = np.full(len(mesh.points), -1)
        self.column_of[vertices] = np.arange(len(vertices))

    def among(self, columns: np.ndarray) -> Patch:
        return SurfacePatch(self.mesh, self.vertices[columns])

    def distances(self, sources: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
        from scipy.sparse.csgraph import dijkstra

        # No path is shorter than the straight line, so a box round the sources holds them all.
        near = _in_box(self.axes, self.points[sources], limit)
        starts = np.searchsorted(near, self.vertices[sources])
        lengths = dijkstra(self.mesh.edge_lengths[near][:, near], indices=starts, limit=limit)
        has_data = self.column_of[near] >= 0
        return self.column_of[near[has_data]], lengths if has_data.all() else lengths[:, has_data]


class VolumePatch:
    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self.axes = np.ascontiguousarray(points.T)

    def among(self, columns: np.ndarray) -> Patch:
        return VolumePatch(self.points[columns])

    def distances(self, sources: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
        near = _in_box(self.axes, self.points[sources], limit)
        squares = sum(np.subtract.outer(axis[sources], axis[near]) ** 2 for axis in self.axes)
        return near, np.sqrt(squares)


def _in_box(axes: np.ndarray, centres: np.ndarray, margin: float) -> np.ndarray:
    low, high = centres.min(axis=0) - margin, centres.max(axis=0) + margin
    return np.flatnonzero(((axes >= low[:, None]) & (axes <= high[:, None])).all(axis=0))


def has_built_in_mesh(structure: Structure) -> bool:
    return hcp.is_standard_mesh(structure) or fsaverage.is_standard_mesh(structure)


def built_in_mesh(structure: Structure, inflated: bool = False) -> Mesh:
    """The midthickness or the inflated surface of fs_LR 32k, or of fsaverage5 or a subset."""
    if hcp.is_standard_mesh(structure):
        kind = "inflated" if inflated else "midthickness"
        return standard_mesh(hcp.surface_file(structure.name, f"{kind}_MSMAll"))
    if not structure.template:
        _mention_guess(structure.mesh_size)
    return fsaverage.mesh(structure.name, structure.mesh_size, inflated)


@cache
def _mention_guess(size: int) -> None:
    """Cached, so that it is said once."""
    log.info("taking the mesh of %s vertices for fsaverage%d", f"{size:,}", ICOSAHEDRA[size])


def mesh_for(structure: Structure, meshes: Meshes) -> Mesh:
    """The user's surface for a structure, else the one that came with its data, else a built-in one."""
    if structure.name in meshes:
        mesh = meshes[structure.name]
        if len(mesh.points) != structure.mesh_size:
            raise Mismatch(
                f"its {structure.name} mesh has {structure.mesh_size:,} vertices, "
                f"and the one in {option('surfaces')} has {len(mesh.points):,}"
            )
        return mesh
    if structure.mesh:
        return structure.mesh
    if not has_built_in_mesh(structure):
        family = f" of {structure.template}" if structure.template else ""
        side = "A file's name gives its side, as with lh or hemi-L. " * (
            structure.name == EITHER_SIDE
        )
        raise Mismatch(
            f"its {structure.name} mesh has {structure.mesh_size:,} vertices{family}, and only the "
            f"left and right of fs_LR 32k and fsaverage3 to 5 are built in. {side}"
            f"Give the midthickness surfaces with {option('surfaces')}"
        )
    return built_in_mesh(structure)


def has_places(space: Space) -> bool:
    """Whether the columns are vertices, voxels or points, and so have neighbours."""
    if isinstance(space, Columns):
        return space.coordinates is not None
    return isinstance(space, Grayordinates)


def patches(space: Space, meshes: Meshes) -> list[tuple[Patch, slice]]:
    """Each structure's geometry, with its columns."""
    if isinstance(space, Columns) and space.coordinates is not None:
        return [(VolumePatch(space.coordinates), slice(0, space.size))]
    if not isinstance(space, Grayordinates):
        remedy = "Use" if Wording.flags else "Give `coordinates`, a `mesh` or a `mask`, or use"
        raise Mismatch(
            f"its {space} have no places in the brain, so there are no searchlights. "
            f"{remedy} {option('scheme', 'whole')}"
        )
    return [
        (SurfacePatch(mesh_for(s, meshes), s.indices), columns)
        if s.on_surface
        else (VolumePatch(space.millimetres(s)), columns)
        for s, columns in space
    ]


def rough_positions(space: Space, meshes: Meshes) -> list[tuple[np.ndarray, slice]]:
    """Each structure's points. Columns whose places are unknown are put in a line, 2 mm apart."""

    def in_line(count: int) -> np.ndarray:
        return np.arange(count)[:, None] * np.array([2.0, 0, 0])

    def points(brain: Grayordinates, structure: Structure) -> np.ndarray:
        if not structure.on_surface:
            return brain.millimetres(structure)
        if structure.name in meshes or structure.mesh or has_built_in_mesh(structure):
            return mesh_for(structure, meshes).points[structure.indices]
        return in_line(len(structure.indices))

    if not isinstance(space, Grayordinates):
        given = space.coordinates if isinstance(space, Columns) else None
        return [(in_line(space.size) if given is None else given, slice(0, space.size))]
    return [(points(space, structure), columns) for structure, columns in space]


def compact_groups(points: np.ndarray, count: int) -> list[np.ndarray]:
    """Split points into `count` compact groups of equal size, neighbours next to each other."""
    axes = np.ascontiguousarray(points.T)

    def split(members: np.ndarray, count: int) -> list[np.ndarray]:
        if count <= 1:
            return [np.sort(members)]
        places = axes.take(members, axis=1)
        longest = (places.max(axis=1) - places.min(axis=1)).argmax()
        members = members[np.argsort(places[longest], kind="stable")]
        half = count // 2
        cut = len(members) * half // count
        return split(members[:cut], half) + split(members[cut:], count - half)

    return split(np.arange(len(points)), min(count, len(points)))
