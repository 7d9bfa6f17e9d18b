"""Models trained on a whole cohort: their edge weights, and their use on another cohort."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hatools.core.labels import label_key
from hatools.core.scan import Scan
from hatools.core.traits import Behavior, Row, Trait
from hatools.core.transform import Arrays
from hatools.errors import HatoolsError, listing, option
from hatools.evaluate.edges import Edges
from hatools.evaluate.paired import same_columns
from hatools.evaluate.profiles import Profiles
from hatools.names import subject_key
from hatools.notices import log
from hatools.numerics.metrics import Predictions
from hatools.numerics.standardize import mean_of_present
from hatools.predict.fine import FineConnectomes, FineRidge
from hatools.predict.model import ParcelConnectomes, centred_on, linear_outputs
from hatools.predict.scoring import (
    ResultTables,
    Scored,
    evidence,
    made_with,
    prediction_rows,
    summary,
)
from hatools.predict.study import (
    MODELS,
    Study,
    Validation,
    connectomes_of,
    design_matrix,
    problem_of,
)
from hatools.predict.threshold import thresholds
from hatools.space.layout import Space, digest


@dataclass(frozen=True, eq=False)
class Fitted:
    """One trained model. A prediction is `design @ (Trained.base - offsets)` plus the parts' outputs."""

    parts: list[Arrays]
    offsets: np.ndarray
    """Design x targets: the design's fit to the parts' outputs in training."""
    spreads: np.ndarray
    """The standard deviation in training of the model's share of each prediction."""
    thresholds: np.ndarray
    """For two classes, a prediction above this means the second."""


@dataclass(frozen=True, eq=False)
class Trained:
    """Models trained on a whole cohort, as they are saved. The traits keep no values."""

    models: dict[str, Fitted]
    targets: Sequence[Trait]
    covariates: Sequence[Trait]
    base: np.ndarray
    """Design x targets: the prediction without the brain."""
    space: Space
    runs: Sequence[str]
    fisher_z: bool
    treatment: dict[str, object]
    """How the training connectomes were made, which a new cohort's must match."""
    subjects: Sequence[str]
    """Digests of the names of the training subjects."""
    source: str = "the model"
    rows: Space | None = None
    """For fine connectomes, the parcels that each column of `space` was correlated with."""


def _treatment(scan: Scan) -> dict[str, object]:
    """What must be the same in any cohort that a model is used on."""
    template = scan.alignment.template if scan.alignment else None
    kind = scan.measure or "correlation"
    # Fisher's transform can be neither taken nor undone in a residual.
    kind += " of Fisher z" * (kind == "residual" and scan.fisher_z)
    return {"template": template, "z-scored": scan.zscored, "kind": kind}


def _outputs(
    name: str,
    parts: Sequence[Arrays],
    connectomes: ParcelConnectomes | FineConnectomes,
    design: np.ndarray,
    device: str,
) -> np.ndarray:
    """A model's outputs, subjects x targets, with the design still in them."""
    if isinstance(connectomes, FineConnectomes):
        return linear_outputs(parts[0], connectomes.blocks(), design)
    outputs = [MODELS[name].apply(part, connectomes, design, device) for part in parts]
    return np.hstack(outputs, dtype=float)


def train(study: Study) -> Trained:
    """Train each model on all the subjects of the study."""
    study = study.with_permutations(0)
    tasks = study.tasks(np.zeros(len(study.subjects), bool))
    problems, splits = zip(*study.problems_in(tasks), strict=True)
    models, device = {}, study.validation.training.device
    for name in study.validation.models:
        model = study.model(name, 1)
        parts = model.train(tasks)
        if isinstance(model, FineRidge):
            outputs = model.outputs(tasks)
        else:
            outputs = _outputs(name, parts, study.connectomes, study.design, device)
        own = [
            (split, column[split.train]) for split, column in zip(splits, outputs.T, strict=True)
        ]
        offsets = np.column_stack([split.to_coefficients @ values for split, values in own])
        spreads = np.array([split.residuals(values).std() for split, values in own])
        # A quick model gives its held-out covariances; another is refitted only where it must be.
        covariances: list[np.ndarray | None] = [None] * len(problems)
        if model.permutes_quickly and any(problem.target.classes for problem in problems):
            covariances = [output.covariance for *_, output in study.predict(model, tasks)]
        cuts = [thresholds(model, *of) for of in zip(problems, splits, covariances, strict=True)]
        models[name] = Fitted(parts, offsets, spreads, np.concatenate(cuts))
    edges = study.connectomes.edges
    return Trained(
        models,
        targets=[replace(problem.target, values=np.zeros(0)) for problem in problems],
        covariates=[replace(trait, values=np.zeros(0)) for trait in study.behavior.covariates],
        base=np.column_stack(
            [p.base_coefficients(s)[:, 0] for p, s in zip(problems, splits, strict=True)]
        ),
        space=edges.scans[0].space,
        runs=edges.runs,
        fisher_z=edges.fisher_z,
        treatment=_treatment(edges.scans[0]),
        subjects=sorted(digest(subject_key(subject)) for subject in study.subjects),
        rows=edges.scans[0].targets,
    )


