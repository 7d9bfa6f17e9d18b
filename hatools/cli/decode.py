"""`ha-decode`."""

from hatools import api
from hatools.cli import options as shared
from hatools.cli.options import Option, under
from hatools.cli.tool import Tool

main = Tool(
    api.decode,
    """Classify one subject's frames from the other subjects', or classify the subjects.

    Each subject is left out in turn, and so is the time: a frame is classified from the other
    subjects' other runs or, with one run, from its other quarters. So a class must occur at two or
    more times. Frames that a transform was fitted on are not used, and each run is detrended and
    z-scored. auc is the mean over classes, each against the rest. chance is the share of the
    commonest class. template says whether the subject helped to build the template: in, out, or
    none if the data are unaligned. The table is always for all columns as they come; --method
    changes the map alone.

    For maps, such as betas, the labels are by default the maps' names. Maps are z-scored and not
    detrended, and those of one name count as the same time in everyone.

    With --target, such as a diagnosis, each frame is classified and a subject's frames vote. The
    parcel of --atlas to use is chosen inside each training fold. Labels, if given, only say which
    frames vote. The table has a row for each subject, then for each subgroup, then the mean with
    its permutation p; votes is the share for the second class.
    """,
    examples=[
        ("A task, unaligned", "ha-decode --labels task/labels.tsv task/*.nii"),
        (
            "Aligned on one run and decoded on the other, with BIDS events",
            "ha-apply task.h5 task/*.nii | ha-decode --events 'task/{run}_events.tsv' --confusion confusion.tsv",
        ),
        (
            "Where the information is, by searchlight SRM",
            "ha-decode --labels task/labels.tsv task/*.nii --map a.dscalar.nii --radius 10 --method srm --train run-1",
        ),
        (
            "Diagnose each subject from the best parcel",
            "ha-decode task/*.nii --behavior task/participants.tsv --target diagnosis --subgroup scanner",
        ),
    ],
    options=[
        *shared.LABEL,
        shared.LAG,
        Option(
            "--classifier",
            "A linear nu-SVM with nu = 0.5, ridge regression on the classes, or 50 boosted stumps. "
            "[default: nu-svm, or adaboost with --target]",
        ),
        Option(
            "--confusion FILE",
            "Also write how often each true class (rows) was taken for each class (columns).",
        ),
        *shared.WRITES_TABLE,
        *under(
            "A map of accuracy",
            Option("--map FILE", "Also write the accuracy in each searchlight or parcel."),
            *shared.MAP,
            Option("--force", "For --method: fit even if the runs show no time-locking."),
        ),
        *under(
            "Classifying subjects",
            Option("--target COLUMN", "Classify subjects by these two classes of --behavior."),
            *shared.BEHAVIOR,
            Option(
                "--subgroup COLUMN",
                "For --target: also score each class of this column, or each third of its numbers; repeatable.",
            ),
            Option("--folds N", "For --target: folds of subjects."),
            shared.PERMUTATIONS,
            Option(
                "--baseline",
                "For --target: keep each run's mean, or remove it. [default: chosen in each training fold]",
            ),
            Option("--regions FILE", "For --target: also write how many folds chose each region."),
        ),
        *shared.READS_SERIES,
    ],
)
