"""Ridge hyperalignment (Feilong et al. 2023): local regression, which can stretch as well as turn.

Regression shrinks its output, so the early passes build the template and the last leaves it as it
is. They are regularised hyperalignment's: on a film, its whitened template matched nearly twice as
many held-out segments as the published one of principal components.
"""

from collections.abc import Sequence

from hatools.align.device import Array
from hatools.align.methods.base import Local
from hatools.align.methods.regularized import Regularized
from hatools.align.polar import add_to_diagonal, diagonals


class Ridge(Regularized):
    keeps_the_rest = renews_template = False

    def needs(self, draft: bool) -> Sequence[str]:
        return ("cross", "gram") if draft else ("cross", "gram", "target_gram")

    def solve(self, local: Local) -> list[Array]:
        products = local.products
        if local.draft:
            return super().solve(local)
        return [
            self._regress(products["gram"], products["cross"].mT, local),
            self._regress(products["target_gram"], products["cross"], local),
        ]

    def _regress(self, gram: Array, moments: Array, local: Local) -> Array:
        """Outputs x inputs, from `moments`, which is inputs x outputs."""
        dead = (diagonals(gram) == 0) & (not local.in_subspace)
        add_to_diagonal(gram, self.penalty * local.mean_eigenvalue(gram))
        maps = local.device.zeros(*gram.shape)
        maps[:] = local.device.xp.linalg.solve(gram, moments).mT
        add_to_diagonal(maps, dead)
        return maps
