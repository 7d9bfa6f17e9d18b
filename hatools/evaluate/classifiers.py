"""Classifiers of patterns. Each is made for one table of samples, and then fitted to many folds."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from hatools.errors import option
from hatools.runtime.resources import require_memory

# scikit-learn's defaults for NuSVC and for AdaBoost's number of stumps.
_NU, _ROUNDS = 0.5, 50
# Where a stump may cut a column. More cuts would cost time and memory in proportion.
_QUANTILES = np.arange(1, 8) / 8
# Enough for cuts that only centre a column and trim its tails.
_SAMPLES_FOR_CUTS = 256
# Up to here the terms' products with each other take under 40 MB.
_MOST_TERMS_SQUARED = 3000


class Classified(NamedTuple):
    """The class predicted for each test sample, and how strongly each class was supported."""

    predicted: np.ndarray
    evidence: np.ndarray
    """Samples x classes."""


class Classifier:
    """A classifier of `values`, samples x columns. `train` and `test` index those samples."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def evidence(self, train: np.ndarray, positive: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Solve several two-class problems at once, such as the permutations of a test.

        `positive` is problems x training samples. The result is problems x test samples, and above
        zero for the positive class.
        """
        raise NotImplementedError

    def predict(
        self, train: np.ndarray, labels: np.ndarray, test: np.ndarray, classes: int
    ) -> Classified:
        """Classify the test samples, given the `labels` of the training samples.

        A class that no training sample has gets an evidence of minus infinity.
        """
        occurs = np.bincount(labels) > 0
        present, dense = np.flatnonzero(occurs), (occurs.cumsum() - 1)[labels]
        evidence = np.full((len(test), classes), -np.inf)
        if len(present) < 2:
            return Classified(np.full(len(test), present.max(initial=0)), evidence)
        found = self._multiclass(train, dense, test)
        evidence[:, present] = found.evidence
        return Classified(present[found.predicted], evidence)

    def _multiclass(self, train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> Classified:
        """Classify among classes that all occur in training, each against the rest."""
        evidence = self.evidence(train, np.arange(labels.max() + 1)[:, None] == labels, test).T
        return Classified(evidence.argmax(axis=1), evidence)


def _gram(values: np.ndarray) -> np.ndarray:
    """The products between samples, scaled so that their mean square length is one."""
    job = f"comparing each of {len(values):,} frames with every other"
    # Bytes an entry: the float32 products, and two float64 copies.
    needed = 20 * len(values) ** 2
    require_memory(needed, job, f"Use fewer runs, or {option('classifier', 'ridge')}.")
    # A shift changes no classifier here, and a large baseline would swamp float32.
    centred = values - values.mean(axis=0)
    products = (centred @ centred.T).astype(float)
    products /= products.diagonal().mean() or 1
    return products


def _balanced(positive: np.ndarray) -> np.ndarray:
    """Signed weights under which the two sides count equally, and which sum in size to one."""
    count = _positives(positive)
    yes, no = 0.5 / np.maximum(count, 1), -0.5 / np.maximum(positive.shape[1] - count, 1)
    return np.where(positive, yes.astype(np.float32), no.astype(np.float32))


def _positives(positive: np.ndarray) -> np.ndarray:
    """How many samples each problem has on that side, as a column. A plain sum is far slower."""
    return np.bitwise_count(np.packbits(positive, axis=1)).sum(axis=1, dtype=int, keepdims=True)


class NuSvm(Classifier):
    """A linear nu-SVM, with a vote between each pair of classes."""

    def __init__(self, values: np.ndarray) -> None:
        self.gram = _gram(values)

    def evidence(self, train: np.ndarray, positive: np.ndarray, test: np.ndarray) -> np.ndarray:
        found = [self.predict(train, labels, test, 2).evidence for labels in positive.astype(int)]
        return np.sign([both[:, 1] - both[:, 0] for both in found])

    def _multiclass(self, train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> Classified:
        from sklearn.svm import NuSVC

        counts = np.bincount(labels)
        votes, evidence = np.zeros((2, len(test), len(counts)))
        # Unequal classes limit nu to twice the smaller's share of a pair. Stay a tenth below that.
        nu = min(_NU, 1.8 * counts.min() / (counts.min() + counts.max()))
        machine = NuSVC(nu=nu, kernel="precomputed", decision_function_shape="ovo")
        try:
            machine.fit(self.gram.take(train, 0).take(train, 1), labels)
        except ValueError:
            # The classes cannot be told apart at all, as in a dead region: the margin is zero.
            return Classified(np.full(len(test), counts.argmax()), evidence)
        margins = machine.decision_function(self.gram.take(test, 0).take(train, 1))
        # With two classes, scikit-learn gives one column less and the opposite sign.
        margins = -margins[:, None] if len(counts) == 2 else margins
        for margin, (a, b) in zip(margins.T, combinations(range(len(counts)), 2), strict=True):
            votes[:, a] += margin > 0
            votes[:, b] += margin <= 0
            evidence[:, a] += margin
            evidence[:, b] -= margin
        return Classified(votes.argmax(axis=1), evidence)


class Ridge(Classifier):
    """Regression on the classes. The penalty is the data's mean squared singular value."""

    def __init__(self, values: np.ndarray) -> None:
        self.gram = _gram(values) if values.shape[1] > len(values) else None
        self.values = np.ascontiguousarray(values) if self.gram is None else values

    def evidence(self, train: np.ndarray, positive: np.ndarray, test: np.ndarray) -> np.ndarray:
        targets = _balanced(positive).T * len(train)
        if self.gram is None:
            fitted = self.values.take(train, 0)
            fitted -= (mean := np.ones(len(train), fitted.dtype) @ fitted / len(train))
            weights = _solve((fitted.T @ fitted).astype(float), fitted.T @ targets)
            return ((self.values[test] - mean) @ weights).T
        kernel = self.gram.take(np.concatenate([train, test]), 0).take(train, 1)
        kernel -= kernel[: len(train)].mean(axis=0)
        kernel -= kernel.mean(axis=1, keepdims=True)
        return (kernel[len(train) :] @ _solve(kernel[: len(train)], targets)).T


