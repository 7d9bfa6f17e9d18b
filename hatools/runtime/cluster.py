"""A fit's tasks on `dask.distributed` workers that share the file system.

Workers are sent the plan and the names of files. What they compute goes to the scratch folder.
"""

import logging
import os
import threading
import warnings
from asyncio import CancelledError
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from math import ceil
from pathlib import Path
from typing import Any

from hatools import __version__
from hatools.errors import HatoolsError, Interrupted, Wording, option
from hatools.notices import log
from hatools.runtime.parallel import set_threads
from hatools.runtime.scratch import Scratch
from hatools.runtime.workers import Task, Workers

# A scheduler that is up answers within a second or two, even on a busy network.
_CONNECT_SECONDS = 15
# Long enough for a worker to be restarted. Giving up loses nothing, since a fit resumes.
_WORKERLESS_SECONDS, _POLL_SECONDS = 60, 2


class _Cluster(Workers):
    def __init__(self, client: Any) -> None:
        self.client = client
        self.sent: tuple[object, Any] = object(), None

    def slots(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    def part_size(self, count: int | None) -> int:
        most = super().part_size(count)
        return most if count is None else min(most, ceil(count / (2 * self.slots())))

    def run[S, P, R](
        self, task: Task[S, P, R], shared: S, scratch: Scratch, parts: Iterable[P]
    ) -> Iterator[R]:
        from distributed import KilledWorker

        scratch.flush()
        running: deque[Any] = deque()
        try:
            if self.sent[0] is not shared:
                # The result of a task, unlike scattered data, is made again if its worker dies.
                self.sent = shared, self._submit(_Opaque(shared).open)
            for part in parts:
                running.append(
                    self._submit(_Opaque((task, scratch, part, Wording.flags)).run, self.sent[1])
                )
                # Enough to keep all busy, and few enough that the scheduler stays small.
                while len(running) > 8 and len(running) > 4 * self.slots():
                    yield from _items(self._finished(running.popleft()))
            while running:
                yield from _items(self._finished(running.popleft()))
        except KilledWorker as error:
            raise Interrupted(
                "several workers died with one task in hand. If they ran out of memory, give each "
                f"as much as {option('dry_run', True)} says. Then run the same command again."
            ) from error
        finally:
            if running and self.client.status == "running":
                with suppress(OSError):
                    self.client.cancel(list(running))

    def _finished(self, future: Any) -> Any:
        """Wait for a task, but not for ever if the workers are gone, as batch jobs go in time."""
        from dask import config, utils

        setting = config.get("distributed.scheduler.no-workers-timeout", None)
        patience, alone = utils.parse_timedelta(setting or _WORKERLESS_SECONDS), 0
        while not future.done():
            with suppress(TimeoutError):
                future.exception(_POLL_SECONDS)
            if future.done() or self.client.nthreads():
                alone = 0
                continue
            if not alone:
                log.warning("no worker is left. Waiting %d s for another", patience)
            if (alone := alone + _POLL_SECONDS) >= patience:
                raise Interrupted("no worker is left. Start some, and run the same command again.")
        return future

    def _submit(self, *call: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(*call, key=f"ha-fit-{os.urandom(8).hex()}")


class _Opaque:
    """Keeps Dask from looking inside our tuples and dataclasses for tasks of its own."""

    def __init__(self, contents: Any) -> None:
        self.contents = contents

    def open(self) -> _Opaque:
        return self

    def run(self, shared: _Opaque) -> tuple[list[Any], list[logging.LogRecord], str]:
        task, scratch, part, Wording.flags = self.contents
        if not scratch.folder.is_dir():
            raise HatoolsError(f"{scratch.folder}: a worker cannot see it. Use a shared disk.")
        # Dask runs as many tasks at once as the worker has threads.
        set_threads(1)
        with _messages() as records, scratch:
            items = list(task(shared.contents, scratch, part))
            scratch.flush()
        return items, records, __version__


@contextmanager
def _messages() -> Iterator[list[logging.LogRecord]]:
    """This thread's warnings, which the user should see and not only the worker's log."""
    records: list[logging.LogRecord] = []
    handler, thread = logging.Handler(logging.WARNING), threading.get_ident()
    handler.addFilter(lambda record: record.thread == thread)
    handler.emit = records.append  # type: ignore[method-assign, assignment]
    log.addHandler(handler)
    try:
        yield records
    finally:
        log.removeHandler(handler)


def _items(future: Any) -> list[Any]:
    items, records, version = future.result()
    if version != __version__:
        raise HatoolsError(f"a worker has hatools {version}, and this is {__version__}.")
    for record in records:
        if log.isEnabledFor(record.levelno):
            log.handle(record)
    return items


@contextmanager
def cluster(scheduler: str) -> Iterator[Workers]:
    """The workers of a running scheduler, named by its address or its scheduler file."""
    try:
        from distributed import Client
        from distributed.client import FutureCancelledError
        from distributed.comm import CommClosedError
    except ImportError:
        raise HatoolsError(
            f"{option('scheduler')} needs Dask: install hatools with its [cluster] extra."
        ) from None
    name = option("scheduler", scheduler)
    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise HatoolsError(f"{name}: is neither a file nor HOST:PORT.")
    where = {"scheduler_file" if is_file else "address": scheduler}
    try:
        client = Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, KeyError) as error:
        cause = str(error).partition("\n")[0]
        raise HatoolsError(f"{name}: cannot be reached ({cause}).") from None
    # Dask would log a traceback for each connection that it loses. The error below says it once.
    for logger in ("distributed", "distributed.client"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    with client:
        try:
            if not client.nthreads():
                log.info("waiting for a worker to join %s", scheduler)
                client.wait_for_workers(1)
            yield _Cluster(client)
        except (Exception, CancelledError) as error:
            # The client may not have noticed yet.
            lost = isinstance(error, CommClosedError | CancelledError | FutureCancelledError)
            if isinstance(error, HatoolsError) or (client.status == "running" and not lost):
                raise
            raise Interrupted(
                f"{name}: the connection was lost. Start the scheduler, and run "
                "the same command again."
            ) from error
