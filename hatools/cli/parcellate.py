"""`ha-parcellate`."""

from hatools import api
from hatools.api.values import ATLASES
from hatools.cli import options as shared
from hatools.cli.options import Option
from hatools.cli.tool import Tool

main = Tool(
    api.parcellate,
    """Average time series or maps within each parcel of an atlas.

    The atlas is matched by structure and vertex or voxel, so it need not list the same
    grayordinates as the data. Parcels come in order of their label keys, as from wb_command.
    A series that is constant or holds NaN is left out of the means. In maps, zero is a value, and
    a grayordinate that is NaN in any is left out of all. Of an atlas with several maps, the first
    is used.

    Name one hemisphere's .annot or .label.gii file, and the other's is found beside it. An atlas on
    a finer fsaverage, or a volume on another grid of the data's space, is resampled.

    With {subject}, {run}, {dir} or * in it, --atlas names each scan's own file. Every label in its
    table is then a parcel, and one that a subject lacks is NaN. An atlas that ha-apply made for one
    subject is refused for anyone else. Means within it carry its transform's record, so statistics
    treat them as aligned: the training run is marked, and so are runs that share the transform.

    --transform gives what a pipe from ha-apply does, history included. It is quicker: only the
    columns in parcels are aligned, and the aligned run is never held. Several atlases are taken in
    one pass. Put {atlas} in -o, where it stands for each one's name without folder and ending.

    The built-in atlases are on fs_LR 32k. Their glasser has the left hemisphere first; the
    published dlabel file has the right first.
    """,
    examples=[
        (
            "One run, as a Make rule would",
            "ha-parcellate 100001_Rest1_LR.dtseries.nii -o run.ptseries.nii",
        ),
        (
            "Unaligned connectomes that can be compared with aligned ones",
            "ha-parcellate --zscore *.dtseries.nii | ha-connectome -o unaligned.h5",
        ),
        (
            "Aligned means of two atlases",
            "ha-parcellate --transform xfm.h5 --atlas glasser --atlas yeo17 *.dtseries.nii -o {atlas}.h5",
        ),
        ("A table for each run", "ha-parcellate --atlas yeo17 *.dtseries.nii -o yeo/ --format tsv"),
    ],
    options=[
        shared.TRANSFORM,
        Option(
            "--atlas ATLAS",
            f"A label file, a path with {{subject}} in it, or {ATLASES}; repeatable.",
        ),
        shared.ATLAS_LABELS,
        Option("--zscore", "Z-score each grayordinate first, as ha-apply does."),
        Option("--min-coverage SHARE", "A parcel with data on less than this share of it is NaN."),
        shared.STRUCTURES,
        *shared.WRITES_SCANS,
        *shared.READS_SERIES,
    ],
)
