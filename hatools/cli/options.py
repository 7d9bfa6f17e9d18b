"""How a function's parameters appear on the command line, and the options that commands share.

An option's type, choices and default are not written here. They are those of the parameter.
"""

from typing import Any, NamedTuple

import click

from hatools.api import values
from hatools.api.calls import Command
from hatools.api.values import ATLASES
from hatools.errors import flag


class Option(NamedTuple):
    usage: str
    """The flags and then any name for the value, as in `-o --output FILE`."""
    help: str
    section: str = "Options"
    """The heading that it is listed under."""

    def parameter(self, command: Command) -> click.Parameter:
        flags = [word for word in self.usage.split() if word.startswith("-")]
        legals = values.SHARED | command.legal
        name = next(
            name
            for name in (*command.legal, *legals)
            if flag(name, command.program) in (f.partition("/")[0] for f in flags)
        )
        legal, default = legals[name], command.defaults.get(name)
        if isinstance(legal, values.Switch):
            return click.Option([name, *flags], is_flag=True, default=default, help=self.help)
        return click.Option(
            [name, *flags],
            type=_click_type(getattr(legal, "each", legal)),
            multiple=isinstance(legal, values.Several | values.Named),
            metavar=" ".join(self.usage.split()[len(flags) :]) or None,
            help=self.help,
            required=name in command.required,
            **({"default": default} if default not in (None, ()) else {}),
        )


def under(section: str, *options: Option) -> list[Option]:
    """The options, listed under this heading."""
    return [option._replace(section=section) for option in options]


class Argument(NamedTuple):
    name: str
    usage: str
    """With `...` at the end if there may be any number."""

    def parameter(self, command: Command) -> click.Parameter:
        path, many = click.Path(allow_dash=True, readable=False), self.usage.endswith("...")
        return click.Argument([self.name], type=path, nargs=-1 if many else 1, metavar=self.usage)


class _Atlas(click.Path):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, start: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        names = [CompletionItem(name) for name in ATLASES.split(", ") if name.startswith(start)]
        return names or super().shell_complete(ctx, param, start)


def _click_type(legal: values.Legal) -> click.ParamType:
    """The type from which click parses a value, shows its range and completes it."""
    match legal:
        case values.OneOf():
            return click.Choice(legal.choices)
        case values.Whole():
            return click.IntRange(legal.least, legal.most)
        case values.Number():
            return click.FloatRange(legal.least, legal.most, min_open=legal.above)
        case values.Band():
            return click.Tuple([float, float])
        case values.Atlas():
            return _Atlas(readable=False)
        case values.Place() | values.Named():
            return click.Path(readable=False)
    return click.STRING


