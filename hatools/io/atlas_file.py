"""Atlases by name or from a file: a CIFTI dlabel or a NIfTI volume of labels."""

from pathlib import Path

import numpy as np

from hatools.errors import HatoolsError, listing
from hatools.io import cifti, nifti
from hatools.io.cifti_xml import index_type, read_space
from hatools.io.files import reading
from hatools.notices import log
from hatools.space.atlas import BUILT_IN, Atlas, built_in, parcels_from_keys
from hatools.space.layout import Grayordinates, Parcels


def read_atlas(name: str | Path, cortex_only: bool = False) -> Atlas:
    if str(name).lower() in BUILT_IN:
        return built_in(str(name).lower(), cortex_only)
    path = Path(name)
    if not path.is_file():
        raise HatoolsError(f"{name}: is no file, and no built-in atlas ({listing(BUILT_IN)}).")
    with reading(path, "a .dlabel.nii or NIfTI atlas"):
        parcels = _read_dlabel(path) if cifti.is_cifti(path) else _read_volume(path)
    if cortex_only:
        parcels = parcels.subset(parcels.brain.on_surface)
    if not parcels.size:
        raise HatoolsError(f"{path}: labels nothing{' on the cortex' * cortex_only}.")
    return Atlas(str(path), lambda space: parcels)


def _read_dlabel(path: Path) -> Parcels:
    file = cifti.open_cifti(path)
    brain = read_space(file.columns)
    if index_type(file.rows) != "LABELS" or not isinstance(brain, Grayordinates):
        raise HatoolsError(f"{path}: holds no labels; expected a .dlabel.nii file.")
    if file.shape[0] > 1:
        log.info("%s has %d maps; using the first", path, file.shape[0])
    table = file.rows.findall("NamedMap")[0].iter("Label")
    names = {int(label.attrib["Key"]): (label.text or "").strip() for label in table}
    keys = file.load()[0].round().astype(int)
    if empty := sorted(set(names) - {0} - set(np.unique(keys).tolist())):
        unused = listing(f"{names[key]} (key {key})" for key in empty)
        log.warning("%s: empty parcels, which label nothing, are left out: %s", path, unused)
    return parcels_from_keys(brain, keys, names)


def _read_volume(path: Path) -> Parcels:
    brain, values = nifti.read_volume(path)
    keys = values.round().astype(int)
    if np.abs(values - keys).max() > 1e-3:
        raise HatoolsError(f"{path}: holds fractions; expected a whole number for each parcel.")
    return parcels_from_keys(brain, keys, {})
