"""The formats that hold one scan a file, and which of them a path or a scan calls for."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hatools.errors import HatoolsError
from hatools.io import cifti, gifti, matrix, nifti, sidecar
from hatools.io.atomic import Staging
from hatools.io.files import reading
from hatools.io.header import with_header
from hatools.scan import Scan
from hatools.space.layout import Grayordinates, column_names


class Format(NamedTuple):
    description: str
    suffix: Callable[[Scan], str | None]
    """The name ending for a scan, or `None` if the format cannot hold it."""
    write: Callable[[Scan, Path], None]


FORMATS = {
    "cifti": Format("CIFTI-2", cifti.suffix, cifti.write),
    "nifti": Format("NIfTI", nifti.suffix, nifti.write),
    "gifti": Format("GIFTI", gifti.suffix, gifti.write),
    "tsv": Format("a text matrix", lambda scan: ".tsv", matrix.write_text),
    "npy": Format("a .npy matrix", lambda scan: ".npy", matrix.write_npy),
}
KNOWN_ENDINGS = ".h5, .dtseries.nii and other CIFTI, .nii(.gz), .gii, .npy, .tsv, .csv or .1D"


def format_by_name(name: str) -> str | None:
    name = name.lower()
    if name.endswith(cifti.SUFFIXES):
        return "cifti"
    if name.removesuffix(".gz").endswith((*matrix.TEXT_SUFFIXES, ".xlsx")):
        return "tsv"
    endings = {".nii": "nifti", ".nii.gz": "nifti", ".gii": "gifti", ".npy": "npy"}
    return next((format for ending, format in endings.items() if name.endswith(ending)), None)


def read_scan(path: Path, mask: Grayordinates | None, needs_mask: bool = True) -> Scan:
    """A file's scan. Its subject and run are empty unless the file's own metadata give them."""
    format = format_by_name(path.name)
    if path.name.lower().endswith(tuple(f"{suffix}.gz" for suffix in cifti.SUFFIXES)):
        raise HatoolsError(f"{path}: CIFTI cannot be read gzipped. Run gunzip on it.")
    if format is None:
        raise HatoolsError(f"{path}: has an unknown ending; expected {KNOWN_ENDINGS}.")
    expected = FORMATS[format].description
    with reading(path, expected):
        is_cifti = path.suffix.lower() == ".nii" and cifti.is_cifti(path)
        scan = cifti.read(path) if is_cifti else _read_with_sidecar(path, format, mask, needs_mask)

    def load() -> np.ndarray:
        with reading(path, expected):
            return scan.load()

    return replace(scan, load=load, sources=(str(path),))


def _read_with_sidecar(
    path: Path, format: str, mask: Grayordinates | None, needs_mask: bool
) -> Scan:
    header, space, step = sidecar.read(path)
    brain = space if isinstance(space, Grayordinates) else None
    if format == "nifti":
        scan = nifti.read(path, mask or brain or (None if needs_mask else nifti.whole_volume(path)))
    elif format == "gifti":
        scan = gifti.read(path, brain)
    else:
        has_header = None if space is None else bool(column_names(space))
        scan = matrix.read_npy(path) if format == "npy" else matrix.read_text(path, has_header)
        if space is not None and space.size != scan.space.size:
            raise HatoolsError(
                f"{path}: has {scan.space}, and its JSON sidecar describes {space}. "
                "Delete the sidecar if it is out of date."
            )
        scan = replace(scan, space=space or scan.space)
    if header is not None:
        return with_header(scan, header)
    return replace(scan, step=float(step)) if step else scan


def require_suffix(scan: Scan, format: str) -> str:
    suffix = FORMATS[format].suffix(scan)
    if suffix is None:
        raise HatoolsError(
            f"{scan}: {FORMATS[format].description} cannot hold this {scan.kind} of {scan.space}. "
            "Write .h5, .tsv or .npy."
        )
    return suffix


def write_scan(scan: Scan, format: str, name: str, staging: Staging) -> None:
    values = scan.load()  # Before the header, whose mark is made as the data go by.
    scan = replace(scan, load=lambda: values)
    if format != "cifti":
        sidecar.write(scan, name, staging)
    FORMATS[format].write(scan, staging.path(name))
