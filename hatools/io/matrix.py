"""Plain matrices, frames x columns: `.npy` and text."""

import gzip
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hatools.errors import HatoolsError
from hatools.io.files import mapped
from hatools.io.tables import (
    MISSING,
    WHITESPACE,
    Lines,
    as_cell,
    fold,
    is_comment,
    is_number,
    is_remarks,
    read_lines,
    ungrouped,
)
from hatools.scan import Frames, Kind, Scan
from hatools.space.layout import Columns, column_names

TEXT_SUFFIXES = (".tsv", ".csv", ".1d", ".txt")
_ROW_NAME_HEADERS = {"", "node", "unnamed:_0", "index", "frame", "time", "tr", "volume"}
# A letter that is in no number, and in none of NaN, inf and NA.
_WORD = re.compile(r"[^\W\daefinAEFIN]")
_MISSING_SPELLINGS = [
    form for cell in MISSING for form in (cell, cell.upper(), cell.title(), "NaN")
]


def _scan(
    shape: tuple[int, int], names: tuple[str, ...], load: Callable[[], np.ndarray], format: str
) -> Scan:
    """A series, or a connectome if the matrix is symmetric."""
    rows, columns = shape
    square = load() if rows == columns > 2 else None
    symmetric = square is not None and np.allclose(square, square.T, atol=1e-5, equal_nan=True)
    kind: Kind = "connectome" if symmetric else "series"
    return Scan("", "", Columns(columns, names), Frames.whole(rows), load, kind, format=format)


def read_npy(path: Path) -> Scan:
    with path.open("rb") as file:
        version = np.lib.format.read_magic(file)
        fmt = np.lib.format
        read_header = fmt.read_array_header_1_0 if version == (1, 0) else fmt.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        offset = file.tell()
    if len(shape) != 2 or dtype.kind not in "fiub":
        raise HatoolsError(
            f"{path}: holds {dtype} of shape {shape}; expected numbers, frames x columns."
        )
    stored = mapped(path, dtype, offset, shape[::-1] if fortran else shape)

    def load() -> np.ndarray:
        return np.asfortranarray(stored().T if fortran else stored(), np.float32)

    return _scan((shape[0], shape[1]), (), load, "npy")


def write_npy(scan: Scan, path: Path) -> None:
    data = np.asfortranarray(scan.load())
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(data))
        file.write(data.T.data)


