"""GIFTI: one hemisphere's data or surface a file."""

import gzip
import re
import zlib
from binascii import a2b_base64
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import numpy as np

from hatools.core.pairing import in_order_of
from hatools.core.scan import Frames, LabelEntry, Scan
from hatools.errors import HatoolsError, option
from hatools.io.disk.files import reading, values_of
from hatools.io.formats.base import Format, Hints
from hatools.io.formats.kinds import STATISTICS, as_maps_if
from hatools.io.formats.label_tables import made_up
from hatools.io.formats.nifti import nibabel_errors
from hatools.io.metadata.naming import has_side_before_ending, split_hemisphere, split_suffix
from hatools.io.metadata.sidecar import Entry
from hatools.notices import log
from hatools.runtime.parallel import for_each
from hatools.space.hcp import HEMISPHERES
from hatools.space.layout import Grayordinates, Structure
from hatools.space.mesh import EITHER_SIDE, Mesh, Meshes, gifti_metadata, gifti_structure
from hatools.space.templates import with_template

_PRIMARY = "AnatomicalStructurePrimary"
_MAP_SUFFIXES = (".shape.gii", ".label.gii")
_OPENS_DATA, _CLOSES_DATA = b"<Data>", b"</Data>"
_FREESURFER_SURFACE = b"\xff\xff\xfe"
# The standard meshes, as BIDS, FreeSurfer and HCP name them in a file's name.
_MESH_SIZES = {
    r"fsaverage5|den-10k": 10_242,
    r"fsaverage6|den-41k": 40_962,
    r"(?<!\d)32k": 32_492,
    r"(?<!\d)59k": 59_292,
    r"fsaverage7?(?!\d)|164k": 163_842,
}
# No fMRI has frames this many seconds apart, and hardly any has them fewer milliseconds apart.
_LEAST_MILLISECONDS = 50


def is_gifti(path: Path) -> bool:
    return path.name.lower().endswith(FORMAT.endings)


def side_in_name(path: Path) -> str:
    side = split_hemisphere(
        split_suffix(path.name)[0] if has_side_before_ending(path.name) else path.name
    )[1]
    return EITHER_SIDE if not side else "CORTEX_LEFT" if side == "L" else "CORTEX_RIGHT"


def _open(path: Path, values: bool = True) -> tuple[Any, str]:
    """The image and its structure, which comes from its metadata, else from its name.

    Without `values`, the frames after the first may be left as zeros.
    """
    from nibabel.gifti import GiftiImage

    with nibabel_errors():
        image = _from_base64(path, values) or GiftiImage.from_filename(path)
    if not image.darrays:
        raise HatoolsError(f"{path}: holds no arrays.")
    return image, gifti_structure(image) or side_in_name(path)


def _from_base64(path: Path, values: bool) -> Any:
    """The image, if its arrays are plain Base64 as nearly all are; else `None`.

    They are kept from the XML parser, which takes longer over them than decoding does.
    """
    from nibabel.gifti import GiftiImage
    from nibabel.gifti.util import gifti_encoding_codes

    content = path.read_bytes()
    markup, texts = _split(gzip.decompress(content) if path.suffix.lower() == ".gz" else content)
    arrays = []
    with suppress(ExpatError):
        arrays = (image := GiftiImage.from_bytes(markup)).darrays
    encodings = [gifti_encoding_codes.label[array.encoding] for array in arrays]
    if not arrays or len(arrays) != len(texts) or set(encodings) - {"B64BIN", "B64GZ"}:
        return None
    first, lists = arrays[0], image.get_arrays_from_intent("node index")

    def decode(number: int) -> None:
        array = arrays[number]
        if values or array is first or array in lists or array.dims != first.dims:
            data = a2b_base64(texts[number])
            array.data = _array(
                array, zlib.decompress(data) if encodings[number] == "B64GZ" else data
            )
        else:
            array.data = np.broadcast_to(np.float32(0), array.dims)

    for_each(decode, range(len(arrays)))
    return image


