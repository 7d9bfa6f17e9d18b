"""A volume of labels as a scan to take through transforms. NIfTI seldom says that it holds labels."""

import re
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from hatools.core.scan import Frames, Scan
from hatools.errors import option
from hatools.io.disk.files import reading
from hatools.io.formats import nifti
from hatools.io.formats.atlas_file import names_beside
from hatools.io.formats.kinds import LABELS, STATISTICS, is_called_maps
from hatools.io.formats.label_tables import made_up, table_of_volume
from hatools.notices import log
from hatools.space.layout import VOLUME, Grayordinates, Parcels, Space, Structure
from hatools.space.matching import matching, regrid
from hatools.space.resampling import on_data
from hatools.space.volume import are_keys, is_graded

_OF_LABELS = re.compile(r"dseg|atlas|aparc|aseg|label|parcel", re.IGNORECASE)


def read_label_volume(path: Path, fitted: Space) -> Scan | None:
    """The volume's labels at its own labelled voxels and the fit's, or `None` if it holds values."""
    if not (isinstance(fitted, Grayordinates) and fitted.grid):
        return None
    with reading(path, "NIfTI"):
        image = nifti.open_volumes(path)[0]
        intent, table = image.header.get("intent_code"), table_of_volume(image.header)
        if not (table or intent == LABELS):
            if intent in STATISTICS or not _look_like_labels(image, path):
                return None
            remedy = option("rows", "maps")
            log.info("%s: taking its whole numbers for labels; %s says otherwise", path, remedy)
        brain, keys = nifti.read_volume(path, is_atlas=True)
    used, labels = np.unique(keys, return_inverse=True)
    with matching(path, "the transforms"):
        parcels = on_data(Parcels(tuple(map(str, used)), brain, labels), fitted, str(path))
    grid = parcels.brain.grid
    assert grid
    volume = np.zeros(grid.shape, np.float32)
    volume[tuple(parcels.brain.structures[0].indices.T)] = used[parcels.labels]
    voxels = np.concatenate([s.indices for s in fitted.structures if not s.on_surface])
    voxels, held = regrid(voxels, fitted.grid, grid), volume != 0
    held[tuple(voxels[((voxels >= 0) & (voxels < grid.shape)).all(axis=1)].T)] = True
    voxels = np.argwhere(held.T)[:, ::-1]
    return Scan(
        "",
        "",
        Grayordinates((Structure(VOLUME, voxels),), grid),
        Frames.whole(1),
        volume[tuple(voxels.T)][None].view,
        "labels",
        format="nifti",
        sources=(str(path),),
        label_tables=(table or made_up(used, names_beside(path, used.tolist())),),
    )


def _look_like_labels(image: Any, path: Path) -> bool:
    """Labels are one volume of whole numbers, which come in blocks unless the name vouches for them."""
    if prod(image.shape[3:]) > 1 or image.shape[1:3] == (1, 1):
        return False
    (flat,) = nifti.volumes_of(image)
    values = np.nan_to_num(flat, posinf=0, neginf=0).reshape(image.shape[:3], order="F")
    if not (values.any() and are_keys(values)) or is_called_maps(path):
        return False
    keys = values.round()
    is_mask = len(np.unique(keys[keys != 0])) == 1
    if _OF_LABELS.search(path.name):
        return True
    if is_mask:
        log.warning(
            "%s: taking this mask for a map, so the result is weights and no mask. To move it as a "
            "region, put 'label' in its name; %s says that it is a map.",
            path,
            option("rows", "maps"),
        )
    return not (is_mask or is_graded(keys))
