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
@click.option(
    "--completion",
    type=click.Choice(["bash", "zsh", "fish"]),
    help='Print shell code that completes every command, for eval "$(hatools --completion bash)".',
)
@click.version_option(__version__, message="%(prog)s %(version)s")
@click.pass_context
def main(ctx: click.Context, completion: str | None) -> None:
    """Tools for fMRI hyperalignment, and for measuring what it does to reliability and prediction.

    Each command has --help and a man page. `man hatools` covers what they share.
    """
    click.echo(_completion(completion) if completion else ctx.get_help())


def _completion(shell: str) -> str:
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind is not None
    tools = {f"ha-{name}": load(name) for name in COMMANDS}
    return "\n".join(
        kind(tool, {}, name, f"_{name}_COMPLETE".replace("-", "_").upper()).source()
        for name, tool in tools.items()
    )
