"""Joint SVD hyperalignment, after Chen et al. (2014): reduce all subjects together, then rotate."""

from functools import cached_property

import numpy as np

from hatools.align.methods.base import Components
from hatools.core.transform import Arrays, FitSettings
from hatools.numerics.algebra import Leading, RegionData, consensus, gram, mean_of


class JointSvd(Components):
    """Components by a joint SVD, then rotation."""

    citation = "Chen et al., 2014"
    passes = 5

    @cached_property
    def joint(self) -> Leading:
        """The left singular vectors of all subjects side by side."""
        spare = max(self.components)
        return Leading(self.subjects, lambda x: gram(x.values), lambda x: x.values, spare)

    def build(self, settings: FitSettings) -> Arrays:
        means, vectors = self.joint.first(settings.components or 1)
        squares = len(self.subjects) * means
        # `X' basis` is a subject's block of the right singular vectors.
        basis = vectors / np.sqrt(np.maximum(squares, 1e-12 * squares[0] + 1e-30))
        scores = [_scores(rows, basis) for rows in self.subjects]
        start = mean_of(rows.values for rows in scores)
        shared = consensus(scores, start, lambda z, g: z.values @ z.rotation(g), settings.passes)
        return {"basis": basis, "shared": shared}

    def align(self, rows: RegionData, template: Arrays, settings: FitSettings) -> Arrays:
        turned = template["basis"] @ _scores(rows, template["basis"]).rotation(template["shared"])
        return {"weights": rows.values.T @ turned.astype(np.float32)}


def _scores(rows: RegionData, basis: np.ndarray) -> RegionData:
    return RegionData.of(rows.row_products_times(basis))
