"""Ridge regression in the tangent space of the connectomes, after Dadi et al. (2019).

Each matrix is shrunk by the OAS formula, which needs only it and its number of frames. The point
of tangency is the training subjects' log-Euclidean mean.
"""

from collections.abc import Callable

import numpy as np

from hatools.errors import HatoolsError
from hatools.evaluate.edges import square
from hatools.parallel import for_each, in_order
from hatools.predict.model import Cohort, Model, Split, Training, training_means
from hatools.predict.ridge import dual_weights, predict_by_kernel
from hatools.transform import Arrays


class Tangent(Model):
    def __init__(self, cohort: Cohort, training: Training, seed: int, fits: int) -> None:
        self.matrices = _Matrices(cohort)
        # A complete matrix has the same logarithm in every fold.
        complete = np.flatnonzero(np.isfinite(self.matrices.r).all(axis=1))
        self.logs = np.empty(
            (len(self.matrices.r), self.matrices.size, self.matrices.size), np.float32
        )
        self.gappy = np.setdiff1d(np.arange(len(self.logs)), complete)
        self._take_logs(complete, np.zeros(1))

    def _take_logs(self, subjects: np.ndarray, means: np.ndarray) -> None:
        def take_log(subject: int) -> None:
            self.logs[subject] = _spectral(self.matrices.shrunk(subject, means), np.log)

        for_each(take_log, subjects.tolist())

    def _fit(self, split: Split) -> tuple[Arrays, np.ndarray]:
        """The training means and the reference's inverse root, and everyone's tangent vectors."""
        means = np.nan_to_num(training_means(self.matrices.r, split.train))
        self._take_logs(self.gappy, means)
        mean_log = sum(self.logs[subject].astype(float) for subject in split.train) / len(
            split.train
        )
        part = {
            "means": means,
            "whitening": _spectral(np.asarray(mean_log), lambda v: np.exp(-v / 2)),
        }
        return part, self.matrices.tangents(part)

    def predict_columns(self, split: Split, residuals: np.ndarray) -> np.ndarray:
        _, vectors = self._fit(split)
        return predict_by_kernel(
            (vectors @ vectors.T)[:, split.train].astype(float), split, residuals
        )

    def train_columns(self, split: Split, residuals: np.ndarray) -> Arrays:
        part, vectors = self._fit(split)
        training = vectors[split.train]
        dual = dual_weights((training @ training.T).astype(float), split, residuals)
        return part | {"weights": training.T @ dual.astype(np.float32)}

    @staticmethod
    def apply(part: Arrays, cohort: Cohort, training: Training) -> np.ndarray:
        return _Matrices(cohort).tangents(part) @ part["weights"]


class _Matrices:
    """Each subject's mean correlations, and the frames behind them."""

    def __init__(self, cohort: Cohort) -> None:
        scans = cohort.edges.scans
        if scans[0].measure not in ("correlation", None):
            raise HatoolsError(
                f"{scans[0]}: holds {scans[0].measure}; --model tangent needs correlations."
            )
        self.r = np.tanh(cohort.averaged()) if cohort.edges.fisher_z else cohort.averaged()
        self.size = scans[0].space.size
        # Another tool's connectome does not say its frames, and counts as having one a parcel.
        self.frames = [sum(len(scans[row].frames) for row in rows) for rows in cohort.rows]
        self.gaps = ~np.isfinite(self.r)

    def shrunk(self, subject: int, means: np.ndarray) -> np.ndarray:
        matrix = square(np.where(self.gaps[subject], means, self.r[subject]).astype(float), 1)
        if self.gaps[subject].any():
            matrix = _spectral(matrix, lambda values: np.maximum(values, 0))
        power = (matrix**2).mean()
        share = min(
            (power + 1) / max((self.frames[subject] + 1) * (power - 1 / self.size), 1e-12), 1
        )
        return (1 - share) * matrix + share * np.eye(self.size)

    def tangents(self, part: Arrays) -> np.ndarray:
        """Subjects x entries, scaled so that lengths are the matrices' Frobenius norms."""
        upper, whitening = np.triu_indices(self.size), part["whitening"]
        scale = np.where(upper[0] == upper[1], 1, np.sqrt(2))

        def project(subject: int) -> np.ndarray:
            whitened = whitening @ self.shrunk(subject, part["means"]) @ whitening
            return (_spectral(whitened, np.log)[upper] * scale).astype(np.float32)

        vectors = np.empty((len(self.r), len(scale)), np.float32)
        for subject, vector in enumerate(in_order(project, range(len(self.r)))):
            vectors[subject] = vector
        return vectors


def _spectral(matrix: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A function of a symmetric matrix, through its eigenvalues."""
    values, vectors = np.linalg.eigh(matrix)
    # Averaging runs on the z scale can leave a matrix just short of positive definite.
    return (
        vectors * function(np.maximum(values, 1e-4) if function is np.log else values)
    ) @ vectors.T
