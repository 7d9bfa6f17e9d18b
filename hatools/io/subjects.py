"""Choosing subjects by their IDs, which are typed or listed in files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from hatools.errors import HatoolsError, UsageError, listing, option
from hatools.io.disk.files import contents, reading
from hatools.io.tables.behavior import ID_COLUMNS, table_key
from hatools.io.tables.cells import fold
from hatools.io.tables.lines import BLANK, Lines
from hatools.io.tables.table import ROW_NUMBERS
from hatools.names import natural_order
from hatools.notices import log

# Other headings that people give a column of IDs.
_HEADING = re.compile(r"(participant|subject|subj|sub)s?[_-]?(id|label|name|list)?s?|ids|exclude.*")


class _Names:
    """The IDs that one option gives, each with the file that lists it."""

    def __init__(self, parameter: str, given: Sequence[str]) -> None:
        self.parameter, self.given = parameter, bool(given)
        self.spelt: dict[str, tuple[str, str]] = {}
        self.matched: set[str] = set()
        for item in given:
            listed = item.startswith("@")
            names = _listed(Path(item[1:]).expanduser()) if listed else _split(item)
            if not names and parameter == "subject":
                raise UsageError(f"{option(parameter)} '{item}' names nobody.")
            self.spelt |= {table_key(name): (name, item[1:] * listed) for name in names}

    def has(self, subject: str) -> bool:
        if found := (key := table_key(subject)) in self.spelt:
            self.matched.add(key)
        return found

    def require_matches(self, subjects: Iterable[str]) -> None:
        """A typed ID that nobody has is a slip. A study's list often has people without scans."""
        unmatched = [self.spelt[key] for key in self.spelt if key not in self.matched]
        known = f"The subjects are: {listing(sorted(subjects, key=natural_order), 12)}"
        if typed := [name for name, file in unmatched if not file]:
            raise HatoolsError(
                f"{option(self.parameter)}: no subject matches {listing(typed)}. {known}."
            )
        for file in dict.fromkeys(file for _, file in unmatched):
            names = [name for name, own in unmatched if own == file]
            log.warning("%s: no subject matches %s", file, listing(names, 12))


class SubjectChoice:
    """The subjects that `subject` names, or everyone, less those that `exclude` names."""

    def __init__(self, subject: Sequence[str] = (), exclude: Sequence[str] = ()) -> None:
        self.wanted, self.excluded = _Names("subject", subject), _Names("exclude", exclude)
        self.seen: dict[str, bool] = {}
        self.excluded_keys = frozenset(self.excluded.spelt)
        self.open_checks = 0

    def __bool__(self) -> bool:
        return self.wanted.given or self.excluded.given

    def takes(self, subject: str) -> bool:
        if subject not in self.seen:
            wanted = self.wanted.has(subject) or not self.wanted.given
            self.seen[subject] = not self.excluded.has(subject) and wanted
        return self.seen[subject]

    def are_among(self, subjects: Iterable[str]) -> bool:
        """Whether any of those who are wanted is one of these."""
        return any(table_key(subject) in self.wanted.spelt for subject in subjects)

    def excludes(self, subject: str) -> bool:
        return table_key(subject) in self.excluded_keys

    @contextmanager
    def checking(self) -> Iterator[None]:
        """At the end of the outermost such block, report the IDs that matched nobody in it."""
        self.open_checks += 1
        yield
        self.open_checks -= 1
        if self and self.seen and not self.open_checks:
            self.wanted.require_matches(self.seen)
            self.excluded.require_matches(self.seen)
            if not any(self.seen.values()):
                names = (each for each in (self.wanted, self.excluded) if each.given)
                options = " and ".join(option(each.parameter) for each in names)
                raise HatoolsError(f"with {options}, nobody is left of {listing(self.seen)}.")


def _split(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _listed(path: Path) -> list[str]:
    """A table's column of IDs, or else those of a plain list, with or without remarks."""
    with reading(path, "a list of subjects"):
        if not contents(path).strip():
            return []
        lines = Lines(path)
    rows = [
        lines.split(line.partition(" #")[0])
        for number, line in lines.text.items()
        if not BLANK.fullmatch(line) and not lines.is_comment(number)
    ]
    for number, row in enumerate(rows):
        if (column := _id_column(list(map(fold, row)))) is not None:
            if lines.separator == " " and len(row) > len(rows[-1]):  # a heading such as Subject ID
                column = 0
            return [row[column] for row in rows[number + 1 :] if any(row[column : column + 1])]
    if len(rows) > 1 and len(rows[0]) == 2 and ROW_NUMBERS.fullmatch(fold(rows[0][0])):
        return [row[-1] for row in rows[1:]]  # as R and pandas save one column
    if len(rows) == 1:
        first, *rest = (word for cell in rows[0] for word in cell.split())
        numbered = re.compile(r"\d" if re.search(r"\d", first) else "").search
        cells = [first, *takewhile(numbered, rest)]
    else:
        cells = [row[0].split()[0] for row in rows if any(row[:1])]
        # What follows an ID on its line is a remark or a measure, unless it says that it is an ID.
        cells += [cell for row in rows for cell in row[1:] if re.fullmatch(r"sub-\w+", cell)]
    return [cell.rstrip("/:") for cell in cells]


def _id_column(headings: list[str]) -> int | None:
    usual = (headings.index(fold(name)) for name in ID_COLUMNS if fold(name) in headings)
    others = (place for place, heading in enumerate(headings) if _HEADING.fullmatch(heading))
    return next(usual, next(others, None))
