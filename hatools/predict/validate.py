"""Cross-validation: every model sees the same folds, and all that is fitted sees training subjects only."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hatools.errors import HatoolsError
from hatools.evaluate.edges import Edges
from hatools.evaluate.resampling import p_value
from hatools.notices import log, progress
from hatools.predict import metrics
from hatools.predict.folds import assign_folds, permutations
from hatools.predict.model import Cohort, Model, Split
from hatools.predict.ridge import Ridge
from hatools.traits import Behavior, Row, Trait

MODELS: dict[str, type[Model]] = {"ridge": Ridge}
_FEWEST_TRAINING = 3


@dataclass(frozen=True)
class Validation:
    models: Sequence[str] = ("ridge",)
    folds: int = 10
    repeats: int = 1
    permutations: int = 0
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Outcome:
    """One model's out-of-fold predictions of one target."""

    target: Trait
    model: str
    summary: list[Row]
    predictions: list[Row]


@dataclass(frozen=True, eq=False)
class _Problem:
    """A target. `values` is subjects x (1 + permutations), NaN for those without it."""

    target: Trait
    known: np.ndarray
    values: np.ndarray


def cross_validate(edges: Edges, behavior: Behavior, validation: Validation) -> list[Outcome]:
    """Outcomes by target, then by model."""
    design = _design(behavior)
    usable = np.isfinite(design).all(axis=1)
    if not usable.all():
        log.warning("%d subjects lack a covariate, and are left out", (~usable).sum())
    usable &= np.isfinite([target.values for target in behavior.targets]).any(axis=0)
    chosen = np.flatnonzero(usable)
    subjects, design = [behavior.subjects[s] for s in chosen], design[chosen]
    groups = chosen if behavior.groups is None else behavior.groups[chosen]
    problems = [_problem(t, t.values[chosen], design, groups, validation) for t in behavior.targets]
    folds = _folds(problems, groups, validation)
    rows = edges.rows_by_subject()
    cohort = Cohort(edges, [rows[subject] for subject in subjects])

    outcomes: dict[tuple[int, str], Outcome] = {}
    for name in validation.models:
        model = MODELS[name](cohort)
        repeats = [
            _out_of_fold(
                model, problems, _splits(fold_of, design, groups), f"{name}, repeat {n + 1}"
            )
            for n, fold_of in enumerate(folds)
        ]
        for number, problem in enumerate(problems):
            results = [repeat[number] for repeat in repeats]
            outcomes[number, name] = Outcome(
                problem.target,
                name,
                _summary(problem, name, results),
                list(_predictions(problem, name, results, subjects, folds)),
            )
    return [outcomes[n, name] for n in range(len(problems)) for name in validation.models]


def _design(behavior: Behavior) -> np.ndarray:
    """An intercept, the numeric covariates, and a column for each further class of the others."""
    columns = [np.ones(len(behavior.subjects))]
    for covariate in behavior.covariates:
        values = covariate.values
        levels = range(1, len(covariate.classes))
        dummies = [np.where(np.isnan(values), np.nan, values == level) for level in levels]
        columns += dummies if covariate.classes else [values]
    return np.column_stack(columns)


def _problem(
    target: Trait,
    values: np.ndarray,
    design: np.ndarray,
    groups: np.ndarray,
    validation: Validation,
) -> _Problem:
    known = np.flatnonzero(np.isfinite(values))
    least = 2 if target.classes else design.shape[1] + _FEWEST_TRAINING
    counts = np.bincount(values[known].astype(int), minlength=2) if target.classes else [len(known)]
    if min(counts) < least:
        where = " in its smaller class" * bool(target.classes)
        raise HatoolsError(f"{target.name}: has {min(counts)} subjects{where}; it needs {least}.")
    orders = permutations(
        groups[known], validation.permutations, np.random.default_rng(validation.seed)
    )
    # Only what the covariates leave is permuted (Freedman and Lane).
    fixed = np.zeros(len(known))
    if not target.classes:
        fixed = design[known] @ np.linalg.lstsq(design[known], values[known])[0]
    columns = np.full((len(values), 1 + validation.permutations), np.nan)
    columns[:, 0] = values
    columns[known, 1:] = fixed[:, None] + (values[known] - fixed)[orders]
    return _Problem(target, known, columns)


