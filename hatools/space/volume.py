"""The grid of a nibabel volume, and the voxels that a mask or an atlas picks out of it."""

from typing import Any, NoReturn

import numpy as np

from hatools.errors import HatoolsError, option
from hatools.space.layout import VOLUME, Grayordinates, Grid, Structure

# NIfTI's codes for metres and microns, in the low bits of `xyzt_units`.
_SPACE_BITS, _MILLIMETRES = 0o7, {1: 1e3, 3: 1e-3}
# What scaled integers or resampling leave of a whole number.
_ROUNDING = 1e-3
# A few levels are tissue classes or regions. With more, they are labels if this share of a voxel's
# neighbours has its value: a parcel of only 2 x 2 x 2 voxels has a half.
_MOST_PLAIN_LEVELS, _LEAST_ALIKE = 8, 0.25


def grid_of(image: Any) -> Grid:
    """The image's grid, in millimetres whatever its header's unit."""
    import nibabel

    shape, affine = tuple(map(int, image.shape[:3])), image.affine.copy()
    if not isinstance(image, nibabel.Nifti1Pair):
        return Grid(shape, affine)
    # Only one affine is kept, so a qform that differs from it loses its code.
    qform, code = image.header.get_qform(coded=True) if _has_qform(image) else (affine, 0)
    codes = int(code) * np.allclose(qform, affine, atol=1e-3), int(image.header["sform_code"])
    affine[:3] *= _MILLIMETRES.get(int(image.header["xyzt_units"]) & _SPACE_BITS, 1)
    return Grid(shape, affine, codes if any(codes) else ())


def _has_qform(image: Any) -> bool:
    """Some tools set the code, and leave a quaternion that is no rotation."""
    length = sum(float(image.header[f"quatern_{part}"]) ** 2 for part in "bcd")
    return bool(image.header["qform_code"]) and length < 1 + 3e-7


def voxels_of(
    volume: np.ndarray, grid: Grid, name: object, is_atlas: bool = False
) -> tuple[Grayordinates, np.ndarray]:
    """The non-zero voxels of a mask or atlas, first axis fastest, and their whole-number values."""
    values = np.nan_to_num(volume.astype(float), posinf=0, neginf=0)
    if not is_atlas and len(np.unique(values[values != 0])) == 1:
        values = np.sign(values)
    keys = values.round()
    if not are_keys(values):
        _refuse_graded(name, values, is_atlas)
    if not is_atlas and is_graded(keys):
        _refuse_graded(name, values, is_atlas)
    voxels = np.argwhere(keys.T)[:, ::-1]
    if not len(voxels):
        raise HatoolsError(f"{name}: every voxel is zero.")
    return Grayordinates((Structure(VOLUME, voxels),), grid), keys[tuple(voxels.T)].astype(int)


def are_keys(values: np.ndarray) -> bool:
    """Whether these are whole numbers, and not merely all so small that they round to zero."""
    keys = values.round()
    return bool(np.abs(values - keys).max() <= _ROUNDING and (keys.any() or not values.any()))


def is_graded(keys: np.ndarray) -> bool:
    """Whether whole numbers are percentages or intensities. Labels come in blocks, and those don't."""
    levels, places = np.unique(keys[keys != 0], return_inverse=True)
    if len(levels) <= _MOST_PLAIN_LEVELS:
        return False
    alike = sum(keys == np.roll(keys, 1, axis) for axis in range(3) if keys.shape[axis] > 1)
    share = np.bincount(places, np.asarray(alike)[keys != 0]) / np.bincount(places)
    return bool(np.median(share) < _LEAST_ALIKE * sum(length > 1 for length in keys.shape))


def _refuse_graded(name: object, values: np.ndarray, is_atlas: bool) -> NoReturn:
    if is_atlas:
        raise HatoolsError(f"{name}: holds fractions; expected a whole number for each parcel.")
    raise HatoolsError(
        f"{name}: has graded values up to {values.max():g}, as a probability map does; "
        f"{option('mask')} expects 0 and 1. Threshold it: wb_command -volume-math 'x > {values.max() / 2:g}' "
        "mask.nii.gz -var x FILE."
    )
