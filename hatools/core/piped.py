"""Telling a pipe's scans from those that are known in advance.

Files and arrays can all be counted and checked before any is loaded, and loaded again. A pipe's
scans arrive one at a time, and each can be loaded once, before the next is asked for.
"""

from collections.abc import Callable, Iterable, Iterator


class Piped[T](Iterator[T]):
    """Scans from a pipe, or what has been made of them so far."""

    def __init__(self, items: Iterable[T]) -> None:
        self.items = iter(items)

    def __next__(self) -> T:
        return next(self.items)


def is_piped(items: Iterable[object]) -> bool:
    return isinstance(items, Piped)


def through[T, R](step: Callable[[Iterable[T]], Iterable[R]], items: Iterable[T]) -> Iterable[R]:
    """The step's results: as they come for a pipe, and otherwise all now, so that errors come early."""
    return Piped(step(items)) if is_piped(items) else list(step(items))
