"""The subjects, design and targets of a prediction, arranged for the models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hatools.errors import HatoolsError
from hatools.evaluate.edges import Edges
from hatools.notices import log
from hatools.predict.cpm import Cpm
from hatools.predict.folds import permutations
from hatools.predict.model import Cohort, Model, Split, Task, Training
from hatools.predict.ridge import Ridge
from hatools.predict.tangent import Tangent
from hatools.predict.vgg import Vgg16
from hatools.traits import Behavior, Trait

MODELS: dict[str, type[Model]] = {"ridge": Ridge, "cpm": Cpm, "tangent": Tangent, "vgg16": Vgg16}
_FEWEST_FREE = 1


@dataclass(frozen=True)
class Validation:
    models: Sequence[str] = ("ridge",)
    folds: int = 10
    repeats: int = 1
    permutations: int = 0
    seed: int = 0
    training: Training = Training()

    @property
    def averages_runs(self) -> bool:
        return all(MODELS[name].averages_runs for name in self.models)


@dataclass(frozen=True, eq=False)
class Problem:
    """A target. `values` is subjects x (1 + permutations), NaN for those not in `known`."""

    target: Trait
    known: np.ndarray
    values: np.ndarray

    def base_coefficients(self, split: Split) -> np.ndarray:
        """Design x columns: the prediction without the brain.

        For classes it is their share in the cohort, which no permutation changes. A fold's own
        share leans against the subjects left out of it, and would score below chance.
        """
        if self.target.classes:
            return np.eye(split.design.shape[1], 1) * self.values[self.known].mean(axis=0)
        return split.to_coefficients @ self.values[split.train]


def design_of(covariates: Sequence[Trait], subjects: int) -> np.ndarray:
    """An intercept, the numeric covariates, and a column for each further class of the others."""
    columns = [np.ones(subjects)]
    for covariate in covariates:
        values, levels = covariate.values, range(1, len(covariate.classes))
        dummies = [np.where(np.isnan(values), np.nan, values == level) for level in levels]
        columns += dummies if covariate.classes else [values]
    design = np.column_stack(columns)
    if lacking := int(np.isnan(design).any(axis=1).sum()):
        log.warning("%d subjects lack a covariate, and are left out", lacking)
    return design


def problem_of(
    target: Trait,
    values: np.ndarray,
    design: np.ndarray,
    groups: np.ndarray,
    validation: Validation,
) -> Problem:
    known = np.flatnonzero(np.isfinite(values))
    least = 2 if target.classes else design.shape[1] + _FEWEST_FREE + 1
    counts = np.bincount(values[known].astype(int), minlength=2) if target.classes else [len(known)]
    if min(counts) < least:
        where = " in its smaller class" * bool(target.classes)
        raise HatoolsError(f"{target.name}: needs {least} subjects{where}, and has {min(counts)}.")
    rng = np.random.default_rng(validation.seed)
    # Only what the covariates leave is permuted (Freedman and Lane).
    fixed = np.zeros(len(known))
    if not target.classes:
        fixed = design[known] @ np.linalg.lstsq(design[known], values[known])[0]
    columns = np.full((len(values), 1 + validation.permutations), np.nan)
    columns[:, 0] = values
    orders = permutations(groups[known], validation.permutations, rng)
    columns[known, 1:] = fixed[:, None] + (values[known] - fixed)[orders]
    return Problem(target, known, columns)


class Study:
    """The subjects who have every covariate and some target."""

    def __init__(self, edges: Edges, behavior: Behavior, validation: Validation) -> None:
        self.behavior, self.validation = behavior, validation
        design = design_of(behavior.covariates, len(behavior.subjects))
        has_target = np.isfinite([target.values for target in behavior.targets]).any(axis=0)
        chosen = np.flatnonzero(has_target & np.isfinite(design).all(axis=1))
        self.subjects, self.design = [behavior.subjects[s] for s in chosen], design[chosen]
        self.groups = chosen if behavior.groups is None else behavior.groups[chosen]
        self.problems = [
            problem_of(target, target.values[chosen], self.design, self.groups, validation)
            for target in behavior.targets
        ]
        # Targets known for the same subjects share one fit.
        alike: dict[bytes, list[Problem]] = {}
        for problem in self.problems:
            alike.setdefault(problem.known.tobytes(), []).append(problem)
        self.alike = list(alike.values())
        rows = edges.rows_by_subject()
        self.cohort = Cohort(edges, [rows[subject] for subject in self.subjects], edges.runs)

    def model(self, name: str, fits: int) -> Model:
        return MODELS[name](self.cohort, self.validation.training, self.validation.seed, fits)

    def tasks(self, held_out: np.ndarray) -> list[Task]:
        """A task for each set of `alike` problems, without the subjects who are `held_out`."""
        tasks = []
        for problems in self.alike:
            known = problems[0].known
            split = Split(
                known[~held_out[known]], np.flatnonzero(held_out), self.design, self.groups
            )
            if len(split.train) < self.design.shape[1] + _FEWEST_FREE:
                name = problems[0].target.name
                raise HatoolsError(f"{name}: a fold has only {len(split.train)} training subjects.")
            residuals = [split.residuals(problem.values[split.train]) for problem in problems]
            tasks.append(Task(split, np.stack(residuals, axis=1)))
        return tasks

    def each(self, tasks: Sequence[Task]) -> Iterator[tuple[Problem, Split]]:
        """Each problem with its split, in the order of the tasks' targets."""
        for problems, task in zip(self.alike, tasks, strict=True):
            yield from ((problem, task.split) for problem in problems)
