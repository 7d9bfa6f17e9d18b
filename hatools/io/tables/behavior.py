"""Behavioural tables, joined on subject: targets, covariates and families."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hatools.core.labels import label_key, plain_label
from hatools.core.traits import Behavior, Trait
from hatools.errors import HatoolsError, UsageError, listing, option
from hatools.io.tables import codes
from hatools.io.tables.cells import fold, is_number, number_in
from hatools.io.tables.dataframes import frame_table
from hatools.io.tables.table import Table, no_such_column, read_table
from hatools.names import is_path, subject_key
from hatools.notices import log

_NO_GROUPS = "none"
ID_COLUMNS = (
    "Subject",
    "participant_id",
    "subject_id",
    "SUB_ID",
    "src_subject_id",
    "subjectkey",
    "ID",
)
_BAND = re.compile(r"(\d+) ?[-–] ?(\d+)|(\d+) ?\+|> ?(\d+)")
"""Such as 22-25, 36+ and >35."""
_NUMBER_LIKE = re.compile(r"\(?[-+−\d.,\s'’eE%]*\d[%)-]?")
"""Wider than what is read, so that a column of such as (1.5) is refused, and not taken for classes."""


@dataclass(frozen=True)
class Request:
    """Which columns to take from which tables."""

    tables: Sequence[Any]
    """Paths or DataFrames. A DataFrame has its subjects in a column or in its index."""
    targets: Sequence[str]
    covariates: Sequence[str] = ()
    groups: str | None = None
    id_column: str | None = None
    missing: Sequence[str] = ()
    """Each is `VALUE`, or `COLUMN=VALUE`."""
    numeric: Sequence[str] = ()
    """Columns whose numbers are all true quantities, however much they look like codes."""
    classes: Sequence[str] = ()
    """Columns whose numbers are labels."""


def _among(name: str, names: Sequence[str]) -> bool:
    return fold(name) in map(fold, names)


def table_key(subject: str) -> str:
    """Also joins `NDAR_INV1` with `sub-NDARINV1`, and `HCD0008117` with its `_V1_MR` folder."""
    return re.sub(r"^ndar_|_v1_mr$", lambda m: "ndar" * (m[0] == "ndar_"), subject_key(subject))


class BehaviorTables:
    """The tables of a request, read and checked for its columns before any scan is."""

    def __init__(
        self, request: Request, optional: Sequence[str] = (), quantities: Sequence[str] = ()
    ) -> None:
        """`optional` are further targets, taken if the tables have them.

        `quantities` are known not to be classes, and are still checked for missing codes.
        """
        self.quantities = [*quantities, *request.numeric]
        self.ungrouped = fold(request.groups or "") == _NO_GROUPS
        request = replace(request, groups=None) if self.ungrouped else request
        traits = [*request.targets, *request.covariates]
        for name in (*request.numeric, *request.classes):
            if not _among(name, [*traits, *optional]):
                raise UsageError(
                    f"{option('numeric')} or {option('classes')} {name}: is no target or covariate."
                )
            if _among(name, request.numeric) and _among(name, request.classes):
                raise UsageError(
                    f"{name} cannot be both {option('numeric')} and {option('classes')}."
                )
        if twice := [name for name in request.targets if _among(name, request.covariates)]:
            raise UsageError(f"{twice[0]} is a target, so it cannot also be held constant.")
        wanted = [*traits, *filter(None, [request.groups])]
        header = [*wanted, *optional, *([request.id_column] if request.id_column else ID_COLUMNS)]
        self.tables = [
            read_table(Path(t), header) if is_path(t) else frame_table(t, "the behaviour table")
            for t in request.tables
        ]
        self.sources = listing(table.source for table in self.tables)
        declared = [n for t in self.tables for n in t.classes if not _among(n, self.quantities)]
        request = replace(request, classes=[*request.classes, *declared])
        present = [name for name in optional if any(table.find(name) for table in self.tables)]
        self.request = replace(request, targets=[*request.targets, *present])
        for name in wanted:
            if not any(table.find(name) for table in self.tables):
                names = [column for table in self.tables for column in table.names]
                raise no_such_column(self.sources, name, names)

    def for_subjects(self, subjects: Sequence[str]) -> Behavior:
        """The requested traits, each with a value for each of `subjects`."""
        request = self.request
        joined = [_Matched(table, subjects, request) for table in self.tables]
        targets = tuple(self._target(joined, name) for name in request.targets)
        covariates = tuple(self._covariate(joined, name) for name in request.covariates)
        for trait in (*targets, *covariates):
            log.info("%s: read as %s", trait.name, _summary(trait))
        groups = None if self.ungrouped or not joined else _groups(joined, request.groups)
        return Behavior(tuple(subjects), targets, covariates, groups)

    def _is_coded(self, joined: Sequence[_Matched], trait: Trait, is_target: bool) -> bool:
        """Whether a trait's numbers are, or may be, labels."""
        if trait.classes:
            if _among(trait.name, self.request.numeric):
                raise HatoolsError(
                    f"{option('numeric', trait.name)}: it holds {listing(trait.classes)}."
                )
            return False
        if _among(trait.name, self.request.classes):
            return True
        tables = [source.table for source in joined if source.table.find(trait.name)]
        banded = any(_are_bands(table.text(trait.name)) for table in tables)
        settled = banded or _among(trait.name, self.quantities)
        return not settled and codes.may_be_classes(trait.name, trait.values, is_target)

    def _covariate(self, joined: Sequence[_Matched], name: str) -> Trait:
        trait = _trait(joined, name)
        return _as_classes(trait) if self._is_coded(joined, trait, False) else trait

    def _target(self, joined: Sequence[_Matched], name: str) -> Trait:
        """Two distinct values make two classes, whether text or numbers."""
        trait = _trait(joined, name)
        count = len(np.unique(trait.values[np.isfinite(trait.values)]))
        where = f"{self.sources}: {trait.name}"
        if count < 2:
            raise HatoolsError(
                f"{where} does not vary among the matched subjects, or has no values."
            )
        if len(trait.classes) > 2:
            raise HatoolsError(
                f"{where} has {count} classes ({listing(trait.classes)}); expected numbers or "
                f"two classes. Leave the others out with {option('missing')}."
            )
        if self._is_coded(joined, trait, True) and count > 2:
            raise HatoolsError(
                f"{where} has only the values {listing(_as_classes(trait).classes)}, which may be "
                f"classes. Keep two with {option('missing')}, or if they are amounts, predict with "
                f"{option('numeric', trait.name)}."
            )
        is_numbers = count > 2 or _among(trait.name, self.quantities)
        return trait if trait.classes or is_numbers else _as_classes(trait)


