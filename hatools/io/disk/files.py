"""What readers and writers need: errors that name the file, and arrays mapped from it."""

import csv
import errno
import mmap
import os
import struct
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from threading import Lock
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile

import numpy as np

from hatools.core.scan import Scan
from hatools.errors import HatoolsError
from hatools.io.disk.stopping import lost_input, mapped_inputs
from hatools.runtime.resources import size_text

# Less than the smallest header, so it cannot be another file.
_MOST_PADDING = 127
# What parsers raise when bytes are not what the format promises.
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    BadZipFile,
    csv.Error,
    EOFError,
    ExpatError,
    LookupError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
    zlib.error,
)
_fifos: dict[tuple[object, ...], bytes] = {}
_fifo_lock = Lock()


@contextmanager
def reading(path: object, expected: str) -> Iterator[None]:
    """Turn a failure to read `path` into an error that names it."""
    try:
        yield
    except (OSError, *_DAMAGE) as error:
        if isinstance(error, OSError) and error.errno:
            raise HatoolsError(f"{path}: {os.strerror(error.errno)}.") from error
        cause = str(error).strip().partition("\n")[0][:200]
        raise HatoolsError(f"{path}: is damaged, or is not {expected} ({cause}).") from error


@contextmanager
def writing(target: object) -> Iterator[None]:
    """Turn a failure to write `target` into an error that names it."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        if error.errno == errno.EFAULT:  # The kernel could not read the mapped values.
            raise HatoolsError(lost_input()) from error
        cause = os.strerror(error.errno) if error.errno else error
        raise HatoolsError(f"{target}: cannot be written: {cause}.") from error


def temporary_place() -> str:
    """What an error calls a file under `TMPDIR`."""
    return f"a working file in {tempfile.gettempdir()} (set TMPDIR to move it)"


def require_bytes(path: Path, claimed: int, held: int) -> None:
    if claimed > held:
        raise HatoolsError(
            f"{path}: is truncated: its header calls for {claimed:,} bytes ({size_text(claimed)}), "
            f"and it has {held:,}. Copy or download it again."
        )


def require_no_more(path: Path, claimed: int, padding: int = _MOST_PADDING) -> None:
    """Refuse files that were joined with cat, of which only the first would be read."""
    if (surplus := path.stat().st_size - claimed) > padding:
        raise HatoolsError(
            f"{path}: has {surplus:,} bytes after the end of its data. "
            "Such files cannot be joined with cat: give each as an argument."
        )


def require_unchanged(path: Path, before: os.stat_result, now: os.stat_result) -> None:
    if (now.st_mtime_ns, now.st_size) != (before.st_mtime_ns, before.st_size):
        raise HatoolsError(f"{path}: changed while the command was running. Run it again.")


def stamp(path: str) -> tuple[object, ...]:
    """What changes when a file does. Unlike the time of modification, `ctime` cannot be set back."""
    status = os.stat(path)
    return os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def contents(path: Path) -> bytes:
    """A file's bytes. A FIFO gives them once, and every scan may need them, so they are kept."""
    if path.is_file():
        return path.read_bytes()
    with _fifo_lock:
        if (data := _fifos.get(stamp(str(path)))) is None:
            data = path.read_bytes()
            _fifos[stamp(str(path))] = data  # Stamped last, since writing changes a FIFO's times.
        return data


def mapped(
    path: Path, dtype: np.dtype, offset: int, shape: tuple[int, ...]
) -> Callable[[], np.ndarray]:
    """Check that `path` holds a C-ordered array, and return a function that maps it."""
    before = path.stat()
    if offset < 0 or min(shape) < 1:
        raise HatoolsError(f"{path}: holds no data: its shape is {shape}.")
    require_bytes(path, offset + dtype.itemsize * prod(shape), before.st_size)
    # Mapping only the pages in use keeps a large file inside `ulimit -v`.
    first_page = offset - offset % mmap.ALLOCATIONGRANULARITY
    length = offset - first_page + dtype.itemsize * prod(shape)

    def load() -> np.ndarray:
        with reading(path, "readable"), path.open("rb") as file:
            require_unchanged(path, before, os.fstat(file.fileno()))
            pages = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=first_page)
        mapped_inputs[path] = before
        return np.frombuffer(pages, dtype, prod(shape), offset - first_page).reshape(shape)

    return load


def values_of(scan: Scan) -> np.ndarray:
    """A scan's values for writing, which must have the shape that its header will promise."""
    if (values := scan.load()).shape != scan.shape:
        raise HatoolsError(
            f"{scan}: its values have shape {values.shape}, but its frames and space call for "
            f"{scan.shape}. A scan with other rows or columns needs its own `frames` or `space`."
        )
    return values


def stored_order(data: np.ndarray) -> np.ndarray:
    """A scan's rows x columns as files and pipes hold them: float32, column after column."""
    return np.ascontiguousarray(data.T, "<f4")
