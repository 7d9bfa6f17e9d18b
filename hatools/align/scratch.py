"""Working files, so that a fit holds one subject in memory at a time."""

import shutil
from pathlib import Path

import numpy as np

from hatools.errors import HatoolsError
from hatools.resources import size_text
from hatools.transform import Arrays


class Scratch:
    """Named sets of arrays in a folder that the caller makes and removes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.fields: dict[str, list[str]] = {}

    def require_room(self, needed: float) -> None:
        free = shutil.disk_usage(self.folder).free
        if needed > free:
            raise HatoolsError(
                f"{self.folder}: the fit needs about {size_text(needed)} of working space, and "
                f"{size_text(free)} is free. Name a larger disk with --scratch."
            )

    def save(self, name: str, arrays: Arrays) -> None:
        # A new file, since rewriting one in place would change arrays still mapped from it.
        self.discard(name)
        for field, array in arrays.items():
            with self._path(name, field).open("wb") as file:
                header = np.lib.format.header_data_from_array_1_0(
                    array := np.ascontiguousarray(array)
                )
                np.lib.format.write_array_header_1_0(file, header)
                file.write(array.data)
        self.fields[name] = list(arrays)

    def load(self, name: str) -> Arrays:
        return {
            field: np.asarray(np.load(self._path(name, field), mmap_mode="r"))
            for field in self.fields[name]
        }

    def discard(self, name: str) -> None:
        for field in self.fields.pop(name, []):
            self._path(name, field).unlink()

    def _path(self, name: str, field: str) -> Path:
        return self.folder / f"{name}.{field}.npy"
