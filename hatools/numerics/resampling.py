"""Settings and arithmetic that the statistics' intervals and permutation tests share."""

from dataclasses import dataclass
from itertools import combinations, product
from math import comb, prod
from typing import NamedTuple

import numpy as np

BATCH_VALUES = 1_000_000
"""Permutations are drawn and scored in batches of about this many values, to bound the memory."""


@dataclass(frozen=True)
class Resampling:
    """How many permutations a test draws, and from which seed."""

    permutations: int = 1000
    seed: int = 0

    def generator(self) -> np.random.Generator:
        """A fresh generator for each result, so that none depends on what else was asked for."""
        return np.random.default_rng(self.seed)


def shuffles(items: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` random orders of `items`, one a row."""
    orders = np.tile(items, (count, 1))
    return rng.permuted(orders, axis=1, out=orders)


class Rearrangements(NamedTuple):
    """Every way to rearrange the subjects or, if those are too many, a sample of them."""

    rows: np.ndarray
    """Rearrangements x subjects. The first leaves the data as they are."""
    least_p: float
    """The smallest two-sided p that any number of them could give."""


def sign_flips(families: np.ndarray, resampling: Resampling) -> Rearrangements:
    """Signs that a family's members share. The first family keeps its own, as tests are two-sided."""
    family_of = np.unique(families, return_inverse=True)[1]
    free = int(family_of.max())
    if 2**free <= resampling.permutations + 1:
        flipped = (np.arange(2**free)[:, None] >> np.arange(free) & 1).astype(np.int8)
    else:
        shape = resampling.permutations + 1, free
        flipped = resampling.generator().integers(2, size=shape, dtype=np.int8)
        flipped[0] = 0
    return Rearrangements(1 - 2 * np.pad(flipped, ((0, 0), (1, 0)))[:, family_of], 0.5**free)


def relabellings(
    second: np.ndarray, families: np.ndarray, resampling: Resampling
) -> Rearrangements:
    """Masks of who is in the `second` of two groups.

    Families that lie in one group swap labels whole, whatever their sizes. One that spans both
    groups shuffles its labels among its own members.
    """
    _, firsts, family_of = np.unique(families, return_index=True, return_inverse=True)
    spans = np.bincount(family_of, second) % np.bincount(family_of) > 0
    leaders = np.where(spans[family_of], np.arange(len(second)), firsts[family_of])
    blocks = [firsts[~spans], *(np.flatnonzero(family_of == f) for f in np.flatnonzero(spans))]
    shares = [(len(block), int(second[block].sum())) for block in blocks]
    ways = prod(comb(*share) for share in shares)
    rows = np.zeros((min(ways, resampling.permutations + 1), len(second)), bool)
    if len(rows) == ways:
        # With the second group's members in front, the first combination is the data's own.
        fronted = (sorted(block, key=lambda member: not second[member]) for block in blocks)
        choices = map(combinations, fronted, (chosen for _, chosen in shares), strict=True)
        for row, members in zip(rows, product(*choices), strict=True):
            row[[member for own in members for member in own]] = True
    else:
        rows[0], rng = second, resampling.generator()
        for block in blocks:
            rows[1:, block] = shuffles(second[block], len(rows) - 1, rng)
    mirrored = all(size == 2 * chosen for size, chosen in shares)
    return Rearrangements(rows[:, leaders], (1 + mirrored) / ways)


def p_value(observed: float, null: np.ndarray) -> float:
    """The share of permutations that do as well, counting the data as one. Larger is better."""
    if not len(null) or np.isnan(observed):
        return float("nan")
    # A permutation that equals the data but for rounding is a tie, and counts.
    return float((1 + np.sum(null >= observed - 1e-9 * abs(observed))) / (1 + len(null)))


def jackknife_margin(left_out: np.ndarray) -> float:
    """Half the width of a 95% interval, from the estimate without each subject in turn."""
    from scipy.special import stdtrit

    count = len(left_out)
    if count < 3 or not np.isfinite(left_out).all():
        return float("nan")
    return float(stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * left_out.var()))


def jackknife_margins(left_out: np.ndarray) -> tuple[float, float]:
    """How far a 95% interval reaches below and above, where a few subjects may weigh most.

    Heavy tails cost degrees of freedom (Satterthwaite), and skew lengthens one side (Hall 1992).
    """
    from scipy.special import stdtrit

    margin, count = jackknife_margin(left_out), len(left_out)
    if not margin > 0:
        return margin, margin
    influence = (left_out.mean() - left_out) / left_out.std()
    freedom = min(count - 1, 2 * count / max(np.mean(influence**4) - 1, 1e-9))
    t, skew = stdtrit(freedom, 0.975), np.mean(influence**3) / (3 * count**0.5)
    size = max(abs(skew), 1e-6)
    longer = max((1 - np.cbrt(1 - 3 * size * (t + size / 2))) / size, t)
    below, above = margin / stdtrit(count - 1, 0.975) * np.array([t, longer])
    return (below, above) if skew > 0 else (above, below)


def wilson_interval(rate: float, count: int) -> tuple[float, float]:
    """A 95% interval for a proportion, which stays sensible at 0 and 1."""
    weight = 1.959964**2 / count  # the normal distribution's 97.5% point
    margin = np.sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    low, high = ((rate + weight / 2 + side * margin) / (1 + weight) for side in (-1, 1))
    return min(max(float(low), 0.0), rate), max(min(float(high), 1.0), rate)
