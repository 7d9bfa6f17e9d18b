"""A subject's map as a matrix between just the columns that `apply` takes and gives, either way."""

from dataclasses import replace
from typing import Any

import numpy as np

from hatools.align.apply import matrix_of
from hatools.align.local.apply import ColumnMap
from hatools.align.methods import method_class
from hatools.align.shared.apply import ComponentMap
from hatools.align.units import COMMON, OWN
from hatools.core.traits import Row
from hatools.core.transform import SubjectTransform, Transforms, nested
from hatools.errors import HatoolsError, option
from hatools.space.layout import Grayordinates, column_names


def applied_matrix(fitted: Transforms, own: SubjectTransform, reverse: bool = False) -> Any:
    """A SciPy sparse `W`, such that `data @ W.T` is what `apply` gives without z-scoring."""
    settings = fitted.settings
    if not method_class(settings.method).is_linear(settings):
        raise HatoolsError(
            f"{fitted.source}: the maps of {option('method', settings.method)} are not linear, so "
            "no matrix gives them. Use ha-apply, or fit by a linear method such as srm or gcca."
        )
    if reverse and fitted.components:
        return _from_components(ComponentMap(fitted, own, True))
    one_way = _turned_round(ColumnMap(fitted, own, True)) if reverse else own
    matrix = matrix_of(replace(fitted, subjects=(one_way,)), own.subject)
    if settings.select_features and not fitted.components:
        selected = np.sort(fitted.columns)
        matrix = matrix[selected][:, selected] if reverse else matrix[selected]
    return matrix


def _turned_round(back: ColumnMap) -> SubjectTransform:
    """The transform whose way forward is this way back."""
    first, *later = (stage.arrays() for stage in back.parts)
    arrays = first | (nested("then", later[0]) if later else {})
    if back.units:
        arrays |= {OWN: back.units[COMMON], COMMON: back.units[OWN]}
    return replace(back.transform, load=arrays.copy)


def _from_components(back: ComponentMap) -> Any:
    from scipy import sparse

    method, (columns, regions) = method_class(back.file.settings.method), back.parts
    blocks = (
        method.invert(arrays, np.eye(part.stop - part.start, dtype=np.float32)).T
        for arrays, _, part in regions
    )
    inner = sparse.block_diag(list(map(sparse.coo_array, blocks)))
    rows = columns[inner.row]
    values = inner.data * (back.units[OWN][rows] if back.units else 1)
    return sparse.csr_array((values, (rows, inner.col)), (back.spaces[1].size, inner.shape[1]))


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
