"""What each column of a scan is. Spaces compare by content, so nothing is matched by shape."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from hatools.space.mesh import Mesh

Record = dict[str, Any]
"""Nested dictionaries of plain arrays and strings, which both HDF5 and JSON can hold."""

VOLUME = "OTHER"
"""The structure of voxels that no file assigned to one, as in NIfTI."""


def digest(*parts: object) -> str:
    """A short identity for arrays, strings and records."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, Mapping):
            part = digest(*(item for pair in part.items() for item in pair))
        if isinstance(part, np.ndarray):
            hasher.update(np.ascontiguousarray(part).data)
        else:
            hasher.update(repr(part).encode())
    return hasher.hexdigest()[:16]


def _without_codes(record: Record) -> Record:
    """Tools differ in their codes and names for one grid, so identity ignores those."""
    return {
        name: _without_codes(value) if isinstance(value, dict) else value
        for name, value in record.items()
        if name not in ("xform_codes", "grid_template")
    }


class Space:
    """The columns of a scan."""

    size: int

    def record(self) -> Record:
        raise NotImplementedError

    @cached_property
    def identity(self) -> str:
        return digest(_without_codes(self.record()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Space) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)


@dataclass(frozen=True, eq=False)
class Grid:
    """A voxel grid; `affine` takes voxel indices to millimetres."""

    shape: tuple[int, ...]
    affine: np.ndarray
    codes: tuple[int, ...] = ()
    """NIfTI's qform and sform codes, which say whose millimetres those are: 4 is MNI's."""
    template: str = ""
    """The space that its file's name gives: see `templates.py`."""

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.shape))} with affine {self.affine[:3].round(3).tolist()}"

    def millimetres(self, voxels: np.ndarray) -> np.ndarray:
        return voxels @ self.affine[:3, :3].T + self.affine[:3, 3]


@dataclass(frozen=True, eq=False)
class Structure:
    """Vertices, shape (n,), of a mesh of `mesh_size`; or voxels, shape (n, 3)."""

    name: str
    indices: np.ndarray
    mesh_size: int = 0
    mesh: Mesh | None = None
    """The surface itself, if it came with the data."""
    template: str = ""
    """The family of its mesh, where the size leaves that open and a file says: see `templates.py`."""

    @property
    def on_surface(self) -> bool:
        return self.mesh_size > 0


@dataclass(frozen=True, eq=False)
class Grayordinates(Space):
    """Vertices and voxels, one structure after another."""

    structures: tuple[Structure, ...]
    grid: Grid | None = None

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return sum(len(structure.indices) for structure in self.structures)

    def __str__(self) -> str:
        vertices = sum(len(s.indices) for s in self.structures if s.on_surface)
        counts = ((vertices, "vertices"), (self.size - vertices, "voxels"))
        return " + ".join(f"{count:,} {what}" for count, what in counts if count)

    def __iter__(self) -> Iterator[tuple[Structure, slice]]:
        """Each structure, with its columns."""
        stops = accumulate(len(structure.indices) for structure in self.structures)
        for structure, stop in zip(self.structures, stops, strict=True):
            yield structure, slice(stop - len(structure.indices), stop)

    @property
    def on_surface(self) -> np.ndarray:
        """Which columns are vertices."""
        flags = [np.full(len(s.indices), s.on_surface) for s in self.structures]
        return np.concatenate([np.zeros(0, bool), *flags])

    def subset(self, keep: np.ndarray) -> Grayordinates:
        """The columns where `keep` is true."""
        kept = tuple(
            replace(structure, indices=structure.indices[keep[columns]])
            for structure, columns in self
            if keep[columns].any()
        )
        return Grayordinates(kept, None if all(s.on_surface for s in kept) else self.grid)

    def millimetres(self, structure: Structure) -> np.ndarray:
        """Where a structure's voxels are."""
        assert self.grid is not None
        return self.grid.millimetres(structure.indices)

    def record(self) -> Record:
        def joined(on_surface: bool) -> np.ndarray:
            parts = [s.indices.ravel() for s in self.structures if s.on_surface == on_surface]
            return np.concatenate([np.zeros(0), *parts]).astype(np.int32)

        record: Record = {
            "type": "grayordinates",
            "structures": [s.name for s in self.structures],
            "counts": np.array([len(s.indices) for s in self.structures], np.int32),
            "mesh_sizes": np.array([s.mesh_size for s in self.structures], np.int32),
            "vertices": joined(True),
            "voxels": joined(False).reshape(-1, 3),
        }
        if self.grid:
            record["grid_shape"] = np.array(self.grid.shape, np.int32)
            record["affine"] = self.grid.affine.round(6) + 0.0  # adding 0.0 turns -0.0 into 0.0
            if self.grid.codes:
                record["xform_codes"] = np.array(self.grid.codes, np.int32)
            if self.grid.template:
                record["grid_template"] = [self.grid.template]
        if any(s.template for s in self.structures):
            record["templates"] = [s.template for s in self.structures]
        if meshes := {s.name: s.mesh for s in self.structures if s.mesh}:
            record["meshes"] = {
                name: {"points": mesh.points, "triangles": mesh.triangles.astype(np.int32)}
                for name, mesh in meshes.items()
            }
        return record


