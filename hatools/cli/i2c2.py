"""`ha-i2c2`."""

from pathlib import Path

import click

from hatools.cli import options as shared
from hatools.cli.tool import tool
from hatools.errors import UsageError


@tool(
    "ha-i2c2",
    examples=[
        ("All held-out runs together, then each pair", "ha-i2c2 aligned.h5"),
        (
            "One pair, as R's I2C2 package computes it",
            "ha-i2c2 aligned.h5 --runs Rest2_LR,Rest2_RL --twoway",
        ),
    ],
)
@click.option(
    "--runs",
    multiple=True,
    metavar="A,B",
    help="The runs of one row; repeatable. [default: all runs, less training runs if two others "
    "remain; then each pair]",
)
@click.option(
    "--twoway", is_flag=True, help="First remove each run's mean, as R's I2C2 does by default."
)
@click.option("--symmetric", is_flag=True, help="Estimate the variances from pairwise differences.")
@click.option(
    "--table",
    type=shared.FILE,
    metavar="FILE",
    help="In place of connectomes, a table of id, visit and features, which are used as they are.",
)
@shared.fisher_option
@shared.permutations_option(1000)
@shared.writes_table
@shared.reads_connectomes
def main(
    inputs: tuple[str, ...],
    runs: tuple[str, ...],
    twoway: bool,
    symmetric: bool,
    table: Path | None,
    fisher_z: bool,
    permutations: int,
    seed: int,
) -> None:
    """Measure the test-retest reliability of connectomes, as I2C2.

    I2C2 is one less the ratio of within-subject to total variance, summed over the edges that
    all scans have. The 95% interval is a jackknife over subjects, and p comes from shuffling
    subjects within each run. A subject with one scan counts toward the total variance only.

    The design column says what a row rests on: unaligned; training-run, if a transform was
    fitted on one of its scans; shared-transform; or independent, if the scans went through
    transforms fitted on different runs. A transform is itself a fingerprint, so only independent
    rows show what alignment does to reliability.
    """
    from hatools.cli.results import results
    from hatools.evaluate.edges import Edges, gather_edges
    from hatools.evaluate.i2c2 import Estimator, i2c2
    from hatools.evaluate.resampling import Resampling
    from hatools.io.measurements import read_measurements

    if table and inputs:
        raise UsageError("give --table or connectomes, not both.")
    selections = [[name.strip() for name in row.split(",")] for row in runs]
    with results() as outputs:
        edges = (
            Edges(*read_measurements(table))
            if table
            else gather_edges(outputs.read_inputs(), fisher_z)
        )
        outputs.table(
            i2c2(edges, selections, Estimator(twoway, symmetric), Resampling(permutations, seed))
        )
