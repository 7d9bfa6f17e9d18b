"""Generalised canonical correlation analysis: the responses that every subject can best predict."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from hatools.align.methods.base import Components
from hatools.core.transform import Arrays, FitSettings
from hatools.numerics.algebra import Leading, RegionData

RIDGE_PENALTIES = (0.001, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100)


class GeneralisedCca(Components):
    """Components by generalised CCA."""

    penalties = RIDGE_PENALTIES

    def __init__(self, subjects: Sequence[RegionData], device: str = "cpu") -> None:
        super().__init__(subjects, device)
        self.solved: dict[float | None, Leading] = {}

    def canonical(self, penalty: float | None, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The share of each response that subjects explain, and those responses, orthonormal."""
        if penalty not in self.solved:
            hat, root = (
                partial(part, penalty=penalty) for part in (RegionData.hat, RegionData.smoother)
            )
            self.solved[penalty] = Leading(self.subjects, hat, root, max(self.components))
        return self.solved[penalty].first(count)

    def build(self, settings: FitSettings) -> Arrays:
        explained, responses = self.canonical(settings.penalty, settings.components or 1)
        # Weighting makes the last, noisiest responses harmless. Z-scoring would undo it, so the
        # responses are then turned until each output has its share of all of them.
        weighted = responses * np.maximum(explained, 0) * np.sqrt(len(responses))
        return {"shared": weighted @ hartley(len(explained))}

    def align(self, rows: RegionData, template: Arrays, settings: FitSettings) -> Arrays:
        return {"weights": rows.ridge(template["shared"], settings.penalty)}


def hartley(size: int) -> np.ndarray:
    """An orthogonal matrix whose entries are of much the same size."""
    angles = 2 * np.pi * np.outer(np.arange(size), np.arange(size)) / size
    return (np.cos(angles) + np.sin(angles)) / np.sqrt(size)
