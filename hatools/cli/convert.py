"""`ha-convert`."""

from hatools import api
from hatools.cli import options as shared
from hatools.cli.options import Option
from hatools.cli.tool import Tool

main = Tool(
    api.convert,
    """Write scans in another format, transforms as matrices, or a template to share.

    Scans keep their values, subject, run, timing, history and record of alignment, so training
    frames are still known in the result. A format that cannot hold a scan is refused.

    If INPUT is transforms from ha-fit, a subject's is written as a sparse matrix W: x.npz for
    scipy.sparse.load_npz, x.mat for MATLAB, or x.mtx for R's Matrix::readMM. A folder gets
    SUBJECT.npz for each. With data as frames x columns, data @ W.T is what ha-apply --no-zscore
    gives; z-score the columns before and after for what ha-apply gives. After a fit on maps, W is
    for maps in their own units. A table beside the matrix, x_columns.tsv or columns.tsv, says
    which vertex or voxel each of the subject's columns is. The way back is in general not the
    transpose, so ask for it with --reverse. Nonlinear methods have no matrix.

    With -o x.h5, the chosen subjects of one or more transform files go into one. Transforms and
    their matrices can identify people.

    --template writes what ha-fit --template needs and nothing else: no transforms, IDs, paths,
    history or scores. Newcomers get the transforms that the whole file would give them. A
    template that would hold someone's own data is refused. It is still a group's mean, from which
    anyone who has a person's scan may be able to tell whether they took part.
    """,
    examples=[
        ("Write a template to share", "ha-convert xfm.h5 --template -o template.h5"),
        ("One subject's transform, for MATLAB", "ha-convert xfm.h5 --subject 100001 -o 100001.mat"),
        ("Everyone's way back, for R", "ha-convert xfm.h5 --reverse --format mtx -o matrices/"),
        (
            "A stored connectome, for wb_view",
            "ha-convert aligned.h5 --subject 100001 --run Rest2_LR -o one.pconn.nii",
        ),
        ("A table for each connectome", "ha-convert aligned.h5 --format tsv -o tables/"),
        (
            "The start of each run, in one file",
            "ha-convert *.dtseries.nii --frames :20 -o starts.h5",
        ),
    ],
    options=[
        Option(
            "-o --output PATH",
            "x.h5 for all scans or transforms, DIR/ for a file each, or x.pconn.nii, x.mat and the "
            "like for a single one. [default: standard output, for scans]",
        ),
        Option(
            "--format",
            "The format of a folder's files. [default: the scans' own, or npz]",
        ),
        Option("--reverse", "Write the matrices that lead back from the template."),
        Option("--template", "Write the template alone, with nothing of any one person."),
        *shared.READS_SERIES,
    ],
)
