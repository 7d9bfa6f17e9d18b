"""Local solvers, a file each. One takes cross-products, batch x n x n, and gives as many maps."""

from collections.abc import Callable

from hatools.align.device import Array, Device
from hatools.align.methods.procrustes import procrustes

LocalSolver = Callable[[Array, Device, bool], Array]
"""The flag allows a cheaper draft, in the passes whose maps are not kept."""

METHODS: dict[str, LocalSolver] = {"procrustes": procrustes}