class _Matched:
    """A table's rows for the scanned subjects. `owners` has each row's place among `subjects`."""

    def __init__(self, table: Table, subjects: Sequence[str], request: Request) -> None:
        self.subjects, self.request = subjects, request
        place = {table_key(subject): number for number, subject in enumerate(subjects)}
        column = table.require(request.id_column) if request.id_column else _id_column(table, place)
        owners = np.array([place.get(table_key(cell), -1) for cell in table.text(column)], int)
        matched = len(set(owners.tolist()) - {-1})
        if not matched:
            raise HatoolsError(
                f"{table.source}: no subject matches. Its {column} column has "
                f"{listing(table.text(column), 3) or 'no rows'}; the scans have "
                f"{listing(subjects, 3)}. Use {option('id_column')}, or {option('pattern')}."
            )
        log.info("%s: %d of %d subjects matched", table.source, matched, len(subjects))
        self.owners = owners[owners >= 0]
        self.table = table.where(owners >= 0)

    def without_missing(self, name: str) -> tuple[Table, str]:
        """A table of the one column, with the request's `missing` values blanked; and its name."""
        column = self.table.require(name)

        def spelling(cell: str) -> object:
            return number_in(cell) if is_number(cell) else label_key(cell)

        blank = set(map(spelling, self.request.missing))
        for of, _, code in (entry.rpartition("=") for entry in self.request.missing):
            if _among(of, [column]):
                blank.add(spelling(code.strip()))
        cells = ["" if spelling(cell) in blank else cell for cell in self.table[column]]
        return replace(self.table, names=[column], cells=np.array(cells, object)[:, None]), column


def _id_column(table: Table, place: dict[str, int]) -> str:
    """The column with a usual name for IDs, or else the one that holds most of the subjects."""
    if named := table.find(*ID_COLUMNS):
        return named
    # Row numbers can pass for IDs, so an unnamed column never counts.
    matching = [
        column
        for column in table.names
        if column and table.names.count(column) == 1
        if 2 * len(place.keys() & set(map(table_key, table.text(column))))
        > min(len(place), len(table.cells))
    ]
    if table.index and table.index in matching:
        return table.index
    if len(matching) != 1:
        raise HatoolsError(
            f"{table.source}: cannot tell which of {listing(matching or table.names)} holds the "
            f"subjects. Name it with {option('id_column')}."
        )
    return matching[0]


