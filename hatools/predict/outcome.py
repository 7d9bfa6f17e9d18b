"""Scores and per-subject rows, from predictions of subjects that a model did not train on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hatools.evaluate.resampling import p_value
from hatools.predict import metrics
from hatools.predict.metrics import Predictions
from hatools.predict.study import Problem
from hatools.traits import Row, Trait


class Outcome(NamedTuple):
    summary: list[Row]
    predictions: list[Row]


def evidence(change: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """A model's part of its predictions over that part's spread in training, or 0 if it has none."""
    return change / np.where(spread > 0, spread, np.inf)


@dataclass(frozen=True, eq=False)
class Scored:
    """One repeat of one problem: a score for each column, and the real target's baseline."""

    scores: dict[str, np.ndarray]
    baseline: dict[str, np.ndarray]

    @classmethod
    def of(cls, problem: Problem, found: Predictions) -> "Scored":
        """`found` has a column for each of the problem's, or one for them all."""
        score = metrics.two_class if problem.target.classes else metrics.numeric
        actual = problem.values[problem.known]
        known = Predictions(*(np.broadcast_to(x[problem.known], actual.shape) for x in found))
        base = known.base[:, :1]
        return cls(score(actual, known), score(actual[:, :1], Predictions(base, base, 0 * base)))


def summary(problem: Problem, model: str, repeats: Sequence[Scored]) -> Iterator[Row]:
    for metric in repeats[0].scores:
        scores = np.mean([repeat.scores[metric] for repeat in repeats], axis=0)
        sign = -1 if metric in metrics.ERRORS else 1
        yield {
            "target": problem.target.name,
            "model": model,
            "subjects": len(problem.known),
            "metric": metric,
            "value": float(scores[0]),
            "baseline": float(np.mean([repeat.baseline[metric] for repeat in repeats])),
            "p": p_value(sign * scores[0], sign * scores[1:]),
        }


def prediction_row(
    subject: str, target: Trait, source: Row, actual: float, found: Sequence[float]
) -> Row:
    """`source` names the model, repeat and fold; `found` is one subject's `Predictions`."""
    score, base, weight = map(float, found)
    classes = target.classes
    return {
        "subject": subject,
        "target": target.name,
        **source,
        "actual": None if np.isnan(actual) else classes[int(actual)] if classes else float(actual),
        "predicted": classes[score > 0.5] if classes else score,
        "score": score,
        "baseline": base,
        "evidence": weight,
    }
