"""Who does a fit's tasks. `cluster.py` has the same for Dask."""

from collections.abc import Callable, Iterable, Iterator

from hatools.runtime.scratch import Scratch

# Each part stores a sum as large as a subject, and a resumed part adds its subjects up again.
PART_SIZE = 32

type Task[S, P, R] = Callable[[S, Scratch, P], Iterator[R]]
"""One step of a fit, on one part of the subjects or regions.

It takes what all parts share, the scratch space and the part, and yields something small an item.
Results go to the scratch folder. A task skips what is there, so it can be run twice or cut short.
"""


class Workers:
    """Runs each task in this process, one part after another."""

    def part_size(self, count: int | None) -> int:
        """How many of so many subjects go in a part. `None` is a pipe's unknown number."""
        return PART_SIZE

    def run[S, P, R](
        self, task: Task[S, P, R], shared: S, scratch: Scratch, parts: Iterable[P]
    ) -> Iterator[R]:
        """All parts' items, in order."""
        for part in parts:
            yield from task(shared, scratch, part)
