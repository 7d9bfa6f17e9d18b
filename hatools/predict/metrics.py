"""Scores of out-of-fold predictions. Arrays are subjects x columns: a score for each column.

`base` is what each subject's training fold predicts without the brain: its mean, or its
covariates' fit. A fold's mean is low exactly when the left-out values are high, so r and AUC,
which pool the folds, are taken after removing it.
"""

import numpy as np

ERRORS = ("mae", "mse", "rmse")
"""The metrics for which smaller is better."""


def numeric(actual: np.ndarray, predicted: np.ndarray, base: np.ndarray) -> dict[str, np.ndarray]:
    mse = ((actual - predicted) ** 2).mean(axis=0)
    return {
        "mae": np.abs(actual - predicted).mean(axis=0),
        "mse": mse,
        "rmse": np.sqrt(mse),
        "r": _correlation(actual - base, predicted - base),
        "r2": 1 - mse / actual.var(axis=0),
    }


def two_class(actual: np.ndarray, predicted: np.ndarray, base: np.ndarray) -> dict[str, np.ndarray]:
    """`actual` is 0 or 1, and a prediction above one half means 1."""
    positive, right = actual == 1, (predicted > 0.5) == (actual == 1)
    recalls = [(right & side).sum(axis=0) / side.sum(axis=0) for side in (positive, ~positive)]
    columns = zip(positive.T, (predicted - base).T, strict=True)
    return {
        "auc": np.array([auc(*column) for column in columns]),
        "accuracy": right.mean(axis=0),
        "balanced_accuracy": np.mean(recalls, axis=0),
    }


def auc(positive: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a positive outscores a negative, ties counting half."""
    negatives = np.sort(scores[~positive])
    below, not_above = (
        negatives.searchsorted(scores[positive], side) for side in ("left", "right")
    )
    return float((below + not_above).mean() / (2 * len(negatives)))


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    scale = np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0)
    return (first * second).sum(axis=0) / np.where(scale > 0, scale, 1)
