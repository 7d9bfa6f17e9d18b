"""Classifiers of patterns. Each is made for one table of samples, and then fitted to many folds."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hatools.resources import require_memory

NU = 0.5
_STUMPS = 50


class Guesses(NamedTuple):
    predicted: np.ndarray
    evidence: np.ndarray
    """Samples x classes. A class that the training samples lacked has the least."""


Classify = Callable[[np.ndarray, np.ndarray, np.ndarray], Guesses]
"""From the training samples' places, their classes from 0 with none absent, and the test samples'."""


def _gram(values: np.ndarray) -> np.ndarray:
    require_memory(
        20 * len(values) ** 2,
        f"comparing each of {len(values):,} frames with every other",
        "Use fewer runs, or --classifier ridge.",
    )
    products = (values @ values.T).astype(float)
    return products / max(products.diagonal().mean(), 1e-30)


def nu_svm(values: np.ndarray, seed: int) -> Classify:
    """Linear, with a vote between each pair of classes."""
    from sklearn.svm import NuSVC

    gram = _gram(values)

    def classify(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> Guesses:
        counts = np.bincount(labels)
        # Unequal classes put a limit on nu.
        nu = min(NU, 1.8 * counts.min() / (counts.min() + counts.max()))
        machine = NuSVC(nu=nu, kernel="precomputed", decision_function_shape="ovo")
        try:
            machine.fit(gram[np.ix_(train, train)], labels)
        except ValueError:
            # The classes cannot be told apart at all, as in a dead region: the margin is zero.
            return Guesses(np.full(len(test), counts.argmax()), np.zeros((len(test), len(counts))))
        margins = machine.decision_function(gram[np.ix_(test, train)]).reshape(len(test), -1)
        margins = -margins if len(counts) == 2 else margins
        votes, evidence = np.zeros((2, len(test), len(counts)))
        for margin, (first, second) in zip(
            margins.T, combinations(range(len(counts)), 2), strict=True
        ):
            votes[:, first] += margin > 0
            votes[:, second] += margin <= 0
            evidence[:, first] += margin
            evidence[:, second] -= margin
        return Guesses(votes.argmax(axis=1), evidence)

    return classify


def ridge(values: np.ndarray, seed: int) -> Classify:
    """Regression on the classes' indicators. The penalty is the data's mean squared singular value."""
    gram = _gram(values) if values.shape[1] > len(values) else None

    def classify(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> Guesses:
        counts = np.bincount(labels)
        targets = (labels[:, None] == np.arange(len(counts))) - counts / len(labels)
        if gram is None:
            mean = values[train].mean(axis=0)
            fitted = values[train] - mean
            weights = _solve((fitted.T @ fitted).astype(float), fitted.T @ targets)
            evidence = (values[test] - mean) @ weights
        else:
            kernel = gram[np.ix_(np.concatenate([train, test]), train)]
            kernel -= kernel[: len(train)].mean(axis=0)
            kernel -= kernel.mean(axis=1, keepdims=True)
            evidence = kernel[len(train) :] @ _solve(kernel[: len(train)], targets)
        return Guesses(evidence.argmax(axis=1), evidence)

    return classify


def _solve(products: np.ndarray, moments: np.ndarray) -> np.ndarray:
    return np.linalg.solve(
        products + (products.diagonal().mean() or 1) * np.eye(len(products)), moments
    )


def adaboost(values: np.ndarray, seed: int) -> Classify:
    """Fifty decision stumps."""
    from sklearn.ensemble import AdaBoostClassifier

    def classify(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> Guesses:
        model = AdaBoostClassifier(n_estimators=_STUMPS, random_state=seed)
        evidence = model.fit(values[train], labels).decision_function(values[test])
        evidence = np.column_stack([-evidence, evidence]) if evidence.ndim == 1 else evidence
        return Guesses(evidence.argmax(axis=1), evidence)

    return classify


CLASSIFIERS = {"nu-svm": nu_svm, "ridge": ridge, "adaboost": adaboost}


def guess(
    classify: Classify, train: np.ndarray, labels: np.ndarray, test: np.ndarray, classes: int
) -> Guesses:
    """As `classify`, where `labels` are those of all samples and the training ones may lack a class."""
    present, dense = np.unique(labels[train], return_inverse=True)
    found = Guesses(np.zeros(len(test), int), np.zeros((len(test), 1)))
    if len(present) > 1:
        found = classify(train, dense, test)
    evidence = np.full((len(test), classes), -np.inf)
    evidence[:, present] = found.evidence
    return Guesses(present[found.predicted], evidence)
