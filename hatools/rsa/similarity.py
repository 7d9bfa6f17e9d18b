"""The similarity of conditions for each subject and for groups."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hatools.core.labels import classes_in
from hatools.core.traits import Behavior, Row
from hatools.errors import HatoolsError, option
from hatools.notices import log, progress
from hatools.numerics.standardize import mean_of_present
from hatools.rsa.bayesian import SubjectModel, bayesian, shared_covariance
from hatools.rsa.design import Run, conditions_of
from hatools.rsa.regression import classic, crossvalidated, split_half, unbiased
from hatools.runtime.resources import require_memory


def _deep(runs: Sequence[Run], conditions: Sequence[str], seed: int) -> np.ndarray:
    from hatools.rsa.deep import deep

    return deep(runs, conditions, seed)


ESTIMATORS: dict[str, Callable[[Sequence[Run], Sequence[str], int], np.ndarray]] = {
    "crossvalidated": crossvalidated,
    "split-half": split_half,
    "classic": classic,
    "bayesian": bayesian,
    "group-bayesian": bayesian,
    "deep": _deep,
}


def correlation_of(covariance: np.ndarray) -> np.ndarray:
    """Correlations from covariances, over the last two axes.

    They are NaN for a condition whose variance is not above zero, which a cross-validated one may
    not be.
    """
    variances = covariance.diagonal(axis1=-2, axis2=-1)
    spreads = np.sqrt(np.where(variances > 0, variances, np.nan))
    return (covariance / spreads[..., None] / spreads[..., None, :]).clip(-1, 1)


@dataclass(frozen=True, eq=False)
class Similarity:
    """The covariance of conditions' patterns in each subject.

    `covariances` is subjects x conditions x conditions, with NaN where a subject lacks a condition.
    """

    method: str
    subjects: list[str]
    conditions: tuple[str, ...]
    covariances: np.ndarray
    unbiased: np.ndarray
    """The covariances from independent runs or halves. Empty unless groups are to be compared."""
    zscored: bool
    runs: list[list[Run]]
    """Each subject's runs, which are kept only for the group model."""

    def of_group(self, members: np.ndarray) -> np.ndarray:
        """The covariance of the subjects in a mask: their mean, or the group model's fit."""
        if self.method != "group-bayesian":
            return mean_of_present(self.covariances[members])
        chosen = [self.runs[number] for number in np.flatnonzero(members)]
        known = conditions_of(run for runs in chosen for run in runs)
        shared = shared_covariance([SubjectModel(runs, known) for runs in chosen])
        return _placed(shared, known, self.conditions)

    def groups(self, behavior: Behavior | None = None) -> dict[str, np.ndarray]:
        """The covariance of everyone, or of each class of the target."""
        if behavior is None:
            return {"group": self.of_group(np.ones(len(self.subjects), bool))}
        target = behavior.two_classes()
        classes = enumerate(target.classes)
        return {f"{target.name}={name}": self.of_group(target.values == n) for n, name in classes}

    def rows(self, groups: dict[str, np.ndarray]) -> list[Row]:
        """Each subject's matrix and then each group's, a row for each entry."""
        named = [*zip(self.subjects, self.covariances, strict=True), *groups.items()]
        return [
            {
                "subject": name,
                "first": first,
                "second": second,
                "covariance": float(covariance[a, b]),
                "correlation": float(correlation[a, b]),
                "method": self.method,
            }
            for name, covariance in named
            for correlation in [correlation_of(covariance)]
            for a, first in enumerate(self.conditions)
            for b, second in enumerate(self.conditions)
        ]


def _placed(matrix: np.ndarray, own: Sequence[str], conditions: Sequence[str]) -> np.ndarray:
    """A matrix of its `own` conditions, spread over all `conditions` with NaN for the others."""
    result, places = np.full((len(conditions),) * 2, np.nan), list(map(conditions.index, own))
    result[np.ix_(places, places)] = matrix
    return result


def similarity(
    cohort: Iterable[tuple[str, list[Run]]],
    method: str | None,
    seed: int = 0,
    compared: bool = False,
) -> Similarity:
    """Estimate each subject's covariance of conditions, from pairs of a subject and their runs.

    With no `method`, the estimate is across runs, or else across halves, or else classic if that is
    safe. `compared` adds the unbiased estimates that a test between groups needs.
    """
    found: dict[str, tuple[tuple[str, ...], dict[str, np.ndarray]]] = {}
    kept: list[list[Run]] = []
    halved = zscored = False
    for subject, runs in progress(cohort, "Subjects"):
        own = conditions_of(runs)
        halved, zscored = halved or len(runs) < 2, zscored or runs[0].zscored
        try:
            estimates = {"unbiased": unbiased(runs, own, seed)} if compared else {}
            for name in [method] if method else _defaults(runs):
                estimates[name] = ESTIMATORS[name](runs, own, seed)
            found[subject] = own, estimates
        except HatoolsError as error:
            raise HatoolsError(f"subject {subject}: {error}") from None
        if method == "group-bayesian":
            kept.append(runs)
            size = sum(run.values.size for runs in kept for run in runs)
            job = "holding every subject for the group model"
            require_memory(12 * size, job, f"Use a {option('region')}.")
    conditions = classes_in(np.array(own, object) for own, _ in found.values())

    def gathered(name: str) -> np.ndarray:
        return np.array([_placed(each[name], own, conditions) for own, each in found.values()])

    def lacking(name: str) -> list[str]:
        return [subject for subject, (_, each) in found.items() if name not in each]

    if method is None and (once := lacking("split-half")):
        if overlapping := lacking("classic"):
            raise HatoolsError(
                f"subject {once[0]} has conditions that come only once, and subject "
                f"{overlapping[0]} has ones that overlap, which biases the classic estimate. Leave "
                f"out such subjects, or give {option('method', 'bayesian')}."
            )
        log.info("some conditions come only once, so the classic estimate is used")
        method = "classic"
    elif method is None and halved:
        log.info("a lone run is cut in halves, since noise would bias its classic estimate")
    covariances = gathered(method or "split-half")
    tested = gathered("unbiased") if compared else covariances[:0]
    method = method or ("split-half" if halved else "crossvalidated")
    return Similarity(method, list(found), conditions, covariances, tested, zscored, kept)


def _defaults(runs: Sequence[Run]) -> Sequence[str]:
    """The estimates to make for one subject, before it is known what runs the others have."""
    if any(run.overlapping for run in runs):
        return ["split-half"]
    repeated = sum(len(run.regressors) for run in runs) > len(conditions_of(runs))
    halved = len(runs) == 1 and runs[0].middle() is not None
    return ["classic", *["split-half"] * (repeated or halved)]
