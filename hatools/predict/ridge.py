"""Kernel ridge regression on the edges, with the penalty chosen inside the training fold."""

import numpy as np

from hatools.predict.folds import groups_by_size
from hatools.predict.model import Cohort, Model, Split, Training, about, training_means
from hatools.transform import Arrays

PENALTIES = 10.0 ** np.arange(-3, 3.1, 0.5)
"""As multiples of the kernel's mean eigenvalue."""


class Ridge(Model):
    def __init__(self, cohort: Cohort, training: Training, seed: int, fits: int) -> None:
        self.cohort, values = cohort, cohort.averaged()
        complete = np.isfinite(values).all(axis=0)
        self.gappy = values[:, ~complete]
        values[:, ~complete] = 0
        # Each fold centres again on its own subjects, which undoes this centring exactly.
        values -= values.mean(axis=0)
        self.gram = (values @ values.T).astype(float)

    def _kernel(self, split: Split) -> np.ndarray:
        filled = about(self.gappy, training_means(self.gappy, split.train))
        return self.gram[:, split.train] + filled @ filled[split.train].T

    def predict_columns(self, split: Split, residuals: np.ndarray) -> np.ndarray:
        return predict_by_kernel(self._kernel(split), split, residuals)

    def train_columns(self, split: Split, residuals: np.ndarray) -> Arrays:
        values = self.cohort.averaged()
        means = training_means(values, split.train)
        dual = dual_weights(self._kernel(split)[split.train], split, residuals)
        return {
            "means": means,
            "weights": about(values[split.train], means).T @ dual.astype(values.dtype),
        }


def predict_by_kernel(kernel: np.ndarray, split: Split, residuals: np.ndarray) -> np.ndarray:
    """`kernel` is all subjects x training subjects. The design is regressed out of the features."""
    training = kernel[split.train]
    weights = dual_weights(training, split, residuals)
    return (kernel - split.explained(training)) @ weights


def dual_weights(kernel: np.ndarray, split: Split, residuals: np.ndarray) -> np.ndarray:
    """For each column, the weights under the penalty with the least leave-one-group-out error."""
    hat = split.design[split.train] @ split.to_coefficients
    kernel = split.residuals(split.residuals(kernel).T)
    # Pushing the design's directions below zero sorts them first, to be dropped.
    values, vectors = np.linalg.eigh(kernel - (np.trace(kernel) + 1) * hat)
    free = slice(round(np.trace(hat)), None)
    values, vectors = np.maximum(values[free], 0), np.ascontiguousarray(vectors[:, free])
    penalties = PENALTIES * (values.mean() or 1)
    projected = vectors.T @ residuals

    groups = split.groups[split.train]
    by_size = groups_by_size(groups if len(np.unique(groups)) > 2 else np.arange(len(groups)))
    errors = np.zeros((len(penalties), residuals.shape[1]))
    for members in by_size:
        rows = vectors[members]
        for number, penalty in enumerate(penalties):
            # Rows of (identity - the smoother); its diagonal blocks turn residuals into
            # the errors of a fit without that group.
            leftover = rows * (penalty / (values + penalty))
            blocks = leftover @ rows.mT + 1e-12 * np.eye(members.shape[1])
            in_sample = leftover.reshape(members.size, -1) @ projected
            held_out = in_sample.reshape(*members.shape, -1)
            held_out = (
                held_out / blocks if members.shape[1] == 1 else np.linalg.inv(blocks) @ held_out
            )
            errors[number] += np.einsum("gmc,gmc->c", held_out, held_out)
    return vectors @ (projected / (values[:, None] + penalties[errors.argmin(axis=0)]))
