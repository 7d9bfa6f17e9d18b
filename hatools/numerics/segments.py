"""Matching short segments of one subject's run with the same segments of the others'."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hatools.numerics.standardize import cache_blocks
from hatools.runtime.parallel import chunks

# Scores are taken this many at a time, since there is one for every pair of frames.
_BLOCK_SCORES = 4_000_000


class SegmentScores(NamedTuple):
    """Some of a subject's windows x all windows of the others' mean.

    Each row holds correlations times a positive factor of its own, which changes no ranking.
    """

    each: np.ndarray
    rivals: np.ndarray
    """Where the two windows do not overlap, so that the one could be mistaken for the other."""
    own: np.ndarray
    """Each row's score with the window at the same time."""


def segment_scores(
    own: np.ndarray, others: np.ndarray, numbers: np.ndarray, window: int
) -> Iterator[SegmentScores]:
    """How well each window matches each of the others', a block of windows at a time.

    The data are columns x frames, and `numbers` are the frames' places in their run.
    """
    count = len(numbers) - window + 1
    if count < 2:
        return

    def windowed(by_frame: np.ndarray) -> np.ndarray:
        return np.convolve(by_frame.astype(float), np.ones(window), "valid")

    size = window * max(int(own.any(axis=1).sum()), 1)
    own_sums, sums = windowed(own.sum(axis=0)), windowed(others.sum(axis=0))
    spread = windowed(np.einsum("cf,cf->f", others, others)) - sums**2 / size
    unbroken = numbers[window - 1 :] - numbers[:count] == window - 1
    own_means, sums, scales = (
        x.astype(own.dtype) for x in (own_sums / size, sums, np.maximum(spread, 1e-30) ** -0.5)
    )
    # A product of many columns is quicker in large blocks, and one of few if it stays in cache.
    rows = min(_BLOCK_SCORES // count, max(len(own), 20 * window))
    for large in chunks(count, max(rows, window)):
        products = own[:, large.start : large.stop + window - 1].T @ others
        for block in cache_blocks(large.stop - large.start, count):
            part = slice(large.start + block.start, large.start + block.stop)
            scores = _along_diagonals(products[block.start : block.stop + window - 1], window)
            scores -= np.dot(own_means[part, None], sums[None])
            scores *= scales
            found = scores, _rivals(numbers, unbroken, part, window), scores.diagonal(part.start)
            yield SegmentScores(*(x if unbroken[part].all() else x[unbroken[part]] for x in found))


def _along_diagonals(products: np.ndarray, window: int) -> np.ndarray:
    """A new array of the sums of `window` entries down each diagonal, by halves where it is even."""
    if window == 1:
        return products.copy()
    if window % 2:
        sums = _along_diagonals(products[:-1, :-1], window - 1)
        sums += products[window - 1 :, window - 1 :]
        return sums
    half = window // 2
    sums = products if half == 1 else _along_diagonals(products, half)
    return sums[:-half, :-half] + sums[half:, half:]


def _rivals(numbers: np.ndarray, unbroken: np.ndarray, part: slice, window: int) -> np.ndarray:
    """Some windows x all: the unbroken ones that do not overlap. Only neighbours can."""
    places = np.arange(part.start, part.stop)[:, None]
    near = (places + np.arange(1 - window, window)).clip(0, len(unbroken) - 1)
    rivals = np.tile(unbroken, (len(places), 1))
    rivals[places - part.start, near] &= np.abs(numbers[places] - numbers[near]) >= window
    return rivals


def matching_rate(
    own: np.ndarray, others: np.ndarray, numbers: np.ndarray, window: int
) -> tuple[float, float]:
    """How often a window correlates best with the same window of the others, and chance."""
    won, counts = [np.zeros(0)], [np.zeros(0)]
    for scores in segment_scores(own, others, numbers, window):
        won.append(((scores.own[:, None] > scores.each) | ~scores.rivals).all(axis=1))
        counts.append(np.bitwise_count(np.packbits(scores.rivals, axis=1)).sum(axis=1))
    if not (rivals := np.concatenate(counts)).any():
        return np.nan, np.nan
    return float(np.concatenate(won).mean()), float((1 / (1 + rivals)).mean())
