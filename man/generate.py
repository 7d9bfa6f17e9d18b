"""Write the commands' man pages from their declarations. `make man` runs this."""

import re
from inspect import cleandoc
from pathlib import Path

import click

from hatools import __version__
from hatools.cli import COMMANDS, load
from hatools.cli.tool import EXIT_STATUS, Tool

FOLDER = Path(__file__).parent


def escaped(text: str) -> str:
    text = " ".join(text.split()).replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return re.sub(r"^\.", r"\\&.", text)


def heading(name: str, summary: str) -> list[str]:
    title = f'.TH {name.upper()} 1 "" "hatools {__version__}" "hatools manual"'
    return [title, ".SH NAME", rf"{escaped(name)} \- {escaped(summary[0].lower() + summary[1:-1])}"]


def exit_status() -> list[str]:
    items = (f".TP\n.B {status}\n{escaped(meaning)}" for status, meaning in EXIT_STATUS.items())
    return [".SH EXIT STATUS", *items]


def command_page(tool: Tool) -> list[str]:
    ctx = click.Context(tool, info_name=tool.name, **tool.context_settings)
    lines = heading(tool.name, tool.summary)
    lines += [
        ".SH SYNOPSIS",
        f".B {escaped(tool.name)}",
        escaped(" ".join(tool.collect_usage_pieces(ctx))),
    ]
    lines.append(".SH DESCRIPTION")
    for paragraph in cleandoc(tool.help).split("\n\n")[1:]:
        lines += [escaped(paragraph), ".PP"]
    lines.append(
        "For input, output, pipes and the names of subjects and runs, see\n.BR hatools (1)."
    )
    for title, records in tool.sections(ctx).items():
        lines.append(".SH OPTIONS" if title == "Options" else f".SS {escaped(title)}")
        for flags, meaning in records:
            lines += [".TP", rf"\fB{escaped(flags)}\fR", escaped(meaning)]
    lines.append(".SH EXAMPLES")
    for purpose, line in tool.examples:
        lines += [".TP", f"{escaped(purpose)}:", escaped(line)]
    return [*lines, *exit_status(), ".SH SEE ALSO", ".BR hatools (1),", r".BR hatools\-hdf5 (5)"]


def overview_page() -> list[str]:
    lines = heading("hatools", "Tools for fMRI hyperalignment, reliability and prediction.")
    lines.append(".SH COMMANDS")
    for tool in map(load, COMMANDS):
        lines += [".TP", f".BR {escaped(tool.name)} (1)", escaped(tool.summary)]
    lines.append((FOLDER / "shared.roff").read_text().strip())
    return [*lines, *exit_status(), ".SH SEE ALSO", r".BR hatools\-hdf5 (5)"]


def pages() -> dict[str, str]:
    found = {f"ha-{name}.1": command_page(load(name)) for name in COMMANDS}
    return {
        name: "\n".join(lines) + "\n"
        for name, lines in {**found, "hatools.1": overview_page()}.items()
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (FOLDER / name).write_text(text)
