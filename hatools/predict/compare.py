"""Paired comparison of two sets of predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from hatools.core.labels import label_key
from hatools.errors import HatoolsError, option
from hatools.evaluate.paired import Difference
from hatools.names import run_key
from hatools.numerics import metrics
from hatools.numerics.folds import assign_folds
from hatools.numerics.metrics import Predictions, Scores
from hatools.numerics.resampling import jackknife_margin

_FROM_TRAINING = {"mae": 0.6, "r": 1.3, "auc": 1.2, "accuracy": 0.9}
"""The scores that are compared, and the variance that training adds to that with fixed models.

In cross-validation, whatever one subject adds to another's prediction, the other adds to theirs.
Each pair so counts twice, which about doubles the variance of a correlation with noise. The share
falls as the models' r rises and they settle. These values were measured on halves of real runs.
"""
_MOST_BLOCKS = 200
"""A larger cohort is left out in blocks of several groups, so that the time stays linear."""
_LEAST_SHARED = 0.9
"""With less of their subjects in common, two models would differ for their cohorts' sake."""
_SET_BY = {"covariates": ["covariates"], "options": ["fisher_z", "width", "epochs"]}
"""The options of a prediction that each entry of `made_with` records."""


@dataclass(frozen=True, eq=False)
class Predicted:
    """One model's predictions of one target. The arrays in `found` are subjects x repeats."""

    subjects: list[str]
    actual: np.ndarray
    found: Predictions
    classes: tuple[str, ...] = ()
    folds: np.ndarray | None = None
    """Each subject's fold in each repeat. A saved model's predictions have none."""
    groups: np.ndarray | None = None
    made_with: Mapping[str, str] = field(default_factory=dict)

    @property
    def scale(self) -> str:
        """Of the connectomes: "coarse" for those of parcels, else "fine"."""
        return self.made_with.get("scale") or "coarse"

    @property
    def design(self) -> str:
        """What the connectomes were: unaligned, smooth, shuffle, held-out, training-run or unknown."""
        return self.made_with.get("design") or "unknown"

    @property
    def two_class(self) -> bool:
        return bool(self.classes)

    @property
    def has_covariates(self) -> bool:
        """Whether covariates were fitted: by the record, or else by a baseline that varies in a fold."""
        if "covariates" in self.made_with:
            return self.made_with["covariates"] != "none"
        return bool(np.abs(self.found.base - self._fold_means()).max() > 1e-9 * self.actual.std())

    def of(self, subjects: list[str]) -> Predicted:
        """The predictions of these subjects, in this order."""
        place = {subject: row for row, subject in enumerate(self.subjects)}
        rows = [place[subject] for subject in subjects]
        return replace(
            self,
            subjects=subjects,
            actual=self.actual[rows],
            found=Predictions(*(values[rows] for values in self.found)),
            folds=None if self.folds is None else self.folds[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def scores(self, rows: np.ndarray) -> Scores:
        """The scores of each sample, averaged over repeats. `rows` is subjects x samples."""
        repeats = [
            metrics.pooled(self.actual[rows], Predictions(*(x[rows] for x in own)), self.two_class)
            for own in zip(*(values.T for values in self.found), strict=True)
        ]
        shown = (metric for metric in _FROM_TRAINING if metric in repeats[0])
        return {metric: np.mean([own[metric] for own in repeats], axis=0) for metric in shown}

    def baseline(self) -> dict[str, float]:
        """The scores without the brain, averaged over repeats."""
        actual, base = self._by_repeat(), self.found.base
        scores = metrics.baseline(actual, base, self.two_class, self.has_covariates)
        return {metric: float(values.mean()) for metric, values in scores.items()}

    def skill(self) -> float:
        """The correlation of the brain's part with what the baseline leaves."""
        return float(metrics.unbiased(self._by_repeat(), self.found, False)["r"].mean())

    def fold_centred(self) -> Predicted:
        """The predictions less the mean baseline of each fold."""
        predicted = self.found.predicted - self._fold_means()
        return replace(self, found=self.found._replace(predicted=predicted))

    def _by_repeat(self) -> np.ndarray:
        return np.broadcast_to(self.actual[:, None], self.found.base.shape)

    def _fold_means(self) -> np.ndarray:
        """Subjects x repeats: the mean baseline of each subject's fold."""
        base = self.found.base
        folds = np.zeros(base.shape) if self.folds is None else self.folds
        labels = (np.unique(own, return_inverse=True)[1] for own in folds.T)
        pairs = zip(labels, base.T, strict=True)
        return np.column_stack([(np.bincount(f, b) / np.bincount(f))[f] for f, b in pairs])


def differences(
    label: str, names: tuple[str, str], reference: Predicted, other: Predicted, seed: int
) -> list[tuple[Difference, float]]:
    """Each score's change with its baseline. The jackknife leaves each family out of both sets."""
    reference, other = _paired(f"{label}: '{names[0]}' and '{names[1]}'", reference, other)
    count = len(other.subjects)
    groups = next((s.groups for s in (reference, other) if s.groups is not None), np.arange(count))
    blocks = assign_folds(groups, 0 * groups, _MOST_BLOCKS, np.random.default_rng(seed))
    everyone, sizes = np.arange(count)[:, None], np.bincount(blocks)
    # Blocks of one size leave samples of one size, which are scored together.
    samples = [
        np.column_stack([np.flatnonzero(blocks != b) for b in np.flatnonzero(sizes == size)])
        for size in np.unique(sizes[sizes > 0])
    ]
    with np.errstate(divide="ignore", invalid="ignore"):
        left_out = [_changes(reference, other, rows) for rows in samples]
    old, new = reference.scores(everyone), other.scores(everyone)
    baseline, design, found = other.baseline(), _design(reference, other), []
    unsettled = 1 - max((reference.skill() + other.skill()) / 2, 0)
    # As far as the covariates settle the subjects' order, training cannot change it.
    fixed = max(baseline["r"] if "r" in baseline else 2 * baseline["auc"] - 1, 0)
    for metric in new:
        change = new[metric][0] - old[metric][0]
        margin = jackknife_margin(np.concatenate([changes[metric] for changes in left_out]))
        if other.folds is not None:
            added = _FROM_TRAINING[metric] * (1 if metric == "mae" else 1 - fixed)
            margin *= np.sqrt(1 + added * unsettled)
            if metric == "r":
                # The folds' means pull a pooled r down, and the further the more a model shrinks.
                level = _changes(reference.fold_centred(), other.fold_centred(), everyone)
                margin += abs(change - level["r"][0])
        scores = old[metric][0], new[metric][0], change - margin, change + margin
        found.append((Difference(f"{label}: {metric}", count, design, *scores), baseline[metric]))
    return found


def _design(reference: Predicted, other: Predicted) -> str:
    """What a comparison rests on. More runs predict better, so both must have had the same."""
    designs = reference.design, other.design
    for flaw in "training-run", "unknown":
        if flaw in designs:
            return flaw
    runs = ({*map(run_key, side.made_with["runs"].split(","))} for side in (reference, other))
    if next(runs) != next(runs):
        return "other-data"
    return "held-out" if {"held-out", "shuffle"} & set(designs) else "unaligned"


def _changes(reference: Predicted, other: Predicted, rows: np.ndarray) -> Scores:
    old, new = reference.scores(rows), other.scores(rows)
    return {metric: new[metric] - old[metric] for metric in new}


def _paired(both: str, first: Predicted, second: Predicted) -> tuple[Predicted, Predicted]:
    """The sets on the subjects that they share, unless more than their connectomes differ."""

    def refusal(how: str, *needed: str) -> HatoolsError:
        same = " and ".join(filter(None, [", ".join(needed[:-1]), needed[-1]]))
        return HatoolsError(f"{both} {how}. Run ha-predict on both with the same {same}.")

    common = sorted(set(first.subjects) & set(second.subjects))
    most = max(len(first.subjects), len(second.subjects))
    if (first.folds is None) != (second.folds is None):
        raise refusal("come from cross-validation and from a saved model", "kind of model")
    if first.scale != second.scale:
        raise refusal("come from fine and from parcel connectomes", "kind of connectome")
    for what, options in _SET_BY.items():
        ours, theirs = first.made_with.get(what), second.made_with.get(what)
        if ours and theirs and label_key(ours) != label_key(theirs):
            how = f"were made with different {what}: {ours}, against {theirs}"
            raise refusal(how, *map(option, options))
    if len(common) < max(3, _LEAST_SHARED * most * (first.folds is not None)):
        raise refusal(f"share only {len(common)} of {most} subjects", "subjects")
    first, second = first.of(common), second.of(common)
    classes = [list(map(label_key, side.classes)) for side in (first, second)]
    if classes[0] != classes[1] or not np.allclose(first.actual, second.actual, atol=0):
        read_by = option("behavior"), option("numeric")
        raise refusal("have different actual values or classes", *read_by)
    if not _same_sets(first.groups, second.groups):
        raise refusal("keep different subjects together", option("groups"))
    same_baseline = first.has_covariates == second.has_covariates
    if first.folds is not None and second.folds is not None:
        # A subject more or less deals all the folds anew, which the interval allows for.
        whole = len(common) == most
        counts = [(side.shape[1], side.max()) for side in (first.folds, second.folds)]
        if counts[0] != counts[1] or (whole and (first.folds != second.folds).any()):
            dealt_by = map(option, ("folds", "repeats", "seed"))
            raise refusal("have different folds", *dealt_by, f"{option('targets')} list")
        if whole:
            same_baseline = np.allclose(first.found.base, second.found.base, atol=1e-9)
    if not same_baseline:
        raise refusal("have different baselines, as other covariates give", option("covariates"))
    return first, second


def _same_sets(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    """Whether two numberings group the subjects alike, as far as is known."""
    if first is None or second is None:
        return True
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))
