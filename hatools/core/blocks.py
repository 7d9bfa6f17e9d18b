"""A z-scored run that is made on request, and can be used a block at a time without being held."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

BlockReceiver = Callable[[np.ndarray, np.ndarray, np.ndarray], object]
"""Takes some columns' numbers, their demeaned series as columns x frames, and what scales each of
those to unit variance, which is 0 if it is dead. It may change the series, and must not keep them.

Calls come from any thread, in any order. The blocks do not depend on the number of threads.
"""


@dataclass(frozen=True)
class InBlocks:
    """Serves as a scan's `load`. A filter that changes the values replaces it, blocks and all."""

    whole: Callable[[], np.ndarray]
    send: Callable[[BlockReceiver, np.ndarray], None]
    """Gives a receiver each column of a mask once, and perhaps others. This counts as loading."""

    def __call__(self) -> np.ndarray:
        return self.whole()
