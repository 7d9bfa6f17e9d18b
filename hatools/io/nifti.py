"""NIfTI volumes. A mask says which voxels are the columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from hatools.errors import HatoolsError
from hatools.io.files import require_bytes
from hatools.resources import require_memory
from hatools.scan import Frames, Scan
from hatools.space.layout import VOLUME, Grayordinates, Grid, Structure
from hatools.space.matching import matching, regrid

_SECONDS = {"msec": 1e-3, "usec": 1e-6}
_MILLIMETRES = {"meter": 1e3, "micron": 1e-3}
_MOST_GZIP_RATIO = 1032


@contextmanager
def nibabel_errors() -> Iterator[None]:
    """nibabel's own exceptions, as the `ValueError` that `reading` reports."""
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError

    try:
        yield
    except (ImageFileError, HeaderDataError) as error:
        raise ValueError(error) from error


def _open(path: Path) -> tuple[Any, Grid]:
    import nibabel

    with nibabel_errors():
        image: Any = nibabel.load(path, keep_file_open=True)
    if len(image.shape) not in (3, 4):
        raise HatoolsError(f"{path}: has shape {image.shape}; expected 3 or 4 dimensions.")
    claimed = image.dataobj.offset + image.get_data_dtype().itemsize * prod(image.shape)
    size = path.stat().st_size
    if path.suffix.lower() != ".gz" or claimed > size * _MOST_GZIP_RATIO:
        require_bytes(path, claimed, size)
    affine = image.affine.copy()
    affine[:3] *= _MILLIMETRES.get(image.header.get_xyzt_units()[0], 1)
    return image, Grid(image.shape[:3], affine)


def read_volume(path: Path) -> tuple[Grayordinates, np.ndarray]:
    """The non-zero voxels of a mask or atlas, and their values."""
    image, grid = _open(path)
    if prod(image.shape[3:]) != 1:
        raise HatoolsError(f"{path}: has {image.shape[3]} volumes; a mask or atlas has one.")
    values = np.nan_to_num(np.asarray(image.dataobj)).reshape(grid.shape)
    voxels = np.argwhere(values.T)[:, ::-1]
    if not len(voxels):
        raise HatoolsError(f"{path}: every voxel is zero.")
    return Grayordinates((Structure(VOLUME, voxels),), grid), values[tuple(voxels.T)]


def whole_volume(path: Path) -> Grayordinates:
    """Every voxel of a file's grid."""
    _, grid = _open(path)
    return Grayordinates((Structure(VOLUME, np.argwhere(np.ones(grid.shape, bool))),), grid)


def read(path: Path, mask: Grayordinates | None) -> Scan:
    image, grid = _open(path)
    if mask is None or mask.grid is None:
        raise HatoolsError(f"{path}: is a NIfTI volume. Say which voxels to use with --mask.")
    with matching(path, "the mask"):
        structures = [
            Structure(s.name, regrid(s.indices, mask.grid, grid)) for s in mask.structures
        ]
    voxels = np.concatenate([structure.indices for structure in structures])
    if ((voxels < 0) | (voxels >= grid.shape)).any():
        raise HatoolsError(
            f"{path}: its grid is {grid}, and the mask, {mask.grid}, reaches outside."
        )
    frames = prod(image.shape[3:])

    def load() -> np.ndarray:
        require_memory(8 * frames * len(voxels), f"{path}: reading it", "Use a smaller mask.")
        volumes = _open(path)[0].dataobj
        places = np.ravel_multi_index(voxels.T, grid.shape, order="F")
        data = np.empty((frames, len(voxels)), np.float32)
        for frame in range(frames):
            volume = volumes[..., frame] if frames > 1 else volumes[...]
            data[frame] = volume.ravel("F")[places]
        return np.asfortranarray(data)

    space = mask if np.array_equal(grid.affine, mask.grid.affine) else None
    if space is None or grid.shape != mask.grid.shape:
        space = Grayordinates(tuple(structures), grid)
    if frames == 1:
        return Scan("", "", space, Frames.whole(1), load, "maps", format="nifti")
    seconds = _SECONDS.get(image.header.get_xyzt_units()[1], 1)
    # Through text, so that float32's 0.72 stays 0.72.
    step, onset = (
        float(f"{float(value) * seconds:.7g}")
        for value in (image.header["pixdim"][4], image.header["toffset"])
    )
    return Scan(
        "", "", space, Frames.whole(frames), load, step=step or None, onset=onset, format="nifti"
    )


def suffix(scan: Scan) -> str | None:
    volume = isinstance(scan.space, Grayordinates) and not scan.space.on_surface.any()
    return ".nii.gz" if volume and scan.kind != "connectome" else None


def write(scan: Scan, path: Path) -> None:
    import nibabel
    from nibabel.openers import ImageOpener

    assert isinstance(scan.space, Grayordinates) and scan.space.grid
    grid, frames = scan.space.grid, len(scan.frames)
    shape = grid.shape if frames == 1 else (*grid.shape, frames)
    header = nibabel.Nifti1Image(np.broadcast_to(np.float32(0), shape), grid.affine).header
    header.set_xyzt_units("mm", "sec")
    header.set_slope_inter(1, 0)
    if scan.step is not None:
        header["pixdim"][4] = scan.step
        header["toffset"] = scan.onset + scan.step * scan.frames.start
    voxels = tuple(np.concatenate([s.indices for s in scan.space.structures]).T)
    volume = np.zeros(grid.shape, np.float32, order="F")
    # A volume at a time, since the whole box is many times the size of the masked data.
    with ImageOpener(str(path), "wb") as file:
        header.write_to(file)
        for values in scan.load():
            volume[voxels] = values
            file.write(volume.tobytes("F"))
