"""Scores of out-of-fold predictions. Arrays are subjects x columns: a score for each column."""

from typing import NamedTuple

import numpy as np

ERRORS = ("mae", "mse", "rmse")
"""The metrics for which smaller is better."""


class Predictions(NamedTuple):
    predicted: np.ndarray
    base: np.ndarray
    """What the training fold predicts without the brain: its mean, or its covariates' fit."""
    evidence: np.ndarray
    """`predicted - base`, over its spread in the training fold.

    r and AUC pool the folds, so they take this. A fold's mean is low exactly when its left-out
    values are high, and its predictions are boldest when those values disagree with the rest.
    Either would pull the scores of pure noise below chance.
    """


def numeric(actual: np.ndarray, found: Predictions) -> dict[str, np.ndarray]:
    predicted = found.predicted
    mse = ((actual - predicted) ** 2).mean(axis=0)
    return {
        "mae": np.abs(actual - predicted).mean(axis=0),
        "mse": mse,
        "rmse": np.sqrt(mse),
        "r": _correlation(actual - found.base, found.evidence),
        "r2": 1 - mse / actual.var(axis=0),
    }


def two_class(actual: np.ndarray, found: Predictions) -> dict[str, np.ndarray]:
    """`actual` is 0 or 1, and a prediction above one half means 1."""
    positive, right = actual == 1, (found.predicted > 0.5) == (actual == 1)
    recalls = [(right & side).sum(axis=0) / side.sum(axis=0) for side in (positive, ~positive)]
    columns = zip(positive.T, found.evidence.T, strict=True)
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
