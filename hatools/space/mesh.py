"""Triangle meshes, and what a GIFTI image says of the surface that it lies on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hatools.errors import HatoolsError

EITHER_SIDE = "CORTEX"
"""The structure of a hemisphere that is not known to be the left or the right."""

# A sphere's radii vary by less than this share of its size. Any four points lie on one.
_ROUND, _FEWEST_POINTS = 0.005, 12
# GIFTI's geometric types, other than the anatomical ones.
_DISTORTED = re.compile("spherical|inflated|flat|ellipsoid", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Mesh:
    """A surface: `points` is vertices x 3, in millimetres, and `triangles` is faces x 3."""

    points: np.ndarray
    triangles: np.ndarray

    @classmethod
    def from_gifti(cls, image: Any) -> Mesh:
        return cls(image.agg_data("pointset").astype(float), image.agg_data("triangle"))

    @property
    def is_spherical(self) -> bool:
        """Whether the points lie on a sphere, or on a part of one."""
        points = self.points - self.points.mean(axis=0)
        squares = (points**2).sum(axis=1)
        centre = np.linalg.lstsq(2 * points, squares - squares.mean())[0]
        spread = np.linalg.norm(points - centre, axis=1).std()
        return len(points) >= _FEWEST_POINTS and spread < _ROUND * np.sqrt(squares.mean())

    def require_anatomical(self, name: object, described_as: str, remedy: str) -> None:
        """Refuse a sphere, or a mesh whose file describes it as inflated or flat."""
        if distorted := _DISTORTED.search("spherical" if self.is_spherical else described_as):
            raise HatoolsError(
                f"{name}: is {distorted[0].lower()}, so its millimetres are not the cortex's. "
                f"Give {remedy} the midthickness, white or pial surface."
            )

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


@cache
def standard_mesh(path: Path) -> Mesh:
    from nibabel.gifti import GiftiImage

    return Mesh.from_gifti(GiftiImage.from_filename(path))


def gifti_metadata(image: Any, name: str) -> str:
    """An entry of the image's metadata or, failing that, of any of its arrays'."""
    return next((part.meta[name] for part in (image, *image.darrays) if part.meta.get(name)), "")


def gifti_structure(image: Any) -> str | None:
    """The structure that an image names, as CIFTI spells it: `CORTEX_LEFT`."""
    stated = gifti_metadata(image, "AnatomicalStructurePrimary")
    if stated in ("", "Invalid", "Cortex"):
        return None
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", stated).upper()
