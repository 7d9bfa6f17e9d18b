"""NIfTI volumes, and others that nibabel opens alike. A mask says which voxels are the columns."""

import gzip
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from html import unescape
from math import inf, isfinite, prod
from pathlib import Path
from typing import Any

import numpy as np

from hatools.core.scan import Frames, Scan
from hatools.errors import HatoolsError, option
from hatools.io.disk.files import require_bytes, require_no_more
from hatools.io.formats.base import Format, Hints
from hatools.io.formats.cifti import is_cifti
from hatools.io.formats.kinds import LABELS, STATISTICS, as_maps_if, is_called_series
from hatools.io.formats.label_tables import volume_extension
from hatools.io.formats.unsupported import is_gzipped_cifti, refuse_kind
from hatools.runtime.resources import require_memory
from hatools.space.layout import VOLUME, Grayordinates, Grid, Structure
from hatools.space.matching import matching, regrid
from hatools.space.templates import volume_template
from hatools.space.volume import grid_of, voxels_of

_AFNI, _BRICK_LABELS = 4, re.compile(rb'atr_name="BRICK_LABS"[^>]*>([^<]*)')
# The header's codes for units: seconds, milliseconds and microseconds.
_TIME_BITS, _MILLISECONDS = 0o70, 16
_SECONDS = {8: 1, _MILLISECONDS: 1e-3, 24: 1e-6}
_PAIR = re.compile(r"\.(hdr|img)(\.gz)?$", re.IGNORECASE)
_MOST_GZIP_RATIO = 1032
"""Deflate cannot shrink anything further."""


@contextmanager
def nibabel_errors() -> Iterator[None]:
    """nibabel's own exceptions, as the `ValueError` that `reading` reports."""
    from nibabel.filebasedimages import ImageFileError
    from nibabel.freesurfer.mghformat import MGHError
    from nibabel.spatialimages import HeaderDataError

    try:
        yield
    except (ImageFileError, HeaderDataError, MGHError) as error:
        raise ValueError(error) from error


def is_volume(path: Path) -> bool:
    """By its name, whether a file can be a mask or an atlas of voxels."""
    named = path.name.lower().removesuffix(".gz").endswith((".nii", ".hdr", ".img", ".mgh", ".mgz"))
    return named and not is_gzipped_cifti(path)


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".mgz")


def open_volumes(path: Path) -> tuple[Any, Grid]:
    """The nibabel image of a file that is whole, and its grid."""
    import nibabel

    with nibabel_errors():
        image: Any = nibabel.load(path)
    shape, dtype = tuple(map(int, image.shape)), image.get_data_dtype()
    _require_volumes(image, path)
    data = Path(image.file_map["image"].filename)
    claimed, size = image.dataobj.offset + dtype.itemsize * prod(shape), data.stat().st_size
    if not _is_gzipped(data) or claimed > size * _MOST_GZIP_RATIO:
        require_bytes(data, claimed, size)
    if data.suffix.lower() == ".nii":
        require_no_more(data, claimed)
    return image, grid_of(image)


def _require_volumes(image: Any, path: Path) -> None:
    shape, dtype = tuple(map(int, image.shape)), image.get_data_dtype()
    if len(shape) < 3 or sum(length > 1 for length in shape[3:]) > 1:
        raise HatoolsError(
            f"{path}: has shape {shape}, which is not supported; expected a volume or one series of "
            "volumes. Save each echo or component as a file of its own."
        )
    if dtype.kind not in "fiu":
        raise HatoolsError(f"{path}: holds complex or colour values. Save their magnitudes.")


def volumes_of(image: Any) -> Iterator[np.ndarray]:
    """Each volume in turn, flat, with its first axis changing fastest."""
    from nibabel.volumeutils import apply_read_scaling

    stored, data = image.dataobj, Path(image.file_map["image"].filename)
    size = prod(map(int, image.shape[:3])) * stored.dtype.itemsize
    with gzip.open(data) if _is_gzipped(data) else data.open("rb") as file:
        file.seek(stored.offset)
        for _ in range(prod(image.shape[3:])):
            if len(volume := file.read(size)) < size:
                raise EOFError("it ends before its last volume")
            yield apply_read_scaling(
                np.frombuffer(volume, stored.dtype), stored.slope, stored.inter
            )
        # gzip checks its CRC only on reaching the end, which nibabel stops short of.
        file.seek(0, os.SEEK_END)


