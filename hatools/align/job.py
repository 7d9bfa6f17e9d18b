"""How a fit is run: where its working files are, and who does its tasks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from hatools.core.labels import Labeller
from hatools.core.scan import Scan
from hatools.notices import progress
from hatools.runtime.device import Device, choose_device
from hatools.runtime.parallel import chunks
from hatools.runtime.scratch import Scratch
from hatools.runtime.workers import Task, Workers


@dataclass(frozen=True)
class Job:
    """How one fit is run, as against the settings that its template keeps."""

    scratch: Scratch
    train: Sequence[str] = ()
    force: bool = False
    device: Callable[[], Device] = field(default=partial(choose_device, "cpu"))
    """Gives the device. It is called in the process that does the work."""
    labels: Labeller | None = None
    stamp: Callable[[Scan], object] | None = None
    """Gives what changes when a scan's files do, so that a resumed fit need not read them again.

    Only scans that have one are sent to other processes.
    """
    workers: Workers = field(default_factory=Workers)

    def parts[P](self, items: Sequence[P]) -> list[Sequence[P]]:
        return [items[part] for part in chunks(len(items), self.workers.part_size(len(items)))]

    def run[S, P, R](
        self, task: Task[S, P, R], shared: S, parts: Iterable[P], name: str, total: int
    ) -> list[R]:
        """Run a task on all parts, showing progress through `total` items, and finish its writes."""
        items = list(progress(self.workers.run(task, shared, self.scratch, parts), name, total))
        self.scratch.flush()
        return items

    def ask[S, P, R](self, task: Task[S, P, R], shared: S, part: P) -> R:
        """Run a task on one part, and return the one item that it yields."""
        (answer,) = self.workers.run(task, shared, self.scratch, [part])
        return answer


class SentToWorkers:
    """A dataclass that pickles only its fields, so that what it has cached is not sent along."""

    __dataclass_fields__: Any

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}
