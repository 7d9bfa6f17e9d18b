"""Cross-validation. Every model gets the same folds, and sees training subjects' targets only."""

import numpy as np

from hatools.errors import HatoolsError
from hatools.notices import log, progress
from hatools.predict.folds import assign_folds
from hatools.predict.metrics import Predictions
from hatools.predict.model import Model
from hatools.predict.outcome import Outcome, Scored, evidence, prediction_row, summary
from hatools.predict.study import Problem, Study
from hatools.traits import Row


def cross_validate(study: Study) -> Outcome:
    """Rows by target, then by model."""
    validation, folds = study.validation, _folds(study)
    scored: dict[tuple[Problem, str], list[Scored]] = {}
    rows: dict[tuple[Problem, str], list[Row]] = {}
    for name in validation.models:
        model = study.model(name, sum(f.max() + 1 for f in folds) * (1 + validation.permutations))
        for repeat, fold_of in enumerate(folds, 1):
            for problem, found in _out_of_fold(
                study, model, fold_of, f"{name}, repeat {repeat}"
            ).items():
                scored.setdefault((problem, name), []).append(Scored.of(problem, found))
                rows.setdefault((problem, name), []).extend(
                    prediction_row(
                        study.subjects[subject],
                        problem.target,
                        {"model": name, "repeat": repeat, "fold": int(fold_of[subject]) + 1},
                        problem.values[subject, 0],
                        [values[subject, 0] for values in found],
                    )
                    for subject in problem.known
                )
        del model
    order = [(problem, name) for problem in study.problems for name in validation.models]
    return Outcome(
        [row for key in order for row in summary(*key, scored[key])],
        [row for key in order for row in rows[key]],
    )


def _folds(study: Study) -> list[np.ndarray]:
    """For each repeat, each subject's fold."""
    validation = study.validation
    count = min(validation.folds, len(np.unique(study.groups)))
    if count < 2:
        raise HatoolsError("all subjects are in one group, so none can be held out.")
    if count < validation.folds:
        log.warning("there are only %d subjects or groups, so as many folds are used", count)
    strata = np.zeros(len(study.groups))
    for problem in study.problems:
        if problem.target.classes:
            strata = 3 * strata + np.nan_to_num(problem.values[:, 0], nan=2)
    rng = np.random.default_rng([validation.seed, 1])
    return [assign_folds(study.groups, strata, count, rng) for _ in range(validation.repeats)]


def _out_of_fold(
    study: Study, model: Model, fold_of: np.ndarray, name: str
) -> dict[Problem, Predictions]:
    found = {p: Predictions(*np.full((3, *p.values.shape), np.nan)) for p in study.problems}
    for fold in progress(np.unique(fold_of), name):
        tasks = study.tasks(fold_of == fold)
        changes = (change for output in model.predict(tasks) for change in output.swapaxes(0, 1))
        for (problem, split), change in zip(study.each(tasks), changes, strict=True):
            into, test = found[problem], split.test
            into.base[test] = split.design[test] @ problem.base_coefficients(split)
            into.predicted[test] = into.base[test] + change[test]
            into.evidence[test] = evidence(change[test], change[split.train].std(axis=0))
    return found
