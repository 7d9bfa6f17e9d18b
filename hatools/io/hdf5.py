"""What the HDF5 formats share: the format mark, and records as groups of plain arrays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hatools import __version__
from hatools.errors import HatoolsError
from hatools.io.files import mapped, reading, require_unchanged
from hatools.space.layout import Record

SIGNATURE = b"\x89HDF\r\n\x1a\n"
SUFFIXES = (".h5", ".hdf5")
SCANS, TRANSFORMS, MODEL = "hatools scans", "hatools transforms", "hatools model"
VERSIONS = {SCANS: 1, TRANSFORMS: 1, MODEL: 1}
# Each mapping holds a file open, so small arrays are read.
_MAPPED_BYTES = 4_000_000


@contextmanager
def creating(path: Path, format: str) -> Iterator[Any]:
    """A new file, which gets its format mark only once all else is on disk."""
    import h5py

    # Through a Python file, a full disk is an ordinary OSError, and no lock is needed.
    with path.open("w+b") as stream, h5py.File(stream, "w") as file:
        yield file
        file.flush()
        file.attrs.update(format=format, format_version=VERSIONS[format], written_by=__version__)


@contextmanager
def opening(path: Path, *formats: str) -> Iterator[Any]:
    import h5py

    # Files are replaced, never changed, so the locks that clusters often lack are not needed.
    with reading(path, "a finished HDF5 file"), h5py.File(path, "r", locking=False) as file:
        format = file.attrs.get("format")
        if not isinstance(format, str) or format not in VERSIONS:
            raise HatoolsError(f"{path}: is unfinished, or was not written by hatools.")
        if format not in formats:
            raise HatoolsError(f"{path}: holds {format}; expected {formats[0]}.")
        if file.attrs["format_version"] > VERSIONS[format]:
            raise HatoolsError(
                f"{path}: was written by hatools {file.attrs['written_by']}, in format version "
                f"{file.attrs['format_version']}. Upgrade to read it."
            )
        yield file


def format_of(path: Path) -> str:
    with opening(path, *VERSIONS) as file:
        return str(file.attrs["format"])


def write_record(group: Any, record: Record) -> None:
    """Dictionaries become groups; text and lists of text, UTF-8 datasets."""
    import h5py

    for name, value in record.items():
        if isinstance(value, dict):
            write_record(group.create_group(name), value)
        elif isinstance(value, str | list):
            group.create_dataset(name, data=_storable(value), dtype=h5py.string_dtype())
        else:
            group.create_dataset(name, data=value)


def _storable(text: str | list[str]) -> Any:
    if isinstance(text, list):
        return np.array([_storable(item) for item in text], object)
    return text.encode(errors="backslashreplace").replace(b"\0", b"\\0")


def read_record(group: Any) -> Record:
    import h5py

    def value(item: Any) -> Any:
        if isinstance(item, h5py.Group):
            return read_record(item)
        if h5py.check_string_dtype(item.dtype):
            return np.asarray(item.asstr()[()], object).tolist()
        return item[()]

    return {name: value(item) for name, item in group.items()}


def loader(path: Path, group: Any, name: str, format: str) -> Callable[[], np.ndarray]:
    """A function that gives a dataset later, mapping it unless it has been repacked."""
    import h5py

    dataset = h5py.h5d.open(group.id, name.encode())
    if (offset := dataset.get_offset()) is not None:
        return mapped(path, dataset.dtype, offset, dataset.shape)
    where = group[name].name

    def load() -> np.ndarray:
        with opening(path, format) as file:
            return file[where][()]

    return load


def group_loader(path: Path, where: str, format: str) -> Callable[[], dict[str, np.ndarray]]:
    """A function that gives all datasets under a group later, by their paths within it."""
    path, before = path.absolute(), path.stat()

    def load() -> dict[str, np.ndarray]:
        import h5py

        arrays: dict[str, np.ndarray] = {}

        def take(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset) and item.dtype.kind != "O":
                large = item.nbytes > _MAPPED_BYTES
                arrays[name] = loader(path, item.parent, item.name, format)() if large else item[()]

        with opening(path, format) as file:
            require_unchanged(path, before, path.stat())
            file[where].visititems(take)
        return arrays

    return load
