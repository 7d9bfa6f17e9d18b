"""GIFTI: one hemisphere's data or surface a file."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hatools.errors import HatoolsError
from hatools.io.files import reading, refuse_labels
from hatools.io.naming import split_hemisphere, split_suffix
from hatools.io.nifti import nibabel_errors
from hatools.scan import Frames, Scan
from hatools.space.geometry import Mesh, Meshes
from hatools.space.layout import Grayordinates, Structure

_PRIMARY = "AnatomicalStructurePrimary"
_SIDES = {"CORTEX_LEFT": "L", "CORTEX_RIGHT": "R"}
_UNKNOWN_SIDE = "CORTEX"
_MAP_SUFFIXES = (".shape.gii", ".label.gii")


def _open(path: Path) -> tuple[Any, str]:
    """The image and its structure, which comes from its metadata, else from its name."""
    from nibabel.gifti import GiftiImage

    with nibabel_errors():
        image = GiftiImage.from_filename(path)
    stated = image.meta.get(_PRIMARY) or image.darrays[0].meta.get(_PRIMARY)
    if stated and stated not in ("Invalid", "Cortex"):
        return image, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", stated).upper()
    side = split_hemisphere(split_suffix(path.name)[0])[1]
    return image, _UNKNOWN_SIDE if not side else "CORTEX_LEFT" if side == "L" else "CORTEX_RIGHT"


def read_surfaces(paths: Sequence[Path]) -> Meshes:
    """Meshes by structure. Files that don't say which side they are are left, then right."""
    meshes: dict[str, Mesh] = {}
    for path, by_order in zip(paths, _SIDES, strict=False):
        with reading(path, "a GIFTI surface"):
            image, structure = _open(path)
            if not image.get_arrays_from_intent("triangle"):
                raise HatoolsError(f"{path}: holds no triangles; expected a .surf.gii file.")
            mesh = Mesh.from_gifti(image)
        if structure in meshes:
            raise HatoolsError(f"{path}: is a second surface for {structure}. Give one a side.")
        meshes[by_order if structure == _UNKNOWN_SIDE else structure] = mesh
    if len(paths) == 1:
        meshes[_UNKNOWN_SIDE] = mesh
        if structure == _UNKNOWN_SIDE:
            meshes["CORTEX_RIGHT"] = mesh
    return meshes


def _values(image: Any) -> np.ndarray:
    """Vertices x frames."""
    arrays = [array.data.reshape(len(array.data), -1) for array in image.darrays]
    return np.concatenate(arrays, axis=1, dtype=np.float32)


def read(path: Path, stored: Grayordinates | None) -> Scan:
    """`stored` is the space that a sidecar gives: the vertices that hold data."""
    image, name = _open(path)
    if image.get_arrays_from_intent("triangle"):
        raise HatoolsError(f"{path}: is a surface; expected data. Give surfaces with --surface.")
    size, frames = _values(image).shape
    space = stored or Grayordinates((Structure(name, np.arange(size), size),))
    vertices, labelled = space.structures[0].indices, bool(image.get_arrays_from_intent("label"))

    def load() -> np.ndarray:
        if labelled:
            refuse_labels(path)
        return _values(_open(path)[0])[vertices].T

    scan = Scan("", "", space, Frames.whole(frames), load, format="gifti")
    if frames == 1 or path.name.lower().endswith(_MAP_SUFFIXES):
        names = tuple(array.meta.get("Name", "") for array in image.darrays)
        return replace(scan, kind="maps", map_names=names if len(names) == frames else ())
    step = float(image.darrays[0].meta.get("TimeStep") or image.meta.get("TimeStep") or 0)
    # The format names no unit, and FreeSurfer and fMRIPrep write milliseconds.
    return replace(scan, step=(step / 1000 if step >= 50 else step) or None)


def suffix(scan: Scan) -> str | None:
    surface = isinstance(scan.space, Grayordinates) and scan.space.on_surface.all()
    return ".func.gii" if surface and scan.kind != "connectome" else None


def write(scan: Scan, path: Path) -> None:
    from nibabel.gifti import GiftiDataArray, GiftiImage, GiftiMetaData

    assert isinstance(scan.space, Grayordinates)
    (structure,) = scan.space.structures
    values = np.zeros((len(scan.frames), structure.mesh_size), np.float32)
    values[:, structure.indices] = scan.load()
    intent = "time series" if scan.kind == "series" else "none"
    timing = {"TimeStep": str(scan.step)} if scan.step else {}
    metadata = [{"Name": name} for name in scan.map_names] or [timing] * len(values)
    arrays = [
        GiftiDataArray(row, intent, encoding="B64BIN", meta=GiftiMetaData(meta))
        for row, meta in zip(values, metadata, strict=True)
    ]
    primary = GiftiMetaData({_PRIMARY: structure.name.title().replace("_", "")})
    path.write_bytes(GiftiImage(darrays=arrays, meta=primary).to_bytes())


def split_hemispheres(scan: Scan) -> list[tuple[str, Scan]]:
    """A scan for each surface, with what to add to its file's name."""
    assert isinstance(scan.space, Grayordinates)
    data = scan.load()
    return [
        (
            f"_hemi-{_SIDES[s.name]}" if s.name in _SIDES else "",
            replace(scan, space=Grayordinates((s,)), load=data[:, columns].view),
        )
        for s, columns in scan.space
    ]


def join_hemispheres(first: Scan, second: Scan) -> Scan | None:
    """One scan from the two files of a run, if they are its left and right."""
    spaces = first.space, second.space
    sides = [s for space in spaces if isinstance(space, Grayordinates) for s in space.structures]
    alike = (first.kind, first.frames, first.alignment) == (
        second.kind,
        second.frames,
        second.alignment,
    )
    if {first.format, second.format} != {"gifti"} or not alike:
        return None
    if sorted(side.name for side in sides) != list(_SIDES):
        return None
    if sides[0].name != "CORTEX_LEFT":
        return join_hemispheres(second, first)
    return replace(
        first,
        space=Grayordinates(tuple(sides)),
        load=lambda: np.concatenate([first.load().T, second.load().T]).T,
        sources=(*first.sources, *second.sources),
    )
