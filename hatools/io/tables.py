"""Tables as people and spreadsheets save them. Every text table is read through here."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

import numpy as np

from hatools.errors import HatoolsError, listing
from hatools.io.files import reading

MISSING = {"", "na", "n/a", "nan", "-nan", "#n/a", "null", ".", "-", "--", "?", "<na>"}
WHITESPACE = " "

_SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)
_SAMPLE_ROWS = 60
_BLANK_LINE = re.compile(r'[\s,;|"]*|```\w*\s*')
# Not a spreadsheet's error, such as #N/A, in the first cell.
_COMMENT = re.compile(r"#(?!N/A\b|[A-Z/0]+[!?])")
_SUMMARY_ROWS = {"total", "totals", "sum", "mean", "average"}
_NUMBER = re.compile(r"[+\-−]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.IGNORECASE)
_GROUPED = r"[+-]?[1-9]\d{0,2}(?:%s\d{3})+"


@dataclass(frozen=True)
class Lines:
    """A table's text without its blank rows and titles, and how its cells are separated."""

    lines: list[str]
    numbers: list[int]
    """Each line's number in the file."""
    separator: str

    def cells(self, index: int) -> list[str]:
        return _split(self.lines[index], self.separator)


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def ungrouped(cell: str) -> str:
    """A number without the marks between its thousands, where those cannot be a decimal mark."""
    cell = re.sub(r"(?<=\d)[\s'’](?=\d{3}(?!\d)|%)", "", cell).replace("−", "-")
    for group, point in (",.", ".,"):
        if re.fullmatch(_GROUPED % re.escape(group) + rf"\{point}\d*", cell):
            return cell.replace(group, "")
    return cell


def is_remarks(cells: Iterable[str]) -> bool:
    """Whether a column holds words and no number."""
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    return bool(filled) and not any(is_number(ungrouped(cell)) for cell in filled)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def read_lines(path: Path, expected: Collection[str] = ()) -> Lines:
    """Find the table in a file. A row with one of the `expected` names is its header."""
    with reading(path, "a table"):
        numbered = [(n, s) for n, s in _records(_text(path)) if not _BLANK_LINE.fullmatch(s)]
        if not numbered:
            raise HatoolsError(f"{path}: is empty.")
        numbers, lines = map(list, zip(*numbered, strict=True))
        sample = list(islice((line for line in lines if not is_comment(line)), _SAMPLE_ROWS))
        separator = _separator(sample or lines[:_SAMPLE_ROWS])
        top = _first_row(lines[: 2 * _SAMPLE_ROWS], separator, {fold(name) for name in expected})
    return Lines(lines[top:], numbers[top:], separator)


def _text(path: Path) -> str:
    if path.suffix.lower() == ".xlsx":
        import pandas as pd

        sheets = pd.read_excel(path, None, header=None, dtype=str, keep_default_na=False)
        sheet = max(sheets.values(), key=lambda table: table.size)
        return sheet.to_csv(sep="\t", header=False, index=False)
    from charset_normalizer import from_bytes

    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        encodings = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
        text = from_bytes(file.read(), cp_isolation=encodings, threshold=1).best()
    if text is None or "\0" in str(text):
        raise ValueError("it is not text")
    return str(text).removeprefix("\ufeff")


def _records(text: str) -> list[tuple[int, str]]:
    """Numbered lines. A quoted cell that spans lines stays in one."""
    lines = io.StringIO(text.rstrip("\x1a"), newline=None).readlines()
    records, start = [], 0
    while start < len(lines):
        stop = start + 1
        if lines[start].count('"') % 2 and re.search(r'(^|[\t;|,])"[^"]*$', lines[start]):
            closing = (n for n in range(stop, len(lines)) if lines[n].count('"') % 2)
            stop = next(closing, start) + 1
        records.append((start + 1, "".join(lines[start:stop]).removesuffix("\n")))
        start = stop
    return records


