"""Between-subject classification: each subject's frames, by a classifier of all the others'."""

from dataclasses import dataclass

import numpy as np

from hatools.errors import HatoolsError, listing
from hatools.evaluate.classifiers import CLASSIFIERS, Guesses
from hatools.evaluate.design import template_membership
from hatools.evaluate.patterns import Patterns
from hatools.evaluate.regional import LocalModels, Regions, scores_by_region
from hatools.parallel import in_order
from hatools.predict.metrics import auc
from hatools.standardize import zscored
from hatools.traits import Row


@dataclass(frozen=True, eq=False)
class Decoding:
    patterns: Patterns
    guesses: Guesses

    def by_subject(self, values: np.ndarray) -> np.ndarray:
        """The mean of a value over each subject's samples."""
        owners = self.patterns.owners
        return np.bincount(owners, values) / np.bincount(owners)

    @property
    def accuracies(self) -> np.ndarray:
        return self.by_subject(self.guesses.predicted == self.patterns.labels)

    def rows(self) -> list[Row]:
        """A row for each subject, and their mean. Chance is the share of the commonest class."""
        patterns, scores = self.patterns, []
        for number, accuracy in enumerate(self.accuracies):
            own = patterns.owners == number
            labels, evidence = patterns.labels[own], self.guesses.evidence[own]
            present = np.unique(labels)
            areas = [auc(labels == c, evidence[:, c]) for c in present if len(present) > 1]
            scores.append(
                (accuracy, np.mean(areas or np.nan), np.bincount(labels).max() / own.sum())
            )
        means = np.ma.masked_invalid(scores).mean(axis=0).filled(np.nan)
        everyone = [scan for scans in patterns.scans for scan in scans]
        return [
            {
                "subject": subject,
                **dict(zip(("accuracy", "auc", "chance"), map(float, own), strict=True)),
                "template": template_membership(scans),
            }
            for subject, own, scans in zip(
                [*patterns.subjects, "mean"],
                [*scores, means],
                [*patterns.scans, everyone],
                strict=True,
            )
        ]

    def confusion(self) -> list[Row]:
        return confusion(self.patterns.labels, self.guesses.predicted, self.patterns.classes)


def confusion(actual: np.ndarray, predicted: np.ndarray, classes: tuple[str, ...]) -> list[Row]:
    """Counts, with a row for each true class and a column for each guess."""
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (actual, predicted), 1)
    corner = "true label" if "label" in classes else "label"
    return [
        {corner: name, **dict(zip(classes, row, strict=True))}
        for name, row in zip(classes, counts.tolist(), strict=True)
    ]


def decode(
    patterns: Patterns, classifier: str = "nu-svm", values: np.ndarray | None = None
) -> Decoding:
    """Leave each subject out in turn. `values` stand in for the patterns' own."""
    classes, owners = patterns.classes, patterns.owners
    if len(classes) < 2:
        raise HatoolsError(
            f"the held-out frames are all {listing(classes)}; decoding needs two classes."
        )
    model = CLASSIFIERS[classifier](patterns.values if values is None else values)

    def left_out(subject: int) -> Guesses:
        train, test = (np.flatnonzero(side) for side in (owners != subject, owners == subject))
        return model.guess(train, patterns.labels[train], test, len(classes))

    # Samples are in order of subject.
    folds = zip(*in_order(left_out, range(len(patterns.subjects))), strict=True)
    return Decoding(patterns, Guesses(*map(np.concatenate, folds)))


def accuracy_map(
    patterns: Patterns, regions: Regions, models: LocalModels | None, classifier: str
) -> np.ndarray:
    """The mean accuracy in each region."""

    def accuracy(local: list[np.ndarray]) -> float:
        values = np.concatenate([zscored(own.T)[0].T for own in local] if models else local)
        return float(decode(patterns, classifier, values).accuracies.mean())

    held = np.split(patterns.values, np.bincount(patterns.owners).cumsum()[:-1])
    return scores_by_region(regions, patterns.subjects, held, accuracy, models)
