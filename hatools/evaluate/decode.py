"""Between-subject classification: each subject's frames, from the others' at other times."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from hatools.core.traits import Row
from hatools.errors import HatoolsError, listing
from hatools.evaluate.classifiers import CLASSIFIERS, Classified, Classifier
from hatools.evaluate.design import template_membership
from hatools.evaluate.holdout import Fold, Holdout
from hatools.evaluate.patterns import Patterns
from hatools.evaluate.regional import LocalModels, scores_by_region
from hatools.evaluate.score_maps import MapRegions
from hatools.numerics.metrics import auc
from hatools.numerics.standardize import mean_of_present, zscored
from hatools.runtime.parallel import in_order


@dataclass(frozen=True, eq=False)
class Decoding:
    """The held-out prediction of every sample of `patterns`, and the folds that gave them."""

    patterns: Patterns
    holdout: Holdout
    classified: Classified

    @property
    def accuracies(self) -> np.ndarray:
        """Each subject's share of samples that were classified correctly."""
        owners, right = self.patterns.owners, self.classified.predicted == self.patterns.labels
        return np.bincount(owners, right) / np.bincount(owners)

    def rows(self) -> list[Row]:
        """A row for each subject, and one for their mean."""
        patterns = self.patterns
        scores = [self._scores(patterns.owners == n) for n in range(len(patterns.subjects))]
        everyone = [scan for scans in patterns.scans for scan in scans]
        subjects = [*zip(patterns.subjects, scores, patterns.scans, strict=True)]
        subjects.append(("mean", mean_of_present(np.array(scores)), everyone))
        return [
            {
                "subject": subject,
                **dict(zip(("accuracy", "auc", "chance"), map(float, own), strict=True)),
                "template": template_membership(scans),
            }
            for subject, own, scans in subjects
        ]

    def _scores(self, samples: np.ndarray) -> np.ndarray:
        """Accuracy; the mean AUC of each class against the rest; and the commonest class's share."""
        labels, evidence = self.patterns.labels[samples], self.classified.evidence[samples]
        # A fold that had none of a class to learn from has no evidence about it.
        areas = [auc(labels[k] == c, evidence[k, c]) for c, k in enumerate(np.isfinite(evidence).T)]
        accuracy = (self.classified.predicted[samples] == labels).mean()
        chance = np.bincount(labels).max() / len(labels)
        return np.array([accuracy, mean_of_present(np.array(areas)), chance])

    def confusion(self) -> list[Row]:
        """The confusion matrix of all subjects together."""
        return confusion(self.patterns.labels, self.classified.predicted, self.patterns.classes)


def confusion(actual: np.ndarray, predicted: np.ndarray, classes: tuple[str, ...]) -> list[Row]:
    """Counts, with a row for each true class and a column for each guess."""
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (actual, predicted), 1)
    corner = "true label" if "label" in classes else "label"
    return [
        {corner: name, **dict(zip(classes, row, strict=True))}
        for name, row in zip(classes, counts.tolist(), strict=True)
    ]


def decode(patterns: Patterns, classifier: str = "nu-svm") -> Decoding:
    """Leave out each subject in turn, together with each run or block of time."""
    if len(patterns.classes) < 2:
        raise HatoolsError(
            f"the held-out frames are all {listing(patterns.classes)}; decoding needs two classes."
        )
    model = CLASSIFIERS[classifier](patterns.values)
    return _decoded(model, holdout := Holdout(patterns), holdout.training)


def _decoded(
    model: Classifier, holdout: Holdout, training: Callable[[Fold], np.ndarray]
) -> Decoding:
    """Fit the model to each fold. `training` gives the samples that a fold may learn from."""
    patterns = holdout.patterns

    def left_out(fold: Fold) -> Classified:
        train = training(fold)
        return model.predict(train, patterns.labels[train], fold.test, len(patterns.classes))

    order = np.concatenate([fold.test for fold in holdout.folds]).argsort()
    found = zip(*in_order(left_out, holdout.folds), strict=True)
    return Decoding(patterns, holdout, Classified(*(np.concatenate(each)[order] for each in found)))


def accuracy_map(
    decoding: Decoding, regions: MapRegions, models: LocalModels | None, classifier: str
) -> np.ndarray:
    """The mean accuracy in each region, with the folds of the `decoding` of all columns."""
    patterns, kind = decoding.patterns, CLASSIFIERS[classifier]
    training = cache(decoding.holdout.training)

    def accuracy(local: list[np.ndarray]) -> float:
        values = np.concatenate([zscored(own.T)[0].T for own in local] if models else local)
        return float(_decoded(kind(values), decoding.holdout, training).accuracies.mean())

    held = np.split(patterns.values, np.bincount(patterns.owners).cumsum()[:-1])
    return scores_by_region(regions, patterns.subjects, held, accuracy, models)
