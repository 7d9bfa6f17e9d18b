"""Cross-validation. Every model gets the same folds, and sees training subjects' targets only."""

from dataclasses import replace

import numpy as np

from hatools.core.traits import Row
from hatools.notices import log, progress
from hatools.numerics.metrics import Predictions
from hatools.predict.model import Model, Output, Split
from hatools.predict.scoring import (
    ResultTables,
    Scored,
    evidence,
    made_with,
    prediction_rows,
    summary,
)
from hatools.predict.study import Problem, Study
from hatools.predict.threshold import thresholds
from hatools.runtime.parallel import in_order


def cross_validate(study: Study) -> ResultTables:
    """Score every model on every target. Rows are in order of target, then of model."""
    if study.behavior.covariates:
        log.info("value counts the covariates' fit too; p and unbiased are of the brain's part")
    by_model = [_validate(study, name) for name in study.validation.models]
    parts = [tables for of_target in zip(*by_model, strict=True) for tables in of_target]
    return ResultTables(
        [row for tables in parts for row in tables.summary],
        [row for tables in parts for row in tables.predictions],
    )


def _validate(study: Study, name: str) -> list[ResultTables]:
    """One model's tables for each target."""
    folds = study.folds
    study = study.with_permutations(count := study.permutation_count(name))
    model = study.model(name, sum(f.max() + 1 for f in folds) * (1 + count))
    covariates = study.behavior.covariates
    training = study.validation.training if name == "vgg16" else None
    choices = made_with(covariates, study.connectomes.edges, training)
    scored: dict[Problem, list[Scored]] = {problem: [] for problem in study.problems}
    rows: dict[Problem, list[Row]] = {problem: [] for problem in study.problems}
    for repeat, fold_of in enumerate(folds, 1):
        title = f"{name}, repeat {repeat}"
        for problem, found in out_of_fold(study, model, fold_of, title).items():
            scored[problem].append(Scored.of(problem, found, bool(covariates)))
            known = problem.known
            rows[problem] += prediction_rows(
                [study.subjects[subject] for subject in known],
                replace(problem.target, values=problem.values[known, 0]),
                [{"model": name, "repeat": repeat, "fold": int(f) + 1} for f in fold_of[known]],
                Predictions(*(values[known, 0] for values in found)),
                study.groups[known],
                choices,
            )
    return [ResultTables(list(summary(p, name, scored[p])), rows[p]) for p in study.problems]


def out_of_fold(
    study: Study, model: Model, fold_of: np.ndarray, name: str | None = None
) -> dict[Problem, Predictions]:
    """Each target's held-out predictions, subjects x (1 + permutations). `name` labels the progress."""
    found = {p: Predictions(*np.full((4, *p.values.shape), np.nan)) for p in study.problems}
    folds = np.unique(fold_of).tolist()

    def fit(fold: int) -> list[tuple[Problem, Split, Output]]:
        return list(study.predict(model, study.tasks(fold_of == fold)))

    fits = in_order(fit, folds) if model.folds_side_by_side else map(fit, folds)
    for outputs in progress(fits, name, len(folds)) if name else fits:
        for problem, split, (change, covariance) in outputs:
            into, test = found[problem], split.test
            into.base[test] = split.design[test] @ problem.base_coefficients(split)
            into.predicted[test] = into.base[test] + change[test]
            into.evidence[test] = evidence(change[test], change[split.train].std(axis=0))
            into.threshold[test] = thresholds(model, problem, split, covariance)
    return found
