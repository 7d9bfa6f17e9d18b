"""The subjects, design and targets of a prediction, arranged for the models."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hatools.core.traits import Behavior, Trait
from hatools.errors import HatoolsError, UsageError, require_choice
from hatools.evaluate.edges import Edges
from hatools.evaluate.profiles import Profiles
from hatools.notices import log
from hatools.numerics.folds import assign_folds, permutations
from hatools.numerics.grouping import grouped
from hatools.predict.cpm import Cpm
from hatools.predict.fine import FineConnectomes, FineRidge
from hatools.predict.model import Model, Output, ParcelConnectomes, Split, Task, Training
from hatools.predict.ridge import Ridge
from hatools.predict.tangent import Tangent
from hatools.predict.vgg import Vgg16

MODELS: dict[str, type[Model]] = {"ridge": Ridge, "cpm": Cpm, "tangent": Tangent, "vgg16": Vgg16}
_FEWEST_FREE = 1
"""The degrees of freedom that the design must leave in a training fold, for anything to be learnt."""
_LARGE_COHORT = 300
"""Above this, 999 permutations would take longer than all the rest, so 199 are the default."""
_ALIKE = 8
"""Classes are permuted within sets of about this many subjects or families with like covariates."""
_BESIDE_A_LINE = 0.01
"""The scale of numbered classes' dummies: small beside their line, and well above rounding."""


@dataclass(frozen=True)
class Validation:
    """The settings of a prediction: its models, and how they are cross-validated and tested."""

    models: Sequence[str] = ("ridge",)
    folds: int = 10
    repeats: int = 1
    permutations: int | None = None
    """None gives a default number to the models that permute quickly, and none to the others."""
    seed: int = 0
    training: Training = Training()

    def __post_init__(self) -> None:
        for name in self.models:
            require_choice("model", name, MODELS)
        if not self.models or self.folds < 2 or self.repeats < 1 or (self.permutations or 0) < 0:
            raise UsageError("expected a model, 2 folds, 1 repeat and 0 permutations, or more.")

    def permutation_count(self, subjects: int, quick: bool) -> int:
        """How many permutations a model gets. `quick` says whether they cost it little."""
        if self.permutations is not None:
            return self.permutations
        return quick * (999 if subjects <= _LARGE_COHORT else 199)

    @property
    def averages_runs(self) -> bool:
        """Whether every model needs only the mean of each subject's runs."""
        return all(MODELS[name].averages_runs for name in self.models)


@dataclass(frozen=True, eq=False)
class Problem:
    """A target with its permutations.

    `values` is subjects x (1 + permutations), the true values first. It is NaN for the subjects who
    are not in `known`.
    """

    target: Trait
    known: np.ndarray
    values: np.ndarray

    def base_coefficients(self, split: Split) -> np.ndarray:
        """Design x columns: the prediction without the brain.

        For classes its mean is their share in the cohort, which no permutation changes. A fold's
        own share leans against the subjects left out of it, and would score below chance.
        """
        values = self.values[split.train]
        if not self.target.classes:
            return split.to_coefficients @ values
        coefficients = split.to_coefficients @ (values - values.mean(axis=0))
        coefficients[0] += self.values[self.known].mean(axis=0)
        return coefficients


def design_matrix(covariates: Sequence[Trait], subjects: int) -> np.ndarray:
    """An intercept, the numeric covariates, and a column for each further class of the others."""
    columns = [np.ones(subjects)]
    for covariate in covariates:
        values, levels = covariate.values, range(1, len(covariate.classes))
        dummies = [np.where(np.isnan(values), np.nan, values == level) for level in levels]
        if len(levels) > 1 and all(name.lstrip("-").isdecimal() for name in covariate.classes):
            # Numbered classes may be a quantity. The least-norm fit prefers a line to short dummies,
            # which changes nothing but to put a class that a training fold lacks on that line.
            numbers = np.array(covariate.classes, float)
            line = (numbers - numbers.mean()) / np.ptp(numbers)
            dummies = [_BESIDE_A_LINE * dummy for dummy in dummies]
            dummies.append(np.interp(values, np.arange(len(line)), line))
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
    count: int,
    seed: int,
) -> Problem:
    """The target with `count` permutations, which keep its relation to the covariates."""
    known = np.flatnonzero(np.isfinite(values))
    least = 2 if target.classes else design.shape[1] + _FEWEST_FREE + 1
    counts = np.bincount(values[known].astype(int), minlength=2) if target.classes else [len(known)]
    if min(counts) < least:
        where = " in its smaller class" * bool(target.classes)
        raise HatoolsError(f"{target.name}: needs {least} subjects{where}, and has {min(counts)}.")
    rng = np.random.default_rng(seed)
    fixed = design[known] @ np.linalg.lstsq(design[known], values[known])[0]
    columns = np.full((len(values), 1 + count), np.nan)
    columns[:, 0] = values
    if target.classes:
        for alike in _with_like_fit(known, fixed, groups[known]):
            columns[alike, 1:] = values[alike][permutations(groups[alike], count, rng)]
    else:
        # Only what the covariates leave is permuted (Freedman and Lane).
        orders = permutations(groups[known], count, rng)
        columns[known, 1:] = fixed[:, None] + (values[known] - fixed)[orders]
    return Problem(target, known, columns)


