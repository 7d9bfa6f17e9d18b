"""What the cross-validation hands a model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from hatools.evaluate.edges import Edges
from hatools.parallel import for_each


@dataclass(frozen=True, eq=False)
class Cohort:
    """The subjects' connectomes: `rows[s]` are subject `s`'s scans in `edges`."""

    edges: Edges
    rows: list[list[int]]

    def averaged(self) -> np.ndarray:
        """Subjects x edges: the mean over the runs that have each edge, else NaN."""
        values = self.edges.values
        means = np.empty((len(self.rows), values.shape[1]), values.dtype)

        def average(subject: int) -> None:
            runs = values[self.rows[subject]]
            means[subject] = runs.mean(axis=0)
            gaps = np.flatnonzero(~np.isfinite(means[subject]))
            present = np.isfinite(runs[:, gaps])
            with np.errstate(invalid="ignore"):
                means[subject, gaps] = np.where(present, runs[:, gaps], 0).sum(0) / present.sum(0)

        for_each(average, range(len(means)))
        return means


@dataclass(frozen=True, eq=False)
class Split:
    """Training and test subjects. `design`, an intercept and covariates, and `groups` cover all."""

    train: np.ndarray
    test: np.ndarray
    design: np.ndarray
    groups: np.ndarray

    @cached_property
    def to_coefficients(self) -> np.ndarray:
        return np.linalg.pinv(self.design[self.train])

    def explained(self, training_values: np.ndarray) -> np.ndarray:
        """What the design, fitted to the training subjects' values, predicts for everyone."""
        return self.design @ (self.to_coefficients @ training_values)

    def residuals(self, training_values: np.ndarray) -> np.ndarray:
        return training_values - self.explained(training_values)[self.train]


class Model(Protocol):
    def __init__(self, cohort: Cohort) -> None: ...

    def predict(self, split: Split, residuals: np.ndarray) -> np.ndarray:
        """From training subjects x columns, free of the design, to all subjects x columns."""