def edge_weights(trained: Callable[[], Trained], study: Study) -> Iterator[Scan]:
    """Each edge's covariance with a model's standardised prediction.

    Unlike the model's own weights, which also cancel noise, its sign and size say how the edge
    differs in subjects who are predicted to be high (Haufe's transform).
    """
    edges = study.connectomes.edges
    targets = [problem.target for problems in study.sharing_subjects for problem in problems]
    for name in study.validation.models:
        changes = _changes(name, trained, study)
        standardized = evidence(changes, changes.std(axis=0)).astype(np.float32)
        patterns = np.zeros((len(targets), edges.size), np.float32)
        for values, places in study.connectomes.blocks():
            centred = centred_on(values, mean_of_present(values))
            patterns[:, places] = standardized.T @ centred / len(values)
        for target, pattern in zip(targets, patterns, strict=True):
            yield edges.as_scan(pattern, f"{target.name}_{name}", "weights")


def _changes(name: str, trained: Callable[[], Trained], study: Study) -> np.ndarray:
    """Subjects x targets: what a model that was trained on everyone adds to their baseline."""
    if isinstance(study.connectomes, FineConnectomes):
        # The Gram matrix gives these, where training would read the cohort again.
        study = study.with_permutations(0)
        found = study.predict(study.model(name, 1), study.tasks(np.zeros(len(study.design), bool)))
        return np.hstack([output.changes for *_, output in found])
    fitted, device = trained().models[name], study.validation.training.device
    outputs = _outputs(name, fitted.parts, study.connectomes, study.design, device)
    return outputs - study.design @ fitted.offsets


def predict_new(
    trained: Trained, edges: Edges | Profiles, behavior: Behavior, validation: Validation
) -> ResultTables:
    """Predict a new cohort, and score the targets that `behavior` has."""
    require_same_treatment(trained, edges.scans[0])
    covariates = [
        _recoded(*pair) for pair in zip(behavior.covariates, trained.covariates, strict=True)
    ]
    design = design_matrix(covariates, len(behavior.subjects))
    chosen = np.flatnonzero(np.isfinite(design).all(axis=1))
    subjects, design = [behavior.subjects[s] for s in chosen], design[chosen]
    seen = np.isin([digest(subject_key(subject)) for subject in subjects], trained.subjects)
    if seen.any() and behavior.targets:
        log.warning(
            "%d subjects have the names of training subjects, and are not scored", seen.sum()
        )
    groups = chosen if behavior.groups is None else behavior.groups[chosen]
    connectomes, base = connectomes_of(edges, subjects, trained.runs), design @ trained.base
    known = {trait.name.casefold(): trait for trait in behavior.targets}
    tables = ResultTables([], [])
    choices = made_with(covariates, edges, None) if known else None
    count = validation.permutation_count(len(subjects), quick=True)
    for name, fitted in trained.models.items():
        changes = _outputs(name, fitted.parts, connectomes, design, validation.training.device)
        changes -= design @ fitted.offsets
        cuts = np.broadcast_to(fitted.thresholds, base.shape)
        everything = base + changes, base, evidence(changes, fitted.spreads), cuts
        for column, target in enumerate(trained.targets):
            found = Predictions(*(values[:, [column]] for values in everything))
            actual = np.full(len(subjects), np.nan)
            if trait := known.get(target.name.casefold()):
                actual = np.where(seen, np.nan, _recoded(trait, target).values[chosen])
                problem = problem_of(target, actual, design, groups, count, validation.seed)
                scored = Scored.of(problem, found, bool(covariates))
                tables.summary.extend(summary(problem, name, [scored]))
            sources: list[Row] = [{"model": name, "repeat": None, "fold": None}] * len(subjects)
            own, true = Predictions(*(x[:, 0] for x in found)), replace(target, values=actual)
            rows = prediction_rows(subjects, true, sources, own, groups, choices)
            tables.predictions.extend(rows)
    return tables


def require_same_treatment(trained: Trained, scan: Scan) -> None:
    """Refuse a connectome that is not like those that the model was trained on."""
    if (scan.targets is None) != (trained.rows is None):
        has, wanted = ("fine", "parcel") if scan.targets else ("parcel", "fine")
        raise HatoolsError(
            f"{scan}: is a {has} connectome, and {trained.source} was trained on {wanted} ones."
        )
    if scan.targets and trained.rows and not same_columns(scan.targets, trained.rows):
        raise HatoolsError(
            f"{scan}: its targets, {scan.targets}, are not the {trained.rows} of {trained.source}."
        )
    if not (
        scan.space == trained.space if scan.targets else same_columns(scan.space, trained.space)
    ):
        raise HatoolsError(
            f"{scan}: its {scan.space} are not the {trained.space} of {trained.source}."
        )
    for what, value in _treatment(scan).items():
        if value != trained.treatment[what]:
            raise HatoolsError(
                f"{scan}: has {what} {value}, and {trained.source} was trained on {what} "
                f"{trained.treatment[what]}. Process the new cohort in the same way."
            )


def _recoded(trait: Trait, like: Trait) -> Trait:
    """A new cohort's trait, with classes numbered as they were in training."""
    if not trait.classes and not like.classes:
        return trait
    numbers = np.unique(trait.values[np.isfinite(trait.values)])
    labels = [trait.classes[int(n)] if trait.classes else f"{n:.15g}" for n in numbers]
    codes = {label_key(label): float(code) for code, label in enumerate(like.classes)}
    values = np.full(len(trait.values), np.nan)
    for number, label in zip(numbers, labels, strict=True):
        try:
            values[trait.values == number] = codes[label_key(label)] if codes else float(label)
        except KeyError, ValueError:
            expected = listing(like.classes) or "numbers"
            remedy = f" If it is a quantity, train with {option('numeric', trait.name)}."
            raise HatoolsError(
                f"{trait.name}: has '{label}', and the model knows {expected}.{remedy * label.isdecimal()}"
            ) from None
    return replace(like, values=values)