def _trait(joined: Sequence[_Matched], name: str, as_text: bool = False) -> Trait:
    """A column from whichever tables have it. Where rows repeat a subject, they must agree."""
    values: dict[int, float | str] = {}
    for source in (source for source in joined if source.table.find(name)):
        table, column = source.without_missing(name)
        cells = table.text(column)
        trusted = _among(column, [*source.request.numeric, *source.request.classes])
        as_named = _among(column, source.request.classes) and _are_bands(cells)
        parsed: Sequence[float | str] = list(map(subject_key, cells)) if as_text else cells
        parsed = parsed if as_text or as_named else _parse(table, column, trusted)
        for row, (owner, value) in enumerate(zip(source.owners.tolist(), parsed, strict=True)):
            if cells[row] and _folded(values.setdefault(owner, value)) != _folded(value):
                subject = source.subjects[owner]
                raise table.bad_cell(column, row, f"subject {subject} also has {values[owner]}")
    written = sorted(map(str, values.values()), reverse=True)
    # Genotypes such as AA, Aa and aa differ in nothing but their case.
    key = label_key if len(set(map(label_key, written))) > 1 else str
    spellings = {key(v): v for v in written}
    is_text = any(isinstance(value, str) for value in values.values())
    index = {folded: number for number, folded in enumerate(sorted(map(str, spellings)))}
    numbers = np.full(len(joined[0].subjects), np.nan)
    for owner, value in values.items():
        numbers[owner] = index[key(str(value))] if is_text else value
    return Trait(column, numbers, tuple(spellings[folded] for folded in index) if is_text else ())


def _folded(value: float | str) -> float | str:
    return label_key(value) if isinstance(value, str) else value


def _are_bands(cells: Sequence[str]) -> bool:
    return all(map(_BAND.fullmatch, filter(None, cells)))


def _parse(table: Table, column: str, trusted: bool) -> Sequence[float | str]:
    """Numbers, the middles of bands such as `22-25`, or else the text itself."""
    cells = table.text(column)
    filled = [cell for cell in cells if cell]
    if _are_bands(cells):
        return [_middle(cell) if cell else np.nan for cell in cells]
    if 2 * sum(bool(_NUMBER_LIKE.fullmatch(cell)) for cell in filled) < len(filled):
        return list(map(plain_label, cells))
    numbers = table.numbers(column)
    if not trusted and (found := codes.missing_codes(numbers)):
        flags = " ".join(option("missing", f"{code:.15g}") for code in found)
        problem = (
            f"far outside its other values. If it means missing, add {flags} (COLUMN=VALUE holds "
            f"for one column). If it is true, predict with {option('numeric')} or "
            f"{option('classes', column)}"
        )
        raise table.bad_cell(column, int(np.isin(numbers, found).argmax()), problem)
    if np.isinf(numbers).any():
        raise table.bad_cell(column, int(np.isinf(numbers).argmax()), "expected a finite number")
    return numbers.tolist()


def _middle(band: str) -> float:
    """An open band counts as its lowest value."""
    match = _BAND.fullmatch(band)
    assert match
    low, high, at_least, above = match.groups()
    return (int(low) + int(high)) / 2 if low else float(at_least or int(above) + 1)


def _as_classes(trait: Trait) -> Trait:
    levels = np.unique(trait.values[np.isfinite(trait.values)])
    values = np.where(np.isnan(trait.values), np.nan, levels.searchsorted(trait.values))
    return Trait(trait.name, values, tuple(f"{level:.15g}" for level in levels))


def _summary(trait: Trait) -> str:
    known = trait.values[np.isfinite(trait.values)]
    if trait.classes:
        return f"{len(trait.classes)} classes ({listing(trait.classes)})"
    return f"numbers from {known.min():g} to {known.max():g}" if len(known) else "empty"


def _groups(joined: Sequence[_Matched], chosen: str | None) -> np.ndarray | None:
    """Subjects linked by `chosen` or by a family share a group. One with no value stands alone."""
    names = [name for source in joined for name in source.table.names if codes.may_be_family(name)]
    groups, used = np.arange(len(joined[0].subjects)), []
    for name in {fold(name): name for name in filter(None, [*names, chosen])}.values():
        values = _trait(joined, name, as_text=True).values
        if not (name == chosen or codes.is_family_id(name) or codes.are_families(values)):
            log.info(
                "%s has too few values to be families; %s would use it", name, option("groups")
            )
            continue
        used.append(name)
        for value in np.unique(values[np.isfinite(values)]):
            linked = groups[values == value]
            groups[np.isin(groups, linked)] = linked.min()
    if not used:
        return None
    count = len(np.unique(groups))
    log.info("subjects who share a %s stay together: %d groups", " or ".join(used), count)
    return groups