@dataclass(frozen=True, eq=False)
class Parcels(Space):
    """Named regions. `labels` gives the parcel of each of `brain`'s grayordinates."""

    names: tuple[str, ...]
    brain: Grayordinates
    labels: np.ndarray

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.names)

    def __str__(self) -> str:
        return f"{self.size:,} parcels"

    def subset(self, keep: np.ndarray, with_empty: bool = False) -> Parcels:
        """What remains of the parcels on the grayordinates where `keep` is true."""
        if with_empty:
            return Parcels(self.names, self.brain.subset(keep), self.labels[keep])
        used, labels = np.unique(self.labels[keep], return_inverse=True)
        return Parcels(tuple(self.names[i] for i in used), self.brain.subset(keep), labels)

    def taken(self, places: np.ndarray) -> Parcels:
        """The parcels at these places, in that order."""
        moved = np.full(self.size, -1)
        moved[places] = np.arange(len(places))
        keep = moved[self.labels] >= 0
        names = tuple(self.names[place] for place in places)
        return Parcels(names, self.brain.subset(keep), moved[self.labels[keep]])

    def record(self) -> Record:
        return {
            "type": "parcels",
            "names": list(self.names),
            "brain": self.brain.record(),
            "labels": self.labels.astype(np.int32),
        }


@dataclass(frozen=True, eq=False)
class Columns(Space):
    """Columns of a plain matrix, with the names in its header if it had one."""

    size: int
    names: tuple[str, ...] = ()
    coordinates: np.ndarray | None = None
    """Where each column is, columns x 3 in millimetres, if that is known."""

    def __str__(self) -> str:
        return f"{self.size:,} columns"

    def record(self) -> Record:
        size = np.array(self.size, np.int64)
        record = {"type": "columns", "size": size, "names": list(self.names)}
        return record if self.coordinates is None else record | {"coordinates": self.coordinates}


def column_names(space: Space) -> tuple[str, ...]:
    """The names of a space's columns; none for grayordinates."""
    return space.names if isinstance(space, Parcels | Columns) else ()


def unique_names(names: Sequence[str], keys: Iterable[int] | None = None) -> tuple[str, ...]:
    """Parcels are matched by name, and Workbench refuses a blank or repeated one. Those get their
    key, or else their number.

    >>> unique_names(["V1", "", "A", "A"], [1, 2, 5, 9])
    ('V1', 'LABEL_2', 'A_5', 'A_9')
    """
    counts, unique = Counter(names), []
    for key, name in zip(range(1, len(names) + 1) if keys is None else keys, names, strict=True):
        if counts[name] > 1 or not name.strip():
            name = f"{name.strip() or 'LABEL'}_{key}"
            while name in counts:
                name += f"_{key}"
            counts[name] = 1
        unique.append(name)
    return tuple(unique)


def some_columns(space: Space, keep: np.ndarray) -> Space:
    """The space of the columns where `keep` is true. Nameless ones take their numbers as names."""
    if isinstance(space, Grayordinates):
        return space.subset(keep)
    if isinstance(space, Parcels):
        return space.taken(np.flatnonzero(keep))
    assert isinstance(space, Columns)
    names = tuple(space.names[c] if space.names else str(c + 1) for c in np.flatnonzero(keep))
    coordinates = None if space.coordinates is None else space.coordinates[keep]
    return Columns(len(names), names, coordinates)


def space_from_record(record: Record) -> Space:
    """The inverse of `Space.record`. Equal spaces are one object, however many files hold them."""
    space = _from_record(record)
    brain = record.get("brain", record)
    codes = (*brain.get("xform_codes", ()), *brain.get("grid_template", ()))
    return _known.setdefault((space.identity, codes), space)


_known: WeakValueDictionary[tuple[str, tuple[object, ...]], Space] = WeakValueDictionary()


def _from_record(record: Record) -> Space:
    if record["type"] == "columns":
        coordinates = np.asarray(record["coordinates"], float) if "coordinates" in record else None
        return Columns(int(record["size"]), tuple(record["names"]), coordinates)
    if record["type"] == "parcels":
        labels = np.asarray(record["labels"], int)
        return Parcels(tuple(record["names"]), _grayordinates(record["brain"]), labels)
    return _grayordinates(record)


def _grayordinates(record: Record) -> Grayordinates:
    unread = {
        True: np.asarray(record["vertices"], int),
        False: np.asarray(record["voxels"], int).reshape(-1, 3),
    }
    structures = []
    names = record["structures"]
    templates = record.get("templates", [""] * len(names))
    described = zip(names, record["counts"], record["mesh_sizes"], templates, strict=True)
    for name, count, mesh_size, template in described:
        on_surface = bool(mesh_size)
        indices, unread[on_surface] = np.split(unread[on_surface], [count])
        mesh = None
        if stored := record.get("meshes", {}).get(name):
            mesh = Mesh(np.asarray(stored["points"], float), np.asarray(stored["triangles"], int))
        structures.append(Structure(name, indices, int(mesh_size), mesh, template))
    grid = None
    if "affine" in record:
        shape, codes = (tuple(map(int, record.get(n, ()))) for n in ("grid_shape", "xform_codes"))
        grid = Grid(
            shape, np.asarray(record["affine"], float), codes, *record.get("grid_template", ())
        )
    return Grayordinates(tuple(structures), grid)
