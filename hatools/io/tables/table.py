"""The one reader of text tables, as people, programs and spreadsheets save them.

`read_table` takes four steps: the file's lines (`lines.py`), its header (`headers.py`), the lines
that are rows, and their cells. `cells.py` makes numbers of the columns that are asked for.
"""

import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from hatools.errors import HatoolsError, listing
from hatools.io.disk.files import reading
from hatools.io.tables import headers
from hatools.io.tables.cells import MISSING, BadCell, are_remarks, fold, sure_decimal, to_numbers
from hatools.io.tables.lines import BLANK, Lines

TEXT_ENDINGS = tuple(
    ending + gz for gz in ("", ".gz") for ending in (".tsv", ".csv", ".1D", ".txt")
)
ROW_NUMBERS = re.compile(r"|unnamed:_\d|\.\.\.1|index|row_?(num(ber)?|id)?")
"""What pandas and R call a column of row numbers, folded."""
_TOTAL = re.compile(r'[\s"|]*(totals?|sum|mean|average):?"?(?=[\s,;|]|$)', re.I)
_MOST_STRAY_SPACES = 3
"""A line of so few spaces is a slip of the hand, even if that is just a row's worth."""


@dataclass(frozen=True)
class Table:
    """Named columns of cells, from a file or from memory."""

    source: Path | str
    """The file, or what messages call a table from memory."""
    names: list[str]
    """A name for each column, which is "" where no header gives one."""
    cells: np.ndarray
    """Rows x columns."""
    lines: np.ndarray
    """Each row's line in the file, or its position in memory."""
    separator: str = "\t"
    taken: dict[str, str] = field(default_factory=dict)
    """Which lines and columns were taken for what, as `ha-info --long` shows it."""
    index: str | None = None
    """The column that was a DataFrame's index, unless that may be mere row numbers."""
    classes: tuple[str, ...] = ()
    """The columns whose numbers a DataFrame declared to be categories."""

    def __getitem__(self, column: str) -> list[str]:
        return [cell.strip() for cell in self.cells[:, self.names.index(column)]]

    def where(self, rows: np.ndarray) -> Table:
        return replace(self, cells=self.cells[rows], lines=self.lines[rows])

    def find(self, *names: str) -> str | None:
        """The first of `names` that is a column, in any case, as the file spells it."""
        for name in names:
            matches = [c for c in self.names if c == name]
            matches = matches or [c for c in self.names if fold(c) == fold(name)]
            if len(matches) > 1:
                raise HatoolsError(f"{self.source}: has two columns called '{name}'. Rename one.")
            if matches:
                return matches[0]
        return None

    def require(self, *names: str) -> str:
        if (column := self.find(*names)) is None:
            raise no_such_column(self.source, names[0], self.names)
        return column

    def text(self, *names: str) -> list[str]:
        """The cells of the column that `require` finds, with "" for each missing value."""
        cells = self[self.require(*names)]
        missing = MISSING - {"-"} if "+" in cells else MISSING
        return ["" if cell.lower() in missing else cell for cell in cells]

    def filled(self, *names: str) -> list[str]:
        """`text`, for a column of names, in which none may be missing."""
        if "" in (cells := self.text(*names)):
            raise self.bad_cell(self.require(*names), cells.index(""), "expected a name")
        return cells

    def numbers(self, name: str) -> np.ndarray:
        """A column in float64, NaN where a cell is missing."""
        return self.values([self.names.index(self.require(name))])[:, 0]

    def values(self, places: Sequence[int], units: bool = False) -> np.ndarray:
        """Rows x columns in float64. With `units`, a column's cells may all end in the same."""
        try:
            return to_numbers(self.cells[:, places], self.separator, units)
        except BadCell as error:
            column, row, problem = error.args
            raise self.bad_cell(places[column], row, problem) from None

    def remarks(self) -> list[int]:
        """The columns that hold words."""
        columns = self.cells.T if self.cells.dtype == object else ()
        return [place for place, column in enumerate(columns) if are_remarks(column, place == 0)]

    def bad_cell(self, column: str | int, row: int, problem: str) -> HatoolsError:
        place = self.names.index(column) if isinstance(column, str) else column
        cell = str(self.cells[row, place]).strip()
        return HatoolsError(f"{self.at(row)}: {self.called(place)} is '{cell}': {problem}.")

    def at(self, row: int) -> str:
        """Where a row is, for a message."""
        unit = "line" if isinstance(self.source, Path) else "row"
        return f"{self.source}, {unit} {self.lines[row]}"

    def called(self, place: int) -> str:
        return self.names[place] or f"column {place + 1}"


def no_such_column(where: object, name: str, names: Sequence[str]) -> HatoolsError:
    by_fold = {fold(known): known for known in names}
    near = [by_fold[match] for match in get_close_matches(fold(name), by_fold, cutoff=0.5)]
    hint = f"The nearest are: {listing(near)}" if near else f"There are: {listing(names, 10)}"
    return HatoolsError(f"{where}: has no column '{name}'. {hint}.")


def is_table(path: Path) -> bool:
    """Whether a file's name is that of a text table or a workbook."""
    return path.name.lower().endswith((*map(str.lower, TEXT_ENDINGS), ".xlsx"))


