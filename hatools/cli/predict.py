"""`ha-predict`."""

from pathlib import Path

import click

from hatools.cli import options as shared
from hatools.cli.tool import tool


@tool(
    "ha-predict",
    examples=[
        (
            "Fluid intelligence and sex",
            "ha-predict aligned.h5 --behavior behavior.csv --target PMAT24_A_CR --target Gender",
        ),
        (
            "Beyond age, with a p-value",
            "ha-predict aligned.h5 --behavior behavior.csv --target BMI --covariate Age_in_Yrs --permutations 1000",
        ),
    ],
)
@click.option(
    "--behavior",
    type=shared.FILE,
    multiple=True,
    required=True,
    metavar="FILE",
    help="A table with a row for each subject; repeatable, and joined on subject.",
)
@click.option(
    "--target",
    multiple=True,
    required=True,
    metavar="COLUMN",
    help="What to predict: numbers, or two classes; repeatable.",
)
@click.option(
    "--id-column", metavar="COLUMN", help="The column of subjects. [default: found by its name]"
)
@click.option(
    "--model",
    type=click.Choice(["ridge"]),
    multiple=True,
    default=["ridge"],
    help="The model; repeatable.",
)
@click.option(
    "--groups",
    metavar="COLUMN",
    help="Keep subjects who share this, such as a site, in one fold. Family_ID always does.",
)
@click.option(
    "--covariate", multiple=True, metavar="COLUMN", help="Predict what this leaves; repeatable."
)
@click.option(
    "--folds", type=click.IntRange(2), default=10, metavar="N", help="Folds of cross-validation."
)
@click.option(
    "--repeats",
    type=click.IntRange(1, 1000),
    default=1,
    metavar="N",
    help="Average over this many splits.",
)
@shared.permutations_option(0)
@click.option(
    "--missing", multiple=True, metavar="VALUE", help="A value that means missing; repeatable."
)
@click.option(
    "--predictions",
    type=shared.OUTPUT_FILE,
    metavar="FILE",
    help="Also write each subject's out-of-fold predictions.",
)
@shared.fisher_option
@shared.writes_table
@shared.reads_connectomes
def main(
    behavior: tuple[Path, ...],
    target: tuple[str, ...],
    id_column: str | None,
    model: tuple[str, ...],
    groups: str | None,
    covariate: tuple[str, ...],
    folds: int,
    repeats: int,
    permutations: int,
    missing: tuple[str, ...],
    fisher_z: bool,
    seed: int,
) -> None:
    """Predict traits from connectomes, by cross-validation.

    A subject's runs are averaged. The model is kernel ridge regression. Its penalty, the
    covariates' effects and the values that fill missing edges all come from the training fold.
    Families stay together in folds and permutations, and folds are stratified by class.

    The baseline is the score of predicting the training fold's mean, or its covariates' fit.
    r and AUC are taken after removing that prediction, which would otherwise bias them downward.
    Subjects match despite sub- and leading zeros. A band such as 22-25 counts as its middle.
    """
    from hatools.cli.results import results
    from hatools.evaluate.edges import gather_edges
    from hatools.io.behavior import BehaviorTables, Request
    from hatools.predict.validate import Validation, cross_validate

    targets, models = list(dict.fromkeys(target)), list(dict.fromkeys(model))
    with results("predictions") as outputs:
        tables = BehaviorTables(Request(behavior, targets, covariate, groups, id_column, missing))
        edges = gather_edges(outputs.read_inputs(), fisher_z)
        traits = tables.for_subjects(list(edges.rows_by_subject()))
        outcomes = cross_validate(
            edges, traits, Validation(models, folds, repeats, permutations, seed)
        )
        outputs.table([row for outcome in outcomes for row in outcome.summary])
        outputs.table([row for outcome in outcomes for row in outcome.predictions], "predictions")
