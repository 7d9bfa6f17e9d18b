"""Messages and progress. They go through `logging`, so numerical code never prints."""

import logging
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("hatools")

DEAD_COLUMNS = "constant or non-finite columns left out"


_silent = ContextVar("silent", default=False)
log.addFilter(lambda record: not _silent.get())


@contextmanager
def silenced() -> Iterator[None]:
    """Drop this thread's messages: what a fit to a sample says need not hold of the real one."""
    token = _silent.set(True)
    try:
        yield
    finally:
        _silent.reset(token)


def tally(what: str, count: int, where: str) -> None:
    """Report a count for one scan. The commands sum equal `what`s into one message."""
    if count := int(count):
        log.warning("%s: %d in %s", what, count, where, extra={"tally": (what, count, where)})


def progress[T](items: Iterable[T], task: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, reporting each finished one as a step of `task`."""
    if isinstance(items, Sized):
        total = len(items)
    log.debug("%s", task, extra={"progress": (task, 0, total)})
    for done, item in enumerate(items, 1):
        yield item
        log.debug("%s: %d", task, done, extra={"progress": (task, done, total)})
