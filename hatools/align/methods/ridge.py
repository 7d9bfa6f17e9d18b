"""Ridge hyperalignment (Feilong et al. 2023): local regression, which can stretch as well as turn.

Regression shrinks its output, so the template is built by rotations and then left as it is.
"""

from collections.abc import Sequence

from hatools.align.device import Array
from hatools.align.methods.base import Blended, Local
from hatools.align.methods.procrustes import procrustes
from hatools.align.polar import add_to_diagonal, diagonals


class Ridge(Blended):
    penalties = (0.001, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)
    keeps_the_rest = keeps_scale = renews_template = False

    def needs(self, draft: bool) -> Sequence[str]:
        return ("cross",) if draft else ("cross", "gram", "target_gram")

    def solve(self, local: Local) -> list[Array]:
        products = local.products
        if local.draft:
            return [procrustes(products["cross"], local.device, draft=True)]
        return [
            self._regress(products["gram"], products["cross"].mT, local),
            self._regress(products["target_gram"], products["cross"], local),
        ]

    def _regress(self, gram: Array, moments: Array, local: Local) -> Array:
        """Outputs x inputs, from `moments`, which is inputs x outputs."""
        dead = diagonals(gram) == 0
        add_to_diagonal(gram, self.penalty * local.mean_eigenvalue(gram))
        maps = local.device.zeros(*gram.shape)
        maps[:] = local.device.xp.linalg.solve(gram, moments).mT
        add_to_diagonal(maps, dead)
        return maps
