"""What the HDF5 formats share: the format mark, and named parts that each have a checksum.

A part is a dataset, or a group of them that is read together. HDF5 checks its own structure, but
not the heap of its variable-length strings, where damage can make it loop for ever. So the parts'
strings have fixed lengths, and the root's text attributes are there for other readers.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from hatools import __version__
from hatools.core.transform import Arrays
from hatools.errors import HatoolsError
from hatools.io.disk.files import mapped, reading, require_no_more, require_unchanged
from hatools.runtime.checksum import checksum

SIGNATURE = b"\x89HDF\r\n\x1a\n"
SUFFIXES = (".h5", ".hdf5")
SCANS, TRANSFORMS, MODEL = "hatools scans", "hatools transforms", "hatools model"
TEMPLATE = "hatools template"
FORMATS = (SCANS, TRANSFORMS, MODEL, TEMPLATE)
VERSION = 2
# Each mapping holds a file open, so small arrays are read.
_MAPPED_BYTES = 4_000_000
# HDF5 1.8's layout is the oldest, and so the most widely read, whose structure has checksums.
_LAYOUT = ("v108", "v108")
# Where each version of HDF5's superblock keeps the file's length.
_LENGTH_PLACES = {0: 40, 1: 44, 2: 28, 3: 28}


class NewFile:
    """An HDF5 file that is being written."""

    def __init__(self, file: Any) -> None:
        # Finding its group again would take a third of the time that a small scan needs.
        self.group = lru_cache(maxsize=1)(file.require_group)
        self.checksums: dict[str, str] = {}

    def write(self, name: str, value: Any) -> None:
        """Store a part. Dictionaries become groups; text and lists of text, UTF-8 datasets."""
        self.checksums[name] = checksum(self._store(name, value))

    def _store(self, name: str, value: Any) -> Arrays:
        if isinstance(value, dict):
            self.group(name)
            stored = (self._store(f"{name}/{key}", item) for key, item in value.items())
            return {path: array for arrays in stored for path, array in arrays.items()}
        array = _text(value) if isinstance(value, str | list) else np.asarray(value, order="C")
        parent, _, own = name.rpartition("/")
        self.group(parent or "/").create_dataset(own, data=array)
        return {name: array}


def _text(text: str | list[str]) -> np.ndarray:
    import h5py

    def encoded(item: str) -> bytes:
        return item.encode(errors="backslashreplace").replace(b"\0", b"\\0")

    array = np.array(encoded(text) if isinstance(text, str) else list(map(encoded, text)), "S")
    return array.view(h5py.string_dtype(length=array.itemsize))


@contextmanager
def creating(path: Path, format: str) -> Iterator[NewFile]:
    """A new file, which gets its format mark only once all else is on disk."""
    import h5py

    # Through a Python file, a full disk is an ordinary OSError, and no lock is needed.
    with path.open("w+b") as stream, h5py.File(stream, "w", libver=_LAYOUT) as file:
        yield (new := NewFile(file))
        contents = json.dumps({"format": format, "version": VERSION, "parts": new.checksums})
        file["checksums"] = _text(contents)
        file.flush()
        file.attrs.update(format=format, written_by=__version__)
        file.attrs["checksum"] = np.uint64(xxh3_64_intdigest(contents.encode()))
        file.attrs["format_version"] = VERSION


class StoredFile:
    """An open HDF5 file. Each part is checked when it is read, and no other is touched."""

    def __init__(self, path: Path, file: Any) -> None:
        self.path, self.file = path, file
        self.format, self.checksums = _contents(path, file)

    def __contains__(self, name: str) -> bool:
        if self.checksums is None:
            return name in self.file
        return name in self.checksums or bool(self.names_in(name))

    def names_in(self, group: str) -> list[str]:
        """The parts in a group."""
        if self.checksums is None:
            return [f"{group}/{name}" for name in self.file[group]]
        return [name for name in self.checksums if name.startswith(f"{group}/")]

    def read(self, name: str) -> Any:
        """A part, as it was given to `NewFile.write`."""
        import h5py

        arrays: Arrays = {}

        def value(place: str) -> Any:
            if isinstance(item := self.file[place], h5py.Group):
                return {key: value(f"{place}/{key}") for key in item}
            array = arrays[place] = item[...]
            return _decoded(array.tolist()) if array.dtype.kind in "OS" else array[()]

        found = value(name)
        _verify(self.path, name, arrays, self._checksum(name))
        return found

    def array_loader(self, name: str) -> Callable[[], np.ndarray]:
        """A function that gives a dataset later, mapping it unless it has been repacked."""
        import h5py

        path, expected = self.path, self._checksum(name)
        dataset = h5py.h5d.open(self.file.id, name.encode())
        if (offset := dataset.get_offset()) is None:
            arrays = self.arrays_loader([name])
            return lambda: arrays()[name]
        stored = mapped(path, dataset.dtype, offset, dataset.shape)

        def load() -> np.ndarray:
            nonlocal expected
            _verify(path, name, {name: (array := stored())}, expected)
            expected = None  # Once is enough, since a file that changes is refused.
            return array

        return load

    def arrays_loader(self, names: Iterable[str], group: str = "") -> Callable[[], Arrays]:
        """A function that gives all datasets of some parts later, by their paths within `group`."""
        parts = {name: self._checksum(name) for name in names}
        return partial(_load_parts, self.path.absolute(), self.path.stat(), parts, group)

    def _checksum(self, name: str) -> str | None:
        return None if self.checksums is None else self.checksums[name]


def _decoded(text: Any) -> Any:
    return text.decode() if isinstance(text, bytes) else [item.decode() for item in text]


def _contents(path: Path, file: Any) -> tuple[str, dict[str, str] | None]:
    """A file's format, and its parts' checksums. Version 1 has none."""
    # Not `attrs.get`, which takes a damaged attribute for an absent one.
    version = file.attrs["format_version"] if "format_version" in list(file.attrs) else None
    if version is not None and version > VERSION:
        raise HatoolsError(
            f"{path}: was written by hatools {file.attrs['written_by']}, in format version "
            f"{version}. Upgrade to read it."
        )
    if version is None or (version == 1 and "checksums" not in file):
        format = version and file.attrs.get("format")
        if not isinstance(format, str) or format not in FORMATS:
            raise HatoolsError(f"{path}: is unfinished, or was not written by hatools.")
        return format, None
    text = bytes(file["checksums"][()])
    if xxh3_64_intdigest(text) != int(file.attrs["checksum"]):
        raise _damaged(path, "the list of its parts")
    contents = json.loads(text)
    if contents["version"] != version:
        raise _damaged(path, "its format version")
    return contents["format"], contents["parts"]


def _verify(path: Path, name: str, arrays: Arrays, expected: str | None) -> None:
    if expected is not None and checksum(arrays) != expected:
        raise _damaged(path, name)


def _damaged(path: Path, what: str) -> HatoolsError:
    return HatoolsError(
        f"{path}: is damaged, or was edited: {what} fails its checksum. Copy or make it again."
    )


def _load_parts(
    path: Path, before: os.stat_result, parts: dict[str, str | None], group: str
) -> Arrays:
    import h5py

    def datasets(place: str) -> Iterator[tuple[str, np.ndarray]]:
        if isinstance(item := file[place], h5py.Group):
            for key in item:
                yield from datasets(f"{place}/{key}")
        elif item.nbytes > _MAPPED_BYTES and (offset := item.id.get_offset()) is not None:
            yield place, mapped(path, item.dtype, offset, item.shape)()
        else:
            yield place, item[...]

    found: Arrays = {}
    with _open(path) as file:
        require_unchanged(path, before, path.stat())
        for name, expected in parts.items():
            _verify(path, name, arrays := dict(datasets(name)), expected)
            found |= {place.removeprefix(f"{group}/"): array for place, array in arrays.items()}
    return found


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    import h5py

    # Files are replaced, never changed, so the locks that clusters often lack are not needed.
    with reading(path, "a finished HDF5 file"), h5py.File(path, "r", locking=False) as file:
        yield file


def _refuse_surplus(path: Path) -> None:
    """HDF5 ignores whatever follows a file's end, such as a second file."""
    with path.open("rb") as stream:
        start = stream.read(64)
    if start.startswith(SIGNATURE):
        place = _LENGTH_PLACES[start[len(SIGNATURE)]]
        require_no_more(path, int.from_bytes(start[place : place + 8], "little"), padding=0)


@contextmanager
def opening(path: Path, *formats: str) -> Iterator[StoredFile]:
    with _open(path) as file:
        stored = StoredFile(path, file)
        _refuse_surplus(path)
        if stored.format not in formats:
            raise HatoolsError(f"{path}: holds {stored.format}; expected {formats[0]}.")
        yield stored


def format_of(path: Path) -> str:
    with opening(path, *FORMATS) as file:
        return file.format