def _folds(
    problems: Sequence[_Problem], groups: np.ndarray, validation: Validation
) -> list[np.ndarray]:
    """For each repeat, each subject's fold."""
    count = min(validation.folds, len(np.unique(groups)))
    if count < 2:
        raise HatoolsError("all subjects are in one group, so none can be held out.")
    if count < validation.folds:
        log.warning("there are only %d subjects or groups, so as many folds are used", count)
    strata = np.zeros(len(groups))
    for problem in problems:
        if problem.target.classes:
            strata = 3 * strata + np.nan_to_num(problem.values[:, 0], nan=2)
    rng = np.random.default_rng([validation.seed, 1])
    return [assign_folds(groups, strata, count, rng) for _ in range(validation.repeats)]


def _splits(fold_of: np.ndarray, design: np.ndarray, groups: np.ndarray) -> list[Split]:
    return [
        Split(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold), design, groups)
        for fold in np.unique(fold_of)
    ]


@dataclass(frozen=True, eq=False)
class _Result:
    """One repeat of one problem: the real target's predictions, and every column's scores."""

    predicted: np.ndarray
    base: np.ndarray
    scores: dict[str, np.ndarray]
    baseline: dict[str, np.ndarray]


def _out_of_fold(
    model: Model, problems: Sequence[_Problem], splits: Sequence[Split], task: str
) -> list[_Result]:
    found = [metrics.Predictions(*np.full((3, *p.values.shape), np.nan)) for p in problems]
    # Targets known for the same subjects share one fit.
    alike: dict[bytes, list[int]] = {}
    for number, problem in enumerate(problems):
        alike.setdefault(problem.known.tobytes(), []).append(number)
    for whole in progress(splits, task):
        for numbers in alike.values():
            first = problems[numbers[0]]
            split = Split(
                np.intersect1d(whole.train, first.known), whole.test, whole.design, whole.groups
            )
            if len(split.train) < whole.design.shape[1] + _FEWEST_TRAINING - 1:
                raise HatoolsError(
                    f"{first.target.name}: a fold has only {len(split.train)} training subjects."
                )
            values = np.hstack([problems[number].values[split.train] for number in numbers])
            changes = model.predict(split, split.residuals(values))
            for number, change in zip(numbers, np.hsplit(changes, len(numbers)), strict=True):
                _record(found[number], problems[number], split, change)
    return [_score(*pair) for pair in zip(problems, found, strict=True)]


def _record(
    found: metrics.Predictions, problem: _Problem, split: Split, change: np.ndarray
) -> None:
    training, test = problem.values[split.train], split.test
    base = training.mean(axis=0) if problem.target.classes else split.explained(training)[test]
    spread = change[split.train].std(axis=0)
    found.base[test], found.predicted[test] = base, base + change[test]
    found.evidence[test] = change[test] / np.where(
        spread > 1e-12 * training.std(axis=0), spread, np.inf
    )


def _score(problem: _Problem, found: metrics.Predictions) -> _Result:
    score = metrics.two_class if problem.target.classes else metrics.numeric
    actual, known = (
        problem.values[problem.known],
        metrics.Predictions(*(x[problem.known] for x in found)),
    )
    base = known.base[:, :1]
    return _Result(
        found.predicted[:, 0].copy(),
        found.base[:, 0].copy(),
        score(actual, known),
        score(actual[:, :1], metrics.Predictions(base, base, 0 * base)),
    )


def _summary(problem: _Problem, model: str, results: Sequence[_Result]) -> list[Row]:
    rows: list[Row] = []
    for metric in results[0].scores:
        scores = np.mean([result.scores[metric] for result in results], axis=0)
        sign = -1 if metric in metrics.ERRORS else 1
        rows.append(
            {
                "target": problem.target.name,
                "model": model,
                "subjects": len(problem.known),
                "metric": metric,
                "value": float(scores[0]),
                "baseline": float(np.mean([result.baseline[metric] for result in results])),
                "p": p_value(sign * scores[0], sign * scores[1:]),
            }
        )
    return rows


def _predictions(
    problem: _Problem,
    model: str,
    results: Sequence[_Result],
    subjects: Sequence[str],
    folds: Sequence[np.ndarray],
) -> Iterator[Row]:
    classes = problem.target.classes
    for repeat, (result, fold_of) in enumerate(zip(results, folds, strict=True), 1):
        for subject in problem.known:
            actual, score = float(problem.values[subject, 0]), float(result.predicted[subject])
            yield {
                "subject": subjects[subject],
                "target": problem.target.name,
                "model": model,
                "repeat": repeat,
                "fold": int(fold_of[subject]) + 1,
                "actual": classes[int(actual)] if classes else actual,
                "predicted": classes[score > 0.5] if classes else score,
                "score": score,
                "baseline": float(result.base[subject]),
            }
