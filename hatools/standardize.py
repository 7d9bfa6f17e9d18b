"""Z-scoring. A series that is constant or not finite is *dead*, and becomes zeros.

Blocks here are columns x frames, each series contiguous, as CIFTI stores them.
"""

import numpy as np

from hatools.parallel import chunks, for_each

# About half of a core's L2 cache, so that several sweeps cost one trip to memory.
_BLOCK_VALUES = 120_000


def cache_blocks(columns: int, frames: int) -> list[slice]:
    """Slices of the columns whose series stay in cache together."""
    return chunks(columns, _BLOCK_VALUES // max(frames, 1))


def _scale(frames: int, power: np.ndarray, block: np.ndarray) -> np.ndarray:
    live = np.isfinite(power) & (power > 0)
    if not live.all():
        block[~live] = 0
    return np.sqrt(np.divide(frames, power, out=np.zeros_like(power), where=live))


def shift(block: np.ndarray) -> np.ndarray:
    """Subtract each series' middle frame in place, and return those values.

    That takes off the baseline, which would swamp float32 sums. Unlike a rounded mean it leaves a
    constant series exactly zero.
    """
    baseline = block[:, block.shape[1] // 2].copy()
    with np.errstate(invalid="ignore", over="ignore"):
        block -= baseline[:, None]
    return baseline


def _means(block: np.ndarray) -> np.ndarray:
    return block @ np.full(block.shape[1], 1 / block.shape[1], block.dtype)


def shift_and_scale(block: np.ndarray) -> np.ndarray:
    """As `centre`, with a sweep less: each series is left with some offset."""
    shift(block)
    with np.errstate(invalid="ignore", over="ignore"):
        power = np.vecdot(block, block) - block.shape[1] * _means(block) ** 2
    return _scale(block.shape[1], power, block)


def centre(block: np.ndarray) -> np.ndarray:
    """Demean each series in place. Return what scales it to unit variance, or 0 if it is dead."""
    shift(block)
    with np.errstate(invalid="ignore", over="ignore"):
        block -= _means(block)[:, None]
        power = np.vecdot(block, block)
    return _scale(block.shape[1], power, block)


def zscore(block: np.ndarray) -> np.ndarray:
    """Z-score each series in place (divisor: frames). Return which are live."""
    scale = centre(block)
    block *= scale[:, None]
    return scale > 0


def zscored(series: np.ndarray, columns: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A z-scored float32 copy of the chosen `columns` of `series`, and which are live."""
    chosen = np.arange(len(series)) if columns is None else columns
    result = np.empty((len(chosen), series.shape[1]), np.float32)
    live = np.empty(len(chosen), bool)

    def fill(part: slice) -> None:
        block = series[chosen[part]]
        live[part] = zscore(block)
        result[part] = block

    for_each(fill, cache_blocks(*result.shape))
    return result, live
