"""`ha-info`."""

import click

from hatools.cli import chosen
from hatools.cli import options as shared
from hatools.cli.tool import options, tool


@tool(
    "ha-info",
    examples=[
        ("Check which subject and run each file is taken for", "ha-info *.dtseries.nii"),
        ("See a fit's settings and subjects", "ha-info xfm.h5"),
        ("See how a file was made", "ha-info --long aligned.h5"),
    ],
)
@click.option(
    "-l", "--long", is_flag=True, help="Describe each entry in lines of text, not as a table."
)
@shared.writes_table
@shared.reads_series
def main(inputs: tuple[str, ...], long: bool, json: bool) -> None:
    """Say what files hold, whose they are, and how they were made.

    There is a row for each scan, and for each subject of a transform file. Only headers are read,
    so the values are not checked. Files taken for the same subject and run are listed, with a
    warning; the other commands refuse them.
    """
    from hatools.cli.results import results
    from hatools.errors import UsageError
    from hatools.io.describe import describe
    from hatools.io.results import as_paragraphs

    if long and (json or options()["output"]):
        raise UsageError("--long is for reading on the screen. Leave out --json and -o.")
    with results() as outputs:
        rows, files = describe(chosen.reader(), inputs)
        outputs.protect(files)
        if long:
            click.echo(as_paragraphs(rows), nl=False)
        else:
            outputs.table(rows)
