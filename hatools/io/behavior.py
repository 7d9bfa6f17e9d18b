"""Behavioural tables, joined on subject."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hatools.errors import HatoolsError, listing
from hatools.io.tables import Table, is_number, no_such_column, read_table
from hatools.names import subject_key
from hatools.notices import log
from hatools.traits import Behavior, Trait

FAMILY = "Family_ID"
_ID_COLUMNS = (
    "Subject",
    "participant_id",
    "subject_id",
    "SUB_ID",
    "src_subject_id",
    "subjectkey",
    "ID",
)
_SENTINELS = (-9999.0, -999.0)
_BAND = re.compile(r"(\d+) ?[-–] ?(\d+)|(\d+) ?\+|> ?(\d+)")


@dataclass(frozen=True)
class Request:
    """Which columns to take from which tables."""

    tables: Sequence[Path]
    targets: Sequence[str]
    covariates: Sequence[str] = ()
    groups: str | None = None
    id_column: str | None = None
    missing: Sequence[str] = ()


def _key(subject: str) -> str:
    """Also joins `NDAR_INV1` with `sub-NDARINV1`, and `HCD0008117` with its `_V1_MR` folder."""
    return re.sub(r"^ndar_|_v1_mr$", lambda m: "ndar" * (m[0] == "ndar_"), subject_key(subject))


class BehaviorTables:
    """The tables of a request, read and checked for its columns before any scan is."""

    def __init__(self, request: Request, optional: Sequence[str] = ()) -> None:
        """`optional` are further targets, taken if the tables have them."""
        wanted = [*request.targets, *request.covariates, *filter(None, [request.groups])]
        header = [*wanted, *optional, *([request.id_column] if request.id_column else _ID_COLUMNS)]
        self.tables = [read_table(path, header) for path in request.tables]
        present = [name for name in optional if any(table.find(name) for table in self.tables)]
        self.request = replace(request, targets=[*request.targets, *present])
        for name in wanted:
            if not any(table.find(name) for table in self.tables):
                names = [column for table in self.tables for column in table.names]
                raise no_such_column(listing(request.tables), name, names)

    def for_subjects(self, subjects: Sequence[str]) -> Behavior:
        request = self.request
        joined = [_Joined(table, subjects, request) for table in self.tables]
        targets = tuple(_as_target(_trait(joined, name), request) for name in request.targets)
        covariates = tuple(_trait(joined, name) for name in request.covariates)
        column = request.groups or next((FAMILY for t in self.tables if t.find(FAMILY)), None)
        groups = None
        if column:
            log.info("subjects who share a %s stay in one fold", column)
            groups = _groups(joined, [column, FAMILY])
        return Behavior(tuple(subjects), targets, covariates, groups)


class _Joined:
    """A table cut down to the rows of the scanned subjects."""

    def __init__(self, table: Table, subjects: Sequence[str], request: Request) -> None:
        self.subjects, self.missing = subjects, request.missing
        place = {_key(subject): number for number, subject in enumerate(subjects)}
        column = table.require(request.id_column) if request.id_column else _id_column(table, place)
        owners = np.array([place.get(_key(cell), -1) for cell in table.text(column)], int)
        matched = len(set(owners.tolist()) - {-1})
        if not matched:
            raise HatoolsError(
                f"{table.path}: no subject matches. Its {column} column has "
                f"{listing(table.text(column), 3) or 'no rows'}; the scans have "
                f"{listing(subjects, 3)}. Use --id-column, or --pattern."
            )
        log.info("%s: %d of %d subjects matched", table.path, matched, len(subjects))
        self.owners = owners[owners >= 0]
        self.table = table.where(owners >= 0)

    def without_missing(self, name: str) -> tuple[Table, str]:
        """A table of the one column, with `--missing` values blanked."""
        column = self.table.require(name)

        def spelling(cell: str) -> object:
            return (
                float(cell.replace(",", ".").replace("−", "-"))
                if is_number(cell)
                else cell.casefold()
            )

        codes = {spelling(code) for code in self.missing}
        cells = ["" if spelling(cell) in codes else cell for cell in self.table[column]]
        return replace(self.table, names=[column], cells=np.array(cells, object)[:, None]), column


def _id_column(table: Table, place: dict[str, int]) -> str:
    if named := table.find(*_ID_COLUMNS):
        return named
    # Row numbers can pass for IDs, so an unnamed column never counts.
    matching = [
        column
        for column in table.names
        if column and table.names.count(column) == 1
        if 2 * len(place.keys() & set(map(_key, table.text(column))))
        > min(len(place), len(table.cells))
    ]
    if len(matching) != 1:
        raise HatoolsError(
            f"{table.path}: cannot tell which of {listing(matching or table.names)} holds the "
            "subjects. Name it with --id-column."
        )
    return matching[0]


def _trait(joined: Sequence[_Joined], name: str, as_text: bool = False) -> Trait:
    """A column from whichever tables have it. Where rows repeat a subject, they must agree."""
    values: dict[int, float | str] = {}
    for source in (source for source in joined if source.table.find(name)):
        table, column = source.without_missing(name)
        cells = table.text(column)
        parsed = [subject_key(cell) for cell in cells] if as_text else _parse(table, column)
        for row, (owner, value) in enumerate(zip(source.owners.tolist(), parsed, strict=True)):
            if cells[row] and _folded(values.setdefault(owner, value)) != _folded(value):
                subject = source.subjects[owner]
                raise table.bad_cell(column, row, f"subject {subject} also has {values[owner]}")
    spellings = {_folded(v): v for v in sorted(map(str, values.values()), reverse=True)}
    is_text = any(isinstance(value, str) for value in values.values())
    index = {folded: number for number, folded in enumerate(sorted(map(str, spellings)))}
    numbers = np.full(len(joined[0].subjects), np.nan)
    for owner, value in values.items():
        numbers[owner] = index[str(value).casefold()] if is_text else value
    return Trait(column, numbers, tuple(spellings[folded] for folded in index) if is_text else ())


def _folded(value: float | str) -> float | str:
    return value.casefold() if isinstance(value, str) else value


def _parse(table: Table, column: str) -> Sequence[float | str]:
    """Numbers, the middles of bands such as `22-25`, or else the text itself."""
    cells = table.text(column)
    filled = [cell for cell in cells if cell]
    if all(map(_BAND.fullmatch, filled)):
        return [_middle(cell) if cell else np.nan for cell in cells]
    if 2 * sum(bool(re.fullmatch(r"[-+−\d.,\s'’eE%]*\d%?", cell)) for cell in filled) < len(filled):
        return cells
    numbers = table.numbers(column)
    for sentinel in _SENTINELS:
        others = numbers[np.isfinite(numbers) & ~np.isin(numbers, _SENTINELS)]
        far = not len(others) or sentinel < others.min() - min(np.ptp(others), 10 * others.std())
        if far and (numbers == sentinel).any():
            problem = (
                f"far outside its other values. If it means missing, add --missing {sentinel:g}"
            )
            raise table.bad_cell(column, int((numbers == sentinel).argmax()), problem)
    if np.isinf(numbers).any():
        raise table.bad_cell(column, int(np.isinf(numbers).argmax()), "expected a finite number")
    return numbers.tolist()


def _middle(band: str) -> float:
    """An open band counts as its lowest value."""
    match = _BAND.fullmatch(band)
    assert match
    low, high, at_least, above = match.groups()
    return (int(low) + int(high)) / 2 if low else float(at_least or int(above) + 1)


def _as_target(trait: Trait, request: Request) -> Trait:
    """Two distinct values make two classes, whether text or numbers."""
    levels = np.unique(trait.values[np.isfinite(trait.values)])
    where = f"{listing(request.tables)}: {trait.name}"
    if len(levels) < 2:
        raise HatoolsError(f"{where} does not vary among the matched subjects, or has no values.")
    if len(trait.classes) > 2:
        raise HatoolsError(
            f"{where} has {len(levels)} classes ({listing(trait.classes)}); expected numbers or "
            "two classes. Leave the others out with --missing."
        )
    if trait.classes or len(levels) > 2:
        return trait
    values = np.where(np.isnan(trait.values), np.nan, trait.values == levels[1])
    return Trait(trait.name, values, tuple(f"{level:g}" for level in levels))


def _groups(joined: Sequence[_Joined], columns: Sequence[str]) -> np.ndarray:
    """Subjects linked by any of the columns share a group. One with no value stands alone."""
    groups = np.arange(len(joined[0].subjects))
    for name in dict.fromkeys(columns):
        if any(source.table.find(name) for source in joined):
            values = _trait(joined, name, as_text=True).values
            for value in np.unique(values[np.isfinite(values)]):
                linked = groups[values == value]
                groups[np.isin(groups, linked)] = linked.min()
    return groups
