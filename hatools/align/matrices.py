"""The table that says what the columns of a subject's matrix are."""

import numpy as np

from hatools.core.traits import Row
from hatools.core.transform import SubjectTransform, Transforms
from hatools.space.layout import Grayordinates, column_names


def column_rows(fitted: Transforms, own: SubjectTransform) -> list[Row]:
    """What each of the subject's columns is, in the matrix's order. Vertices and voxels count from 0."""
    space = own.space or fitted.space
    rows: list[Row] = [{"column": number} for number in range(space.size)]
    for row, name in zip(rows, column_names(space), strict=False):
        row["name"] = name
    for structure, part in space if isinstance(space, Grayordinates) else ():
        for row, index in zip(rows[part], structure.indices.tolist(), strict=True):
            place = (index, None, None, None) if structure.on_surface else (None, *index)
            row.update(zip(("structure", "vertex", *"ijk"), (structure.name, *place), strict=True))
    if fitted.settings.select_features and not fitted.components:
        for row, kept in zip(rows, np.isin(np.arange(space.size), fitted.columns), strict=True):
            row["selected"] = int(kept)
    return rows
