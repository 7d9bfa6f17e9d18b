"""Kernel ridge regression on the edges, with the penalty chosen inside the training fold."""

import numpy as np

from hatools.predict.folds import groups_by_size
from hatools.predict.model import Cohort, Split

PENALTIES = 10.0 ** np.arange(-3, 3.1, 0.5)
"""As multiples of the kernel's mean eigenvalue."""


class Ridge:
    def __init__(self, cohort: Cohort) -> None:
        values = cohort.averaged()
        complete = np.isfinite(values).all(axis=0)
        self.gappy = values[:, ~complete]
        values[:, ~complete] = 0
        # Each fold centres again on its own subjects, which undoes this centring exactly.
        values -= values.mean(axis=0)
        self.gram = (values @ values.T).astype(float)

    def predict(self, split: Split, residuals: np.ndarray) -> np.ndarray:
        filled = fill_gaps(self.gappy, split.train)
        kernel = self.gram[:, split.train] + filled @ filled[split.train].T
        return predict_by_kernel(kernel, split, residuals)


def fill_gaps(values: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Values about the training subjects' means, and zero where they are missing."""
    present = np.isfinite(values)
    counts = present[train].sum(axis=0)
    means = np.where(present, values, 0)[train].sum(axis=0) / np.maximum(counts, 1)
    return np.where(present & (counts > 0), values - means.astype(values.dtype), 0)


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
            held_out = np.linalg.inv(blocks) @ in_sample.reshape(*members.shape, -1)
            errors[number] += np.einsum("gmc,gmc->c", held_out, held_out)
    return vectors @ (projected / (values[:, None] + penalties[errors.argmin(axis=0)]))
