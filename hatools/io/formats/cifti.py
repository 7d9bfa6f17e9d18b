"""CIFTI-2 files: a NIfTI-2 header, XML, and then each grayordinate's series in turn."""

import json
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import numpy as np

from hatools.core.scan import Frames, Scan
from hatools.errors import HatoolsError
from hatools.io.disk.files import (
    mapped,
    reading,
    require_bytes,
    require_no_more,
    stored_order,
)
from hatools.io.formats.base import Format, Hints
from hatools.io.formats.cifti_xml import index_type, new_axis, read_space, space_axis
from hatools.io.formats.label_tables import add_table, table_in
from hatools.io.metadata import provenance
from hatools.io.metadata.header import header_of, scan_from_header, to_json
from hatools.io.metadata.sketch import sketch_of
from hatools.io.metadata.stale import reconciled
from hatools.space.layout import Grayordinates, Parcels
from hatools.space.templates import with_templates

# By kind of scan and whether it is parcellated: the suffix, intent code and intent name.
TYPES = {
    ("series", False): (".dtseries.nii", 3002, "ConnDenseSeries"),
    ("series", True): (".ptseries.nii", 3004, "ConnParcelSries"),
    ("maps", False): (".dscalar.nii", 3006, "ConnDenseScalar"),
    ("maps", True): (".pscalar.nii", 3008, "ConnParcelScalr"),
    ("connectome", False): (".dconn.nii", 3001, "ConnDense"),
    ("connectome", True): (".pconn.nii", 3003, "ConnParcels"),
    ("labels", False): (".dlabel.nii", 3007, "ConnDenseLabel"),
}
# A fine connectome. wb_view shows a vertex's profile from the first, and a parcel's map from the
# second, which is its transpose.
_BY_COLUMN = (".dpconn.nii", 3010, "ConnDenseParcel")
_BY_TARGET = (".pdconn.nii", 3009, "ConnParcelDense")
_ENDINGS = tuple(suffix for suffix, _, _ in (*TYPES.values(), _BY_COLUMN, _BY_TARGET))

_HEADER_SIZE = 540
_EXTENSION_CODE = 32
# By NIfTI's codes. The others are complex, colour and 128-bit values.
_DTYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4"}
_DTYPES |= {1024: "i8", 1280: "u8"}
_OTHER_DTYPES = (32, 128, 1536, 1792, 2048, 2304)
# The fields of a NIfTI-2 header that CIFTI uses, with their offsets: nibabel is slow to import.
_FIELDS = {
    "sizeof_hdr": ("i4", 0),
    "magic": ("S8", 4),
    "datatype": ("i2", 12),
    "bitpix": ("i2", 14),
    "dim": ("8i8", 16),
    "pixdim": ("8f8", 104),
    "vox_offset": ("i8", 168),
    "scl_slope": ("f8", 176),
    "scl_inter": ("f8", 184),
    "xyzt_units": ("i4", 500),
    "intent_code": ("i4", 504),
    "intent_name": ("S16", 508),
}
_NIFTI2 = np.dtype(
    {
        "names": list(_FIELDS),
        "formats": [f"<{form}" for form, _ in _FIELDS.values()],
        "offsets": [offset for _, offset in _FIELDS.values()],
        "itemsize": _HEADER_SIZE + 4,
    }
)
_SKETCH, _MESH = "hatools sketch", "hatools mesh"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


@dataclass(frozen=True)
class CiftiFile:
    matrix: Element
    rows: Element
    columns: Element
    shape: tuple[int, int]
    load: Callable[[], np.ndarray]

    @classmethod
    def of(cls, root: Element, shape: tuple[int, int], load: Callable[[], np.ndarray]) -> Self:
        axes = {
            int(dimension): axis
            for axis in root.iter("MatrixIndicesMap")
            for dimension in axis.attrib["AppliesToMatrixDimension"].split(",")
        }
        return cls(root.findall("Matrix")[0], axes[0], axes[1], shape, load)


def is_cifti(path: Path) -> bool:
    """Whether a file is CIFTI, which may be named `.nii` as a volume is."""
    if path.suffix.lower() != ".nii":
        return False
    if path.name.lower().endswith(_ENDINGS):
        return True
    with path.open("rb") as file:
        header = _nifti2_header(file.read(_NIFTI2.itemsize))
    return header is not None and header["dim"][0] > 5


def _nifti2_header(start: bytes) -> np.void | None:
    for layout in (_NIFTI2, _NIFTI2.newbyteorder()) if len(start) == _NIFTI2.itemsize else ():
        header = np.frombuffer(start, layout)[0]
        if header["sizeof_hdr"] == _HEADER_SIZE:
            return header
    return None