_INPUTS = "Choosing and reading inputs"
CHOOSES_SCANS = under(
    _INPUTS,
    Option(
        "--subject ID",
        "Use only these subjects: an ID, several between commas, or @FILE for a list; repeatable.",
    ),
    Option("--exclude ID", "Leave out these subjects, named in the same way."),
    Option("--run RUN", "Use only this run; repeatable."),
    Option(
        "--variant WORDS",
        "For a folder that holds each run in several spaces or stages: words of the names of the "
        "files to take, such as fsLR, MNI or MSMAll_clean.",
    ),
)
READS_CONNECTOMES: list[Option | Argument] = [
    Argument("scans", "[INPUT]..."),
    *CHOOSES_SCANS,
    *under(
        _INPUTS,
        Option(
            "--pattern PATTERN",
            "Take names from paths like this: {subject}, {run} and * stand for parts of them.",
        ),
        Option(
            "--manifest FILE",
            "A table with columns path, subject and run. With no INPUT, its files are the input.",
        ),
        Option(
            "--mix-releases",
            "Accept HCP files of different releases, registrations or cleaning together.",
        ),
    ),
]
READS_SERIES: list[Option | Argument] = [
    *READS_CONNECTOMES,
    *under(
        _INPUTS,
        Option(
            "--mask FILE",
            "The voxels of NIfTI inputs to use. With {subject}, {run}, {dir} or *, each run has its own "
            "mask, and they are intersected. [default: fMRIPrep's, beside the runs]",
        ),
        Option(
            "--frames A:B", "Use frames A to B-1 of each run, counted from 0 in the original run."
        ),
        Option(
            "--rows",
            "What the inputs' rows are: frames, maps such as betas, or in text and .npy, regions. "
            "[default: as the file says, else frames; one that looks the other way round is refused]",
        ),
        Option(
            "--header/--no-header",
            "Whether text inputs have a row of names. [default: as they show, or refused]",
        ),
    ),
]
FORMAT = Option("--format", "The format of a folder's files. [default: the input's]")
WRITES_SCANS = [
    Option(
        "-o --output PATH",
        "x.h5 for all scans, DIR/ for a file each, or x.ptseries.nii and the like for a "
        "single scan. [default: standard output]",
    ),
    FORMAT,
]
WRITES_TABLE = [
    Option("-o --output FILE", "Write the table here. [default: standard output]"),
    Option("--json", "Give JSON in place of TSV."),
]
FISHER = Option("--fisher-z/--no-fisher-z", "Fisher-transform correlations, or keep r.")
STRUCTURES = Option("--structures", "Work on every structure, or on the cortex alone.")
DEVICE = Option("--device", "Where to compute. auto takes a CUDA GPU if there is one.")
SURFACE = Option(
    "--surface LEFT [RIGHT]",
    "Midthickness surfaces, as .surf.gii or FreeSurfer's. [default: built in, for fs_LR 32k and "
    "fsaverage3 to 5]",
)
ATLAS_LABELS = Option(
    "--atlas-labels FILE",
    "Names for the keys of --atlas: a table of index and name, or FreeSurfer's or FSL's lookup. "
    "[default: the atlas's own, or a BIDS *_dseg.tsv beside it]",
)
TRANSFORM = Option(
    "--transform XFM",
    "Align first, as ha-apply does, by a file from ha-fit or a folder of them; repeatable.",
)
NEIGHBOURHOOD = [
    Option(
        "--radius MM", "Searchlight radius. [default: 5, or more where columns are over 3 mm apart]"
    ),
    Option(
        "--spacing MM",
        "Distance between searchlight centres; 0 centres one on every column. [default: 0.85 x radius]",
    ),
    Option(
        "--atlas ATLAS", f"For --scheme parcels: a label file, or {ATLASES}. [default: glasser]"
    ),
    ATLAS_LABELS,
    SURFACE,
]
TUNING = [
    Option(
        "--components K",
        "Components in each region, for a method that gives them. [default: by validation]",
    ),
    Option(
        "--penalty X",
        "The method's regularisation, relative to the data's scale. [default: by validation]",
    ),
]
LAG = Option("--lag SECONDS", "The haemodynamic lag of --events.")
TR = Option("--tr SECONDS", "Time between frames. [default: as each input says]")
BEHAVIOR = [
    Option("--behavior FILE", "A table with a row for each subject; repeatable."),
    Option("--id-column COLUMN", "The column of subjects. [default: found by its name]"),
    Option(
        "--groups COLUMN",
        "Keep subjects who share this, such as a site, together in folds and permutations. "
        "A column of families, such as Family_ID or rel_family_id, always does, unless this is "
        "'none'.",
    ),
    Option(
        "--missing [COLUMN=]VALUE",
        "A value that means missing, in every column or in one; repeatable.",
    ),
]
LABEL = [
    Option(
        "--labels FILE",
        "A table with a row for each frame: label (n/a for none), and optionally subject, run "
        "and, for the names of maps, map.",
    ),
    Option(
        "--events PATTERN",
        "BIDS events (onset, duration, trial_type): one file for all, or a path with "
        "{subject}, {run} and {dir}, the scan's folder.",
    ),
    TR,
    Option("--ignore LABEL", "Take this label, such as rest, for none; repeatable."),
]
MAP = [
    Option("--scheme", "For --map: score each searchlight, or each parcel."),
    *NEIGHBOURHOOD,
    Option("--method", "For --map: first fit this in each neighbourhood, on the --train runs."),
    Option("--train RUN", "For --method: a run to fit on, and not to score; repeatable."),
    *TUNING,
]
REGIONS = Option(
    "--atlas ATLAS",
    f"Add a row for each region of a label file, or of {ATLASES}. Its p is corrected over regions.",
)
PERMUTATIONS = Option("--permutations N", "Permutations for p; 0 for none.")
