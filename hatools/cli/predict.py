"""`ha-predict`."""

from hatools import api
from hatools.cli import options as shared
from hatools.cli.options import Option, under
from hatools.cli.tool import Tool

main = Tool(
    api.predict,
    """Predict traits from connectomes, by cross-validation.

    ridge is kernel ridge regression on the edges. cpm sums the edges that correlate with the
    target at p < 0.01. tangent is ridge in the tangent space of the correlation matrices. These
    average a subject's runs; vgg16 takes them as the channels of an image, learns all targets at
    once, and needs a network for each permutation.

    Penalties, covariates' effects, scaling, selection, thresholds and the values that fill missing
    edges come from the training fold. Families stay together in folds and permutations, and folds
    are stratified by class.

    value is the usual score of all folds' predictions together, averaged over repeats. baseline is
    the score without the brain: that of the training mean, the larger class, or the covariates'
    fit, which is part of each prediction. p tests what the brain adds. unbiased is the r or AUC of
    the brain's part alone, free of the downward pull of pooling folds. Two classes are divided
    where balanced accuracy should be highest.

    ridge also takes fine connectomes, from ha-connectome --targets, and never holds them in
    memory. A value that some subject has in no run is then left out for all.

    With --atlas, ridge is run on each region alone: on its columns' profiles, or on its parcels'
    edges. Those rows follow the whole connectome's, whose region is all. Their p is corrected over
    the regions, by each permutation's best.

    Tables are joined on subject, despite sub- and leading zeros. A band such as 22-25 counts as
    its middle. A covariate of a few whole numbers is classes. A target of three or four, and a
    code such as 999 far from a column's other values, are refused until an option says what they
    are. A subject who lacks one target still counts for the others.
    """,
    examples=[
        (
            "Fluid intelligence and sex",
            "ha-predict aligned.h5 --behavior behavior.csv --target PMAT24_A_CR --target Gender "
            "--predictions predictions.tsv",
        ),
        (
            "Three models on the same folds, beyond age, with p-values",
            "ha-predict aligned.h5 --behavior behavior.csv --target BMI --covariate Age_in_Yrs "
            "--model ridge --model cpm --model tangent --permutations 100",
        ),
        (
            "Where fine connectivity predicts fluid intelligence",
            "ha-predict fine.h5 --behavior hcp.csv --target PMAT24_A_CR --atlas glasser "
            "--map r.pscalar.nii",
        ),
        (
            "Keep the model, and see which edges it rests on",
            "ha-predict aligned.h5 --behavior behavior.csv --target BMI --save-model bmi.h5 --weights bmi.pconn.nii",
        ),
        ("Predict from a saved model", "ha-predict aligned.h5 --load-model bmi.h5"),
    ],
    options=[
        shared.BEHAVIOR[0],
        Option("--target COLUMN", "What to predict: numbers or two classes; repeatable."),
        Option("--covariate COLUMN", "Predict what this leaves; repeatable."),
        Option("--model", "Repeatable. All get the same folds."),
        *shared.WRITES_TABLE,
        *under(
            "Reading the table of subjects",
            *shared.BEHAVIOR[1:],
            Option(
                "--numeric COLUMN",
                "This column's numbers are all true amounts, though they look like codes; repeatable.",
            ),
            Option(
                "--classes COLUMN",
                "This column's numbers are labels, however many there are; repeatable.",
            ),
        ),
        *under(
            "Cross-validation",
            Option("--folds N", "Folds of cross-validation."),
            Option("--repeats N", "Average over this many splits."),
            Option(
                "--permutations N",
                "Permutations for p; 0 for none. [default: for ridge, tangent and a saved model, "
                "999, or 199 above 300 subjects; else 0]",
            ),
            shared.FISHER,
        ),
        *under(
            "Further results",
            Option("--predictions FILE", "Also write each subject's predictions."),
            Option(
                "--weights PATH",
                "Also write each edge's covariance with the prediction: a .pconn.nii, a "
                ".dpconn.nii if fine, or for several targets or models a DIR/ or .h5.",
            ),
            shared.REGIONS,
            Option(
                "--map PATH",
                "For --atlas: also write a map of each target's r or AUC, as .pscalar.nii, "
                ".dscalar.nii, NIfTI or GIFTI.",
            ),
        ),
        *under(
            "Saved models",
            Option("--save-model FILE", "Also train on everyone, and save it (.h5)."),
            Option(
                "--load-model FILE",
                "Apply a saved model. With --behavior, score it; without, give the predictions.",
            ),
        ),
        *under(
            "The network, vgg16",
            Option("--width SHARE", "Scale vgg16's channels; 0.1 suits a CPU."),
            Option("--epochs N", "The most epochs for vgg16."),
            shared.DEVICE,
        ),
        *shared.READS_CONNECTOMES,
    ],
)