def open_cifti(path: Path) -> CiftiFile:
    with path.open("rb") as file:
        header = _nifti2_header(file.read(_NIFTI2.itemsize))
        if header is None:
            raise ValueError("it has no NIfTI-2 header")
        offset = int(header["vox_offset"])
        require_bytes(path, offset, path.stat().st_size)
        extensions = file.read(max(offset - _NIFTI2.itemsize, 0))
    order = "<" if header.dtype == _NIFTI2 else ">"
    root = fromstring(_find_xml(extensions, order))
    if not root.attrib["Version"].startswith("2"):
        raise HatoolsError(
            f"{path}: is CIFTI-{root.attrib['Version'][0]}; expected CIFTI-2. Convert it: "
            f"wb_command -file-convert -cifti-version-convert {path} 2 new.{path.name}"
        )
    if header["dim"][0] != 6:
        raise HatoolsError(f"{path}: has {header['dim'][0] - 4} dimensions; expected 2.")
    if header["datatype"] in _OTHER_DTYPES:
        raise HatoolsError(
            f"{path}: holds complex, colour or 128-bit values. Save them as float32."
        )
    rows, columns = header["dim"][5:7].tolist()
    dtype = np.dtype(order + _DTYPES[header["datatype"]])
    stored = mapped(path, dtype, offset, (columns, rows))
    require_no_more(path, offset + dtype.itemsize * columns * rows)
    slope, intercept = float(header["scl_slope"]), float(header["scl_inter"])

    def load() -> np.ndarray:
        if slope == 0 or np.isnan(slope) or (slope, intercept) == (1, 0):
            return stored().astype(np.float32, copy=False).T
        values = np.multiply(stored(), slope, dtype=np.float32)
        values += intercept
        return values.T

    return CiftiFile.of(root, (rows, columns), load)


def _find_xml(extensions: bytes, order: str) -> bytes:
    while len(extensions) >= 8:
        size, code = struct.unpack_from(f"{order}2i", extensions)
        if code == _EXTENSION_CODE:
            return extensions[8:size].strip(b"\0 \r\n")
        extensions = extensions[max(size, 8) :]
    raise ValueError("it has no CIFTI extension")


def read(path: Path, hints: Hints) -> Scan:
    return scan_of(open_cifti(path), path)


def scan_of(file: CiftiFile, path: Path) -> Scan:
    spatial = ("BRAIN_MODELS", "PARCELS")
    axes = index_type(file.rows), index_type(file.columns)
    if axes == spatial or (axes[0] in spatial and axes[1] not in spatial):
        stored = file
        file = CiftiFile(
            file.matrix, file.columns, file.rows, file.shape[::-1], lambda: stored.load().T
        )
    space, rows = read_space(file.columns), file.rows
    if space.size != file.shape[1]:
        raise ValueError(f"its XML lists {space.size} columns, and its data have {file.shape[1]}")
    metadata = _metadata(file)
    if isinstance(space, Grayordinates):
        space = with_templates(space, metadata.get(_MESH) or path.name, " ".join(metadata.values()))
    scan = Scan("", "", space, Frames.whole(file.shape[0]), file.load, format="cifti")
    if index_type(rows) == "SERIES":
        scale = 10.0 ** int(rows.get("SeriesExponent", 0))
        step, onset = (float(rows.attrib[name]) * scale for name in ("SeriesStep", "SeriesStart"))
        unit = rows.attrib["SeriesUnit"].upper()
        scan = replace(scan, step=step if 0 < step < np.inf else None, onset=onset, unit=unit)
    elif index_type(rows) not in spatial:
        names = tuple(name.text or "" for name in rows.iter("MapName"))
        scan = replace(scan, kind="maps", map_names=names)
        if index_type(rows) == "LABELS":
            tables = tuple(map(table_in, rows.findall("NamedMap")))
            scan = replace(scan, kind="labels", label_tables=tables)
    elif read_space(rows) == read_space(file.columns):
        scan = replace(scan, kind="connectome")
    elif axes[0] != axes[1]:
        scan = replace(scan, kind="connectome", targets=read_space(rows))
        if scan.shape != file.shape:
            raise ValueError(f"its XML lists {scan.targets}, and its data have {file.shape[0]}")
    else:
        raise HatoolsError(
            f"{path}: has different rows and columns; expected a square connectome, or one of "
            "grayordinates by parcels."
        )
    if header := metadata.get("hatools"):
        ours = scan_from_header(json.loads(header), space, scan.load, (), scan.targets)
        sketch = json.loads(metadata.get(_SKETCH, "null"))
        remedy = "save them with a new header, as nibabel's Cifti2Image(data, (rows, columns)) does"
        # Labels that were drawn on one of our maps are new data.
        if scan.kind == "labels" != ours.kind:
            return scan
        ours = replace(ours, label_tables=scan.label_tables)
        return reconciled(scan, ours, sketch, path, remedy, FORMAT.states) or scan
    if metadata.get("Provenance") and scan.kind != "labels":
        return provenance.with_provenance(scan, path, metadata, _metadata_of)
    return scan


