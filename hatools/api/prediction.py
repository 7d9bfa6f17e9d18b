"""Predicting traits from connectomes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from hatools.api.calls import Name, Names, Scans, Table, command, refuse_idle, this_call
from hatools.api.values import (
    NAMES,
    READING,
    TABLE,
    Input,
    Number,
    OneOf,
    Output,
    Place,
    Several,
    Whole,
)
from hatools.errors import UsageError, listing, option

if TYPE_CHECKING:
    from hatools.api.results import Results
    from hatools.core.scan import Scan
    from hatools.evaluate.edges import Edges
    from hatools.evaluate.profiles import Profiles
    from hatools.io.tables.behavior import Request
    from hatools.predict.scoring import ResultTables
    from hatools.predict.study import Study, Validation

_SETTLED_BY_A_MODEL = (
    "model covariates folds repeats width epochs fisher_z weights save_model atlas"
)


@command(
    "ha-predict",
    targets=NAMES,
    model=Several(OneOf("ridge", "cpm", "tangent", "vgg16")),
    covariates=NAMES,
    numeric=NAMES,
    classes=NAMES,
    folds=Whole(2),
    repeats=Whole(1, 1000),
    predictions=Output(),
    weights=Output(),
    save_model=Place(),
    load_model=Input(),
    width=Number(0, 4, above=True),
    **READING,
    **TABLE,
)
def predict(
    scans: Scans,
    behavior: Any = (),
    targets: Names = (),
    *,
    model: Names = ("ridge",),
    covariates: Names = (),
    id_column: str | None = None,
    groups: str | None = None,
    missing: Names = (),
    numeric: Names = (),
    classes: Names = (),
    folds: int = 10,
    repeats: int = 1,
    permutations: int | None = None,
    predictions: Name | None = None,
    weights: Name | bool | None = None,
    atlas: Name | None = None,
    map: Name | bool | None = None,
    save_model: Name | None = None,
    load_model: Name | None = None,
    width: float = 1.0,
    epochs: int = 100,
    device: str = "auto",
    fisher_z: bool = True,
    seed: int = 0,
    **options: Any,
) -> Table:
    """Predict traits from connectomes by cross-validation, as `ha-predict` does.

    Parameters
    ----------
    scans : scans or paths
        Connectomes of parcels or, for ridge, fine ones.
    behavior : path or DataFrame, or a list of them
        Tables with a row for each subject.
    targets : str or list of str
        The columns to predict: numbers, or two classes.
    model : {"ridge", "cpm", "tangent", "vgg16"}, or a list of them
        All get the same folds.
    covariates : str or list of str
        Predict what these columns leave.
    id_column : str, optional
        The column of subjects, if its name does not show it.
    groups : str, optional
        Keep subjects who share this together in folds and permutations. Families always are.
    missing : str or list of str
        Values that mean missing, each as `VALUE` or `COLUMN=VALUE`.
    numeric, classes : str or list of str
        Columns whose numbers are amounts, or labels, whatever they look like.
    folds, repeats, permutations, seed : int
    predictions : path, optional
        Save each subject's predictions.
    weights : path or True, optional
        Also give each edge's covariance with the prediction: a scan for each model and target.
    atlas : str or path, optional
        Also give ridge's rows for each region alone, with p corrected over the regions.
    map : path or True, optional
        Also give each target's r or AUC in each region of `atlas`, as a scan.
    save_model, load_model : path, optional
        Also train on everyone and save that, or apply a saved model in place of validating.
    width, epochs, device
        For vgg16: the scale of its channels, its most epochs, and where to train.
    fisher_z : bool
        Fisher-transform correlations.
    **options
        Those of `read`, and `output` to save the table.

    Returns
    -------
    Table
        A row for each target, model and metric; and `predictions`, `weights` and `map`. A saved
        model with no targets to score gives its predictions.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from hatools import Scan, api
    >>> rng = np.random.default_rng(0)
    >>> traits = pd.DataFrame({"subject": range(40), "score": rng.uniform(size=40)})
    >>> series = [Scan.from_array(rng.normal(size=(99, 8)) + score * rng.normal(size=(99, 1)), n, "rest")
    ...           for n, score in enumerate(traits.score)]
    >>> rows = api.predict(api.connectomes(series), traits, "score")
    >>> scores = {row["metric"]: row["value"] for row in rows}
    >>> scores["r"] > 0.8, len(rows.predictions)
    (True, 40)
    """
    from hatools.api.results import results
    from hatools.io.tables.behavior import Request
    from hatools.predict.model import Training
    from hatools.predict.study import Validation

    call, targets = this_call(), list(dict.fromkeys(targets))
    if load_model and (given := call.given(*_SETTLED_BY_A_MODEL.split())):
        raise UsageError(f"{option(given[0])} does not go with {option('load_model')}.")
    if not load_model and not (behavior and targets):
        raise UsageError(
            f"name a table with {option('behavior')}, and what to predict with {option('targets')}."
        )
    refuse_idle("width epochs", "vgg16" not in model, option("model", "vgg16"))
    refuse_idle("map", not atlas, option("atlas"))
    validation = Validation(
        list(dict.fromkeys(model)),
        folds,
        repeats,
        permutations,
        seed,
        Training(width, epochs, device),
    )
    refuse_idle("atlas", "ridge" not in validation.models, option("model", "ridge"))
    columns = (
        call[n] for n in ("covariates", "groups", "id_column", "missing", "numeric", "classes")
    )
    request = Request(behavior, targets, *columns)
    with results("predictions", "save_model", scans=["weights", "map"]) as outputs:
        outcome = (_use_saved if load_model else _validate)(scans, request, validation, outputs)
        outputs.add_rows(outcome.summary or outcome.predictions)
        outputs.add_rows(outcome.predictions, "predictions")
    return outputs.table


def _validate(
    scans: Scans, request: Request, validation: Validation, outputs: Results
) -> ResultTables:
    from hatools.evaluate.profiles import peek
    from hatools.io.outputs import is_folder
    from hatools.io.store import model_file
    from hatools.io.store.hdf5 import SUFFIXES
    from hatools.io.tables.behavior import BehaviorTables
    from hatools.predict.study import Study
    from hatools.predict.trained import edge_weights, train
    from hatools.predict.validate import cross_validate

    call = this_call()
    weights, count = call["weights"], len(request.targets) * len(validation.models)
    if (
        isinstance(weights, str)
        and count > 1
        and not (is_folder(weights) or weights.endswith(SUFFIXES))
    ):
        raise UsageError(
            f"{option('weights', weights)}: there are {count} sets of weights. Name a DIR/ or an .h5."
        )
    tables = BehaviorTables(request)
    first, connectomes = peek(outputs.read(scans))
    first.require("connectome", remedy="Pipe it through ha-connectome.")
    if first.targets:
        _require_fine_can_be_done(first, validation, count)
    if call["atlas"]:
        from hatools.api.regions import chosen_regions

        chosen_regions(first)  # One that does not fit is refused before the long reading.
    edges = _gather(first, connectomes, call["fisher_z"], validation.averages_runs)
    study = Study(edges, tables.for_subjects(list(edges.rows_by_subject())), validation)
    outcome = _with_regions(study, outputs) if call["atlas"] else cross_validate(study)
    trained = cache(partial(train, study))
    if weights:
        outputs.add_scans(list(edge_weights(trained, study)), "weights")
    if call["save_model"]:
        model_file.write(trained(), outputs.path("save_model"))
    return outcome


def _require_fine_can_be_done(first: Scan, validation: Validation, targets: int) -> None:
    from hatools.runtime.resources import require_memory

    if others := [name for name in validation.models if name != "ridge"]:
        raise UsageError(
            f"{first}: is a fine connectome, and {option('model', others[0])} needs those of "
            f"parcels x parcels. Use {option('model', 'ridge')}."
        )
    # Each target's weights are as large as a scan, and those that are written are copied once.
    copies = 2 * bool(this_call()["weights"]) + bool(this_call()["save_model"])
    needed = 4 * copies * targets * first.shape[0] * first.shape[1]
    require_memory(needed, f"holding the weights of {targets} targets", "Predict fewer at a time.")


def _gather(
    first: Scan, scans: Iterable[Scan], fisher_z: bool, by_subject: bool = False
) -> Edges | Profiles:
    from hatools.evaluate.edges import gather_edges
    from hatools.evaluate.profiles import gather_profiles

    if first.targets:
        return gather_profiles(scans, fisher_z)
    return gather_edges(scans, fisher_z, by_subject)


def _with_regions(study: Study, outputs: Results) -> ResultTables:
    """The whole connectome's tables, with each region's rows after its own."""
    from hatools.api.regions import add_map, chosen_regions
    from hatools.evaluate.connectomes import WHOLE
    from hatools.predict.regions import by_region
    from hatools.predict.validate import cross_validate

    regions = chosen_regions(study.connectomes.edges.scans[0])
    assert regions
    # The regions go first, since reading those of fine connectomes gives the whole too.
    rows, maps = by_region(study, regions.each)
    add_map(outputs, regions, maps, "predict")
    whole = cross_validate(study)
    return whole._replace(summary=[*(row | {"region": WHOLE} for row in whole.summary), *rows])


def _use_saved(
    scans: Scans, request: Request, validation: Validation, outputs: Results
) -> ResultTables:
    from dataclasses import replace

    from hatools.evaluate.profiles import peek
    from hatools.io.store import model_file
    from hatools.io.tables.behavior import BehaviorTables
    from hatools.predict.trained import predict_new, require_same_treatment

    trained = model_file.read(this_call()["load_model"])
    known, covariates = (
        [trait.name for trait in traits] for traits in (trained.targets, trained.covariates)
    )
    if {name.casefold() for name in request.targets} - {name.casefold() for name in known}:
        raise UsageError(
            f"{trained.source} predicts {listing(known)}, and no other {option('targets')}."
        )
    if (covariates or request.targets) and not request.tables:
        raise UsageError(
            f"give {listing([*request.targets, *covariates])} with {option('behavior')}."
        )
    quantities = [t.name for t in (*trained.targets, *trained.covariates) if not t.classes]
    tables = BehaviorTables(
        replace(request, covariates=covariates), [] if request.targets else known, quantities
    )
    first, connectomes = peek(outputs.read(scans))
    if first.targets:
        require_same_treatment(trained, first)  # Before the long reading.
    edges = _gather(first, connectomes, trained.fisher_z)
    return predict_new(
        trained, edges, tables.for_subjects(list(edges.rows_by_subject())), validation
    )
