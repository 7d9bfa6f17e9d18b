"""`ha-group`."""

import sys
from functools import wraps
from pathlib import Path
from typing import Any

from hatools import api
from hatools.cli import options as shared
from hatools.cli.options import Option
from hatools.cli.tool import Tool


@wraps(api.group)
def _group(output: str, **typed: Any) -> None:
    """Standard output gets the table, unless the maps go there. A terminal takes no maps."""
    from hatools.io.disk.files import writing
    from hatools.io.disk.moving import standard_descriptor
    from hatools.io.outputs import STANDARD_OUTPUT
    from hatools.io.tables.results import show

    piped = output == "-" or standard_descriptor(Path(output)) == 1
    on_terminal = piped and sys.stdout.isatty()
    rows = api.group(output=None if on_terminal else output, **typed)
    if on_terminal or not piped:
        with writing(STANDARD_OUTPUT):
            show(rows)


main = Tool(
    _group,
    """Test subjects' maps as a group, or between two groups, with family-wise p.

    The inputs are maps in one space, such as contrasts: all aligned to one template, or all
    unaligned. They pair by name, or else by position. Maps of data that a transform was fitted on
    are left out. A subject's maps of one name are averaged over runs that differ only in number or
    direction; other runs, such as tasks or sessions, are tested apart. NaN is missing, and so is a
    column of zeros, unless the maps are whole numbers.

    The output has every effect, then every t, then every p. The effect is the mean or, with
    --target, the later group in sorted order less the earlier. t is Student's for one group and
    Welch's for two. p is two-sided, and corrected for all columns of all maps. Signs are flipped by
    whole families. Two groups are also relabelled, and the larger p counts, so they may differ in
    size and noise. Where there are few permutations, all are used. Six subjects or families are
    the fewest that can reach 0.05.

    A group that aligned less well keeps less of any activation, which passes for a difference. So
    --target first tests the groups' transforms, by their scores in the fit's check and by how much
    they shrink a map, and refuses groups that differ in those.

    The table has a row for each map: the statistic's peak, the threshold for p = 0.05, and how many
    of the tested columns survive it. It is not printed when the maps go to a pipe.

    ha-apply --reverse --to SUBJECT takes the effects to a brain. It mixes columns, so it leaves out
    t and p: read those where they were computed.
    """,
    examples=[
        ("Where is each map not zero?", "ha-group betas/*run-2* -o group.dscalar.nii"),
        (
            "The same, aligned by another run",
            "ha-fit betas/*run-1* -o betas.h5 && ha-apply betas.h5 betas/*run-2* | ha-group -o common/",
        ),
        (
            "Do patients differ from controls?",
            "ha-group betas/*.nii --behavior betas/participants.tsv --target diagnosis -o patients.dscalar.nii",
        ),
    ],
    options=[
        Option("--statistic", "Test t, or the mean itself. Two groups' p is always from t."),
        *shared.BEHAVIOR,
        Option("--target COLUMN", "Compare the two groups in this column of --behavior."),
        Option("--force", "Compare the groups even if they aligned unequally well."),
        shared.PERMUTATIONS,
        Option(
            "-o --output PATH",
            "The maps: x.dscalar.nii, x.nii.gz, x.func.gii, x.h5 or DIR/. [default: standard "
            "output, unless that is a terminal]",
        ),
        shared.FORMAT,
        *shared.READS_SERIES,
    ],
)