def _split(content: bytes) -> tuple[bytes, list[memoryview]]:
    """The XML without those Data elements that are plain text, and their texts."""
    markup, texts, done = [], [], 0
    while (opening := content.find(_OPENS_DATA, done)) >= 0:
        end = content.find(b"<", start := opening + len(_OPENS_DATA))
        if not content.startswith(_CLOSES_DATA, end) or content.find(b"&", start, end) >= 0:
            break
        markup.append(content[done:opening])
        texts.append(memoryview(content)[start:end])
        done = end + len(_CLOSES_DATA)
    return b"".join([*markup, content[done:]]), texts


def _array(described: Any, data: bytes) -> np.ndarray:
    """The bytes, as the type and shape that a nibabel data array gives."""
    from nibabel.gifti.util import array_index_order_codes, gifti_endian_codes
    from nibabel.nifti1 import data_type_codes

    dtype: Any = data_type_codes.dtype[described.datatype]
    flat = np.frombuffer(data, dtype.newbyteorder(gifti_endian_codes.byteorder[described.endian]))
    return flat.reshape(described.dims, order=array_index_order_codes.npcode[described.ind_ord])


def read_surfaces(paths: Sequence[Path]) -> Meshes:
    """Meshes by structure. Files that don't say which side they are are left, then right."""
    meshes: dict[str, Mesh] = {}
    for path, by_order in zip(paths, HEMISPHERES, strict=False):
        with reading(path, "a surface"):
            mesh, structure, shape = _read_surface(path)
            mesh.require_anatomical(path, shape, option("surfaces"))
        if structure in meshes:
            raise HatoolsError(f"{path}: is a second surface for {structure}. Give one a side.")
        meshes[by_order if structure == EITHER_SIDE else structure] = mesh
    if len(paths) == 1:
        meshes[EITHER_SIDE] = mesh
        if structure == EITHER_SIDE:
            meshes["CORTEX_RIGHT"] = mesh
    return meshes


def _read_surface(path: Path) -> tuple[Mesh, str, str]:
    """The mesh, its structure, and words for its shape."""
    named = " ".join(re.findall(r"(?<![a-z])(?:inflated|flat)(?![a-z])", path.name.lower()))
    if is_gifti(path):
        image, structure = _open(path)
        if not all(map(image.get_arrays_from_intent, ("pointset", "triangle"))):
            raise HatoolsError(
                f"{path}: holds no triangles or no points; expected a .surf.gii file."
            )
        return (
            Mesh.from_gifti(image),
            structure,
            f"{gifti_metadata(image, 'GeometricType')} {named}",
        )
    with path.open("rb") as file:
        if file.read(len(_FREESURFER_SURFACE)) != _FREESURFER_SURFACE:
            raise HatoolsError(
                f"{path}: this kind of file is not supported as {option('surfaces')}; expected "
                "a .surf.gii file, or FreeSurfer's such as lh.white. mris_convert converts others."
            )
    from nibabel.freesurfer import read_geometry

    points, triangles = read_geometry(path)
    return Mesh(points, triangles.astype(int)), side_in_name(path), named


def _data_arrays(image: Any) -> list[Any]:
    lists = image.get_arrays_from_intent("node index")
    return [array for array in image.darrays if not any(array is other for other in lists)]


def _frames(image: Any) -> list[np.ndarray]:
    """Each data array, as frames x rows."""
    frames = [array.data.reshape(len(array.data), -1).T for array in _data_arrays(image)]
    if len({own.shape[1] for own in frames}) > 1:
        raise ValueError("its arrays differ in length")
    return frames


def _structure(path: Path, image: Any, name: str, rows: int) -> Structure:
    """The vertex of each row: all in order, unless the file has a list."""
    metadata = " ".join(
        str(text) for part in (image, image.darrays[0]) for text in part.meta.values()
    )
    if not (lists := image.get_arrays_from_intent("node index")):
        return with_template(Structure(name, np.arange(rows), rows), path.name, metadata)
    vertices = lists[0].data.ravel().astype(int)
    if len(vertices) != rows or len(np.unique(vertices)) != rows or vertices.min() < 0:
        raise HatoolsError(
            f"{path}: its NODE_INDEX does not list a vertex for each of {rows} rows."
        )
    # The format does not give the size of the mesh.
    named = (size for words, size in _MESH_SIZES.items() if re.search(words, path.name))
    size = max(next(named, 0), int(vertices.max()) + 1)
    return with_template(Structure(name, vertices, size), path.name, metadata)


