"""Sorting things into groups, such as scans by subject."""

from collections.abc import Callable, Iterable


def grouped[T, K](items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """The items that have each key. Keys and items stay in the order in which they came."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
