"""Ridge regression in the tangent space of the connectomes, after Dadi et al. (2019).

Each matrix is shrunk by the OAS formula, which needs only it and its number of frames. The point
of tangency is the training subjects' log-Euclidean mean.

The logarithm is not linear, so no value could fill a gap unseen. A subject who lacks a region is
projected without it, and the amount of data that each has is held constant.
"""

from collections.abc import Callable

import numpy as np

from hatools.core.transform import Arrays
from hatools.errors import HatoolsError, option
from hatools.evaluate.edges import square
from hatools.notices import log
from hatools.predict import gaps
from hatools.predict.model import Model, Output, ParcelConnectomes, Split, Training
from hatools.predict.ridge import dual_weights, predict_by_kernel
from hatools.runtime.parallel import for_each, in_order


class Tangent(Model):
    """Kernel ridge on matrix logarithms, about a reference that each training fold estimates."""

    # It must see which runs lack a region.
    averages_runs = False
    permutes_quickly = True

    def __init__(
        self, connectomes: ParcelConnectomes, training: Training, seed: int, fits: int
    ) -> None:
        self.matrices = matrices = _Matrices(connectomes)
        lacking = (~matrices.present).mean(axis=0)
        self.regions = np.flatnonzero(lacking <= gaps.RARE)
        if len(self.regions) < 2:
            model = option("model", "tangent")
            raise HatoolsError(f"too few regions are present in most subjects for {model}.")
        if left_out := len(lacking) - len(self.regions):
            log.warning("tangent: %d regions that many subjects lack are left out", left_out)
        self.logs = np.zeros((len(matrices.r), *(len(self.regions),) * 2), np.float32)

        def take_log(subject: int) -> None:
            own, matrix = matrices.shrunk(subject, self.regions)
            self.logs[subject][np.ix_(own, own)] = _log(matrix)

        for_each(take_log, range(len(self.logs)))

    def _fit(self, split: Split) -> tuple[np.ndarray, np.ndarray]:
        """The inverse root of the training subjects' reference, and everyone's tangent vectors."""
        present = self.matrices.present[np.ix_(split.train, self.regions)].astype(float)
        total = sum(self.logs[subject].astype(float) for subject in split.train)
        mean_log = total / np.maximum(present.T @ present, 1)
        whitening = _spectral(mean_log, lambda v: np.exp(-v / 2))
        return whitening, self.matrices.tangents(self.regions, whitening)

    def predict_columns(self, split: Split, residuals: np.ndarray) -> Output:
        _, vectors = self._fit(split)
        held = gaps.with_amounts(split, self.matrices.amounts)
        kernel = (vectors @ vectors.T)[:, split.train].astype(float)
        return predict_by_kernel(kernel, held, held.residuals(residuals))

    def train_columns(self, split: Split, residuals: np.ndarray) -> Arrays:
        whitening, vectors = self._fit(split)
        training, held = vectors[split.train], gaps.with_amounts(split, self.matrices.amounts)
        kernel = (training @ training.T).astype(float)
        dual, _ = dual_weights(kernel, held, held.residuals(residuals))
        weights = training.T @ dual.astype(np.float32)
        part = {"regions": self.regions, "whitening": whitening, "weights": weights}
        return part | gaps.trend(split, self.matrices.amounts, training @ weights)

    @staticmethod
    def apply(
        part: Arrays, connectomes: ParcelConnectomes, design: np.ndarray, device: str
    ) -> np.ndarray:
        matrices, whitening = _Matrices(connectomes), part["whitening"]
        vectors = matrices.tangents(part.get("regions", np.arange(len(whitening))), whitening)
        return gaps.detrended(vectors @ part["weights"], matrices.amounts, part)


class _Matrices:
    """Each subject's mean correlations, the regions that they have, and the frames behind them."""

    def __init__(self, connectomes: ParcelConnectomes) -> None:
        scans = connectomes.edges.scans
        if scans[0].measure not in ("correlation", None):
            model = option("model", "tangent")
            raise HatoolsError(f"{scans[0]}: holds {scans[0].measure}; {model} needs correlations.")
        self.r = (
            np.tanh(connectomes.averaged())
            if connectomes.edges.fisher_z
            else connectomes.averaged()
        )
        # Another tool's connectome does not say its frames, and counts as having one a parcel.
        self.frames = [sum(len(scans[row].frames) for row in rows) for rows in connectomes.rows]
        self.present = np.array(
            [_whole_regions(connectomes.edges.values[rows]) for rows in connectomes.rows]
        )
        self.amounts = gaps.amounts(connectomes)

    def shrunk(self, subject: int, regions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of the regions the subject has, and the matrix of those."""
        own = np.flatnonzero(self.present[subject, regions])
        matrix = square(self.r[subject].astype(float), 1)
        if len(own) < len(matrix):
            matrix = matrix[np.ix_(regions[own], regions[own])]
        size = max(len(own), 1)
        power = (matrix**2).sum() / size**2
        share = min((power + 1) / max((self.frames[subject] + 1) * (power - 1 / size), 1e-12), 1)
        return own, (1 - share) * matrix + share * np.eye(len(own))

    def tangents(self, regions: np.ndarray, whitening: np.ndarray) -> np.ndarray:
        """Subjects x entries, scaled so that lengths are the matrices' Frobenius norms."""
        upper, reference = np.triu_indices(len(regions)), _spectral(whitening, lambda v: v**-2)
        scale = np.where(upper[0] == upper[1], 1, np.sqrt(2))
        single = whitening.astype(np.float32)

        def project(subject: int) -> np.ndarray:
            own, matrix = self.shrunk(subject, regions)
            if len(own) == len(regions):
                tangent = _log(single @ matrix.astype(np.float32) @ single)
            else:
                block, tangent = np.ix_(own, own), np.zeros_like(whitening)
                root = _spectral(reference[block], lambda v: v**-0.5)
                tangent[block] = _log(root @ matrix @ root)
            return (tangent[upper] * scale).astype(np.float32)

        vectors = np.empty((len(self.r), len(scale)), np.float32)
        for subject, vector in enumerate(in_order(project, range(len(self.r)))):
            vectors[subject] = vector
        return vectors


def _whole_regions(runs: np.ndarray) -> np.ndarray:
    """Which regions remain when the worst are dropped, until no run lacks an edge among them."""
    missing = square(~np.isfinite(runs).all(axis=0))
    counts, present = missing.sum(axis=0), np.ones(len(missing), bool)
    while counts.max() > 0:
        worst = counts.argmax()
        counts -= missing[worst]
        present[worst], counts[worst] = False, 0
    return present


def _log(matrix: np.ndarray) -> np.ndarray:
    # Averaging runs on the z scale can leave a matrix just short of positive definite.
    return _spectral(matrix, lambda values: np.log(np.maximum(values, 1e-4)))


def _spectral(matrix: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A function of a symmetric matrix, through its eigenvalues."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * function(values)) @ vectors.T
