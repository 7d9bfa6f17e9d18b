"""The space that cohorts are simulated on: HCP's real cortex, and an invented subcortex."""

import numpy as np

from hatools.space import hcp
from hatools.space.layout import Grayordinates, Structure

# Rough centres (right side) and proportions, in millimetres.
_ELLIPSOIDS = {
    "ACCUMBENS": ((10, 12, -8), (1, 1, 1)),
    "AMYGDALA": ((23, -4, -19), (1, 1, 1)),
    "BRAIN_STEM": ((0, -29, -34), (1, 1, 2.2)),
    "CAUDATE": ((13, 9, 11), (1, 2.5, 1.6)),
    "CEREBELLUM": ((26, -62, -36), (1.2, 1.2, 1)),
    "DIENCEPHALON_VENTRAL": ((10, -15, -10), (1.3, 1.6, 1)),
    "HIPPOCAMPUS": ((27, -23, -14), (1, 2.6, 1)),
    "PALLIDUM": ((19, -4, -1), (1, 1.8, 1)),
    "PUTAMEN": ((27, 1, 0), (1, 2.4, 1.6)),
    "THALAMUS": ((12, -19, 7), (1, 1.6, 1)),
}


def whole_brain() -> Grayordinates:
    """91,282 grayordinates. Each subcortical structure is an ellipsoid with HCP's voxel count."""
    voxels = np.indices(hcp.GRID.shape).reshape(3, -1).T
    points = hcp.GRID.millimetres(voxels).astype(np.float32)
    taken = np.zeros(len(voxels), bool)
    structures = []
    for name, count in hcp.SUBCORTEX_VOXELS.items():
        centre, axes = map(np.array, _ELLIPSOIDS[name.removesuffix("_LEFT").removesuffix("_RIGHT")])
        centre = centre * (-1 if name.endswith("_LEFT") else 1, 1, 1)
        free = np.flatnonzero(~taken & (np.abs(points[:, 2] - centre[2]) < 36))
        distances = (((points[free] - centre) / axes) ** 2).sum(axis=1)
        nearest = free[np.argsort(distances, kind="stable")[:count]]
        taken[nearest] = True
        structures.append(Structure(name, hcp.in_hcp_order(voxels[nearest])))
    return Grayordinates((*hcp.cortex().structures, *structures), hcp.GRID)
