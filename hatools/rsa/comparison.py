"""Whether two groups' conditions are alike in the same way, however noisy or large each group is.

A subject's own correlation is a ratio of noisy estimates, which noise biases. So each subject
enters by the linear effect of their covariances on the pooled result, which it does not. Groups
are then compared by Welch's t, as a normal deviate so that a small group's few degrees of freedom
count, and subjects are permuted.
"""

import numpy as np

from hatools.core.traits import Behavior, Row
from hatools.errors import HatoolsError
from hatools.numerics.folds import permutations
from hatools.numerics.resampling import Resampling, p_value
from hatools.numerics.standardize import mean_of_present
from hatools.rsa.similarity import Similarity, correlation_of
from hatools.runtime.parallel import chunks

# Permutations are scored in batches of about this many entries.
_BATCH_VALUES = 500_000


def comparison(
    found: Similarity,
    groups: dict[str, np.ndarray],
    behavior: Behavior,
    kind: str,
    resampling: Resampling,
) -> list[Row]:
    """A row for each pair, with p corrected for all pairs, and a row for the matrix as a whole.

    `groups` are the two covariances by the chosen method. The test is of the unbiased ones.
    """
    target = behavior.two_classes()
    known = np.flatnonzero(np.isfinite(target.values))
    second, covariances = target.values[known] == 1, found.unbiased[known]
    if min(second.sum(), (~second).sum()) < 2:
        raise HatoolsError(f"{target.name}: needs two or more subjects in each class.")
    size = len(found.conditions)
    upper = np.triu_indices(size, 1)
    a, b = (np.append(side, np.arange(size * (kind == "covariance"))) for side in upper)
    # Z-scoring shrinks a noisy subject's covariances, so only their proportions can be compared.
    shape = correlation_of if kind == "correlation" else _relative if found.zscored else np.asarray
    values, scales = covariances[:, a, b], np.ones((len(known), 1))
    if shape is not np.asarray:
        values, scales = _effects(covariances, a, b, kind)

    families = known if behavior.groups is None else behavior.groups[known]
    orders = permutations(families, resampling.permutations, resampling.generator())
    sides = np.vstack([second, second[orders].T])
    scores = _deviates(values, scales, sides[:1])[0]
    largest, overall = np.empty((2, len(sides)))
    for part in chunks(len(sides), _BATCH_VALUES // len(a)):
        deviates = np.nan_to_num(_deviates(values, scales, sides[part]))
        largest[part], overall[part] = deviates.max(axis=1), (deviates**2).mean(axis=1)

    shown = np.array([shape(matrix)[a, b] for matrix in groups.values()])
    unbiased = [shape(mean_of_present(covariances[side]))[a, b] for side in (~second, second)]
    changes = np.array([shown[1] - shown[0], unbiased[1] - unbiased[0]])

    def row(pair: list[str], means: np.ndarray, change: np.ndarray, p: float) -> Row:
        return {
            "first": pair[0],
            "second": pair[1],
            **dict(zip(groups, means.tolist(), strict=True)),
            "difference": float(change[0]),
            "p": p,
            "unbiased_difference": float(change[1]),
        }

    pairs = [[found.conditions[i], found.conditions[j]] for i, j in zip(a, b, strict=True)]
    corrected = [p_value(score, largest[1:]) for score in scores]
    rows = list(map(row, pairs, shown.T, changes.T, corrected, strict=False))
    p = p_value(overall[0] if np.isfinite(scores).any() else np.nan, overall[1:])
    return [*rows, row(["all"] * 2, np.full(2, np.nan), np.sqrt(mean_of_present(changes.T**2)), p)]


def _mean_variance(covariances: np.ndarray) -> np.ndarray:
    return mean_of_present(covariances.diagonal(axis1=-2, axis2=-1).T)


def _relative(covariance: np.ndarray) -> np.ndarray:
    """The covariance as a share of the conditions' mean variance."""
    variance = _mean_variance(covariance)
    return covariance / (variance if variance > 0 else np.nan)


def _effects(
    covariances: np.ndarray, a: np.ndarray, b: np.ndarray, kind: str
) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's departure from the pooled covariance, and their scale, both subjects x pairs.

    The departure is what is left of an entry `a, b` beyond the scale times the pooled entry. To
    first order, a group's correlation or relative covariance differs from the pooled one by its
    mean departure over its mean scale.
    """
    pooled = mean_of_present(covariances)
    if kind == "covariance":
        variances, shares = _mean_variance(covariances)[:, None], _mean_variance(pooled)
        scales = variances / (shares if shares > 0 else np.nan)
    else:
        shares = covariances.diagonal(0, 1, 2) / np.where(pooled > 0, pooled, np.nan).diagonal()
        scales = (shares[:, a] + shares[:, b]) / 2
    return covariances[:, a, b] - pooled[a, b] * scales, scales


def _deviates(values: np.ndarray, scales: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Splits x pairs: the size of Welch's t between the sides' mean `values` over their mean `scales`.

    Each side is multiplied by the other's scale, as its own may be near zero. There may be gaps.
    """
    present = np.isfinite(values)
    values, scales = (np.where(present, x, 0) for x in (values, scales))
    members = np.array([sides, ~sides], float)
    with np.errstate(invalid="ignore", divide="ignore"):
        counts = members @ present
        means, squares, sizes = (members @ x / counts for x in (values, values**2, scales))
        spare = np.where(counts > 1, counts - 1, np.nan)
        errors = (squares - means**2).clip(0) / spare * sizes[::-1] ** 2
        change, error = means[0] * sizes[1] - means[1] * sizes[0], errors.sum(axis=0)
        freedom = error**2 / (errors**2 / spare).sum(axis=0)
        # Wallace's (1959) normal deviate, which is far quicker than the t distribution itself.
        logs = np.log1p(change**2 / error / freedom)
        return (8 * freedom + 1) / (8 * freedom + 3) * np.sqrt(freedom * logs)
