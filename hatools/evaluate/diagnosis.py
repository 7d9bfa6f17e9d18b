"""A class for each subject, by a vote of their frames in the best region, after Sawalha et al. (2021).

The region is chosen inside each training fold, by leaving out each of the other folds in turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hatools.core.traits import Behavior, Row, Trait
from hatools.errors import HatoolsError
from hatools.evaluate.classifiers import CLASSIFIERS, Classifier, LeastSquaresBoost
from hatools.evaluate.decode import confusion
from hatools.evaluate.design import template_membership
from hatools.evaluate.patterns import Patterns
from hatools.notices import log, progress
from hatools.numerics.folds import assign_folds, permutations
from hatools.numerics.metrics import auc
from hatools.numerics.resampling import Resampling, p_value
from hatools.runtime.parallel import chunks, in_order

# Permutations are fitted together, in batches of about this many labels.
_BATCH_LABELS = 400_000
# A numeric subgroup with more values than this is split in thirds, to keep some subjects in each.
_MOST_LEVELS = 6
# What ranks the regions in place of a classifier whose permutations could share no work.
_SEARCHES_FOR: dict[str, type[Classifier]] = {"adaboost": LeastSquaresBoost}


@dataclass(frozen=True)
class DiagnosisSettings:
    """The settings of a diagnosis: what is searched over, and how it is cross-validated."""

    classifier: str = "adaboost"
    folds: int = 5
    baselines: Sequence[str] = ("keep", "remove")
    """Whether each run's mean stays in its frames. If both, the folds choose, as for the region."""
    resampling: Resampling = Resampling(100)


class _Candidate(NamedTuple):
    region: int
    baseline: str


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The held-out votes. Arrays have an entry for each of `subjects`, those who have a class."""

    patterns: Patterns
    subjects: np.ndarray
    target: Trait
    votes: np.ndarray
    """The share of frames taken for the second class."""
    regions: Sequence[str]
    chosen: Sequence[_Candidate]
    """The region and baseline that each fold chose."""
    fold_of: np.ndarray
    p: float

    @property
    def actual(self) -> np.ndarray:
        """Each subject's true class, 0 or 1."""
        return self.target.values[self.subjects].astype(int)

    def rows(self, subgroups: Sequence[Trait]) -> list[Row]:
        """A row for each subject, then for each level of each subgroup, then for the mean."""
        everyone = np.ones(len(self.subjects), bool)
        rows = []
        for place, subject in enumerate(self.subjects):
            row = self._row(self.patterns.subjects[subject], np.arange(len(everyone)) == place)
            row["chance"] = float(np.bincount(self.actual).max() / len(everyone))
            row["actual"] = self.target.classes[self.actual[place]]
            row["predicted"] = self.target.classes[int(self.votes[place] > 0.5)]
            row["votes"] = float(self.votes[place])
            row["region"] = self.regions[self.chosen[self.fold_of[place]].region]
            rows.append(row)
        for trait in subgroups:
            levels = _levels(trait, trait.values[self.subjects]).items()
            rows += [self._row(f"{trait.name}={name}", own) for name, own in levels if own.any()]
        return [*rows, self._row("mean", everyone) | {"p": self.p}]

    def _row(self, name: str, members: np.ndarray) -> Row:
        actual, votes = self.actual[members] == 1, self.votes[members]
        scans = [
            scan for subject in self.subjects[members] for scan in self.patterns.scans[subject]
        ]
        return {
            "subject": name,
            "accuracy": float(((votes > 0.5) == actual).mean()),
            "auc": auc(actual, votes) if 0 < actual.mean() < 1 else None,
            "chance": float(max(actual.mean(), 1 - actual.mean())),
            "template": template_membership(scans),
            "subjects": len(votes),
            **dict.fromkeys(("actual", "predicted", "votes", "region", "p")),
        }

    def region_counts(self) -> list[Row]:
        """How many folds chose each region, the most often chosen first."""
        baselines: dict[str, list[str]] = {name: [] for name in self.regions}
        for region, baseline in self.chosen:
            baselines[self.regions[region]].append(baseline)
        return [
            {
                "region": name,
                "chosen": len(own),
                "folds": len(self.chosen),
                "baseline": ",".join(sorted(set(own))) or None,
            }
            for name, own in sorted(baselines.items(), key=lambda item: -len(item[1]))
        ]

    def confusion(self) -> list[Row]:
        """The confusion matrix of the subjects."""
        return confusion(self.actual, (self.votes > 0.5).astype(int), self.target.classes)


def _levels(trait: Trait, values: np.ndarray) -> dict[str, np.ndarray]:
    """A mask of the subjects at each level of a trait. Numbers with many values go in thirds."""
    known = np.unique(values[np.isfinite(values)])
    if trait.classes or len(known) <= _MOST_LEVELS:
        return {trait.classes[int(v)] if trait.classes else f"{v:g}": values == v for v in known}
    third = np.searchsorted(np.nanquantile(values, [1 / 3, 2 / 3]), values)
    groups = (np.isfinite(values) & (third == number) for number in range(3))
    return {f"{values[own].min():g}..{values[own].max():g}": own for own in groups if own.any()}


