"""`ha-connectome`."""

from hatools import api
from hatools.api.values import ATLASES
from hatools.cli import options as shared
from hatools.cli.options import Option
from hatools.cli.tool import Tool

main = Tool(
    api.connectomes,
    """Compute each run's connectivity between its columns or with parcels.

    A constant or missing parcel has NaN edges. A run needs 8 degrees of freedom beyond what
    cleaning took, and for partial correlation one more for each other parcel. The limit is 20,000
    columns, so for dense data give --atlas or --targets.

    --transform and --atlas give what a pipe through ha-apply and ha-parcellate does, history
    included, in less time. Several atlases are taken in one pass. Put {atlas} in -o, where it stands
    for each one's name without folder and ending. For each subject's own atlas, see ha-parcellate.

    --targets gives a fine connectome: each vertex's or voxel's profile, which is its correlations
    with the parcels' means of z-scored columns. That keeps the detail that alignment works on, and
    that a parcel's mean loses. With Glasser's atlas a run of HCP's takes 131 MB, or 86 MB for the
    cortex. One scan can be written as .dpconn.nii or .pdconn.nii.
    """,
    examples=[
        (
            "A cohort's connectomes in one file",
            "ha-parcellate *.dtseries.nii | ha-connectome -o all.h5",
        ),
        (
            "Aligned connectomes, straight from the runs",
            "ha-connectome --transform xfm.h5 --atlas glasser *.dtseries.nii -o aligned.h5",
        ),
        (
            "Fine connectomes of the cortex",
            "ha-connectome *.dtseries.nii --targets glasser --structures cortex -o fine.h5",
        ),
        (
            "One for wb_view",
            "ha-parcellate 100001_Rest1_LR.dtseries.nii | ha-connectome --fisher-z -o run.pconn.nii",
        ),
    ],
    options=[
        Option("--kind", "Pearson's r, partial correlation, or sample covariance. None is shrunk."),
        Option("--fisher-z", "Store atanh(r). The statistics do this themselves, and only once."),
        shared.TRANSFORM,
        Option(
            "--atlas ATLAS",
            f"First average within the parcels of a label file, or of {ATLASES}; repeatable.",
        ),
        shared.ATLAS_LABELS,
        Option("--zscore", "For --atlas: z-score each grayordinate first, as alignment does."),
        Option(
            "--targets ATLAS",
            f"Correlate each column with the parcels of a label file, or of {ATLASES}.",
        ),
        Option(
            "--residual",
            "For --targets: remove each parcel's mean profile, after any --fisher-z, which leaves "
            "the fine scale alone. A structure's columns that are in no parcel count as one.",
        ),
        Option(
            "--min-coverage X",
            "For --atlas and --targets: a parcel with data on less than this share of it is NaN.",
        ),
        Option(
            "--structures", "For --atlas and --targets: use every structure, or the cortex alone."
        ),
        *shared.WRITES_SCANS,
        *shared.READS_SERIES,
    ],
)
