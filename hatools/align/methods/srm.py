"""The shared response model (Chen et al. 2015): `X = G R' + noise`, with orthonormal `R`."""

import numpy as np

from hatools.align.algebra import Rows, consensus, thin_polar
from hatools.align.methods.base import Components
from hatools.transform import Arrays, FitSettings


class DeterministicSrm(Components):
    passes = 10
    rotates = True

    def start(self, settings: FitSettings) -> np.ndarray:
        """A random shared response, which unlike random maps owes nothing to subjects' order."""
        shape = len(self.subjects[0].values), settings.components or 1
        return thin_polar(np.random.default_rng(settings.seed).standard_normal(shape))

    def build(self, settings: FitSettings) -> Arrays:
        shared = consensus(self.subjects, self.start(settings), _aligned, settings.passes)
        return {"shared": shared}

    def align(self, rows: Rows, template: Arrays, settings: FitSettings) -> Arrays:
        return {"weights": rows.rotation(template["shared"].astype(np.float32))}


def _aligned(rows: Rows, shared: np.ndarray) -> np.ndarray:
    return rows.values @ rows.rotation(shared.astype(np.float32))


class ProbabilisticSrm(DeterministicSrm):
    """Expectation-maximisation, with a noise variance for each subject."""

    def build(self, settings: FitSettings) -> Arrays:
        shared = self.start(settings)
        frames, identity = len(shared), np.eye(shared.shape[1])
        covariance, noise = identity, np.ones(len(self.subjects))
        for step in range(settings.passes):
            weighted = np.zeros_like(shared)
            for number, rows in enumerate(self.subjects):
                aligned = _aligned(rows, shared)
                if step:
                    left = rows.power - 2 * np.vdot(aligned, shared) + frames * covariance.trace()
                    noise[number] = max(left / (frames * rows.width), 1e-6)
                weighted += aligned / noise[number]
            posterior = np.linalg.solve(identity + (1 / noise).sum() * covariance, covariance)
            shared = weighted @ posterior
            covariance = posterior + shared.T @ shared / frames
        return {"shared": shared, "covariance": covariance, "noise": noise}