@dataclass(frozen=True)
class TextMatrix:
    """The numeric part of a text table."""

    path: Path
    text: Lines
    names: tuple[str, ...]
    first_row: int
    width: int
    columns: list[int]
    """Of the `width` cells in a row, those that hold values."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.text.lines) - self.first_row, len(self.columns)

    def values(self) -> np.ndarray:
        """Rows x columns in float64, NaN where a cell is missing."""
        import pandas as pd

        separator = self.text.separator
        lines = self.text.lines[self.first_row :]
        self._check_widths()
        body = "\n".join(lines).replace("−", "-")
        try:
            return pd.read_csv(
                io.StringIO(body),
                sep=r"\s+" if separator == WHITESPACE else separator,
                decimal=","
                if re.search(r'"-?\d+,\d' if separator == "," else r"\d,\d", body)
                else ".",
                header=None,
                usecols=self.columns,
                dtype=float,
                na_values=_MISSING_SPELLINGS,
                skipinitialspace=True,
            ).to_numpy()
        except ValueError:
            return self._cell_by_cell()

    def _check_widths(self) -> None:
        separator = self.text.separator
        for row in range(self.first_row, len(self.text.lines)):
            line = self.text.lines[row]
            if separator != WHITESPACE and line.count(separator) + 1 == self.width:
                continue
            cells = self.text.cells(row)
            if len(cells) < self.width or any(cells[self.width :]):
                raise HatoolsError(
                    f"{self.path}, line {self.text.numbers[row]}: has {len(cells)} cells; "
                    f"expected {self.width}, like the first row."
                )

    def _cell_by_cell(self) -> np.ndarray:
        """The slow way, which can say where the trouble is."""
        values = np.full(self.shape, np.nan)
        for row in range(len(values)):
            cells = self.text.cells(self.first_row + row)
            for column, cell in enumerate(cells[place] for place in self.columns):
                if is_number(number := ungrouped(cell)):
                    values[row, column] = float(number.replace(",", "."))
                elif cell.lower() not in MISSING:
                    line = self.text.numbers[self.first_row + row]
                    raise HatoolsError(f"{self.path}, line {line}: '{cell}' is not a number.")
        return values


def open_text(path: Path, has_header: bool | None = None) -> TextMatrix:
    """Find a text matrix's header and row names. `has_header` settles what must be guessed."""
    found = read_lines(path)
    kept = [n for n, line in enumerate(found.lines) if n == 0 or not is_comment(line)]
    text = Lines([found.lines[n] for n in kept], [found.numbers[n] for n in kept], found.separator)
    commented = is_comment(text.lines[0])
    text.lines[0] = text.lines[0].lstrip("# " * commented)
    top, last = text.cells(0), text.cells(-1)
    if has_header is None:
        has_header = commented or _is_header(top, text.cells(min(1, len(text.lines) - 1)))
    if has_header and len(text.lines) < 2:
        raise HatoolsError(f"{path}: has a header and no rows.")
    if has_header and len(top) + 1 == len(last) and last[-1]:
        top = ["", *top]
    while not top[-1] and (len(last) < len(top) or not last[len(top) - 1]):
        top.pop()
    named_rows = has_header and len(top) > 1 and fold(top[0]) in _ROW_NAME_HEADERS
    first = 1 if named_rows or not (last[0] or top[0]) else 0
    while first < len(top) - 1 and not top[first] and not last[first]:
        first += 1
    columns = list(range(first, len(top)))
    if has_header and any(map(_WORD.search, text.lines[1:])):
        rows = [text.cells(row) for row in range(1, len(text.lines))]
        columns = [
            c for c in columns if not is_remarks(row[c] for row in rows if c < len(row))
        ] or columns
    names = tuple(top[column].lstrip("#") for column in columns) if has_header else ()
    return TextMatrix(path, text, names, int(has_header), len(top), columns)


def _is_header(top: list[str], below: list[str]) -> bool:
    if any(not is_number(cell) and cell.lower() not in MISSING for cell in top):
        return True
    # Label keys or column numbers: rising whole numbers, above a row that is not.
    cells = ",".join(top).strip(",").split(",")
    keys = [int(cell) for cell in cells if cell.isdecimal()]
    whole = len(keys) == len(cells) > 1 and keys == sorted(set(keys))
    return whole and any(is_number(cell) and not cell.lstrip("-").isdigit() for cell in below)


def read_text(path: Path, has_header: bool | None = None) -> Scan:
    found = open_text(path, has_header)

    def load() -> np.ndarray:
        return np.asfortranarray(open_text(path, has_header).values(), np.float32)

    return _scan(found.shape, found.names, load, "tsv")


def write_text(scan: Scan, path: Path) -> None:
    """With a header if the columns have names, and then with row names for a connectome."""
    name = path.name.lower()
    separator = "," if name.removesuffix(".gz").endswith(".csv") else "\t"
    names = [as_cell(name) for name in column_names(scan.space)]
    names = ['"{}"'.format(n.replace('"', '""')) if re.search('[",;|]', n) else n for n in names]
    labelled = bool(names) and scan.kind == "connectome"
    row_format = separator.join(["%.9g"] * scan.space.size) + "\n"
    with (gzip.open if name.endswith(".gz") else open)(path, "wt", encoding="utf-8") as file:
        if names:
            comment = "#" if name.removesuffix(".gz").endswith(".1d") else ""
            file.write(comment + separator.join(["Node"] * labelled + names) + "\n")
        for row, values in enumerate(scan.load()):
            file.write(names[row] + separator if labelled else "")
            file.write(row_format % tuple(values.tolist()))
