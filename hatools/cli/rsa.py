"""`ha-rsa`."""

from hatools import api
from hatools.api.values import ATLASES
from hatools.cli import options as shared
from hatools.cli.options import Option, under
from hatools.cli.tool import Tool

main = Tool(
    api.rsa,
    """Measure how alike the patterns of conditions are (representational similarity).

    The table has the covariance and correlation of each pair of conditions, for each subject and
    then for the group. Events are convolved with a haemodynamic response. Labels are taken as they
    are, so shift them first; a run column may cut one long scan into its runs. Frames that a
    transform was fitted on are left out. Subjects need not be aligned.

    For maps, such as betas, the conditions are by default the maps' names. A lone run's halves are
    then the earlier and the later maps of each condition.

    crossvalidated multiplies patterns from different runs, so that noise adds nothing; a variance
    can then fall below zero, and its correlations are n/a. split-half does so with the halves of a
    lone run. classic is the covariance of least-squares patterns, noise included; it is the default
    only for a lone run that cannot be halved and whose conditions do not overlap. bayesian models
    the noise. group-bayesian gives the group one covariance. deep regresses a network's output.

    With --target the table compares two groups, which may differ in size and in noise. difference
    is by --method. p tests unbiased_difference, which is always from independent runs or halves,
    by permuting Welch's t over subjects. Each pair's p is corrected for all pairs. The last row,
    all, has the root mean square of the differences, and tests them together. Covariances of
    z-scored data are compared as shares of the group's mean variance; with --no-zscore, as they are.
    """,
    examples=[
        ("Across runs, with a figure", "ha-rsa --labels task/labels.tsv task/*.nii --plot rsa.png"),
        (
            "One structure for the group, from BIDS events",
            "ha-rsa --events 'task/{run}_events.tsv' task/*.nii --method group-bayesian -o rsa.tsv",
        ),
        (
            "Do patients differ from controls?",
            "ha-rsa --labels task/labels.tsv task/*.nii --behavior task/participants.tsv --target diagnosis",
        ),
    ],
    options=[
        *shared.LABEL,
        Option(
            "--method",
            "The estimate, as described above. [default: crossvalidated if every subject has two or "
            "more runs, else split-half]",
        ),
        Option(
            "--plot FILE", "Also draw each group's heat map and dendrogram (.png, .svg or .pdf)."
        ),
        *shared.WRITES_TABLE,
        *under(
            "The model",
            Option(
                "--design PATTERN",
                "Your own regressors: a table of frames x conditions, with a header. Paths are as for --events.",
            ),
            Option("--drift N", "The order of each run's polynomial drift. Maps have none."),
            Option("--zscore/--no-zscore", "Z-score each run first."),
        ),
        *under(
            "One region",
            Option("--region NAME", "Use only this parcel of --atlas; repeatable."),
            Option(
                "--atlas ATLAS", f"For --region: a label file, or {ATLASES}. [default: glasser]"
            ),
            shared.ATLAS_LABELS,
        ),
        *under(
            "Comparing two groups",
            Option("--target COLUMN", "Compare the two groups in this column of --behavior."),
            *shared.BEHAVIOR,
            shared.PERMUTATIONS,
            Option("--kind", "What to draw, and to compare between groups."),
            Option("--similarity FILE", "With --target, also write the matrices."),
        ),
        *shared.READS_SERIES,
    ],
)
