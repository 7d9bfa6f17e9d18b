"""What a model is, and what the cross-validation hands it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hatools.core.transform import Arrays
from hatools.evaluate.edges import Edges
from hatools.numerics.standardize import mean_of_present
from hatools.runtime.parallel import for_each


@dataclass(frozen=True, eq=False)
class ParcelConnectomes:
    """The connectomes that a model sees: those in `edges` of these `subjects`, in this order."""

    edges: Edges
    subjects: Sequence[str]
    runs: Sequence[str]
    """The runs that a network has channels for."""

    @cached_property
    def rows(self) -> list[list[int]]:
        """The places of each subject's scans in `edges`."""
        rows = self.edges.rows_by_subject()
        return [rows[subject] for subject in self.subjects]

    def averaged(self) -> np.ndarray:
        """Subjects x edges: the mean over the runs that have each edge, else NaN. Not to be changed."""
        values = self.edges.values
        if self.edges.by_subject:
            place = {subject: row for row, subject in enumerate(self.edges.rows_by_subject())}
            chosen = [place[subject] for subject in self.subjects]
            return values if chosen == list(range(len(values))) else values[chosen]
        means = np.empty((len(self.rows), values.shape[1]), values.dtype)

        def average(subject: int) -> None:
            means[subject] = mean_of_present(values[self.rows[subject]])

        for_each(average, range(len(means)))
        return means

    def blocks(self) -> Iterator[tuple[np.ndarray, slice]]:
        """`averaged` as one block with its places, as fine connectomes give theirs."""
        yield self.averaged(), slice(None)


@dataclass(frozen=True, eq=False)
class Split:
    """One fold: the places of its training and test subjects.

    `design` is subjects x regressors, an intercept and the covariates. It and `groups` have a row
    for every subject.
    """

    train: np.ndarray
    test: np.ndarray
    design: np.ndarray
    groups: np.ndarray

    @cached_property
    def to_coefficients(self) -> np.ndarray:
        """Regressors x training subjects: what turns their values into the design's coefficients."""
        # Columns that repeat others but for rounding must not count.
        return np.linalg.pinv(self.design[self.train], 1e-13)

    @cached_property
    def rank(self) -> int:
        """The degrees of freedom that the design takes from the training subjects."""
        return round(np.trace(self.to_coefficients @ self.design[self.train]))

    def padded(self, training_values: np.ndarray | float) -> np.ndarray:
        """A row for every subject, of zeros outside training. As a factor, it saves copying rows."""
        rows = np.zeros((len(self.design), *np.shape(training_values)[1:]))
        rows[self.train] = training_values
        return rows

    def explained(self, training_values: np.ndarray) -> np.ndarray:
        """What the design, fitted to the training subjects' values, predicts for everyone."""
        return self.design @ (self.to_coefficients @ training_values)

    def residuals(self, training_values: np.ndarray) -> np.ndarray:
        """The training subjects' values with the design regressed out."""
        left = training_values - self.explained(training_values)[self.train]
        # Where the design explains everything, a model would learn the rounding.
        return left * (np.abs(left).max(axis=0) > 1e-10 * np.abs(training_values).max(axis=0))


class Task(NamedTuple):
    """What a model is to fit in one fold: targets that are known for the same subjects.

    `residuals` is training subjects x targets x (1 + permutations), with the design regressed out.
    """

    split: Split
    residuals: np.ndarray


class Output(NamedTuple):
    """What a model adds to the baseline. The last axes are those of a task's residuals."""

    changes: np.ndarray
    """The change in the prediction of every subject, with the design regressed out."""
    covariance: np.ndarray | None = None
    """That of the training residuals with their held-out predictions, if the fit gives it."""


@dataclass(frozen=True)
class Training:
    """The settings of a network."""

    width: float = 1.0
    epochs: int = 100
    device: str = "auto"


class Model:
    """A way to predict from connectomes.

    A model that fits each target and permutation apart writes `predict_columns` and
    `train_columns`. One that learns targets together overrides `predict` and `train`.
    """

    averages_runs = True
    """Whether the model needs only the mean of each subject's runs."""
    permutes_quickly = False
    """Whether the permutations share most of a fit's work, and so are done by default."""
    folds_side_by_side = False
    """Whether each thread should take a fold of its own, rather than a share of each fit."""

    def __init__(
        self, connectomes: ParcelConnectomes, training: Training, seed: int, fits: int
    ) -> None:
        """`fits` is how many times the model will be fitted, for an estimate of the time."""

    def predict(self, tasks: Sequence[Task]) -> list[Output]:
        """Fit to the training subjects of each task, and predict everyone."""
        outputs = []
        for split, values in tasks:
            changes, covariance = self.predict_columns(split, values.reshape(len(values), -1))
            shaped = None if covariance is None else covariance.reshape(values.shape[1:])
            outputs.append(Output(changes.reshape(-1, *values.shape[1:]), shaped))
        return outputs

    def train(self, tasks: Sequence[Task]) -> list[Arrays]:
        """Fit, and return the arrays to save. `apply` turns each part into some of the targets."""
        return [self.train_columns(split, values[:, :, 0]) for split, values in tasks]

    def predict_columns(self, split: Split, residuals: np.ndarray) -> Output:
        """`predict` for `residuals` that are training subjects x columns."""
        raise NotImplementedError

    def train_columns(self, split: Split, residuals: np.ndarray) -> Arrays:
        """`train` for `residuals` that are training subjects x targets."""
        raise NotImplementedError

    @staticmethod
    def apply(
        part: Arrays, connectomes: ParcelConnectomes, design: np.ndarray, device: str
    ) -> np.ndarray:
        """The outputs of a saved part, subjects x targets, with the design still in them.

        This version serves the models that are linear in the edges.
        """
        return linear_outputs(part, connectomes.blocks(), design)


def linear_outputs(
    part: Arrays, blocks: Iterable[tuple[np.ndarray, np.ndarray | slice]], design: np.ndarray
) -> np.ndarray:
    """Subjects x targets, from `blocks` of subjects x edges, each with those edges' places."""
    outputs = np.zeros((len(design), part["weights"].shape[1]))
    for values, places in blocks:
        centred = centred_on(values, part["means"][places])
        if "fills" in part:
            gappy = np.flatnonzero(~np.isfinite(values.sum(axis=0)))
            fills = design @ part["fills"][:, places][:, gappy]
            centred[:, gappy] += ~np.isfinite(values[:, gappy]) * fills
        outputs += centred @ part["weights"][places]
    return outputs


def centred_on(values: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Values less their means. A missing one is taken to be the mean."""
    centred = values - means
    centred[~np.isfinite(centred)] = 0
    return centred
