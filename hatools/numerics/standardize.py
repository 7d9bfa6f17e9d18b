"""Z-scoring. A series that is constant or not finite is *dead*, and becomes zeros.

So is one that is all but constant beside the rest of its scan, as resampling leaves outside a mask.
Blocks here are columns x frames, each series contiguous, as CIFTI stores them.
"""

from functools import lru_cache

import numpy as np

from hatools.runtime.parallel import chunks, for_each

# Within a core's L2 cache, so that several sweeps cost one trip to memory.
_BLOCK_VALUES = 160_000
# Frames enough for a series to be worth a loop of its own.
_LONG_SERIES = 512
# Living tissue varies within a factor of a few hundred. This is a hundred times float32's rounding.
_FAINTEST = 1e-5
# Enough for the order of magnitude of a typical spread, which is all that the floor needs.
_SAMPLED_COLUMNS, _SAMPLED_FRAMES = 200, 32
# Outside this range a float32 sum of squares has lost digits, or soon will.
_SAFE_POWER = 1e-25, 1e35
_HALF_BIT, _TINY = float(np.finfo(np.float32).eps) / 2, float(np.finfo(np.float32).tiny)


def cache_blocks(columns: int, frames: int) -> list[slice]:
    """Slices of the columns whose series stay in cache together."""
    return chunks(columns, _BLOCK_VALUES // max(frames, 1))


def floor_of(series: np.ndarray) -> float:
    """The standard deviation below which a column of this scan is dead, from a sample of it."""
    columns, frames = series.shape
    sample = series[:: 1 + columns // _SAMPLED_COLUMNS, :: 1 + frames // _SAMPLED_FRAMES]
    with np.errstate(invalid="ignore", over="ignore"):
        spreads = sample.std(axis=1, dtype=float)
    spreads = np.sort(spreads[np.isfinite(spreads) & (spreads > 0)])
    # Near the top, as most of a volume may be outside the brain; not at it, as one may be wild.
    return _FAINTEST * float(spreads[int(0.95 * (len(spreads) - 1))]) if len(spreads) else 0.0


def each_series(operation: np.ufunc, block: np.ndarray, values: np.ndarray) -> None:
    """Combine each series with its own value, in place."""
    with np.errstate(invalid="ignore", over="ignore"):
        # NumPy would copy the values along the series, to fill a longer buffer, which takes as
        # long again. Leaving `errstate` restores the size.
        if block.shape[1] >= _LONG_SERIES and block.strides[1] == block.itemsize:
            np.setbufsize(_LONG_SERIES)
        operation(block, values[:, None], out=block)


def shift(block: np.ndarray) -> np.ndarray:
    """Subtract each series' middle frame in place, and return those values.

    That takes off the baseline, which would swamp float32 sums. Unlike a rounded mean it leaves a
    constant series exactly zero.
    """
    baseline = block[:, block.shape[1] // 2].copy()
    each_series(np.subtract, block, baseline)
    return baseline


def _means(block: np.ndarray) -> np.ndarray:
    return block @ _averaging(block.shape[1], block.dtype)


@lru_cache(maxsize=8)
def _averaging(frames: int, dtype: np.dtype) -> np.ndarray:
    return np.full(frames, 1 / frames, dtype)


def _scale(block: np.ndarray, power: np.ndarray, baseline: np.ndarray, floor: float) -> np.ndarray:
    """One over each series' standard deviation. A dead one gets 0, and is zeroed."""
    frames = block.shape[1]
    if len(block):
        # Nearly always all are plainly live, and blocks are so small that each step here counts.
        # `argmax` finds a NaN too, in a third of the time that `max` takes.
        sizes = np.abs(baseline)
        least = max(floor, _HALF_BIT * sizes.item(sizes.argmax()))
        lowest, highest = max(frames * least**2, _SAFE_POWER[0]), _SAFE_POWER[1]
        if power.item(power.argmin()) > lowest and power.item(power.argmax()) < highest:
            return np.sqrt(frames / power)
    spread = np.sqrt(power.clip(0) / frames)
    if (unsafe := ~((power > _SAFE_POWER[0]) & (power < _SAFE_POWER[1]))).any():
        # Constant series are the common case, and need no second look.
        unsafe[unsafe] = block[unsafe].any(axis=1)
        spread[unsafe] = block[unsafe].std(axis=1, dtype=float)
    # A series that moves only in the last bit of its baseline is rounding.
    live = np.isfinite(spread) & (spread > _HALF_BIT * np.abs(baseline))
    live &= spread > max(floor, _TINY)
    if not live.all():
        block[~live] = 0
    return np.divide(1, spread, out=np.zeros_like(spread), where=live)


def shift_live(block: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """`shift` the series in place, and zero the dead ones. Return 0 for those, and the baselines."""
    baseline = shift(block)
    with np.errstate(invalid="ignore", over="ignore"):
        return _scale(block, np.vecdot(block, block), baseline, floor), baseline


def shift_and_scale(block: np.ndarray, floor: float = 0) -> np.ndarray:
    """`shift` the series in place. Return what scales each to unit variance, or 0 if it is dead.

    It is quicker than `centre`, for callers that can remove the mean later.
    """
    baseline = shift(block)
    with np.errstate(invalid="ignore", over="ignore"):
        power = np.vecdot(block, block) - block.shape[1] * _means(block) ** 2
        return _scale(block, power, baseline, floor)


def centre(block: np.ndarray, floor: float = 0) -> np.ndarray:
    """Demean each series in place. Return what scales it to unit variance, or 0 if it is dead.

    For a scan's own columns, `floor` comes from `floor_of`.
    """
    baseline = shift(block)
    with np.errstate(invalid="ignore", over="ignore"):
        each_series(np.subtract, block, _means(block))
        return _scale(block, np.vecdot(block, block), baseline, floor)


def scale_of(block: np.ndarray) -> np.ndarray:
    """What `centre` returns, for series that have no mean as they are."""
    with np.errstate(invalid="ignore", over="ignore"):
        return _scale(block, np.vecdot(block, block), np.zeros(1), 0)


def zscore(block: np.ndarray, floor: float = 0) -> np.ndarray:
    """Z-score each series in place (divisor: frames). Return which are live."""
    scale = centre(block, floor)
    each_series(np.multiply, block, scale)
    return scale > 0


def zscored(series: np.ndarray, columns: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A z-scored float32 copy of the chosen `columns` of `series`, and which are live."""
    chosen, floor = np.arange(len(series)) if columns is None else columns, floor_of(series)
    result = np.empty((len(chosen), series.shape[1]), np.float32)
    live = np.empty(len(chosen), bool)

    def fill(part: slice) -> None:
        block = series[chosen[part]]
        live[part] = zscore(block, floor)
        result[part] = block

    for_each(fill, cache_blocks(*result.shape))
    return result, live


def mean_of_present(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis of the values that are finite, and NaN where none is."""
    with np.errstate(invalid="ignore"):
        means = np.asarray(values.sum(axis=0) / len(values))
        gaps = ~np.isfinite(means)
        present = np.isfinite(values[:, gaps])
        means[gaps] = np.where(present, values[:, gaps], 0).sum(axis=0) / present.sum(axis=0)
    return means
