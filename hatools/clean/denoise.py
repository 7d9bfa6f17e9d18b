"""The linear map from a run's kept frames to its cleaned ones.

Data and confounds go through the same filter before the regression, which therefore puts back no
frequency that the filter took (Hallquist et al. 2013; Lindquist et al. 2019).
"""

from dataclasses import dataclass

import numpy as np

from hatools.clean.filters import Butterworth
from hatools.numerics.standardize import cache_blocks, centre
from hatools.runtime.parallel import chunks, for_each

# What is left of a confound, as a share of its spread, when it lies wholly among the others.
_ROUNDING = 1e-8
# Their 32,640 pairs give the degrees of freedom to a few percent.
_NOISE_SERIES = 256
# A product's cost grows as the square of the frames, and passes the filter's at about this many.
_MOST_FRAMES_FOR_MATRIX = 2500
# Enough for a matrix product, or for a call to SciPy, to run at full speed.
_BLOCK_VALUES = 1_000_000


@dataclass(frozen=True, eq=False)
class Denoiser:
    numbers: np.ndarray
    """The original numbers of the frames kept."""
    filter: Butterworth | None
    detrend: bool
    basis: np.ndarray
    """Frames x orthonormal columns that span the confounds, once filtered and demeaned."""

    @classmethod
    def of(
        cls, confounds: np.ndarray, numbers: np.ndarray, filter: Butterworth | None, detrend: bool
    ) -> Denoiser:
        """`confounds` has a row for each of the frames kept."""
        if detrend and not filter:
            confounds = np.column_stack([confounds, numbers])
        # Each on its own scale: a squared rotation is 1e-15 of a squared tissue signal.
        spread = np.ptp(confounds, axis=0) > 1e-12 * np.abs(confounds).max(axis=0)
        columns = _standardised(confounds[:, spread])
        if filter and columns.size:
            columns = filter(columns, numbers, detrend)
            columns = _standardised(columns[:, columns.std(axis=0) > _ROUNDING])
        vectors, values, _ = np.linalg.svd(columns, full_matrices=False)
        basis = vectors[:, values > _ROUNDING * values.max(initial=0)]
        return cls(numbers, filter, detrend, basis.astype(np.float32))

    @property
    def rank(self) -> int:
        """The frames, less the mean and what is regressed."""
        return max(len(self.numbers) - 1 - self.basis.shape[1], 0)

    def degrees_of_freedom(self) -> float:
        """One over the mean squared correlation between series of white noise, once cleaned.

        Without a filter that is the `rank`. No count gives it with one, whose edges are soft and
        whose spline gives much weight to the frames beside a gap, so it is measured.
        """
        if not (self.filter and self.rank):
            return self.rank
        noise = np.random.default_rng(0).standard_normal((len(self.numbers), _NOISE_SERIES))
        pairs = np.corrcoef(self._filtered(noise).T)[np.triu_indices(_NOISE_SERIES, 1)]
        return round(min(1 / float(np.mean(pairs**2)), self.rank), 1)

    def __call__(self, values: np.ndarray, keep: np.ndarray) -> np.ndarray:
        """Clean the rows of frames x columns where `keep` is true. A dead column becomes zeros."""
        series, frames = values.T, len(self.numbers)
        result = np.empty((len(series), frames), np.float32)
        matrix = None
        # Making the matrix costs as much as filtering a column for each frame.
        if self.filter and 2 * frames < len(series) and frames <= _MOST_FRAMES_FOR_MATRIX:
            matrix = self._filtered(np.eye(frames)).T
            # Products with numbers too small for float32's usual form are very slow.
            matrix = np.where(np.abs(matrix) > 1e-15, matrix, 0).astype(np.float32)

        def clean(part: slice) -> None:
            block = result[part]
            block[:] = series[part] if keep.all() else series[part].compress(keep, axis=1)
            centre(block)
            if matrix is not None:
                block[:] = block @ matrix
            elif self.filter:
                block[:] = self._filtered(block.T.astype(float)).T
            else:
                block -= (block @ self.basis) @ self.basis.T

        large = chunks(len(series), _BLOCK_VALUES // frames)
        for_each(clean, large if self.filter else cache_blocks(*result.shape))
        return result.T

    def _filtered(self, values: np.ndarray) -> np.ndarray:
        """Frames x columns after every step, where there is a filter."""
        assert self.filter
        values = self.filter(values, self.numbers, self.detrend)
        values -= values.mean(axis=0)
        return values - self.basis @ (self.basis.T @ values)


def _standardised(columns: np.ndarray) -> np.ndarray:
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)
