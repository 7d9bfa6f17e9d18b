"""Matching short segments of one subject's run with the same segments of the others'."""

import numpy as np


def segment_scores(
    own: np.ndarray, others: np.ndarray, numbers: np.ndarray, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """How well each window matches each of the others', and which pairs of them do not overlap.

    The data are columns x frames, and `numbers` are the frames' places in their run. A row of
    scores is the correlations of one window, times a factor of its own.
    """
    count = len(numbers) - window + 1
    if count < 2:
        return np.zeros((0, 0)), np.zeros((0, 0), bool)

    def windowed(by_frame: np.ndarray) -> np.ndarray:
        return np.convolve(by_frame.astype(float), np.ones(window), "valid")

    products = own.T @ others
    scores = products[:count, :count].copy()
    for lag in range(1, window):
        scores += products[lag : lag + count, lag : lag + count]
    size = window * max(int(own.any(axis=1).sum()), 1)
    own_sums, sums = windowed(own.sum(axis=0)), windowed(others.sum(axis=0))
    spread = windowed(np.einsum("cf,cf->f", others, others)) - sums**2 / size
    scores -= np.outer((own_sums / size).astype(scores.dtype), sums.astype(scores.dtype))
    scores *= (np.maximum(spread, 1e-30) ** -0.5).astype(scores.dtype)
    unbroken = numbers[window - 1 :] - numbers[:count] == window - 1
    starts = numbers[:count][unbroken].astype(np.int32)
    scores = scores if unbroken.all() else scores[np.ix_(unbroken, unbroken)]
    return scores, np.abs(starts[:, None] - starts) >= window


def matching_rate(
    own: np.ndarray, others: np.ndarray, numbers: np.ndarray, window: int
) -> tuple[float, float]:
    """How often a window correlates best with the same window of the others, and chance."""
    scores, rivals = segment_scores(own, others, numbers, window)
    if not rivals.any():
        return np.nan, np.nan
    won = scores.diagonal() > scores.max(axis=1, where=rivals, initial=-np.inf)
    return float(won.mean()), float((1 / (1 + rivals.sum(axis=1))).mean())
