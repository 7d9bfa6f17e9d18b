"""Keeping values that cannot be read again, or are slow to: a pipe's scans, and parsed text."""

import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from threading import Lock
from weakref import WeakValueDictionary

import numpy as np

from hatools.core.scan import Scan
from hatools.io.disk.files import stored_order, temporary_place, writing

_PIPED_BYTES = 500_000_000
"""One whole-brain run of HCP's, which has to fit in memory anyway."""
_PARSED_BYTES = 100_000_000
"""Some hundreds of parcellated runs."""

_lock = Lock()


class _Spool(tempfile.SpooledTemporaryFile[bytes]):
    """Arrays in memory or, beyond a size, in a nameless file under `TMPDIR`."""

    def keep(self, values: np.ndarray) -> Callable[[], np.ndarray]:
        """Store rows x columns, and return a function that gives them back in float32."""
        with _lock, writing(temporary_place()):
            offset = self.seek(0, os.SEEK_END)
            self.write(stored_order(values).data)
            self.flush()
        return partial(self._load, offset, values.shape)

    def _load(self, offset: int, shape: tuple[int, ...]) -> np.ndarray:
        values = np.empty(shape[::-1], "<f4")
        with _lock:
            self.seek(offset)
            self.readinto(values.data)
        return values.T

    def __del__(self) -> None:
        self.close()


_parsed: WeakValueDictionary[int, _Spool] = WeakValueDictionary()
"""One for a process, so that a cohort takes one descriptor. It lasts as long as its scans."""


def reloadable(scans: Iterable[Scan]) -> list[Scan]:
    """The scans, each of which can be loaded any number of times, even if it came by a pipe.

    Any iterator may have a pipe behind it, so only a sequence is taken as it is.
    """
    if isinstance(scans, Sequence):
        return list(scans)
    spool = _Spool(_PIPED_BYTES)
    return [replace(scan, load=spool.keep(scan.load())) for scan in scans]


def setting_aside() -> Callable[[Scan], Scan]:
    """A function that loads a scan now, and gives one that loads it again. Few are held in memory."""
    spool = _Spool(_PARSED_BYTES)
    return lambda scan: replace(scan, load=spool.keep(scan.load()))


class Cached:
    """Gives `values` back when called. In another process, such as a Dask worker, `again` does."""

    def __init__(self, values: np.ndarray, again: Callable[[], np.ndarray]) -> None:
        self.again, self.process = again, os.getpid()
        self.load = _parsed.setdefault(self.process, _Spool(_PARSED_BYTES)).keep(values)

    def __call__(self) -> np.ndarray:
        return self.load() if os.getpid() == self.process else self.again()

    def __reduce__(self) -> tuple[object, ...]:
        return partial, (self.again,)
