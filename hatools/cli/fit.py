"""`ha-fit`."""

from hatools import api
from hatools.align.methods import METHODS, about, all_parameters, methods_with
from hatools.cli import options as shared
from hatools.cli.options import Option, under
from hatools.cli.tool import Tool
from hatools.errors import flag


def _described(method: str) -> str:
    text = about(method).help.rstrip(".")
    return f"{method} ({text[:1].lower()}{text[1:]})"


main = Tool(
    api.fit,
    """Fit hyperalignment: a template, and a transform into it for each subject.

    The template starts as the subjects' mean. In each pass every subject is aligned to the mean
    of the others in each neighbourhood, and the mean is renewed. One subject is in memory at a
    time. Searchlights follow the cortical surface, and stay inside each subcortical structure.
    Constant and NaN columns are left where they are.

    For a film or task the default is --method auto, which tries ridge, regularized, procrustes and
    no alignment on held-out blocks of the training frames, with their penalties and radii of up to
    14 mm. It takes the cheapest that is within a standard error of the best, keeps whatever you
    give, and says what it chose. With any other method, a penalty or number of components that is
    not given is chosen in the same way. The file records all that was tried.

    Maps, such as betas and contrasts, are aligned by their responses. They pair by name, or by
    position if they have none. If a NIfTI or GIFTI of maps is taken for a series, give --rows maps.

    The fit ends by checking itself, on a sample of columns fitted without the last quarter of the
    frames. It says what it gained over no alignment and over smoothing, and who stands out.
    ha-info --fit gives each subject's scores.

    Scores on the training run are inflated, even for pure noise. Choose it with --train, and
    score the others.

    A fit that is stopped or killed carries on from its finished work when it is run again.
    """,
    examples=[
        (
            "Align resting runs by their connectivity",
            "ha-fit --train Rest1_LR *.dtseries.nii -o xfm.h5",
        ),
        (
            "Align a film by its responses",
            "ha-fit --features response --train run-1 movie/*.nii -o movie.h5",
        ),
        (
            "Reduce a task to shared components, with the penalty and their number validated",
            "ha-fit --method gcca --features response --train run-1 task/*.nii -o task.h5",
        ),
        (
            "Fit another run, or new subjects, to the same template",
            "ha-fit --template xfm.h5 --train Rest2_LR *.dtseries.nii -o day2.h5",
        ),
    ],
    options=[
        Option("-o --output FILE", "The transform file (.h5)."),
        Option(
            "--train RUN",
            "Fit on this run; repeatable. Keep others back to score on. [default: all runs]",
        ),
        Option(
            "--features",
            "Align connectivity profiles, as rest needs; the frames of a shared film or task; or "
            "first those and then both. [default: connectivity, or response for maps and for a "
            "method that gives components]",
        ),
        Option(
            "--template FILE", "Align to the template in this earlier output, with its settings."
        ),
        shared.STRUCTURES,
        Option(
            "--dry-run",
            "Check the inputs, and print the expected memory, disk space and time. Write nothing.",
        ),
        *under(
            "Method",
            Option(
                "--method NAME",
                f"One of {', '.join(map(_described, METHODS))}. "
                "[default: auto for response features, else procrustes]",
            ),
            *shared.TUNING,
            *(
                Option(
                    f"{flag(name)} {own.metavar}",
                    f"For --method {', '.join(methods_with(name))}. {own.help}",
                )
                for name, own in all_parameters().items()
            ),
            Option(
                "--passes N",
                "Passes over the subjects. [default: 2 for connectivity, 3 for responses, 10 for srm; "
                "until the template converges for procrustes and promises with --scheme whole]",
            ),
            Option(
                "--classic",
                "Run the published algorithm, as PyMVPA does, to reproduce earlier work. It is slower, "
                "uses the CPU, and leaves no template for new subjects.",
            ),
            Option(
                "--force",
                "Use response features even if the runs show no time-locking, or "
                "connectivity features with a method that gives components.",
            ),
        ),
        *under(
            "Neighbourhoods",
            Option(
                "--scheme",
                "Solve in overlapping searchlights, in each parcel, or once for all columns. "
                "[default: searchlight, or whole for a method that gives components]",
            ),
            *shared.NEIGHBOURHOOD,
        ),
        *under(
            "Targets and columns",
            Option(
                "--target-atlas ATLAS",
                "The parcels that profiles are correlations with. [default: glasser on fs_LR 32k, "
                "else 360 even patches]",
            ),
            Option("--refine-targets", "Replace each target's mean by three aligned components."),
            Option(
                "--select-features N",
                "Keep only the N columns that are most reliable across subjects in the training frames.",
            ),
        ),
        *under(
            "Labels, for the methods that need them",
            *shared.LABEL,
            shared.LAG,
        ),
        *under(
            "Where to compute",
            shared.DEVICE,
            Option("--scratch DIR", "Keep working files here. [default: OUTPUT.partial/]"),
            Option(
                "--scheduler ADDRESS",
                "Spread the work over this Dask scheduler's workers: its address, or its scheduler file.",
            ),
        ),
        *shared.READS_SERIES,
    ],
)