def _split(line: str, separator: str) -> list[str]:
    if '"' in line:
        line = line.strip() if separator == WHITESPACE else line
        cells = next(csv.reader(io.StringIO(line), delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == WHITESPACE else separator)
    return [cell.strip() for cell in cells]


def _separator(lines: Sequence[str]) -> str:
    """The first separator that splits most lines. Commas come late: they may be decimals."""
    for separator in _SEPARATORS:
        holding = [line for line in lines if separator in line]
        if 2 * sum(len(_split(line, separator)) > 1 for line in holding) > len(lines):
            return separator
    last = lines[-1]
    return next((s for s in _SEPARATORS[:-1] if len(lines) < 8 and s in last), "\t")


def _first_row(lines: Sequence[str], separator: str, expected: set[str]) -> int:
    """Where the table starts, below any titles and comments."""
    rows = [_split(line.lstrip("# "), separator) for line in lines]
    filled = [sum(map(bool, row)) for row in rows]
    body = [n for n, line in enumerate(lines) if not is_comment(line)] or [0]
    width = Counter(filled[n] for n in reversed(body)).most_common(1)[0][0]
    for n, row in enumerate(rows):
        if expected and filled[n] >= min(2, width) and expected & set(map(fold, row)):
            return n
    # A header may leave the corner above the row names empty.
    least = max(width - 1, min(2, width))
    top = next(n for n in body if filled[n] >= least or _is_data(rows[n], width))
    while filled[top] < width and top + 1 < len(rows) and _is_header(rows[top + 1], width):
        top += 1
    commented_header = top > 0 and is_comment(lines[top - 1]) and filled[top - 1] == width
    return top - 1 if commented_header and not _is_header(rows[top], width) else top


def _is_data(row: Sequence[str], width: int) -> bool:
    """Whether a row with few cells filled is numbers with gaps, and no title."""
    return len(row) >= width and sum(map(is_number, row)) == sum(map(bool, row)) > 1


def _is_header(row: Sequence[str], width: int) -> bool:
    return sum(not is_number(cell) and cell.lower() not in MISSING for cell in row) >= width


def fold(name: str) -> str:
    """The form in which column names are compared."""
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


@dataclass(frozen=True)
class Table:
    """A table with a header. `cells` is rows x columns of text."""

    path: Path
    names: list[str]
    cells: np.ndarray
    lines: np.ndarray
    """Each row's line in the file."""
    separator: str

    def __getitem__(self, column: str) -> list[str]:
        return self.cells[:, self.names.index(column)].tolist()

    def where(self, rows: np.ndarray) -> "Table":
        return replace(self, cells=self.cells[rows], lines=self.lines[rows])

    def find(self, *names: str) -> str | None:
        """The first of `names` that is a column, in any case, as the file spells it."""
        for name in names:
            matches = [c for c in self.names if c == name]
            matches = matches or [c for c in self.names if fold(c) == fold(name)]
            if len(matches) > 1:
                raise HatoolsError(f"{self.path}: has two columns called '{name}'. Rename one.")
            if matches:
                return matches[0]
        return None

    def require(self, *names: str) -> str:
        column = self.find(*names)
        if column is None:
            raise no_such_column(self.path, names[0], self.names)
        return column

    def text(self, column: str) -> list[str]:
        """A column's cells, with "" for each way of writing a missing value."""
        return ["" if cell.lower() in MISSING else cell for cell in self[column]]

    def numbers(self, column: str) -> np.ndarray:
        """A column as numbers, NaN where missing."""
        return self._numbers(column, self[column])

    def _numbers(self, column: str, given: Iterable[str]) -> np.ndarray:
        cells = ["" if cell.lower() in MISSING else cell for cell in given]
        group = "." if self._has_decimal_comma(column, cells) else ","
        values = np.empty(len(cells))
        for row, cell in enumerate(map(ungrouped, cells)):
            if re.fullmatch(_GROUPED % re.escape(group), cell):
                cell = cell.replace(group, "")
            if cell and not is_number(cell.removesuffix("%")):
                raise self.bad_cell(column, row, "expected a number")
            values[row] = float(cell.removesuffix("%").replace(",", ".") or "nan")
        return values

    def features(self, besides: Collection[str]) -> np.ndarray:
        """All other named columns as numbers, rows x columns, without any that hold remarks."""
        places = [place for place, name in enumerate(self.names) if name and name not in besides]
        cells, names = self.cells[:, places], [self.names[place] for place in places]
        with suppress(ValueError):
            return cells.astype(float)
        kept = [
            self._numbers(*pair)
            for pair in zip(names, cells.T, strict=True)
            if not is_remarks(pair[1])
        ]
        return np.array(kept).T

    def _has_decimal_comma(self, column: str, cells: Sequence[str]) -> bool:
        with_comma = [row for row, cell in enumerate(cells) if re.search(r",\d+([eE].*|%)?$", cell)]
        if not with_comma:
            return False
        if not all(re.fullmatch(_GROUPED % ",", cells[row]) for row in with_comma):
            return True
        if any("." in cell for cell in cells) or self.separator in ",;":
            return self.separator == ";"
        raise self.bad_cell(column, with_comma[0], "the comma may be a decimal or mark thousands")

    def bad_cell(self, column: str, row: int, problem: str) -> HatoolsError:
        line, cell = self.lines[row], self[column][row]
        return HatoolsError(f"{self.path}, line {line}: {column} is '{cell}': {problem}.")


def no_such_column(where: object, name: str, names: Sequence[str]) -> HatoolsError:
    by_fold = {fold(known): known for known in names}
    near = [by_fold[match] for match in get_close_matches(fold(name), by_fold, cutoff=0.5)]
    hint = f"The nearest are: {listing(near)}" if near else f"There are: {listing(names, 10)}"
    return HatoolsError(f"{where}: has no column '{name}'. {hint}.")


def read_table(path: Path, expected: Collection[str] = (), labels: bool = False) -> Table:
    """Read a table whose header should hold some of the `expected` names."""
    return table_of(path, read_lines(path, expected), labels=labels)


def table_of(path: Path, text: Lines, names: Sequence[str] = (), labels: bool = False) -> Table:
    """The lines as a table. With `names`, they have no header.

    Totals are dropped. With `labels`, only one in the last row is: a label may be "mean".
    """
    header = list(names) or _split(text.lines[0].lstrip("# "), text.separator)
    rows = {text.numbers[n]: text.cells(n) for n in range(not names, len(text.lines))}
    rows = {line: row for line, row in rows.items() if row != header and not is_comment(row[0])}
    totals = [line for line, row in rows.items() if fold(row[0]).strip(":") in _SUMMARY_ROWS]
    if not labels or totals == list(rows)[-1:]:
        rows = {line: row for line, row in rows.items() if line not in totals}
    # R leaves out the corner above its row names.
    if rows and all(len(row) == len(header) + 1 for row in rows.values()):
        header = ["", *header] if any(row[-1] for row in rows.values()) else header
    for line, row in rows.items():
        if any(row[len(header) :]):
            raise HatoolsError(
                f"{path}, line {line}: has {len(row)} cells, and the header has {len(header)}. "
                "Put quotes round cells that hold the separator."
            )
    padded = [(row + [""] * len(header))[: len(header)] for row in rows.values()]
    cells = np.array(padded, object).reshape(len(rows), len(header))
    return Table(path, header, cells, np.array(list(rows), int), text.separator)


def as_cell(text: str) -> str:
    """Text that can neither break a TSV row nor run as a spreadsheet formula."""
    text = re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]", lambda m: repr(m[0])[1:-1], text)
    return f"'{text}" if text.lstrip()[:1] in tuple('=+-@"') else text
