"""Options that several commands share."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

ATLASES = "glasser, glasser-subcortex, cole-anticevic, cole-anticevic-networks, yeo7, yeo17"
FILE = click.Path(path_type=Path, readable=False)
OUTPUT_FILE = click.Path(path_type=Path, readable=False)
# Text, since a Path would lose the slash that marks a folder.
SCAN_OUTPUT = click.Path(readable=False)
# Text that is not quite a path, and that the shell should complete as one.
LIKE_A_PATH = click.Path(readable=False)


class _Atlas(click.Path):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, start: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        names = [CompletionItem(name) for name in ATLASES.split(", ") if name.startswith(start)]
        return names or super().shell_complete(ctx, param, start)


ATLAS = _Atlas(readable=False)


class FrameRange(NamedTuple):
    start: int
    stop: int | None

    def __str__(self) -> str:
        return f"{self.start}:{self.stop or ''}"


def _frame_range(
    ctx: click.Context, parameter: click.Parameter, text: str | None
) -> FrameRange | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]*):([0-9]*)", text.strip())
    if not match or (match[2] and int(match[2]) <= int(match[1] or 0)):
        raise click.BadParameter("expected A:B with A before B, as in 0:600 or 600:")
    return FrameRange(int(match[1] or 0), int(match[2]) if match[2] else None)


class Number(click.FloatRange):
    """A range that refuses NaN and infinity too."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not abs(number) < float("inf"):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


reads_connectomes = together(
    click.argument(
        "inputs", nargs=-1, type=click.Path(allow_dash=True, readable=False), metavar="[INPUT]..."
    ),
    click.option(
        "--pattern",
        help="Take names from paths like this: {subject}, {run} and * stand for parts of them.",
        type=LIKE_A_PATH,
        metavar="PATTERN",
    ),
    click.option(
        "--manifest",
        type=FILE,
        metavar="FILE",
        help="A table with columns path, subject and run. With no INPUT, its files are the input.",
    ),
    click.option(
        "--mix-releases",
        is_flag=True,
        help="Accept HCP files of different releases, registrations or cleaning together.",
    ),
)
reads_series = together(
    reads_connectomes,
    click.option("--run", multiple=True, metavar="RUN", help="Use only this run; repeatable."),
    click.option("--mask", type=FILE, metavar="FILE", help="The voxels of NIfTI inputs to use."),
    click.option(
        "--frames",
        callback=_frame_range,
        metavar="A:B",
        help="Use frames A to B-1 of each run, counted from 0 in the original run.",
    ),
    click.option(
        "--rows",
        type=click.Choice(["frames", "regions"]),
        help="What the rows of text and .npy inputs are. [default: frames, and a file that looks "
        "the other way round is refused]",
    ),
    click.option(
        "--header/--no-header",
        default=None,
        help="Whether text inputs have a row of names. [default: as they show, or refused]",
    ),
)
format_option = click.option(
    "--format",
    type=click.Choice(["cifti", "nifti", "gifti", "tsv", "npy"]),
    help="The format of a folder's files. [default: the input's]",
)
writes_scans = together(
    click.option(
        "-o",
        "--output",
        type=SCAN_OUTPUT,
        metavar="PATH",
        help="x.h5 for all scans, DIR/ for a file each, or x.ptseries.nii and the like for a "
        "single scan. [default: standard output]",
    ),
    format_option,
)
writes_table = together(
    click.option(
        "-o",
        "--output",
        type=OUTPUT_FILE,
        metavar="FILE",
        help="Write the table here. [default: standard output]",
    ),
    click.option("--json", is_flag=True, help="Give JSON in place of TSV."),
)
fisher_option = click.option(
    "--fisher-z/--no-fisher-z", default=True, help="Fisher-transform correlations, or keep r."
)
structures_option = click.option(
    "--structures",
    type=click.Choice(["all", "cortex"]),
    default="all",
    help="Work on every structure, or on the cortex alone.",
)
device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    help="Where to compute. auto takes a CUDA GPU if there is one.",
)
surface_option = click.option(
    "--surface",
    type=FILE,
    multiple=True,
    metavar="LEFT [RIGHT]",
    help="Midthickness surfaces (.surf.gii). [default: HCP's S1200 average, for fs_LR 32k]",
)


neighbourhood_options = together(
    click.option(
        "--radius",
        type=Number(0, min_open=True),
        metavar="MM",
        help="Searchlight radius. [default: 5, or more where columns are over 3 mm apart]",
    ),
    click.option(
        "--spacing",
        type=Number(0),
        metavar="MM",
        help="Distance between searchlight centres; 0 centres one on every column. [default: 0.85 x radius]",
    ),
    click.option(
        "--atlas",
        type=ATLAS,
        metavar="ATLAS",
        help=f"For --scheme parcels: a label file, or {ATLASES}. [default: glasser]",
    ),
    surface_option,
)
tuning_options = together(
    click.option(
        "--components",
        type=click.IntRange(1),
        metavar="K",
        help="Components in each region, for a method that gives them. [default: by validation]",
    ),
    click.option(
        "--penalty",
        type=Number(0),
        metavar="X",
        help="The method's regularisation, relative to the data's scale. [default: by validation]",
    ),
)
lag_option = click.option(
    "--lag",
    type=Number(0),
    default=5.0,
    metavar="SECONDS",
    help="The haemodynamic lag of --events.",
)
tr_option = click.option(
    "--tr",
    type=Number(0, min_open=True),
    metavar="SECONDS",
    help="Time between frames. [default: as each input says]",
)
behavior_options = together(
    click.option(
        "--behavior",
        type=FILE,
        multiple=True,
        metavar="FILE",
        help="A table with a row for each subject; repeatable.",
    ),
    click.option(
        "--id-column", metavar="COLUMN", help="The column of subjects. [default: found by its name]"
    ),
    click.option(
        "--groups",
        metavar="COLUMN",
        help="Keep subjects who share this, such as a site, together in folds and permutations. "
        "A column of families, such as Family_ID or rel_family_id, always does, unless this is "
        "'none'.",
    ),
    click.option(
        "--missing",
        multiple=True,
        metavar="[COLUMN=]VALUE",
        help="A value that means missing, in every column or in one; repeatable.",
    ),
)
label_options = together(
    click.option(
        "--labels",
        type=FILE,
        metavar="FILE",
        help="A table with a row for each frame: label (n/a for none), and optionally subject and run.",
    ),
    click.option(
        "--events",
        type=LIKE_A_PATH,
        metavar="PATTERN",
        help="BIDS events (onset, duration, trial_type): one file for all, or a path with "
        "{subject}, {run} and {dir}, the scan's folder.",
    ),
    tr_option,
    click.option(
        "--ignore",
        multiple=True,
        metavar="LABEL",
        help="Take this label, such as rest, for none; repeatable.",
    ),
)


def plot_option(what: str) -> Callable[[F], F]:
    return click.option(
        "--plot", type=OUTPUT_FILE, metavar="FILE", help=f"Also draw {what} (.png, .svg or .pdf)."
    )


def permutations_option(default: int | None, note: str = "") -> Callable[[F], F]:
    return click.option(
        "--permutations",
        type=click.IntRange(0, 1_000_000),
        default=default,
        metavar="N",
        help=f"Permutations for p; 0 for none. {note}".strip(),
    )