def vertices_with_data(own: Structure, sidecar: Entry | None) -> tuple[Grayordinates, np.ndarray]:
    """A hemisphere's columns, and the file's row for each.

    Our files have every vertex of their mesh, and their sidecars say which of those hold data.
    """
    order = np.argsort(own.indices)
    if sidecar and isinstance(stored := sidecar.space, Grayordinates):
        kept = stored.structures[0]
        if len(order) == own.mesh_size == kept.mesh_size:
            same_side = own.name in (kept.name, EITHER_SIDE) or kept.name == EITHER_SIDE
            space = stored if same_side else Grayordinates((replace(kept, name=own.name),))
            return space, order[kept.indices]
    return Grayordinates((replace(own, indices=own.indices[order]),)), order


def read(path: Path, hints: Hints) -> Scan:
    return scan_of(lambda: _open(path), path, hints.sidecar, hints.rows, _open(path, values=False))


def scan_of(
    opened: Callable[[], tuple[Any, str]],
    path: Path,
    sidecar: Entry | None = None,
    rows: str | None = None,
    header: tuple[Any, str] | None = None,
) -> Scan:
    """`opened` gives a nibabel image and its structure for each load, and for want of a `header`."""
    image, name = header or opened()
    if any(map(image.get_arrays_from_intent, ("pointset", "triangle"))):
        raise HatoolsError(f"{path}: is a surface; expected data. Give it as {option('surfaces')}.")
    if not (arrays := _data_arrays(image)):
        raise HatoolsError(f"{path}: holds a list of vertices, and no values.")
    parts = _frames(image)
    size, frames = parts[0].shape[1], sum(map(len, parts))
    own, labelled = _structure(path, image, name, size), bool(image.get_arrays_from_intent("label"))
    space, order = vertices_with_data(own, sidecar)

    def load() -> np.ndarray:
        values = np.concatenate([own[:, order] for own in _frames(opened()[0])], dtype=np.float32)
        return np.asfortranarray(values)

    scan = Scan("", "", space, Frames.whole(frames), load, format="gifti")
    names = tuple(array.meta.get("Name", "") for array in arrays) if len(arrays) == frames else ()
    if labelled:
        table = tuple(
            LabelEntry(
                int(label.key),
                getattr(label, "label", "") or "",
                tuple(1.0 if part is None else float(part) for part in label.rgba),
            )
            for label in image.labeltable.labels
        )
        tables = (table or made_up(load(), {}),) * frames
        return replace(scan, kind="labels", map_names=names, label_tables=tables)
    if frames == 1 or path.name.lower().removesuffix(".gz").endswith(_MAP_SUFFIXES):
        return replace(scan, kind="maps", map_names=names)
    scan = replace(scan, step=_seconds(gifti_metadata(image, "TimeStep")))
    # Tools name frames too, but only by a number or a time.
    named = not scan.step and len({re.sub(r"[\d\W]", "", name) for name in names if name}) > 2
    scan = as_maps_if(scan, path, rows, named or arrays[0].intent in STATISTICS)
    return replace(scan, map_names=names) if scan.kind == "maps" else scan


def _seconds(step: str) -> float | None:
    found = re.fullmatch(r"(\d*\.?\d+|\d+\.)(e[-+]?\d+)? *(m?s)?[a-z]*", step.strip().lower())
    if not found:
        return None
    value = float(found[1] + (found[2] or ""))
    # The format names no unit, and FreeSurfer and fMRIPrep write milliseconds.
    in_milliseconds = found[3] == "ms" if found[3] else value >= _LEAST_MILLISECONDS
    return (value / 1000 if in_milliseconds else value) or None


def read_labels(path: Path) -> tuple[Structure, np.ndarray, dict[int, str]]:
    """A label file's vertices, its first map's key for each, and the keys' names."""
    image, name = _open(path)
    if not (maps := image.get_arrays_from_intent("label")):
        raise HatoolsError(f"{path}: holds no labels; expected a .label.gii file.")
    if len(maps) > 1:
        log.info("%s has %d maps; using the first", path, len(maps))
    keys = maps[0].data.ravel().astype(int)
    names = {label.key: getattr(label, "label", "") or "" for label in image.labeltable.labels}
    return _structure(path, image, name, len(keys)), keys, names


