"""`ha-fit`."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hatools.cli import options as shared
from hatools.cli.options import ATLASES, FILE, OUTPUT_FILE, Number
from hatools.cli.tool import given, options, tool
from hatools.errors import UsageError

if TYPE_CHECKING:
    from hatools.align.plan import Anatomy
    from hatools.transform import FitSettings, Transforms

_SETTINGS = (
    "features",
    "target_atlas",
    "method",
    "scheme",
    "radius",
    "spacing",
    "atlas",
    "structures",
    "passes",
    "classic",
)


@tool(
    "ha-fit",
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
            "Fit another run, or new subjects, to the same template",
            "ha-fit --template xfm.h5 --train Rest2_LR *.dtseries.nii -o day2.h5",
        ),
    ],
)
@click.option("-o", "--output", type=OUTPUT_FILE, metavar="FILE", help="The transform file (.h5).")
@click.option(
    "--train",
    multiple=True,
    metavar="RUN",
    help="Fit on this run; repeatable. Keep others back to score on. [default: all runs]",
)
@click.option(
    "--features",
    type=click.Choice(["connectivity", "response"]),
    default="connectivity",
    help="Align connectivity profiles, as rest needs, or the frames of a shared film or task.",
)
@click.option(
    "--target-atlas",
    metavar="ATLAS",
    help="The parcels that profiles are correlations with. [default: glasser on fs_LR 32k, "
    "else 360 even patches]",
)
@click.option(
    "--method", type=click.Choice(["procrustes"]), default="procrustes", help="The local solver."
)
@click.option(
    "--scheme",
    type=click.Choice(["searchlight", "parcels", "whole"]),
    default="searchlight",
    help="Solve in overlapping searchlights, in each parcel, or once for all columns.",
)
@click.option(
    "--radius", type=Number(0, min_open=True), default=5.0, metavar="MM", help="Searchlight radius."
)
@click.option(
    "--spacing",
    type=Number(0),
    metavar="MM",
    help="Distance between searchlight centres; 0 centres one on every column. [default: 0.85 x radius]",
)
@click.option(
    "--atlas",
    metavar="ATLAS",
    help=f"For --scheme parcels: a label file, or {ATLASES}. [default: glasser]",
)
@shared.surface_option
@shared.structures_option
@click.option(
    "--passes",
    type=click.IntRange(1, 100),
    metavar="N",
    help="Passes over the subjects. [default: 2 for connectivity, 3 for responses]",
)
@click.option(
    "--classic",
    is_flag=True,
    help="Run the published algorithm, as PyMVPA does, to reproduce earlier work. It is slower, "
    "uses the CPU, and leaves no template for new subjects.",
)
@click.option(
    "--template",
    type=FILE,
    metavar="FILE",
    help="Align to the template in this earlier output, with its settings.",
)
@click.option(
    "--force", is_flag=True, help="Use response features even if the runs show no time-locking."
)
@shared.device_option
@click.option(
    "--scratch",
    type=OUTPUT_FILE,
    metavar="DIR",
    help="Keep working files here. [default: OUTPUT.partial/]",
)
@shared.reads_series
def main(
    output: Path | None,
    train: tuple[str, ...],
    template: Path | None,
    force: bool,
    device: str,
    scratch: Path | None,
) -> None:
    """Fit hyperalignment: a template, and a transform into it for each subject.

    The template starts as the subjects' mean. In each pass every subject is aligned to the mean
    of the others, by a rotation in each neighbourhood, and the mean is renewed. One subject is
    in memory at a time. Searchlights follow the cortical surface, and stay inside each
    subcortical structure. Constant and NaN columns are left where they are.

    Scores on the training run are inflated, even for pure noise. Choose it with --train, and
    score the others.
    """
    from dataclasses import replace

    from hatools.align.device import choose_device
    from hatools.align.fit import Job, fit, fit_to_template
    from hatools.align.scratch import Scratch
    from hatools.cli.results import results
    from hatools.io import transform_file
    from hatools.io.atomic import working_folder, writing
    from hatools.io.outputs import output_is_redirected, redirected_file

    if (output is None or str(output) == "-") and not output_is_redirected():
        raise UsageError("name the transform file with -o FILE.h5.")
    if output and str(output) != "-" and output.suffix not in (".h5", ".hdf5"):
        raise UsageError(f"-o {output}: transforms are HDF5, so name the file *.h5.")
    fitted = transform_file.read(template) if template else None
    if fitted:
        _refuse_changes(fitted)
    else:
        settings, anatomy = _settings()
    with results() as outputs, ExitStack() as stack:
        path = (
            outputs.path("output")
            if "output" in outputs
            else stack.enter_context(redirected_file())
        )
        name = output if output and "output" in outputs else Path(f"ha-fit-{os.getpid()}")
        scans = outputs.read_inputs()
        folder = stack.enter_context(working_folder(name, scratch))
        job = Job(stack.enter_context(Scratch(folder)), train, force, choose_device(device))
        transforms = (
            fit_to_template(scans, fitted, job) if fitted else fit(scans, settings, anatomy, job)
        )
        with writing(output or "standard output"):
            transform_file.write(
                replace(transforms, history=(*transforms.history, shared.this_step())), path
            )


def _settings() -> tuple["FitSettings", "Anatomy"]:
    from hatools.align.plan import Anatomy
    from hatools.io.atlas_file import read_atlas
    from hatools.transform import FitSettings

    settings = FitSettings(**{name: options()[name] for name in _SETTINGS if given(name)})
    unused = [
        (given("radius", "spacing"), settings.scheme != "searchlight", "--scheme searchlight"),
        (given("atlas"), settings.scheme != "parcels", "--scheme parcels"),
        (given("target_atlas"), settings.features == "response", "--features connectivity"),
        (given("passes"), settings.classic, "fits without --classic"),
    ]
    for flags, idle, needed in unused:
        if flags and idle:
            raise UsageError(f"{flags[0]} is for {needed}.")
    names = settings.atlas, settings.target_atlas
    atlases = (
        read_atlas(name, settings.structures == "cortex") if name else None for name in names
    )
    return settings, Anatomy(shared.read_surfaces(), *atlases)


def _refuse_changes(fitted: "Transforms") -> None:
    for name in _SETTINGS:
        stored = getattr(fitted.settings, name)
        if (flags := given(name)) and options()[name] != stored:
            raise UsageError(
                f"{flags[0]} {options()[name]} differs from {fitted.source}, which has {stored}. "
                "With --template the settings are the file's."
            )
