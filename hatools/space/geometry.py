"""Distances between columns: along mesh edges on a surface, straight within a volume."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from hatools.space import hcp
from hatools.space.layout import Grayordinates, Space, Structure
from hatools.space.matching import Mismatch

# A sphere's radii vary by less than this share of its size. Any four points lie on one.
_ROUND, _FEWEST_POINTS = 0.005, 12


@dataclass(frozen=True, eq=False)
class Mesh:
    """A surface: `points` is vertices x 3, in millimetres, and `triangles` is faces x 3."""

    points: np.ndarray
    triangles: np.ndarray

    @classmethod
    def from_gifti(cls, image: Any) -> "Mesh":
        return cls(image.agg_data("pointset").astype(float), image.agg_data("triangle"))

    @property
    def is_spherical(self) -> bool:
        """Whether the points lie on a sphere, or on a part of one."""
        points = self.points - self.points.mean(axis=0)
        squares = (points**2).sum(axis=1)
        centre = np.linalg.lstsq(2 * points, squares - squares.mean())[0]
        spread = np.linalg.norm(points - centre, axis=1).std()
        return len(points) >= _FEWEST_POINTS and spread < _ROUND * np.sqrt(squares.mean())

    @cached_property
    def edge_lengths(self) -> Any:
        """A symmetric sparse matrix, vertices x vertices."""
        from scipy import sparse

        ends = self.triangles.ravel(), np.roll(self.triangles, 1, axis=1).ravel()
        graph = sparse.csr_array((np.ones(len(ends[0])), ends), shape=(len(self.points),) * 2)
        graph = (graph + graph.T).tocsr()
        starts = np.repeat(np.arange(len(self.points)), np.diff(graph.indptr))
        graph.data = np.linalg.norm(self.points[starts] - self.points[graph.indices], axis=1)
        return graph


Meshes = Mapping[str, Mesh]
"""A user's surfaces, by structure."""


class Patch(Protocol):
    """One structure's columns, numbered from 0."""

    points: np.ndarray

    def distances(self, sources: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
        """Columns near `sources`, and distances, sources x those. Exact up to `limit`."""


class SurfacePatch:
    def __init__(self, mesh: Mesh, vertices: np.ndarray) -> None:
        self.mesh, self.vertices = mesh, vertices
        self.points = mesh.points[vertices]
        self.axes = np.ascontiguousarray(mesh.points.T)
        self.column_of = np.full(len(mesh.points), -1)
        self.column_of[vertices] = np.arange(len(vertices))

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

    def distances(self, sources: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
        near = _in_box(self.axes, self.points[sources], limit)
        squares = sum(np.subtract.outer(axis[sources], axis[near]) ** 2 for axis in self.axes)
        return near, np.sqrt(squares)


def _in_box(axes: np.ndarray, centres: np.ndarray, margin: float) -> np.ndarray:
    low, high = centres.min(axis=0) - margin, centres.max(axis=0) + margin
    return np.flatnonzero(((axes >= low[:, None]) & (axes <= high[:, None])).all(axis=0))


@cache
def standard_mesh(path: Path) -> Mesh:
    from nibabel.gifti import GiftiImage

    return Mesh.from_gifti(GiftiImage.from_filename(path))


def mesh_for(structure: Structure, meshes: Meshes) -> Mesh:
    """The user's surface for a structure, else HCP's group midthickness."""
    if structure.name in meshes:
        mesh = meshes[structure.name]
        if len(mesh.points) != structure.mesh_size:
            raise Mismatch(
                f"its {structure.name} mesh has {structure.mesh_size:,} vertices, "
                f"and the --surface for it has {len(mesh.points):,}"
            )
        return mesh
    if not hcp.is_standard_mesh(structure):
        raise Mismatch(
            f"its {structure.name} mesh has {structure.mesh_size:,} vertices, and only fs_LR 32k "
            "is built in. Give the midthickness surfaces with --surface LEFT RIGHT"
        )
    return standard_mesh(hcp.surface_file(structure.name))


def patches(space: Space, meshes: Meshes) -> list[tuple[Patch, slice]]:
    """Each structure's geometry, with its columns."""
    if not isinstance(space, Grayordinates):
        raise Mismatch(
            f"its {space} have no places in the brain, so there are no searchlights. "
            "Use --scheme whole"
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
        if structure.name in meshes or hcp.is_standard_mesh(structure):
            return mesh_for(structure, meshes).points[structure.indices]
        return in_line(len(structure.indices))

    if not isinstance(space, Grayordinates):
        return [(in_line(space.size), slice(0, space.size))]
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
