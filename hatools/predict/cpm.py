"""Connectome-based predictive modelling, after Shen et al. (2017).

In the training fold, the edges that correlate with the target are summed, positive and negative
apart, and the target is regressed on the two sums.
"""

import numpy as np

from hatools.parallel import chunks
from hatools.predict.model import Cohort, Model, Split, Training, about, training_means
from hatools.transform import Arrays

THRESHOLD = 0.01
"""The two-sided p below which an edge is kept."""
_COLUMNS_AT_ONCE = 250


class Cpm(Model):
    def __init__(self, cohort: Cohort, training: Training, seed: int, fits: int) -> None:
        self.values = cohort.averaged()

    def _features(self, split: Split) -> tuple[np.ndarray, np.ndarray]:
        """The training means, and everyone's edges free of the design."""
        means = training_means(self.values, split.train)
        features = about(self.values, means)
        coefficients = split.to_coefficients.astype(features.dtype) @ features[split.train]
        features -= split.design.astype(features.dtype) @ coefficients
        return means, features

    def predict_columns(self, split: Split, residuals: np.ndarray) -> np.ndarray:
        _, features = self._features(split)
        training, parts = features[split.train], chunks(residuals.shape[1], _COLUMNS_AT_ONCE)
        return np.hstack(
            [features @ _weights(training, residuals[:, part], split) for part in parts]
        )

    def train_columns(self, split: Split, residuals: np.ndarray) -> Arrays:
        means, features = self._features(split)
        return {"means": means, "weights": _weights(features[split.train], residuals, split)}


def _weights(features: np.ndarray, targets: np.ndarray, split: Split) -> np.ndarray:
    """Edges x columns: one weight for all the positive edges, and one for the negative."""
    from scipy.special import stdtrit

    freedom = max(len(features) - split.design.shape[1] - 1, 1)
    t = stdtrit(freedom, 1 - THRESHOLD / 2)
    least = np.sqrt(np.einsum("se,se->e", features, features) * t**2 / (t**2 + freedom))[:, None]
    unit = targets / np.maximum(np.linalg.norm(targets, axis=0), 1e-300)
    products = features.T @ unit.astype(features.dtype)
    masks = [(sign * products > least).astype(features.dtype) for sign in (1, -1)]
    sums = np.stack([features @ mask for mask in masks], dtype=float).T
    # An empty selection sums to zero, and the pseudo-inverse gives it no weight.
    slopes = (np.linalg.pinv(sums, 1e-6) @ targets.T[:, :, None])[:, :, 0].astype(features.dtype)
    return masks[0] * slopes[:, 0] + masks[1] * slopes[:, 1]
