"""Scores and per-subject rows, from predictions of subjects that a model did not train on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hatools.core.traits import Row, Trait
from hatools.evaluate.design import basis_of
from hatools.evaluate.edges import Edges
from hatools.evaluate.profiles import Profiles
from hatools.numerics import metrics
from hatools.numerics.metrics import Predictions, Scores
from hatools.numerics.resampling import p_value
from hatools.predict.model import Training
from hatools.predict.study import Problem


class ResultTables(NamedTuple):
    """The table of scores, and the table with a row for each prediction."""

    summary: list[Row]
    predictions: list[Row]


def evidence(change: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """A model's part of its predictions over that part's spread in training, or 0 if it has none."""
    return change / np.where(spread > 0, spread, np.inf)


@dataclass(frozen=True, eq=False)
class Scored:
    """The scores of one repeat for one target. Only `statistics` covers the permutations too."""

    pooled: Scores
    unbiased: Scores
    baseline: Scores
    statistics: Scores

    @classmethod
    def of(cls, problem: Problem, found: Predictions, covariates: bool) -> Scored:
        """Score `found`, which has a column for each permutation, or one that serves them all."""
        actual, two_class = problem.values[problem.known], bool(problem.target.classes)
        known = Predictions(*(np.broadcast_to(x[problem.known], actual.shape) for x in found))
        true, own = actual[:, :1], Predictions(*(x[:, :1] for x in known))
        return cls(
            metrics.pooled(true, own, two_class),
            metrics.unbiased(true, own, two_class),
            metrics.baseline(true, own.base, two_class, covariates),
            metrics.statistics(actual, known, two_class),
        )


def tested(repeats: Sequence[Scored]) -> Scores:
    """For each metric, what its test compares, averaged over the repeats: the data's, then the null."""
    return {m: np.mean([each.statistics[m] for each in repeats], axis=0) for m in repeats[0].pooled}


def summary(problem: Problem, model: str, repeats: Sequence[Scored]) -> Iterator[Row]:
    """A row for each metric, averaged over the repeats."""
    absent = np.array([np.nan])
    for metric, statistics in tested(repeats).items():
        yield {
            "target": problem.target.name,
            "model": model,
            "subjects": len(problem.known),
            "metric": metric,
            "value": float(np.mean([repeat.pooled[metric] for repeat in repeats])),
            "baseline": float(np.mean([repeat.baseline[metric] for repeat in repeats])),
            "p": p_value(statistics[0], statistics[1:]),
            "unbiased": float(np.mean([repeat.unbiased.get(metric, absent) for repeat in repeats])),
        }


def prediction_rows(
    subjects: Sequence[str],
    target: Trait,
    sources: Sequence[Row],
    found: Predictions,
    groups: np.ndarray,
    choices: Row | None,
) -> Iterator[Row]:
    """A row for each subject. `target`, `groups` and the arrays in `found` have a value for each.

    `sources` name each row's model, repeat and fold. `choices` come from `made_with`. With them, the
    rows get the further columns that comparing them with another set needs.
    """
    classes = target.classes
    for row, (subject, actual) in enumerate(zip(subjects, target.values.tolist(), strict=True)):
        score, base, weight, threshold = (float(values[row]) for values in found)
        further = {"threshold": threshold if classes else None, "group": int(groups[row]) + 1}
        yield {
            "subject": subject,
            "target": target.name,
            **sources[row],
            "actual": None if np.isnan(actual) else classes[int(actual)] if classes else actual,
            "predicted": classes[score > threshold] if classes else score,
            "score": score,
            "baseline": base,
            "evidence": weight,
            **(further | choices if choices else {}),
        }


def made_with(
    covariates: Sequence[Trait], edges: Edges | Profiles, training: Training | None
) -> Row:
    """The choices that two sets of predictions must share. `training` is a network's."""
    named = (f"{c.name} ({'classes' if c.classes else 'numbers'})" for c in covariates)
    options = ["fisher-z" if edges.fisher_z else "no-fisher-z"]
    options += [f"width {training.width:g}", f"epochs {training.epochs}"] if training else []
    return {
        "covariates": ", ".join(sorted(named, key=str.casefold)) or "none",
        "options": ", ".join(options),
        **basis_of(edges.scans),
        **({"scale": "fine"} if isinstance(edges, Profiles) else {}),
    }
