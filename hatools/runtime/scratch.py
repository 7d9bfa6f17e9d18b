"""Working files, so that a fit holds one subject in memory at a time and can be resumed.

A file appears whole or not at all, and never changes. Its name starts with a key, which is a digest
of everything that went into it, so work from other inputs or settings is never taken for it.
"""

import json
import mmap
import os
import re
import shutil
from collections.abc import Collection
from concurrent.futures import Future, wait
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np

from hatools.errors import HatoolsError, listing, option
from hatools.notices import log
from hatools.runtime.checksum import bytes_of, checksum
from hatools.runtime.parallel import in_background
from hatools.runtime.resources import memory_limit, size_text

Arrays = dict[str, np.ndarray]

_OURS = re.compile(r"([0-9a-f]{16})\..+\.(arrays|writing)")
# Each array starts on a cache line, as NumPy's own do.
_ALIGNMENT = 64
# The rest is for the caller's own copy of the data, the maps taken out, and the fit's arithmetic.
_MEMORY_SHARE = 0.25


class Scratch:
    """Named sets of arrays in the caller's folder. Leaving the context waits for the last write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.writing: tuple[str, Arrays, Future[None]] | None = None

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Scratch, (self.folder,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.writing:
            wait([self.writing[2]])
            self.writing = None

    def require_room(self, needed: float) -> None:
        """Refuse a job whose files, those already here among them, will not fit."""
        free = shutil.disk_usage(self.folder).free + sum(p.stat().st_size for p in self.files())
        if needed > free:
            raise HatoolsError(
                f"{self.folder}: the fit needs about {size_text(needed)} of working space, and "
                f"{size_text(free)} is free. Name a larger disk with {option('scratch')}."
            )

    def save(self, name: str, arrays: Arrays) -> None:
        """Start to write arrays, which must not change afterwards."""
        self.flush()
        unwritten = dict(arrays)

        def write() -> None:
            _write(self._path(name), unwritten)
            unwritten.clear()  # Or they would add to the next subject's peak.

        self.writing = name, unwritten, in_background(write)

    def flush(self) -> None:
        if pending := self.writing:
            pending[2].result()
            self.writing = None

    def has(self, name: str) -> bool:
        if self.writing and self.writing[0] == name:
            return True
        try:
            return bool(_read(self._path(name))[0])
        except FileNotFoundError, ValueError:
            # A machine that loses power can leave a renamed file short.
            return False

    def load(self, name: str) -> Arrays:
        """The arrays, which callers must not change."""
        pending = self.writing
        unwritten = pending[1].copy() if pending and pending[0] == name else None
        return unwritten or _read(self._path(name))[0]

    def rename(self, name: str, to: str) -> None:
        self.flush()
        os.replace(self._path(name), self._path(to))

    def discard(self, *names: str) -> None:
        self.flush()
        for name in names:
            self._path(name).unlink(missing_ok=True)

    def files(self) -> list[Path]:
        return [path for path in self.folder.iterdir() if _OURS.fullmatch(path.name)]

    def keys_found(self) -> set[str]:
        return set(map(_key_of, self.files()))

    def drop_damaged(self) -> None:
        """Check an earlier try's files. Those that share a key rest on each other, so go together."""
        damaged = [
            path for path in self.files() if path.suffix == ".arrays" and not _is_sound(path)
        ]
        if damaged:
            log.warning("%s: is damaged, so that work will be done again", listing(damaged, 2))
            self.keep_only(self.keys_found() - set(map(_key_of, damaged)))

    def keep_only(self, keys: Collection[str]) -> None:
        """Remove the files of other keys, and unfinished ones."""
        self.flush()
        for path in self.files():
            if path.suffix != ".arrays" or _key_of(path) not in keys:
                path.unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.arrays"


class MemoryScratch(Scratch):
    """Scratch space in memory, for a fit that need not resume. Leaving the context empties it.

    No file is touched until a quarter of the usable memory is taken. What comes after that goes to
    a temporary folder (see `TMPDIR`), which is removed on leaving.
    """

    def __init__(self) -> None:
        self.writing = None
        self.held: dict[str, Arrays] = {}
        self.room, self.size = _MEMORY_SHARE * memory_limit(), 0
        self.overflow: TemporaryDirectory[str] | None = None

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        raise TypeError("scratch space in memory cannot be shared with other processes")

    def __exit__(self, *error: object) -> None:
        super().__exit__()
        self.discard(*self.held)
        if self.overflow:
            self.overflow.cleanup()
            self.overflow = None

    def require_room(self, needed: float) -> None:
        """Nothing is refused beforehand, as that would mean looking at a disk."""

    def save(self, name: str, arrays: Arrays) -> None:
        self.discard(name)
        if self.size + size_of(arrays) > self.room:
            self.overflow = self.overflow or TemporaryDirectory(prefix="hatools-")
            self.folder = Path(self.overflow.name)
            super().save(name, arrays)
            return
        self.size += size_of(arrays)
        # Read-only copies in C order, as a file gives.
        self.held[name] = {key: np.array(array, order="C") for key, array in arrays.items()}
        for array in self.held[name].values():
            array.flags.writeable = False

    def has(self, name: str) -> bool:
        return name in self.held or (self.overflow is not None and super().has(name))

    def load(self, name: str) -> Arrays:
        return dict(self.held[name]) if name in self.held else super().load(name)

    def rename(self, name: str, to: str) -> None:
        self.discard(to)
        if name in self.held:
            self.held[to] = self.held.pop(name)
        else:
            super().rename(name, to)

    def discard(self, *names: str) -> None:
        self.size -= sum(size_of(self.held.pop(name, {})) for name in names)
        if self.overflow:
            super().discard(*names)

    def files(self) -> list[Path]:
        """None: there is no earlier try's work to resume or to drop."""
        return []


def _key_of(path: Path) -> str:
    return path.name.partition(".")[0]


def size_of(arrays: Arrays) -> int:
    """In bytes."""
    return sum(array.nbytes for array in arrays.values())


def _write(path: Path, arrays: Arrays) -> None:
    """The arrays, then a JSON index of their places and checksum, then the index's length."""
    # A worker that was given up for dead may still be writing the same file.
    unfinished = path.with_suffix(f".{os.urandom(4).hex()}.writing")
    with unfinished.open("wb") as file:
        places = {}
        for name, array in arrays.items():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            places[name] = array.dtype.str, array.shape, file.tell()
            file.write(bytes_of(array))
        index = json.dumps([places, checksum(arrays)]).encode()
        file.write(index + len(index).to_bytes(8))
    os.replace(unfinished, path)


def _read(path: Path) -> tuple[Arrays, str]:
    """The arrays, and the checksum that they were written with."""
    with path.open("rb") as file:
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    places, expected = json.loads(pages[-8 - min(int.from_bytes(pages[-8:]), 1 << 26) : -8])
    arrays = {
        name: np.frombuffer(pages, dtype, prod(shape), offset).reshape(shape)
        for name, (dtype, shape, offset) in places.items()
    }
    return arrays, expected


def _is_sound(path: Path) -> bool:
    try:
        arrays, expected = _read(path)
    except ArithmeticError, AttributeError, SyntaxError, TypeError, ValueError:  # a spoilt index
        return False
    return checksum(arrays) == expected