def _metadata(file: CiftiFile) -> dict[str, str]:
    entries = file.matrix.findall("MetaData/MD")
    return {entry.findtext("Name") or "": entry.findtext("Value") or "" for entry in entries}


def _metadata_of(path: Path) -> dict[str, str]:
    with reading(path, "CIFTI-2"):
        return _metadata(open_cifti(path))


def ending_for(scan: Scan) -> str | None:
    if not isinstance(scan.space, Grayordinates if scan.label_tables else Grayordinates | Parcels):
        return None
    return _type_of(scan)[0]


def _type_of(scan: Scan, path: Path = Path()) -> tuple[str, int, str]:
    if scan.targets:
        return _BY_TARGET if path.name.lower().endswith(_BY_TARGET[0]) else _BY_COLUMN
    return TYPES[scan.kind, isinstance(scan.space, Parcels)]


def check_name(scan: Scan, path: Path) -> None:
    """Workbench goes by the ending, so that must say what the file holds."""
    if not path.name.lower().endswith(ending := _type_of(scan, path)[0]):
        raise HatoolsError(f"{path}: the result is a {ending[1:-4]}, so name it *{ending}.")


def write(scan: Scan, path: Path) -> None:
    _, intent_code, intent_name = cifti_type = _type_of(scan, path)
    transposed = cifti_type == _BY_TARGET
    xml, values = xml_of(scan, transposed), scan.load().T if transposed else scan.load()
    xml += b"\0" * (-(len(xml) + 8) % 16)
    header = np.zeros((), _NIFTI2)
    header["sizeof_hdr"], header["magic"] = _HEADER_SIZE, b"n+2\0\r\n\x1a\n"
    header["datatype"], header["bitpix"], header["scl_slope"] = 16, 32, 1
    header["dim"], header["pixdim"] = (6, 1, 1, 1, 1, *values.shape, 1), 1
    header["vox_offset"], header["xyzt_units"] = _NIFTI2.itemsize + 8 + len(xml), 10
    header["intent_code"], header["intent_name"] = intent_code, intent_name
    with path.open("wb") as file:
        file.write(header.tobytes()[:_HEADER_SIZE] + b"\1\0\0\0")
        file.write(struct.pack("<2i", 8 + len(xml), _EXTENSION_CODE) + xml)
        file.write(stored_order(values).data)


def xml_of(scan: Scan, transposed: bool = False) -> bytes:
    return _NOT_IN_XML.sub("\ufffd", tostring(_xml(scan, transposed), encoding="unicode")).encode()


def _xml(scan: Scan, transposed: bool) -> Element:
    assert isinstance(scan.space, Grayordinates | Parcels)
    root = Element("CIFTI", Version="2")
    matrix = SubElement(root, "Matrix")
    metadata = SubElement(matrix, "MetaData")
    entries = {
        "hatools": to_json(header_of(replace(scan, label_tables=()))),
        _SKETCH: to_json(sketch_of(scan)),
        "Provenance": provenance.text_of(scan),
    }
    if isinstance(scan.space, Grayordinates) and (mesh := scan.space.structures[0].template):
        entries[_MESH] = mesh
    for name, value in entries.items():
        entry = SubElement(metadata, "MD")
        SubElement(entry, "Name").text, SubElement(entry, "Value").text = name, value
    if scan.kind == "series":
        step = 1.0 if scan.step is None else scan.step
        rows = new_axis(
            "0",
            "SERIES",
            NumberOfSeriesPoints=len(scan.frames),
            SeriesExponent=0,
            SeriesStart=f"{scan.onset + step * scan.frames.start:.10g}",
            SeriesStep=step,
            SeriesUnit=scan.unit,
        )
        matrix.append(rows)
    elif scan.kind != "connectome":
        rows = new_axis("0", "LABELS" if scan.label_tables else "SCALARS")
        for number, name in enumerate(scan.row_names):
            SubElement(named := SubElement(rows, "NamedMap"), "MapName").text = name
            if scan.label_tables:
                add_table(named, scan.label_tables[number])
        matrix.append(rows)
    if scan.targets:
        first, second = (scan.space, scan.targets) if transposed else (scan.targets, scan.space)
        matrix.extend([space_axis(first, "0"), space_axis(second, "1")])
    else:
        matrix.append(space_axis(scan.space, "0,1" if scan.is_square else "1"))
    return root


FORMAT = Format(
    "CIFTI-2",
    _ENDINGS,
    read,
    write,
    ending_for,
    recognises=is_cifti,
    check_name=check_name,
    needs_sidecar=False,
    states=("kind", "onset"),
)