def _with_like_fit(subjects: np.ndarray, fit: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """The subjects in sets of whole groups, for whom the covariates predict about the same."""
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = (np.bincount(group_of, fit) / sizes).round(9)
    cuts = np.sort(means)[_ALIKE - 1 : 1 - _ALIKE : _ALIKE]
    stratum = cuts.searchsorted(means)[group_of]
    return [subjects[stratum == number] for number in np.unique(stratum)]


def connectomes_of(
    edges: Edges | Profiles, subjects: Sequence[str], runs: Sequence[str]
) -> ParcelConnectomes | FineConnectomes:
    """What a model sees of these subjects."""
    if isinstance(edges, Profiles):
        return FineConnectomes(edges, subjects)
    return ParcelConnectomes(edges, subjects, runs)


class Study:
    """The connectomes, design and targets of the subjects who have every covariate and some target."""

    def __init__(self, edges: Edges | Profiles, behavior: Behavior, validation: Validation) -> None:
        self.behavior, self.validation = behavior, validation
        design = design_matrix(behavior.covariates, len(behavior.subjects))
        has_target = np.isfinite([target.values for target in behavior.targets]).any(axis=0)
        chosen = np.flatnonzero(has_target & np.isfinite(design).all(axis=1))
        self.subjects, self.design = [behavior.subjects[s] for s in chosen], design[chosen]
        self.groups = chosen if behavior.groups is None else behavior.groups[chosen]
        count = max(map(self.permutation_count, validation.models))
        self.problems = [
            problem_of(t, t.values[chosen], self.design, self.groups, count, validation.seed)
            for t in behavior.targets
        ]
        self.connectomes = connectomes_of(edges, self.subjects, edges.runs)

    @cached_property
    def folds(self) -> list[np.ndarray]:
        """For each repeat, each subject's fold."""
        validation = self.validation
        count = min(validation.folds, len(np.unique(self.groups)))
        if count < 2:
            raise HatoolsError("all subjects are in one group, so none can be held out.")
        if count < validation.folds:
            log.warning("there are only %d subjects or groups, so as many folds are used", count)
        strata = np.zeros(len(self.groups))
        for problem in self.problems:
            if problem.target.classes:
                # A digit in base 3 for each target: one class, the other, or missing.
                strata = 3 * strata + np.nan_to_num(problem.values[:, 0], nan=2)
        rng = np.random.default_rng([validation.seed, 1])
        return [assign_folds(self.groups, strata, count, rng) for _ in range(validation.repeats)]

    @property
    def sharing_subjects(self) -> list[list[Problem]]:
        """The problems in sets that are known for the same subjects, and so share one fit."""
        return list(grouped(self.problems, lambda problem: problem.known.tobytes()).values())

    def permutation_count(self, model: str) -> int:
        """How many permutations the named model gets."""
        return self.validation.permutation_count(len(self.subjects), MODELS[model].permutes_quickly)

    def with_permutations(self, count: int) -> Study:
        """The study with only its first `count` permutations."""
        study = copy(self)
        study.problems = [replace(p, values=p.values[:, : 1 + count]) for p in self.problems]
        return study

    def model(self, name: str, fits: int) -> Model:
        """The named model, set up on these connectomes for about `fits` fits."""
        if isinstance(self.connectomes, FineConnectomes):
            require_choice("model", name, ["ridge"])
            return FineRidge(self.connectomes)
        return MODELS[name](self.connectomes, self.validation.training, self.validation.seed, fits)

    def tasks(self, held_out: np.ndarray) -> list[Task]:
        """A task for each set of problems `sharing_subjects`, without the subjects who are `held_out`."""
        tasks, test = [], np.flatnonzero(held_out)
        for problems in self.sharing_subjects:
            known = problems[0].known
            split = Split(known[~held_out[known]], test, self.design, self.groups)
            if len(split.train) < self.design.shape[1] + _FEWEST_FREE:
                name = problems[0].target.name
                raise HatoolsError(f"{name}: a fold has only {len(split.train)} training subjects.")
            residuals = [split.residuals(problem.values[split.train]) for problem in problems]
            tasks.append(Task(split, np.stack(residuals, axis=1)))
        return tasks

    def problems_in(self, tasks: Sequence[Task]) -> Iterator[tuple[Problem, Split]]:
        """Each problem with its split, in the order of the tasks' targets."""
        for problems, task in zip(self.sharing_subjects, tasks, strict=True):
            yield from ((problem, task.split) for problem in problems)

    def predict(
        self, model: Model, tasks: Sequence[Task]
    ) -> Iterator[tuple[Problem, Split, Output]]:
        """Fit the model, and give each problem with its split and its own part of the output."""
        outputs = (
            Output(changes[:, target], None if covariance is None else covariance[target])
            for changes, covariance in model.predict(tasks)
            for target in range(changes.shape[1])
        )
        for (problem, split), output in zip(self.problems_in(tasks), outputs, strict=True):
            yield problem, split, output
