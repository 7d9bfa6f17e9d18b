"""`ha-apply`."""

from hatools import api
from hatools.cli import options as shared
from hatools.cli.options import Argument, Option
from hatools.cli.tool import Tool

main = Tool(
    api.apply,
    """Take time series, maps or labels through each subject's transform.

    XFM is one or more files from ha-fit with one template, or a folder of them. Scans find their
    transforms by subject, and their columns by structure and vertex or voxel. Columns that the
    fit left out pass through. A constant or NaN column lends nothing to its neighbours, and
    stays dead.

    In a folder, a scan that ends in another subject's space has _into-OTHER in its name. It
    keeps its own subject and run.

    A group's map or atlas is in the template's space, and --reverse takes it to every subject. An
    atlas whose name is unlike a subject's ID, and an aligned map from ha-group, need no option.

    Labels come as .dlabel.nii, .label.gii, or one NIfTI volume of whole numbers (--rows maps takes
    those for values). Each label's 0/1 map is moved, and each column takes the strongest. What is
    unlabelled counts as one more label. Keys, names and colours are kept.

    A method that gives components writes those in place of the columns, named PARCEL:cN or cN.

    For rotations the reverse map is the transpose: the exact inverse for parcels and whole regions,
    while blended searchlights lose some fine detail each way. Other methods store a map that was
    fitted the other way.

    A gain that a control gives too is not due to alignment. The smooth control is a Gaussian, the
    same for all subjects, that averages away as much white noise as the transforms do. For ridge
    and regularized, which rescale the noise, it is 6 mm FWHM, or more where columns are far apart.
    """,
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
        (
            "Give everyone their own version of a group's atlas",
            "ha-apply xfm.h5 --reverse --to all atlas.dlabel.nii -o own/",
        ),
        (
            "See what smoothing alone would do",
            "ha-apply movie.h5 --control smooth movie/*.nii | ha-isc",
        ),
    ],
    options=[
        Argument("transforms", "XFM"),
        Option("--reverse", "Map from the template back to each subject."),
        Option(
            "--to SUBJECT",
            "End in this subject's space, or with 'all' in each subject's in turn. With --reverse, "
            "takes any template-space map there.",
        ),
        Option(
            "--zscore/--no-zscore", "Z-score time series before and after. Maps are never z-scored."
        ),
        Option(
            "--control",
            "In place of aligning, smooth as much as the transforms do, or take each subject "
            "through another's transform.",
        ),
        shared.SURFACE,
        *shared.WRITES_SCANS,
        *shared.READS_SERIES,
    ],
)
