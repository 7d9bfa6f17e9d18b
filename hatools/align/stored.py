"""The interface of a subject's map as a fit or a file holds it, whichever engine fitted it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from hatools.align.methods import method_class
from hatools.align.units import COMMON, MEAN, OWN
from hatools.core.scan import Scan
from hatools.core.transform import Arrays, SubjectTransform, Transforms
from hatools.errors import HatoolsError, option
from hatools.space.layout import Space

Mapped = tuple[Space, Callable[[], np.ndarray]]
"""The space of a mapped scan, and what loads it as frames x columns."""


@dataclass(frozen=True, eq=False)
class StoredMap(ABC):
    """One subject's map: forward into the template or, if `reverse`, back from it."""

    file: Transforms
    transform: SubjectTransform
    reverse: bool = False
    latest: dict[bool, tuple[SubjectTransform, Any, Arrays]] = field(default_factory=dict)
    """What was last loaded in each direction. Maps that share this hold one subject at a time."""

    @property
    def parts(self) -> Any:
        """What `load` gives, which is kept while one subject's runs go by."""
        return self._loaded()[1]

    @property
    def own_space(self) -> Space:
        return self.transform.space or self.file.space

    @property
    def own_columns(self) -> np.ndarray:
        """Those of the subject's space that were aligned."""
        return self.file.columns

    @property
    def spaces(self) -> tuple[Space, Space]:
        """Where the map starts and ends."""
        own, common = self.own_space, self.file.components or self.file.space
        return (common, own) if self.reverse else (own, common)

    @property
    def units(self) -> Arrays:
        """The spreads of a fit on maps."""
        return self._loaded()[2]

    def matrix(self) -> Any:
        """A SciPy sparse `W`, such that `data @ W.T` is what `apply` gives without z-scoring."""
        settings = self.file.settings
        if not method_class(settings.method).is_linear(settings):
            raise HatoolsError(
                f"{self.file.source}: the maps of {option('method', settings.method)} are not linear, "
                "so no matrix gives them. Use ha-apply, or fit by a linear method such as srm or gcca."
            )
        matrix = self._plain_matrix()
        start, end = (COMMON, OWN) if self.reverse else (OWN, COMMON)
        if start in self.units:
            matrix = matrix.multiply(1 / self.units[start])
        if end in self.units:
            matrix = matrix.multiply(self.units[end][:, None])
        return matrix.tocsr()

    def _loaded(self) -> tuple[SubjectTransform, Any, Arrays]:
        if self.reverse not in self.latest or self.latest[self.reverse][0] is not self.transform:
            self.latest.pop(self.reverse, None)
            arrays = dict(self.transform.load())
            units = {name: arrays.pop(name) for name in (OWN, MEAN, COMMON) if name in arrays}
            self.latest[self.reverse] = self.transform, self.load(arrays), units
        return self.latest[self.reverse]

    @abstractmethod
    def load(self, arrays: Arrays) -> Any:
        """The stored arrays, made ready for use."""

    @abstractmethod
    def __call__(self, data: np.ndarray) -> np.ndarray:
        """Map columns x frames: those that were aligned, in the fit's order, or components."""

    @abstractmethod
    def map_scan(self, scan: Scan, onward: Sequence[Self], standardize: bool) -> Mapped:
        """Check that a scan suits this map and the `onward` ones after it. Nothing is read yet."""

    @abstractmethod
    def _plain_matrix(self) -> Any:
        """The map between all columns of its two `spaces`, without units: outputs x inputs."""

    @staticmethod
    @abstractmethod
    def template(file: Transforms, arrays: dict[str, np.ndarray]) -> np.ndarray:
        """A template's stored arrays as rows x the maps' outputs."""


def has_data(block: np.ndarray, scan: Scan, floor: float) -> np.ndarray:
    """Which of columns x frames are finite and, in a time series, vary by more than `floor`."""
    low, high = block.min(axis=1), block.max(axis=1)
    return np.isfinite(low) & np.isfinite(high) & ((high > low + floor) | (scan.kind == "maps"))
