"""`hatools`, which lists the commands."""

import click

from hatools import __version__
from hatools.cli import COMMANDS, load


class _Overview(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(f"ha-{name}", load(name).summary) for name in COMMANDS])


@click.command(
    "hatools",
    cls=_Overview,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="%(prog)s %(version)s")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Tools for fMRI hyperalignment, and for measuring what it does to reliability and prediction.

    Each command has --help and a man page. `man hatools` covers what they share.
    """
    click.echo(ctx.get_help())