def diagnose(
    patterns: Patterns,
    behavior: Behavior,
    regions: dict[str, np.ndarray],
    settings: DiagnosisSettings,
) -> Diagnosis:
    """Classify subjects by the one target of `behavior`, and test the accuracy by permutation.

    `patterns` are not z-scored. `regions` gives the columns of each candidate region, by name.
    """
    target = behavior.two_classes()
    subjects = np.flatnonzero(np.isfinite(target.values))
    groups = subjects if behavior.groups is None else behavior.groups[subjects]
    fold_of, labels = _folds_and_labels(target, subjects, groups, settings)
    folds = fold_of.max() + 1
    regions = {name: own for name, own in regions.items() if patterns.values[:, own].any()}
    candidates = [
        _Candidate(r, baseline) for r in range(len(regions)) for baseline in settings.baselines
    ]
    voter = _Voter(patterns, subjects, list(regions.values()))
    kind = CLASSIFIERS[settings.classifier]
    searcher = _SEARCHES_FOR.get(settings.classifier, kind)

    def inner_scores(candidate: _Candidate) -> np.ndarray:
        """Folds x problems. One fit without two folds serves each as the other's inner fold."""
        classifier, scores = searcher(voter.values(candidate)), np.zeros((folds, len(labels)))
        for pair in combinations(range(folds), 2):
            held = np.isin(fold_of, pair)
            votes = voter.votes(classifier, labels, held)
            right = np.where(labels[:, held], votes, 1 - votes)
            # The size of the majorities decides between regions that get as many right.
            merit = (right > 0.5) + right / len(subjects)
            for outer in pair:
                scores[outer] += merit[:, fold_of[held] != outer].sum(axis=1)
        return scores

    best = np.zeros((folds, len(labels)), int)
    if len(candidates) > 1:
        scores = progress(in_order(inner_scores, candidates), "Regions", len(candidates))
        best = np.array(list(scores)).argmax(axis=0)
    votes = np.empty(labels.shape)

    def outer_votes(number: int) -> None:
        classifier = kind(voter.values(candidates[number]))
        for fold in np.flatnonzero((best == number).any(axis=1)):
            problems, held = best[fold] == number, fold_of == fold
            votes[np.ix_(problems, held)] = voter.votes(classifier, labels[problems], held)

    list(in_order(outer_votes, np.unique(best).tolist()))
    accuracy = ((votes > 0.5) == labels).mean(axis=1)
    chosen, p = [candidates[number] for number in best[:, 0]], p_value(accuracy[0], accuracy[1:])
    return Diagnosis(patterns, subjects, target, votes[0], list(regions), chosen, fold_of, p)


def _folds_and_labels(
    target: Trait, subjects: np.ndarray, groups: np.ndarray, settings: DiagnosisSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's fold; and problems x subjects, the true classes first and then permutations."""
    actual, rng = target.values[subjects] == 1, settings.resampling.generator()
    fewest = min(len(np.unique(groups[side])) for side in (actual, ~actual))
    # One each to test on, to choose the region by and to train on.
    if fewest < 3:
        raise HatoolsError(
            f"{target.name}: needs 3 subjects or families in each class, and has {fewest}."
        )
    if fewest < settings.folds:
        log.warning(
            "the smaller class has only %d subjects or families, so as many folds are used", fewest
        )
    dealt = assign_folds(groups, actual, min(settings.folds, fewest), rng)
    fold_of = np.unique(dealt, return_inverse=True)[1]
    labels = np.tile(actual, (1 + settings.resampling.permutations, 1))
    # Shuffling across folds would unbalance them, which scores below chance and flatters p.
    for fold in range(fold_of.max() + 1):
        own = fold_of == fold
        labels[1:, own] = actual[own][permutations(groups[own], len(labels) - 1, rng)].T
    return fold_of, labels


class _Voter:
    """Trains a classifier on some subjects' frames in a region, and lets the others' frames vote."""

    def __init__(
        self, patterns: Patterns, subjects: np.ndarray, regions: Sequence[np.ndarray]
    ) -> None:
        self.patterns, self.regions = patterns, regions
        self.samples = np.flatnonzero(np.isin(patterns.owners, subjects))
        self.owners = subjects.searchsorted(patterns.owners[self.samples])

    def values(self, candidate: _Candidate) -> np.ndarray:
        """Samples x the region's columns."""
        values = self.patterns.values[np.ix_(self.samples, self.regions[candidate.region])]
        if candidate.baseline == "remove":
            runs = self.patterns.runs[self.samples]
            for own in np.split(values, np.flatnonzero(np.diff(runs)) + 1):
                own -= own.mean(axis=0, dtype=float)
        return values

    def votes(self, classifier: Classifier, labels: np.ndarray, held: np.ndarray) -> np.ndarray:
        """Problems x held-out subjects: the share of their frames that say yes."""
        train, test = np.flatnonzero(~held[self.owners]), np.flatnonzero(held[self.owners])
        _, starts, counts = np.unique(self.owners[test], return_index=True, return_counts=True)
        shares = []
        for part in chunks(len(labels), _BATCH_LABELS // len(train)):
            evidence = classifier.evidence(train, labels[part].take(self.owners[train], 1), test)
            yes = np.add.reduceat(np.sign(evidence), starts, axis=1).astype(float)
            # The sum of the evidence breaks a tied vote.
            yes += 1e-6 * np.sign(np.add.reduceat(evidence, starts, axis=1))
            shares.append((0.5 + yes / (2 * counts)).clip(0, 1))
        return np.concatenate(shares)