def read_volume(path: Path, is_atlas: bool = False) -> tuple[Grayordinates, np.ndarray]:
    """The non-zero voxels of a mask or atlas, and their values, which are whole numbers."""
    role, expected = f"as {option('mask')}", "a volume: .nii(.gz), .mgz or .hdr"
    if not is_volume(path):
        refuse_kind(path, role, expected)
    if is_cifti(path):
        raise HatoolsError(f"{path}: is CIFTI, which is not supported {role}; expected {expected}.")
    image, grid = open_volumes(path)
    if (count := prod(image.shape[3:])) != 1:
        raise HatoolsError(f"{path}: has {count} volumes; a mask or atlas has one.")
    (flat,) = volumes_of(image)
    grid = replace(grid, template=volume_template(path.name) if is_atlas else "")
    return voxels_of(flat.reshape(grid.shape, order="F"), grid, path, is_atlas)


def read(path: Path, hints: Hints) -> Scan:
    if is_gzipped_cifti(path):
        refuse_kind(path, "as data", "a volume")
    return read_opened(open_volumes(path)[0], path, hints)


def read_opened(image: Any, path: Path, hints: Hints) -> Scan:
    """The voxels of the user's mask, or else of the one that a sidecar records."""
    grid, mask, name = grid_of(image), hints.mask, "the mask"
    if not mask and hints.sidecar and isinstance(hints.sidecar.space, Grayordinates):
        mask, name = hints.sidecar.space, "the mask in its JSON sidecar"
    elif not mask and not hints.needs_mask:
        mask = Grayordinates((Structure(VOLUME, np.argwhere(np.ones(grid.shape, bool))),), grid)
    scan = scan_of(image, lambda: volumes_of(image), path, mask, name, hints.rows)
    return as_maps_if(scan, path, hints.rows, image.header.get("intent_code") in STATISTICS)


def scan_of(
    image: Any,
    volumes: Callable[[], Iterable[np.ndarray]],
    path: Path,
    mask: Grayordinates | None,
    mask_name: str = "the mask",
    rows: str | None = None,
) -> Scan:
    """The scan of a nibabel image, whose `volumes` are flat, with the first axis fastest."""
    _require_volumes(image, path)
    grid = grid_of(image)
    if mask is None or mask.grid is None:
        raise HatoolsError(f"{path}: is a volume. Say which voxels to use with {option('mask')}.")
    with matching(path, mask_name):
        structures = [
            Structure(s.name, regrid(s.indices, mask.grid, grid)) for s in mask.structures
        ]
    voxels = np.concatenate([structure.indices for structure in structures])
    if ((voxels < 0) | (voxels >= grid.shape)).any():
        raise HatoolsError(
            f"{path}: its grid is {grid}, and {mask_name}, {mask.grid}, reaches outside."
        )
    frames = int(prod(image.shape[3:]))

    def load() -> np.ndarray:
        places = np.ravel_multi_index(voxels.T, grid.shape, order="F")
        return gathered(volumes(), frames, places, path)

    grid = replace(grid, template=volume_template(path.name) or mask.grid.template)
    if grid.shape == mask.grid.shape and np.array_equal(grid.affine, mask.grid.affine):
        space = _with_codes(mask, grid.codes, grid.template)
    else:
        space = Grayordinates(tuple(structures), grid)
    scan = Scan("", "", space, Frames.whole(frames), load, format="nifti")
    # The fourth axis is time, and the fifth holds such things as AFNI's statistics.
    if frames == 1 or (image.shape[3] == 1 and not is_called_series(path, rows)):
        return replace(scan, kind="maps", map_names=_afni_labels(image.header, frames))
    step, onset = timing_of(image.header)
    return replace(scan, step=step, onset=onset)


def gathered(
    volumes: Iterable[np.ndarray], frames: int, places: np.ndarray, path: Path
) -> np.ndarray:
    """Frames x places, from flat volumes."""
    require_memory(8 * frames * len(places), f"{path}: reading it", "Use a smaller mask.")
    data = np.empty((frames, len(places)), np.float32)
    for row, volume in zip(data, volumes, strict=True):
        row[:] = volume[places]
    return np.asfortranarray(data)


