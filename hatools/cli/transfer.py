"""`ha-transfer`."""

from hatools import api
from hatools.api.transferring import names_table
from hatools.cli import options as shared
from hatools.cli.options import Argument, Option
from hatools.cli.tool import Tool

main = Tool(
    api.transfer,
    """Predict each subject's maps from the other subjects', in that subject's own space.

    The others' maps go into the template, are averaged there, and come back through the subject's
    transform. A subject's own map never reaches their prediction. Subjects who have a transform
    and no maps are predicted too, and their scores are n/a.

    XFM is one or more files from ha-fit with one template, or a folder of them. It may have been
    fitted on rest, a film or other maps. The inputs are unaligned maps, such as betas or
    contrasts, in the same units for everyone. They pair by run, and then by name where they have
    names. NaN is missing, and 0 is a value.

    r is the correlation over the aligned columns of a predicted map with the real one, averaged
    over the subject's maps. anatomical is the same for the others' unaligned mean. The last row is
    the mean of the subjects.

    A map that any transform was fitted on is neither predicted nor scored, and nor are maps
    named after a run whose time series it was fitted on. A contrast of training maps under
    another run's name cannot be recognised, and would score too well.
    """,
    examples=[
        (
            "Fit on one run, and see how well the other can be predicted",
            "ha-fit --train run-1 betas/*.nii -o betas.h5 && ha-transfer betas.h5 betas/*.nii",
        ),
        (
            "Predict the maps of s3, who has none, from a fit on a film or other maps",
            "ha-transfer betas.h5 betas/s[012]_run-2*.nii -o predicted/",
        ),
        ("Score each map", "ha-transfer betas.h5 betas/*.nii --by-map"),
    ],
    options=[
        Argument("transforms", "XFM"),
        Option("--by-map", "Give a row for each subject's each map, with its run and name."),
        Option(
            "-o --output PATH",
            "Write the predicted maps: x.h5 for all, or DIR/ for a file each. The table still goes "
            "to standard output, unless this is x.tsv, x.csv or x.json, which gets it instead.",
        ),
        shared.FORMAT,
        shared.WRITES_TABLE[1],
        *shared.READS_SERIES,
    ],
    has_table=names_table,
)
