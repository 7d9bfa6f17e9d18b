"""Settings and arithmetic that the statistics' intervals and permutation tests share."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Resampling:
    permutations: int = 1000
    seed: int = 0

    def generator(self) -> np.random.Generator:
        """A fresh one for each result, so that none depends on what else was asked for."""
        return np.random.default_rng(self.seed)


def shuffles(items: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` random orders of `items`, one a row."""
    orders = np.tile(items, (count, 1))
    return rng.permuted(orders, axis=1, out=orders)


def p_value(observed: float, null: np.ndarray) -> float:
    """The share of permutations that do as well, counting the data as one. Larger is better."""
    if not len(null) or np.isnan(observed):
        return float("nan")
    return float((1 + np.sum(null >= observed - 1e-9 * abs(observed))) / (1 + len(null)))


def jackknife_margin(left_out: np.ndarray) -> float:
    """Half the width of a 95% interval, from the estimate without each subject in turn."""
    from scipy.special import stdtrit

    count = len(left_out)
    if count < 3 or not np.isfinite(left_out).all():
        return float("nan")
    return float(stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * left_out.var()))


def wilson_interval(rate: float, count: int) -> tuple[float, float]:
    """A 95% interval for a proportion, which stays sensible at 0 and 1."""
    weight = 1.959964**2 / count
    margin = np.sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    low, high = ((rate + weight / 2 + side * margin) / (1 + weight) for side in (-1, 1))
    return min(max(float(low), 0.0), rate), max(min(float(high), 1.0), rate)
