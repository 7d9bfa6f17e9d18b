"""`ha-connectome`."""

import click

from hatools.cli import chosen
from hatools.cli import options as shared
from hatools.cli.tool import tool


@tool(
    "ha-connectome",
    examples=[
        (
            "A cohort's connectomes in one file",
            "ha-parcellate *.dtseries.nii | ha-connectome -o all.h5",
        ),
        (
            "One for wb_view",
            "ha-parcellate 100001_Rest1_LR.dtseries.nii | ha-connectome --fisher-z -o run.pconn.nii",
        ),
    ],
)
@click.option(
    "--kind",
    type=click.Choice(["correlation", "partial", "covariance"]),
    default="correlation",
    help="Pearson's r, partial correlation, or sample covariance. None is shrunk.",
)
@click.option(
    "--fisher-z",
    is_flag=True,
    help="Store atanh(r). The statistics do this themselves, and only once.",
)
@shared.writes_scans
@shared.reads_series
def main(kind: str, fisher_z: bool) -> None:
    """Compute each run's connectivity between its columns.

    A constant or missing parcel has NaN edges. A run needs 8 degrees of freedom beyond what
    cleaning took, and for partial correlation one more for each other parcel. The limit is 20,000
    columns, so parcellate dense data first.
    """
    from hatools.connectome.connectivity import connectomes

    chosen.run_filter(lambda scans: connectomes(scans, kind, fisher_z))
