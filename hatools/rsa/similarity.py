"""The similarity of conditions for each subject and for groups, and the test between two groups."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hatools.errors import HatoolsError
from hatools.evaluate.resampling import Resampling, p_value
from hatools.labels import classes_in
from hatools.notices import log, progress
from hatools.predict.folds import permutations
from hatools.resources import require_memory
from hatools.rsa.bayesian import Subject, bayesian, shared_covariance
from hatools.rsa.design import Run, conditions_of
from hatools.rsa.regression import classic, crossvalidated
from hatools.traits import Behavior, Row

EVERYONE = "group"


def _deep(runs: Sequence[Run], conditions: Sequence[str], seed: int) -> np.ndarray:
    from hatools.rsa.deep import deep

    return deep(runs, conditions, seed)


ESTIMATORS: dict[str, Callable[[Sequence[Run], Sequence[str], int], np.ndarray]] = {
    "crossvalidated": crossvalidated,
    "classic": classic,
    "bayesian": bayesian,
    "group-bayesian": bayesian,
    "deep": _deep,
}


def correlation_of(covariance: np.ndarray) -> np.ndarray:
    """NaN for a condition whose variance is not above zero, as one across runs may not be."""
    variances = covariance.diagonal(axis1=-2, axis2=-1)
    spreads = np.sqrt(np.where(variances > 0, variances, np.nan))
    return (covariance / spreads[..., None] / spreads[..., None, :]).clip(-1, 1)


@dataclass(frozen=True, eq=False)
class Similarity:
    """`covariances` is subjects x conditions x conditions, NaN where a subject lacks one."""

    method: str
    subjects: list[str]
    conditions: tuple[str, ...]
    covariances: np.ndarray
    runs: list[list[Run]]
    """Kept only for the group model."""

    def of_group(self, members: np.ndarray) -> np.ndarray:
        if self.method != "group-bayesian":
            return np.ma.masked_invalid(self.covariances[members]).mean(axis=0).filled(np.nan)
        chosen = [self.runs[number] for number in np.flatnonzero(members)]
        known = conditions_of(run for runs in chosen for run in runs)
        shared = shared_covariance([Subject(runs, known) for runs in chosen])
        return _placed(shared, known, self.conditions)

    def groups(self, behavior: Behavior | None = None) -> dict[str, np.ndarray]:
        """The covariance of everyone, or of each class of the target."""
        if behavior is None:
            return {EVERYONE: self.of_group(np.ones(len(self.subjects), bool))}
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

    def comparison(self, behavior: Behavior, kind: str, resampling: Resampling) -> list[Row]:
        """Whether two groups' mean matrices differ: in each pair, corrected for all, and as a whole."""
        target = behavior.two_classes()
        known = np.flatnonzero(np.isfinite(target.values))
        matrices = correlation_of(self.covariances) if kind == "correlation" else self.covariances
        pairs = list(combinations(range(len(self.conditions)), 2))
        pairs += [(n, n) for n in range(len(self.conditions))] * (kind == "covariance")
        values = np.ma.masked_invalid([matrices[known, a, b] for a, b in pairs]).T
        second = target.values[known] == 1
        groups = known if behavior.groups is None else behavior.groups[known]
        orders = permutations(groups, resampling.permutations, resampling.generator())
        sides = np.vstack([second, second[orders].T])
        # A missing entry counts as everyone's mean, which favours neither group.
        centred = (values - values.mean(axis=0)).filled(0)
        changes = np.where(sides, 1 / second.sum(), -1 / (~second).sum()) @ centred
        scores = np.abs(changes) / np.maximum(centred.std(axis=0), 1e-30)
        means = [values[side].mean(axis=0).filled(np.nan) for side in (~second, second)]
        names, largest = (
            [f"{target.name}={name}" for name in target.classes],
            scores[1:].max(axis=1),
        )
        distances = np.sqrt((changes**2).mean(axis=1))

        def row(pair: Sequence[str], both: Sequence[float], change: float, p: float) -> Row:
            head = {"first": pair[0], "second": pair[1], **dict(zip(names, both, strict=True))}
            return {**head, "difference": float(change), "p": p}

        rows = [
            row(
                [self.conditions[n] for n in pair],
                [float(a), float(b)],
                b - a,
                p_value(score, largest),
            )
            for pair, a, b, score in zip(pairs, means[0], means[1], scores[0], strict=True)
        ]
        return [
            *rows,
            row(["all"] * 2, [np.nan] * 2, distances[0], p_value(distances[0], distances[1:])),
        ]


def _placed(matrix: np.ndarray, own: Sequence[str], conditions: Sequence[str]) -> np.ndarray:
    result, places = np.full((len(conditions),) * 2, np.nan), list(map(conditions.index, own))
    result[np.ix_(places, places)] = matrix
    return result


def similarity(
    cohort: Iterable[tuple[str, list[Run]]], method: str | None, seed: int = 0
) -> Similarity:
    """With no `method`: across runs if every subject has two or more, and else classic."""
    found: dict[str, tuple[tuple[str, ...], dict[str, np.ndarray]]] = {}
    kept: list[list[Run]] = []
    for subject, runs in progress(cohort, "Subjects"):
        own = conditions_of(runs)
        methods = [method] if method else ["classic", *["crossvalidated"] * (len(runs) > 1)]
        try:
            found[subject] = own, {name: ESTIMATORS[name](runs, own, seed) for name in methods}
        except HatoolsError as error:
            raise HatoolsError(f"subject {subject}: {error}.") from None
        if method == "group-bayesian":
            kept.append(runs)
            size = sum(run.values.size for runs in kept for run in runs)
            require_memory(
                12 * size, "holding every subject for the group model", "Use a --region."
            )
    if method is None:
        across = all("crossvalidated" in matrices for _, matrices in found.values())
        method = "crossvalidated" if across else "classic"
        if not across:
            log.warning(
                "with one run the classic estimate is used, which the design can bias. See --method bayesian"
            )
    conditions = classes_in(np.array(own, object) for own, _ in found.values())
    covariances = [_placed(matrices[method], own, conditions) for own, matrices in found.values()]
    return Similarity(method, list(found), conditions, np.array(covariances), kept)
