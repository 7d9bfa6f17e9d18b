"""Sparse matrices in the files that SciPy, MATLAB and R read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hatools.errors import HatoolsError

# MATLAB reads no larger variable from a file of this version.
_MOST_MATLAB_BYTES = 2**31


def write(matrix: Any, path: Path, format: str, about: Mapping[str, str]) -> None:
    """`about` becomes MATLAB's other variables, or Matrix Market's comments."""
    from scipy import io, sparse

    matrix = sparse.csr_array(matrix, dtype=np.float32)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    if format == "mat" and 12 * matrix.nnz + 4 * matrix.shape[1] >= _MOST_MATLAB_BYTES:
        raise HatoolsError(
            f"{path.name}: {matrix.nnz:,} values are too many for a .mat file. Write .mtx or .npz."
        )
    with path.open("wb") as file:
        if format == "npz":
            # Deflating takes many times as long, and fitted values hardly shrink.
            sparse.save_npz(file, matrix, compressed=False)
        elif format == "mat":
            io.savemat(file, {"W": matrix.astype(float).tocsc(), **about})
        else:
            comment = "\n".join(f" {name}: {value}" for name, value in about.items())
            io.mmwrite(file, matrix, comment, field="real", symmetry="general")