def read_table(path: Path, expected: Collection[str] = (), header: bool | None = None) -> Table:
    """Read a table from a text file or a workbook.

    Parameters
    ----------
    expected
        Some names that the header may have. The cells then stay text. With none, it is a table of
        numbers, which keeps its rows of empty cells.
    header
        Whether there is a header, if the user has said.
    """
    with reading(path, "a table"):
        lines = Lines(path)
        if expected:
            found = headers.header_of_words(lines, expected, header)
        else:
            found = headers.header_of_numbers(lines, header)
        names, found = headers.names_in(lines, found)
        rows = _without_totals(_row_lines(lines, found, len(names), not expected), names)
        _require_width(lines, rows, len(names))
        if not rows and not expected:
            raise HatoolsError(f"{path}: has a header and no rows.")
        cells = _parse(list(rows.values()), lines.separator, len(names), as_text=bool(expected))
    # Separators at the ends of lines make columns. Without a header, only the last are sure to be.
    first = lines.split(next(iter(rows.values()), "")) + names
    used = [c for c, name in enumerate(names) if name or first[c] or is_filled(cells[:, c])]
    used = used if found.line else list(range(used[-1] + 1))
    numbers, taken = np.array(list(rows), int), _other_lines(lines, found, rows)
    return Table(path, [names[c] for c in used], cells[:, used], numbers, lines.separator, taken)


def _row_lines(
    lines: Lines, header: headers.Header, width: int, of_numbers: bool
) -> dict[int, str]:
    """The lines below the header, less comments, empty lines and the header's repeats.

    In a table of numbers, a full row of empty cells is kept: it is a censored frame.
    """
    rows, spaces = {}, lines.separator == " "
    for n, line in lines.text.items():
        cells = line.count(lines.separator) + 1
        # In a table of words, a full row may start with a cell such as "#2 scan".
        is_row = not (of_numbers or spaces) and cells == width > 1 and line[:2] != "# "
        is_comment = lines.is_comment(n) and not is_row
        if n < header.start or line == lines.text.get(header.line) or is_comment:
            continue
        is_full = len(line) == width - 1 > _MOST_STRAY_SPACES if spaces else cells >= width > 1
        if (of_numbers and is_full) or (line, width) == ('""', 1) or not BLANK.fullmatch(line):
            rows[n] = line
    return rows


def _without_totals(rows: dict[int, str], names: list[str]) -> dict[int, str]:
    """A label or a region may be called "mean" too, but then it is not in the last row alone."""
    words = {n: fold(word[1]) for n, line in rows.items() if (word := _TOTAL.match(line))}
    while last := words.pop(max(rows, default=0), ""):
        if last in (*words.values(), *map(fold, names)):
            break
        rows.popitem()
    return rows


def _require_width(lines: Lines, rows: dict[int, str], width: int) -> None:
    """Refuse a row with too few or too many cells. Most lines show theirs without being split."""
    for n, line in rows.items():
        if lines.separator == " " or '"' in line or line.count(lines.separator) + 1 != width:
            cells = lines.split(line)
            if len(cells) < width or any(cells[width:]):
                raise HatoolsError(
                    f"{lines.path}, line {n}: has {len(cells)} cells; expected {width}. Write n/a "
                    "for a missing value, and put quotes round a cell that holds the separator."
                )


def _other_lines(lines: Lines, header: headers.Header, rows: Collection[int]) -> dict[str, str]:
    """What the lines that are no rows were taken for."""
    top, start = header
    left = [n for n, line in lines.text.items() if n not in rows and not BLANK.fullmatch(line)]
    return {
        "title": listing(f"line {n}" for n in left if n < (top or start)),
        "header": f"line {top}" if top else "none",
        "units": listing(f"line {n}" for n in left if 0 < top < n < start),
        "comments and totals": listing(f"line {n}" for n in left if n >= start),
    }


def is_filled(cells: np.ndarray) -> bool:
    """Whether any cell is neither blank nor NaN."""
    return any(cell == cell and str(cell).strip() for cell in cells)


def _parse(lines: list[str], separator: str, width: int, as_text: bool) -> np.ndarray:
    """The cells. Unless `as_text`, columns of plain numbers come as numbers."""
    import pandas as pd

    if not lines:
        return np.empty((0, width), object)
    text = "\n".join([*lines, ""]).encode()
    decimal = None if as_text else sure_decimal(text, separator)
    return pd.read_csv(
        io.BytesIO(text),
        sep=r"\s+" if separator == " " else separator,
        header=None,
        usecols=range(width),
        decimal=decimal or ".",
        dtype=None if decimal else object,
        na_filter=bool(decimal),
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    ).to_numpy()


def as_cell(text: str) -> str:
    """Text that can neither break a TSV row nor run as a spreadsheet formula."""
    text = re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]", lambda m: repr(m[0])[1:-1], text)
    return f"'{text}" if text.lstrip()[:1] in tuple('=+-@"') else text


def quoted(cell: str) -> str:
    """A cell in quotes, as CSV has them."""
    return '"{}"'.format(cell.replace('"', '""'))
