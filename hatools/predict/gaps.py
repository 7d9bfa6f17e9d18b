"""Missing data, handled so that no model can predict from what is missing."""

from dataclasses import replace

import numpy as np

from hatools.core.transform import Arrays
from hatools.numerics.standardize import mean_of_present
from hatools.predict.model import ParcelConnectomes, Split, centred_on

RARE = 0.05
"""Nonlinear models leave out what more than this share of subjects lack: they see a filled gap."""
_ROUNDS = 20
"""Rounds of filling gaps. Each multiplies their error by about the share that is missing."""


def filled(values: np.ndarray, split: Split) -> tuple[np.ndarray, np.ndarray]:
    """The training means, and the values less those, with each gap on the covariates' fit.

    The plain mean would set a subject with a gap apart from the others of their site or age.
    """
    weights = np.ones((2, len(values)), values.dtype)
    weights[0] = split.padded(1 / len(split.train))
    with np.errstate(invalid="ignore"):
        means, totals = weights @ values
    if np.isfinite(totals).all():
        return means, values - means
    means = mean_of_present(values[split.train])
    centred = centred_on(values, means)
    if split.design.shape[1] > 1:
        gappy = np.flatnonzero(~np.isfinite(totals))
        block, gaps = centred[:, gappy], ~np.isfinite(values[:, gappy])
        for _ in range(_ROUNDS if len(gappy) else 0):
            np.copyto(block, split.explained(block[split.train]), where=gaps)
        centred[:, gappy] = block
    return means, centred


def amounts(connectomes: ParcelConnectomes) -> np.ndarray:
    """Subjects x measures of how much data each has: frames, which set the noise, and edges."""
    scans, values = connectomes.edges.scans, connectomes.edges.values
    frames = np.array([sum(len(scans[row].frames) for row in rows) for rows in connectomes.rows])
    gaps = [np.mean(~np.isfinite(values[rows])) for rows in connectomes.rows]
    return np.column_stack([1 / frames, frames**-0.5, gaps])


def with_amounts(split: Split, amounts: np.ndarray) -> Split:
    """The split with the `amounts` in its design, so that they are held constant too."""
    scaled = _scaled(amounts, _limits(amounts, split))
    return replace(split, design=np.hstack([split.design, scaled]))


def trend(split: Split, amounts: np.ndarray, outputs: np.ndarray) -> Arrays:
    """How the training subjects' `outputs` depend on their amounts, beside the design."""
    slopes = with_amounts(split, amounts).to_coefficients[-amounts.shape[1] :] @ outputs
    return {"amounts": _limits(amounts, split), "slopes": slopes}


def detrended(outputs: np.ndarray, amounts: np.ndarray, part: Arrays) -> np.ndarray:
    """The outputs without the `trend` that `part` holds, if it has one."""
    if "slopes" not in part:
        return outputs
    return outputs - _scaled(amounts, part["amounts"]) @ part["slopes"]


def _limits(amounts: np.ndarray, split: Split) -> np.ndarray:
    """The least, mean and greatest of each amount among the training subjects.

    An amount in which few subjects differ is made constant, as its slope would be noise.
    """
    seen = amounts[split.train]
    usual = np.median(seen, axis=0)
    seen = np.where((seen != usual).mean(axis=0) > RARE, seen, usual)
    return np.array([seen.min(axis=0), seen.mean(axis=0), seen.max(axis=0)])


def _scaled(amounts: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The amounts as centred regressors, clipped to the range that was seen in training."""
    low, mean, high = limits
    return (amounts.clip(low, high) - mean) / np.where(high > low, high - low, np.inf)