def ending_for(scan: Scan) -> str | None:
    surface = isinstance(scan.space, Grayordinates) and scan.space.on_surface.all()
    # A file has one table for all its maps.
    if not surface or scan.kind == "connectome" or len(set(scan.label_tables)) > 1:
        return None
    return ".label.gii" if scan.label_tables else ".func.gii"


def check_name(scan: Scan, path: Path, format: str = "gifti") -> None:
    if isinstance(scan.space, Grayordinates) and len(scan.space.structures) > 1:
        remedy = f"{option('output', 'DIR/')} {option('format', format)}"
        raise HatoolsError(
            f"{path}: holds one hemisphere. Name a CIFTI file, or a folder, as in {remedy}."
        )


def write(scan: Scan, path: Path) -> None:
    image_of(scan).to_filename(path)


def on_whole_mesh(scan: Scan) -> np.ndarray:
    """A hemisphere's frames x all of its mesh's vertices, with zeros where it has no data."""
    assert isinstance(scan.space, Grayordinates)
    (structure,) = scan.space.structures
    values = np.zeros((len(scan.frames), structure.mesh_size), np.float32)
    values[:, structure.indices] = scan.load()
    return values


def image_of(scan: Scan) -> Any:
    from nibabel.gifti import GiftiDataArray, GiftiImage, GiftiLabel, GiftiMetaData

    assert isinstance(scan.space, Grayordinates)
    (structure,) = scan.space.structures
    values = on_whole_mesh(scan)
    intent = "time series" if scan.kind == "series" else "none"
    if scan.label_tables:
        intent, values = "label", values.astype(np.int32)
    timing = {"TimeStep": str(scan.step)} if scan.step else {}
    metadata = [{"Name": name} for name in scan.map_names] or [timing] * len(values)
    arrays = [
        GiftiDataArray(row, intent, encoding="B64BIN", meta=GiftiMetaData(meta))
        for row, meta in zip(values, metadata, strict=True)
    ]
    primary = GiftiMetaData({_PRIMARY: structure.name.title().replace("_", "")})
    image = GiftiImage(darrays=arrays, meta=primary)
    for key, name, colour in scan.label_tables[0] if scan.label_tables else ():
        image.labeltable.labels.append(label := GiftiLabel(key, *colour))
        label.label = name  # type: ignore[attr-defined]
    return image


def split_hemispheres(scan: Scan) -> list[tuple[str, Scan]]:
    """A scan for each surface, with what to add to its file's name."""
    assert isinstance(scan.space, Grayordinates)
    data = values_of(scan)
    return [
        (
            f"_hemi-{HEMISPHERES[s.name]}" if s.name in HEMISPHERES else "",
            replace(scan, space=Grayordinates((s,)), load=data[:, columns].view),
        )
        for s, columns in scan.space
    ]


def join_hemispheres(first: Scan, second: Scan) -> Scan | None:
    """One scan from the two files of a run, if they are its left and right."""
    spaces = first.space, second.space
    sides = [s for space in spaces if isinstance(space, Grayordinates) for s in space.structures]
    alike = all(getattr(first, a) == getattr(second, a) for a in ("kind", "frames", "alignment"))
    alike = alike and first.label_tables == second.label_tables
    if not alike or sorted(side.name for side in sides) != list(HEMISPHERES):
        return None
    if sides[0].name != "CORTEX_LEFT":
        return join_hemispheres(second, first)
    second = in_order_of(first.map_names, second)
    return replace(
        first,
        space=Grayordinates(tuple(sides)),
        load=lambda: np.concatenate([first.load().T, second.load().T]).T,
        sources=(*first.sources, *second.sources),
    )


FORMAT = Format(
    "GIFTI",
    (".gii", ".gii.gz"),
    read,
    write,
    ending_for,
    check_name=check_name,
    split=split_hemispheres,
    join=join_hemispheres,
)
