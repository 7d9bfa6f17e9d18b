"""Paired comparison of two sets of predictions."""

from dataclasses import dataclass

import numpy as np

from hatools.errors import HatoolsError
from hatools.evaluate.paired import Difference
from hatools.predict import metrics

_RESAMPLES = 2000
_SHOWN = ("mae", "r", "auc", "accuracy")


@dataclass(frozen=True, eq=False)
class Predicted:
    """One model's predictions of one target. The arrays in `found` are subjects x repeats."""

    subjects: list[str]
    actual: np.ndarray
    found: metrics.Predictions
    two_class: bool

    def scores(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """For each column of `rows`, which are subjects: the mean score over repeats."""
        score = metrics.two_class if self.two_class else metrics.numeric
        repeats = [
            score(self.actual[rows], metrics.Predictions(*(x[rows, repeat] for x in self.found)))
            for repeat in range(self.found.base.shape[1])
        ]
        return {m: np.mean([r[m] for r in repeats], axis=0) for m in _SHOWN if m in repeats[0]}

    def baseline(self) -> "Predicted":
        base = self.found.base
        return Predicted(
            self.subjects, self.actual, metrics.Predictions(base, base, 0 * base), self.two_class
        )


def differences(
    label: str, reference: Predicted, other: Predicted, seed: int
) -> list[tuple[Difference, float]]:
    """Each metric's change, by a bootstrap that draws the same subjects for both; and its baseline."""
    common = sorted(set(reference.subjects) & set(other.subjects))
    places = [
        np.array([side.subjects.index(s) for s in common], int) for side in (reference, other)
    ]
    if len(common) < 3 or not np.allclose(reference.actual[places[0]], other.actual[places[1]]):
        raise HatoolsError(
            f"{label}: the sets of predictions are not of the same subjects and values."
        )
    rng, classes = np.random.default_rng(seed), other.actual[places[1]] * other.two_class
    # Drawing within each class keeps both in every resample.
    draws = np.empty((len(common), _RESAMPLES), int)
    for level in np.unique(classes):
        members = np.flatnonzero(classes == level)
        draws[members] = rng.choice(members, (len(members), _RESAMPLES))
    draws[:, 0] = np.arange(len(common))
    with np.errstate(divide="ignore", invalid="ignore"):
        old, new = reference.scores(places[0][draws]), other.scores(places[1][draws])
    baseline, found = other.baseline().scores(places[1][:, None]), []
    for metric in new:
        low, high = np.percentile(new[metric] - old[metric], [2.5, 97.5])
        difference = Difference(
            f"{label}: {metric}", len(common), "", old[metric][0], new[metric][0], low, high
        )
        found.append((difference, float(baseline[metric][0])))
    return found
