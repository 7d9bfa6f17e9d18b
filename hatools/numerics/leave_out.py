"""The mean of all contributors but one, from running sums."""

import numpy as np


class MeanOfOthers:
    """Sums arrays of one shape, in which NaN is missing. Memory is that of a few of them.

    A total less one's own part keeps that part's rounding error, which swamps the rest if the part
    is huge. So each entry's largest value is kept out of the sum: whatever is then subtracted is
    no larger than a value that stays.
    """

    def __init__(self) -> None:
        self.empty = True

    def add(self, contributor: int, values: np.ndarray) -> None:
        if self.empty:
            self.rest, self.largest = np.zeros(values.shape), np.zeros(values.shape, values.dtype)
            self.counts = np.zeros(values.shape, np.int32)
            self.holders = np.full(values.shape, -1, np.int32)
            self.empty = False
        known = ~np.isnan(values)
        values = np.where(known, values, 0)
        larger = np.abs(values) > np.abs(self.largest)
        self.rest += np.where(larger, self.largest, values)
        np.copyto(self.largest, values, where=larger)
        self.holders[larger] = contributor
        self.counts += known

    def without(self, contributor: int, own: np.ndarray | None) -> np.ndarray:
        """`own` is what the contributor added, if anything. NaN where nobody else has a value.

        >>> mean = MeanOfOthers()
        >>> for number, value in enumerate([1.0, 1e30, 3.0, np.nan]):
        ...     mean.add(number, np.array([value]))
        >>> mean.without(1, np.array([1e30]))
        array([2.])
        """
        sums, counts = self.rest + self.largest, self.counts
        if own is not None:
            known = ~np.isnan(own)
            sums = np.where(self.holders == contributor, self.rest, sums - np.where(known, own, 0))
            counts = counts - known
        return (sums / np.where(counts, counts, np.nan)).astype(self.largest.dtype)
