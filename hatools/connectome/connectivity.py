"""Connectomes from time series."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from hatools.errors import HatoolsError, UsageError
from hatools.notices import tally
from hatools.resources import size_text
from hatools.scan import Scan
from hatools.standardize import centre

MOST_COLUMNS = 20_000
# Workbench's bound, which keeps the z of a perfect correlation finite.
_LARGEST_R = 0.999999


def connectomes(
    scans: Iterable[Scan], kind: str = "correlation", fisher_z: bool = False
) -> Iterator[Scan]:
    """Each scan's columns x columns matrix. A dead column's row and column are NaN."""
    if fisher_z and kind == "covariance":
        raise UsageError("--fisher-z is for correlations, not for --kind covariance.")
    for scan in scans:
        scan.require("series")
        frames, columns = scan.shape
        if columns > MOST_COLUMNS:
            raise HatoolsError(
                f"{scan}: a {columns:,} x {columns:,} connectome would take "
                f"{size_text(4 * columns**2)}; the limit is {MOST_COLUMNS:,} columns. "
                "Pipe the data through ha-parcellate first."
            )
        if frames < 2:
            raise HatoolsError(f"{scan}: has one frame, and a connectome needs two or more.")
        load = partial(_connectome, scan, kind, fisher_z)
        yield replace(scan, kind="connectome", load=load, measure=kind, fisher_z=fisher_z)


def to_fisher_z(r: np.ndarray) -> np.ndarray:
    """Fisher-transform in place."""
    np.clip(r, -_LARGEST_R, _LARGEST_R, out=r)
    # NumPy's logarithm is vectorised on more processors than its arctanh.
    np.log((1 + r) / (1 - r), out=r)
    r *= 0.5
    return r


def _connectome(scan: Scan, kind: str, fisher_z: bool) -> np.ndarray:
    series = np.array(scan.load().T, float, order="C")
    frames = series.shape[1]
    scale = centre(series)
    live = scale > 0
    if not live.any():
        raise HatoolsError(
            f"{scan}: every column is constant or has a missing value. If whole frames are "
            "missing, drop them with ha-clean --censor."
        )
    tally("constant or missing columns given NaN edges", int((~live).sum()), str(scan))
    if kind == "covariance":
        matrix = series @ series.T / (frames - 1)
    else:
        series *= scale[:, None] / np.sqrt(frames)
        matrix = series @ series.T
        if kind == "partial":
            matrix[np.ix_(live, live)] = _partial(matrix[np.ix_(live, live)], scan)
        np.fill_diagonal(np.clip(matrix, -1, 1, out=matrix), 1)
    matrix[~live], matrix[:, ~live] = np.nan, np.nan
    return (to_fisher_z(matrix) if fisher_z else matrix).astype(np.float32)


def _partial(correlation: np.ndarray, scan: Scan) -> np.ndarray:
    values, vectors = np.linalg.eigh(correlation)
    if len(values) and values[0] < 1e-12 * values[-1]:
        raise HatoolsError(
            f"{scan}: partial correlation is undefined, as its {len(values)} columns are not "
            f"independent over {len(scan.frames)} frames. Use more frames or fewer parcels."
        )
    root = vectors / np.sqrt(values)
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    return -(root @ root.T)
