"""One pool of threads. NumPy releases the interpreter lock, so threads share the arrays."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from itertools import islice
from threading import local
from typing import Any

from hatools.runtime.resources import default_threads

_chosen_threads: int | None = None
_this_thread = local()


def set_threads(count: int | None) -> None:
    """Use `count` threads from now on; `None` restores the default."""
    global _chosen_threads
    _chosen_threads = count


def thread_count() -> int:
    """How many threads to use: as set, or else the default."""
    return _chosen_threads or default_threads()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, initializer=setattr, initargs=(_this_thread, "pooled", True))


# A forked child inherits the pools, and none of their threads.
os.register_at_fork(after_in_child=_pool.cache_clear)


@cache
def _blas() -> Any:
    """The handle on the thread counts of BLAS and OpenMP. Finding the libraries is slow."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def in_order[T, R](work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Yield `work(item)` for each item, computing a few ahead on the pool.

    BLAS is held to one thread meanwhile, so the process never exceeds its share.
    """
    threads = thread_count()
    if hasattr(_this_thread, "pooled"):
        yield from map(work, items)
        return
    if threads == 1 or len(items) < 2:
        with _blas().limit(limits=threads):
            yield from map(work, items)
        return
    waiting = iter(items)
    running: deque[Future[R]] = deque()
    with _blas().limit(limits=1):
        try:
            running.extend(_pool(threads).submit(work, i) for i in islice(waiting, 2 * threads))
            while running:
                result = running[0].result()
                running.popleft()
                running.extend(_pool(threads).submit(work, i) for i in islice(waiting, 1))
                yield result
        finally:
            for future in running:
                future.cancel()
            wait(running)


def for_each[T](work: Callable[[T], object], items: Sequence[T]) -> None:
    """Run `work` on every item, for its effect. Items must not write to the same place."""
    # Some 32 batches a thread: enough to even out their costs, and few enough to cost nothing.
    waiting = deque(chunks(len(items), len(items) // (32 * thread_count())))

    def work_through(_: int) -> None:
        try:
            while part := _take(waiting):
                for item in items[part]:
                    work(item)
        finally:
            waiting.clear()

    try:
        deque(in_order(work_through, range(min(thread_count(), len(items)))), maxlen=0)
    finally:
        waiting.clear()


def _take[T](waiting: deque[T]) -> T | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def in_background[R](work: Callable[[], R]) -> Future[R]:
    """Start `work` on one of the pool's threads. With one thread it is done on return."""
    future = _pool(thread_count()).submit(work)
    if thread_count() == 1:
        wait([future])
    return future


def chunks(count: int, size: int) -> list[slice]:
    """Slices that cover `range(count)`, `size` at a time."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
