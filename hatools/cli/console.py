"""Showing the library's messages and progress on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hatools.notices import log


class _Console(logging.Handler):
    def __init__(self, program: str) -> None:
        super().__init__()
        self.program = program
        self.tallies: dict[str, dict[str, int]] = {}
        self.bars: Any = None
        self.task: tuple[str, Any] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if tally := getattr(record, "tally", None):
            what, count, where = tally
            self.tallies.setdefault(what, {})[where] = count
        elif progress := getattr(record, "progress", None):
            self.advance(*progress)
        else:
            self.say(record.getMessage())

    def say(self, message: str) -> None:
        print(f"{self.program}: {message}", file=sys.stderr)

    def advance(self, task: str, done: int, total: int | None) -> None:
        # A command that reads a pipe knows no total, and leaves the terminal to the first one.
        if total is None or total < 2 or not sys.stderr.isatty():
            return
        if self.bars is None:
            from rich.console import Console
            from rich.progress import MofNCompleteColumn, Progress

            columns = (*Progress.get_default_columns(), MofNCompleteColumn())
            console = Console(stderr=True)
            self.bars = Progress(*columns, console=console, transient=True, redirect_stdout=False)
        if done == 0:
            from rich.markup import escape

            self.end_bar()
            self.task = task, self.bars.add_task(escape(f"{self.program}: {task}"), total=total)
            self.bars.start()
        elif self.task and self.task[0] == task:
            self.bars.update(self.task[1], completed=done)
            if done == total:
                self.end_bar()

    def end_bar(self) -> None:
        if self.task:
            self.bars.remove_task(self.task[1])
            self.bars.stop()
            self.task = None

    def sum_up(self) -> None:
        for what, counts in self.tallies.items():
            worst = max(sorted(counts), key=counts.__getitem__)
            if len(counts) == 1:
                self.say(f"{what}: {counts[worst]} in {worst}")
            elif counts[worst] == 1:
                self.say(f"{what}: {len(counts)} in {len(counts)} scans, such as {worst}")
            else:
                total = f"{sum(counts.values())} in {len(counts)} scans"
                self.say(f"{what}: {total}; the most is {counts[worst]}, in {worst}")


@contextmanager
def console(program: str, quiet: bool) -> Iterator[None]:
    """Show messages meanwhile. Counts for many scans come as one line each, at the end."""
    handler = _Console(program)
    log.setLevel(logging.ERROR if quiet else logging.DEBUG)
    log.addHandler(handler)
    try:
        yield
        handler.sum_up()
    finally:
        handler.end_bar()
        log.removeHandler(handler)
