"""Kernel ridge regression on the edges, with the penalty chosen inside the training fold."""

import numpy as np

from hatools.core.transform import Arrays
from hatools.numerics.folds import groups_by_size
from hatools.predict.gaps import filled
from hatools.predict.model import Model, Output, ParcelConnectomes, Split, Training
from hatools.runtime.parallel import chunks

PENALTIES = 10.0 ** np.arange(-3, 3.1, 0.5)
"""The candidates, as multiples of the kernel's mean eigenvalue: from almost none to almost total."""

# Beyond this, float32 halves the time and memory. Its error is far below the least penalty.
_LARGE_COHORT = 2000
# Edges are centred 240 MB at a time, since there may be no room for a second table.
_BLOCK_VALUES = 60_000_000


class KernelRidge(Model):
    """Ridge regression through one Gram matrix of the subjects, which serves every fold.

    Each fold centres the `gram` on its own subjects, which exactly undoes any earlier centring.
    `gappy` is subjects x the values that some lack, and that the `gram` leaves out.
    """

    permutes_quickly = True

    def __init__(self, gram: np.ndarray, gappy: np.ndarray | None = None) -> None:
        self.gram, self.gappy = gram, gappy
        # A small decomposition gains little from a second thread, and copies of it take no room.
        self.folds_side_by_side = len(gram) <= _LARGE_COHORT and not (
            gappy is not None and gappy.size
        )

    def _kernel(self, split: Split) -> np.ndarray:
        """All subjects x training subjects. Edges with gaps are filled from the training fold."""
        kernel = self.gram.take(split.train, axis=1)
        if self.gappy is not None and self.gappy.size:
            _, centred = filled(self.gappy, split)
            kernel += centred @ centred[split.train].T
        return kernel

    def predict_columns(self, split: Split, residuals: np.ndarray) -> Output:
        return predict_by_kernel(self._kernel(split), split, residuals)


class Ridge(KernelRidge):
    """Ridge on the edges of parcel connectomes, which are in memory."""

    def __init__(
        self, connectomes: ParcelConnectomes, training: Training, seed: int, fits: int
    ) -> None:
        self.connectomes = connectomes
        super().__init__(*gram_and_gaps(connectomes.averaged()))

    def train_columns(self, split: Split, residuals: np.ndarray) -> Arrays:
        means, centred = filled(self.connectomes.averaged(), split)
        training = centred[split.train]
        dual, _ = dual_weights(self._kernel(split)[split.train], split, residuals)
        return {
            "means": means,
            "fills": split.to_coefficients.astype(training.dtype) @ training,
            "weights": training.T @ dual.astype(training.dtype),
        }


def gram_and_gaps(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Gram matrix of the centred columns that every subject has, and the other columns."""
    means = np.ones(len(values), values.dtype) @ values / len(values)
    complete = np.isfinite(means)
    gram = np.zeros((len(values),) * 2, float if len(values) <= _LARGE_COHORT else np.float32)
    for part in chunks(len(means), _BLOCK_VALUES // len(values)):
        block = values[:, part] - means[part]
        block[:, ~complete[part]] = 0
        gram += block @ block.T
    return gram, values[:, ~complete]


def predict_by_kernel(kernel: np.ndarray, split: Split, residuals: np.ndarray) -> Output:
    """Kernel ridge predictions, with the design regressed out of the features.

    `kernel` is all subjects x training subjects.
    """
    dual, covariance = dual_weights(kernel[split.train], split, residuals)
    outputs = kernel @ dual
    return Output(outputs - split.explained(outputs[split.train]), covariance)


def dual_weights(
    kernel: np.ndarray, split: Split, residuals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the weights under the penalty with the least leave-one-group-out error.

    Also the covariance of the residuals with those held-out predictions of them.
    """
    design = split.design[split.train].astype(kernel.dtype)
    coefficients = split.to_coefficients.astype(kernel.dtype)
    kernel = kernel - design @ (coefficients @ kernel)
    kernel -= kernel @ coefficients.T @ design.T
    # Pushing the design's directions below zero sorts them first, to be dropped.
    kernel -= design @ ((np.trace(kernel) / len(kernel) + 1) * coefficients)
    values, vectors = _eigh(kernel)
    free = slice(split.rank, None)
    values, vectors = np.maximum(values[free], 0), np.ascontiguousarray(vectors[:, free])
    penalties = PENALTIES * (values.mean() if values.any() else 1)
    projected = vectors.T @ residuals.astype(vectors.dtype)

    groups = split.groups[split.train]
    groups = groups if len(np.unique(groups)) > 2 else np.arange(len(groups))
    shares = (penalties[:, None] / (values + penalties[:, None])).astype(vectors.dtype)
    best, covariance = _search(vectors, shares, groups, residuals, projected)
    scaled = projected / (values[:, None] + penalties[best])
    return vectors @ scaled.astype(vectors.dtype), covariance


def _search(
    vectors: np.ndarray,
    shares: np.ndarray,
    groups: np.ndarray,
    residuals: np.ndarray,
    projected: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's best penalty, and its covariance with its held-out predictions there.

    `shares` is penalties x eigenvectors: how much of each a fit leaves. `projected` holds the
    residuals in the basis of the `vectors`.
    """
    errors, missed = np.zeros((2, len(shares), residuals.shape[1]))
    # A subject who is alone in a class of the design has a block of zero, but for rounding.
    floor = 1e-12 if vectors.dtype == float else 1e-6
    # This takes most of the permutations' time, and float32 is enough to rank penalties.
    power = np.einsum("sc,sc->c", residuals, residuals)
    lengths = np.sqrt(np.where(power > 0, power, 1))
    rough, unit = ((x / lengths).astype(np.float32) for x in (projected, residuals))
    for members in groups_by_size(groups):
        rows, wanted, size = vectors[members], unit[members.ravel()], members.shape[1]
        for number, share in enumerate(shares):
            # Rows of (identity - the smoother); its diagonal blocks turn residuals into
            # the errors of a fit without that group.
            leftover = rows * share
            blocks = leftover @ rows.mT + floor * np.eye(size)
            to_errors = leftover / blocks if size == 1 else np.linalg.inv(blocks) @ leftover
            held_out = to_errors.reshape(members.size, -1).astype(np.float32) @ rough
            errors[number] += np.einsum("sc,sc->c", held_out, held_out)
            missed[number] += np.einsum("sc,sc->c", held_out, wanted)
    best = errors.argmin(axis=0)
    return best, power * (1 - missed[best, np.arange(len(best))]) / len(residuals)


def _eigh(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and vectors in the kernel's own precision. NumPy's always works in float64."""
    if kernel.dtype == float:
        return np.linalg.eigh(kernel)
    from scipy.linalg import eigh

    return eigh(kernel.T, overwrite_a=True, check_finite=False, driver="evd")
