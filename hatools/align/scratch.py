"""Working files, so that a fit holds one subject in memory at a time."""

import os
import shutil
from concurrent.futures import Future, wait
from pathlib import Path

import numpy as np

from hatools.errors import HatoolsError
from hatools.parallel import chunks, for_each, in_background
from hatools.resources import size_text
from hatools.transform import Arrays

_READ_BYTES = 1 << 23


class Scratch:
    """Named sets of arrays in the caller's folder. Leaving the context waits for the last write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.layouts: dict[str, dict[str, tuple[tuple[int, ...], np.dtype]]] = {}
        self.writing: tuple[str, Future[None]] | None = None

    def __enter__(self) -> "Scratch":
        return self

    def __exit__(self, *error: object) -> None:
        if self.writing:
            wait([self.writing[1]])

    def require_room(self, needed: float) -> None:
        free = shutil.disk_usage(self.folder).free
        if needed > free:
            raise HatoolsError(
                f"{self.folder}: the fit needs about {size_text(needed)} of working space, and "
                f"{size_text(free)} is free. Name a larger disk with --scratch."
            )

    def save(self, name: str, arrays: Arrays) -> None:
        """Start to write arrays, which must not change afterwards."""

        def write() -> None:
            for field, array in arrays.items():
                # Writing over the last pass's file reuses its pages.
                with open(
                    os.open(self._path(name, field), os.O_WRONLY | os.O_CREAT, 0o666), "wb"
                ) as file:
                    file.write(np.ascontiguousarray(array).data)

        self.flush()
        self.layouts[name] = {field: (array.shape, array.dtype) for field, array in arrays.items()}
        self.writing = name, in_background(write)

    def flush(self) -> None:
        if self.writing:
            (_, pending), self.writing = self.writing, None
            pending.result()

    def load(self, name: str) -> Arrays:
        if self.writing and self.writing[0] == name:
            self.flush()
        layouts = self.layouts[name].items()
        return {
            field: _read(self._path(name, field), np.empty(*layout)) for field, layout in layouts
        }

    def rows(self, name: str, field: str, chosen: np.ndarray) -> np.ndarray:
        self.flush()
        shape, dtype = self.layouts[name][field]
        return np.memmap(self._path(name, field), dtype, "r", shape=shape)[chosen]

    def extend(self, name: str, field: str, values: np.ndarray) -> None:
        """Add to the end of a flat array."""
        (length,), _ = self.layouts.setdefault(name, {}).get(field, ((0,), None))
        with self._path(name, field).open("ab") as file:
            file.write(np.ascontiguousarray(values).data)
        self.layouts[name][field] = (length + len(values),), values.dtype

    def discard(self, name: str) -> None:
        for field in self.layouts.pop(name):
            self._path(name, field).unlink()

    def _path(self, name: str, field: str) -> Path:
        return self.folder / f"{name}.{field}.raw"


def _read(path: Path, array: np.ndarray) -> np.ndarray:
    """Read, not map: the next pass writes over the file while the array may be in use."""
    buffer = array.reshape(-1).view(np.uint8)
    with path.open("rb") as file:

        def read(part: slice) -> None:
            if os.preadv(file.fileno(), [buffer[part].data], part.start) != part.stop - part.start:
                raise HatoolsError(f"{path}: was cut short while the fit was running.")

        for_each(read, chunks(len(buffer), _READ_BYTES))
    return array
