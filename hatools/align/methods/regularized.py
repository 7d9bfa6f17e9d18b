"""Regularised hyperalignment (Xu et al. 2012): whiten each neighbourhood in part, then rotate.

With `A = I + X X' / penalty`, the map `W` has `W A W' = I`. A large penalty gives Procrustes, and a
small one canonical correlation analysis.
"""

from collections.abc import Sequence

from hatools.align.device import Array
from hatools.align.methods.base import Blended, Local
from hatools.align.methods.procrustes import procrustes
from hatools.align.polar import square_roots


class Regularized(Blended):
    penalties = (0.0001, 0.001, 0.01, 0.1, 1, 10, 100)
    keeps_scale = False

    def needs(self, draft: bool) -> Sequence[str]:
        return "cross", "gram"

    def solve(self, local: Local) -> list[Array]:
        gram = local.products["gram"]
        gram *= 1 / (self.penalty * local.mean_eigenvalue(gram))[:, :, None]
        colouring, whitening = square_roots(gram, local.device)
        rotation = procrustes(local.products["cross"] @ whitening, local.device, local.draft)
        forward = rotation @ whitening
        return [forward] if local.draft else [forward, colouring @ rotation.mT]