def _solve(products: np.ndarray, moments: np.ndarray) -> np.ndarray:
    penalty = products.diagonal().mean() or 1
    return np.linalg.solve(products + penalty * np.eye(len(products)), moments)


class AdaBoost(Classifier):
    """Fifty stumps that cut at the training samples' octiles.

    With those fixed, a round is one matrix product for any number of problems, such as the
    permutations of a test. scikit-learn would sort the samples again for each.
    """

    def __init__(self, values: np.ndarray) -> None:
        job = f"AdaBoost on {values.shape[1]:,} columns"
        remedy = f"Use fewer, or another {option('classifier')}."
        require_memory(12 * len(_QUANTILES) * values.size, job, remedy)
        self.columns = np.ascontiguousarray(values.T)

    def evidence(self, train: np.ndarray, positive: np.ndarray, test: np.ndarray) -> np.ndarray:
        fitted, tested = (self.columns.take(samples, axis=1) for samples in (train, test))
        cuts = _octiles(fitted)
        stumps, weights = _stumps(fitted, cuts), _balanced(positive)
        problems = np.arange(len(positive))
        alphas = np.zeros((len(positive), len(stumps)), np.float32)
        for _ in range(_ROUNDS):
            margins = weights @ stumps.T
            best = np.abs(margins).argmax(axis=1)
            # A stump that makes no error would get an infinite weight.
            margin = margins[problems, best].clip(-0.999, 0.999)
            alphas[problems, best] += np.arctanh(margin)
            # The usual exponential update, multiplied out. The weights carry their labels' signs.
            change = stumps[best]
            change *= np.abs(weights)
            change *= margin[:, None]
            weights -= change
            weights /= (1 - margin * margins[problems, best])[:, None]
        return alphas @ _stumps(tested, cuts)


def _stumps(columns: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Stumps x samples, each 1 or -1. The last always says yes."""
    above = (columns[:, None, :] >= cuts[:, :, None]).reshape(-1, columns.shape[1])
    result = np.ones((len(above) + 1, columns.shape[1]), np.float32)
    np.multiply(above, np.float32(2), out=result[:-1])
    result[:-1] -= 1
    return result


def _octiles(columns: np.ndarray) -> np.ndarray:
    """Columns x cuts, each the value of some sample."""
    return np.sort(columns, axis=1)[:, (_QUANTILES * columns.shape[1]).astype(int)]


class LeastSquaresBoost(Classifier):
    """Fifty terms, each fitted to what those before it left of the labels: L2 boosting.

    No sample is weighted anew, so a round needs only the terms' products with each other. Those do
    not depend on the labels, and serve every problem.
    """

    def __init__(self, values: np.ndarray) -> None:
        job = f"boosting on {values.shape[1]:,} columns"
        require_memory(20 * values.size, job, "Use fewer columns.")
        self.values = np.ascontiguousarray(values)

    def evidence(self, train: np.ndarray, positive: np.ndarray, test: np.ndarray) -> np.ndarray:
        some = train[:: 1 + len(train) // _SAMPLES_FOR_CUTS]
        cuts = _octiles(self.values[some].T.copy()).T.copy()
        terms, tested = (_terms(self.values[samples], cuts) for samples in (train, test))
        terms -= (means := np.ones(len(train), np.float32) @ terms / len(train))
        lengths = np.sqrt(np.einsum("st,st->t", terms, terms))
        terms *= (scales := np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0))
        products = terms.T @ terms if len(means) <= _MOST_TERMS_SQUARED else None
        first = _balanced(positive) @ terms
        margins, alphas, problems = first.copy(), np.zeros_like(first), np.arange(len(first))
        for _ in range(_ROUNDS):
            best = np.abs(margins).argmax(axis=1)
            step = margins[problems, best]
            alphas[problems, best] += step
            change = terms.T[best] @ terms if products is None else products.take(best, axis=0)
            change *= step[:, None]
            margins -= change
        # Halfway between the two classes' mean fits, so that they count equally.
        shares = _positives(positive)[:, 0].astype(np.float32) / len(train)
        middle = np.vecdot(alphas, first) * (1 - 2 * shares)
        alphas *= scales
        return alphas @ tested.T - (alphas @ means + middle)[:, None]


def _terms(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Samples x terms: each column about its median, and then the sizes of those.

    Like stumps, they see a change of level or of spread, and nothing beyond the outer cuts.
    `values` are overwritten.
    """
    np.minimum(np.maximum(values, cuts[0], out=values), cuts[-1], out=values)
    values -= cuts[len(cuts) // 2]
    return np.concatenate([values, np.abs(values)], axis=1, dtype=np.float32)


CLASSIFIERS: dict[str, type[Classifier]] = {"nu-svm": NuSvm, "ridge": Ridge, "adaboost": AdaBoost}
