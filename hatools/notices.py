"""Messages and progress. They go through `logging`, so numerical code never prints."""

import logging
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("hatools")

DEAD_COLUMNS = "constant or non-finite columns left out"


def tally(what: str, count: int, where: str) -> None:
    """Report a count for one scan. The commands sum equal `what`s into one message."""
    if count := int(count):
        log.warning("%s: %d in %s", what, count, where, extra={"tally": (what, count, where)})


def progress(items: Iterable[T], task: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, reporting each finished one as a step of `task`."""
    if isinstance(items, Sized):
        total = len(items)
    log.debug("%s", task, extra={"progress": (task, 0, total)})
    for done, item in enumerate(items, 1):
        yield item
        log.debug("%s: %d", task, done, extra={"progress": (task, done, total)})
