"""`ha-apply`."""

from pathlib import Path

import click

from hatools.cli import options as shared
from hatools.cli.tool import tool


@tool(
    "ha-apply",
    examples=[
        ("Write aligned copies of all runs", "ha-apply xfm.h5 *.dtseries.nii -o aligned/"),
        (
            "Make aligned connectomes without keeping the dense data",
            "ha-apply xfm.h5 *.dtseries.nii | ha-parcellate | ha-connectome -o aligned.h5",
        ),
        (
            "Show one subject's run in another's anatomy",
            "ha-apply xfm.h5 --to 100002 100001_Rest2_LR.dtseries.nii -o moved/",
        ),
    ],
)
@click.argument("xfm", type=shared.FILE)
@click.option("--reverse", is_flag=True, help="Map from the template back to each subject.")
@click.option(
    "--to",
    metavar="SUBJECT",
    help="End in this subject's space. With --reverse, takes any template-space map there.",
)
@click.option(
    "--zscore/--no-zscore",
    default=True,
    help="Z-score time series before and after. Maps are never z-scored.",
)
@shared.writes_scans
@shared.reads_series
def main(xfm: Path, reverse: bool, to: str | None, zscore: bool) -> None:
    """Take time series or maps through each subject's transform.

    XFM is a file from ha-fit, or a folder of such files with one template. Scans find their
    transforms by subject, and their columns by structure and vertex or voxel. Columns that the
    fit left out pass through. A constant or NaN column lends nothing to its neighbours, and
    stays dead.

    The reverse map is the transpose. It is the exact inverse for parcels and whole regions;
    blended searchlights lose some fine detail each way.
    """
    from hatools.align.apply import ApplySettings, apply
    from hatools.io.transform_file import read_all

    files, settings = read_all(xfm), ApplySettings(reverse, to, zscore)
    shared.run_filter(lambda scans: apply(scans, files, settings))