def _afni_labels(header: Any, count: int) -> tuple[str, ...]:
    """The sub-bricks' names, which AFNI keeps as XML in an extension, in quoted pieces."""
    for extension in getattr(header, "extensions", ()):
        if extension.get_code() == _AFNI and (found := _BRICK_LABELS.search(extension.content)):
            text = "".join(re.findall(r'"([^"]*)"', found[1].decode(errors="replace")))
            if len(names := unescape(text).rstrip("~").split("~")) == count:
                return tuple(names)
    return ()


@lru_cache(maxsize=4)
def _with_codes(mask: Grayordinates, codes: tuple[int, ...], template: str) -> Grayordinates:
    """The data's codes, not the mask's. Cached, so that a cohort shares one space in memory."""
    assert mask.grid
    return replace(mask, grid=replace(mask.grid, codes=codes, template=template))


def timing_of(header: Any) -> tuple[float | None, float]:
    """The step and the first frame's time, in seconds."""
    if "tr" in list(header):  # FreeSurfer's has milliseconds.
        unit, times = _MILLISECONDS, (header["tr"], 0)
    else:  # Analyze's has neither unit nor onset.
        unit = int(header.get("xyzt_units", 0)) & _TIME_BITS
        times = header["pixdim"][4], header.get("toffset", 0)
    # Through text, so that float32's 0.72 stays 0.72.
    step, onset = (float(f"{float(value) * _SECONDS.get(unit, 1):.7g}") for value in times)
    # A step of 1 with no unit is what a new header has. The other units are those of spectra.
    stated = 0 < step < inf and (unit in _SECONDS or (not unit and step != 1))
    return step if stated else None, onset if isfinite(onset) else 0.0


def ending_for(scan: Scan) -> str | None:
    volume = isinstance(scan.space, Grayordinates) and not scan.space.on_surface.any()
    return ".nii.gz" if volume and scan.kind != "connectome" else None


def write(scan: Scan, path: Path) -> None:
    import nibabel
    from nibabel.openers import ImageOpener

    assert isinstance(scan.space, Grayordinates) and scan.space.grid
    grid, frames = scan.space.grid, len(scan.frames)
    shape = grid.shape if frames == 1 else (*grid.shape, frames)
    dtype = np.int32 if scan.label_tables else np.float32
    header = nibabel.Nifti1Image(np.broadcast_to(dtype(0), shape), grid.affine).header
    if scan.label_tables:
        header.set_intent(LABELS)
        header.extensions.append(volume_extension(scan))
    if grid.codes:
        header["qform_code"], header["sform_code"] = grid.codes
    header.set_xyzt_units("mm", "sec" if scan.step and scan.unit == "SECOND" else None)
    header.set_slope_inter(1, 0)
    if scan.step is not None:
        header["pixdim"][4] = scan.step
        header["toffset"] = scan.onset + scan.step * scan.frames.start
    with ImageOpener(str(path), "wb") as file:
        header.write_to(file)
        for volume in on_whole_grid(scan):
            file.write(volume.astype(dtype, copy=False).tobytes("F"))


def on_whole_grid(scan: Scan) -> Iterator[np.ndarray]:
    """Each frame in turn in one array, since the whole box is many times the size of the data."""
    assert isinstance(scan.space, Grayordinates) and scan.space.grid
    voxels = tuple(np.concatenate([s.indices for s in scan.space.structures]).T)
    volume = np.zeros(scan.space.grid.shape, np.float32, order="F")
    for values in scan.load():
        volume[voxels] = values
        yield volume


def join_pair(first: Scan, second: Scan) -> Scan | None:
    """One scan, if a glob has caught both the .hdr and the .img of a pair."""
    one, other = (_PAIR.subn("", scan.sources[0]) for scan in (first, second))
    return first if one == other and one[1] and first.sources != second.sources else None


FORMAT = Format(
    "NIfTI",
    (".nii.gz", ".nii"),
    read,
    write,
    ending_for,
    read_only=(".hdr", ".img", ".hdr.gz", ".img.gz"),
    join=join_pair,
    states=("onset",),
)
