"""The names and networks of an atlas's keys: a table, or FreeSurfer's, FSL's or ITK-SNAP's lookup."""

from itertools import takewhile
from pathlib import Path
from xml.etree.ElementTree import fromstring

from hatools.core.labels import label_key, plain_label
from hatools.errors import HatoolsError
from hatools.io.disk.files import contents, reading
from hatools.io.metadata.naming import split_suffix
from hatools.io.tables.cells import fold, is_number, number_in
from hatools.io.tables.lines import BLANK, Lines
from hatools.io.tables.table import ROW_NUMBERS, Table, read_table
from hatools.space.atlas import NO_PARCEL, Label

# As BIDS, XCP-D, nilearn and the atlases' own tables head them, the surest first.
_KEYS = (
    "index",
    "key",
    "id",
    "roi_label",
    "label_id",
    "roi_id",
    "parcel_id",
    "parcelid",
    "region_id",
    "regionid",
    "keyvalue",
    "value",
    "number",
    "no",
    "label",
    "roi",
    "parcel",
    "intensity",
    "code",
)
_NAMES = (
    "name",
    "label",
    "roi_name",
    "label_name",
    "parcel_name",
    "region_name",
    "regionname",
    "names",
    "labels",
    "region",
    "parcel",
    "roi",
    "abbreviation",
)
_NETWORKS = ("network", "network_label", "network_name", "networks", "community")
# What nilearn's and Workbench's lists call the key 0.
_UNLABELLED = ("background", NO_PARCEL)


def table_beside(atlas: Path) -> Path | None:
    """The `*_dseg.tsv` that has most of the words of the atlas's name and no others, as in BIDS."""
    words = {*split_suffix(atlas.name)[0].split("_"), "dseg"}
    tables = {path: set(path.stem.split("_")) for path in sorted(atlas.parent.glob("*dseg.tsv"))}
    fitting = [path for path, own in tables.items() if own <= words]
    return max(fitting, key=lambda path: len(tables[path]), default=None)


def read_lookup(path: Path) -> list[Label]:
    with reading(path, "a table of an atlas's labels"):
        if path.suffix.lower() == ".xml":
            rows = _in_fsl_xml(path)
        else:
            lines = Lines(path)
            rows = _in_table(path) if _has_header(lines) else _in_lines(lines)
    if not rows:
        raise HatoolsError(f"{path}: lists no labels.")
    known: dict[int, Label] = {}
    for row in rows:
        if known.setdefault(row.key, row) != row:
            raise HatoolsError(
                f"{path}: lists {row.key} twice, as {known[row.key].name} and {row.name}."
            )
    return list(known.values())


def _in_fsl_xml(path: Path) -> list[Label]:
    """A probabilistic atlas's index counts its volumes from 0, and its image of labels has one more."""
    root = fromstring(contents(path))
    offset = root.findtext("header/type", "").strip().lower().startswith("probab")
    return [
        # AAL's file has elements where FSL's have an attribute and text.
        Label(
            int(label.findtext("index") or label.attrib["index"]) + offset,
            (label.findtext("name") or label.text or "").strip(),
        )
        for label in root.iter("label")
    ]


def _has_header(lines: Lines) -> bool:
    rows = [row for n, row in lines.rows.items() if not lines.is_comment(n)]
    above = [row for row in rows if not any(map(str.isdecimal, row))]
    return any(fold(cell) in (*_KEYS, *_NAMES, *_NETWORKS) for row in above for cell in row)


def _in_table(path: Path) -> list[Label]:
    table = read_table(path, (*_KEYS, *_NAMES, *_NETWORKS))
    found = (column for name in _KEYS if (column := table.find(name)))
    key = next((column for column in found if _is_numeric(table, column)), None)
    name = next((c for name in _NAMES if (c := table.find(name)) and c != key), None)
    network = table.find(*_NETWORKS) or next((c for c in table.names if "network" in fold(c)), None)
    if not (name or (key and network)):
        table.require(_NAMES[0])
    names, networks = (table.text(c) if c else [""] * len(table.cells) for c in (name, network))
    names = [" ".join(text.split()) for text in names]
    spellings = {"none": ""}  # Gordon's parcels that are in no network have "None".
    networks = [spellings.setdefault(label_key(text), plain_label(text)) for text in networks]
    keys = _keys(table, key) if key else _first_column_keys(table) or _counted(names, path)
    return [Label(*row) for row in zip(keys, names, networks, strict=True)]


def _first_column_keys(table: Table) -> list[int]:
    """Distinct whole numbers under any heading are keys, unless they are pandas' row numbers."""
    cells = table[table.names[0]]
    keys = list(map(int, cells)) if all(map(str.isdecimal, cells)) else []
    are_rows = ROW_NUMBERS.fullmatch(fold(table.names[0])) and keys == list(range(len(keys)))
    return [] if are_rows or len(set(keys)) < len(keys) else keys


def _counted(names: list[str], path: Path) -> list[int]:
    """The keys of a list that gives none: from 1, or from 0 if it starts with the background."""
    if (top := names[0].lower() if names else "") == "unknown":
        raise HatoolsError(
            f"{path}: starts with {names[0]}, which may be the key 0 or 1. Give each name its key."
        )
    first = 0 if top in _UNLABELLED else 1
    return list(range(first, first + len(names)))


def _is_numeric(table: Table, column: str) -> bool:
    return 2 * sum(cell[:1].isdigit() for cell in table[column]) > len(table.cells)


def _keys(table: Table, column: str) -> list[int]:
    keys = table.numbers(column)
    if (bad := keys % 1 != 0).any():
        raise table.bad_cell(column, int(bad.argmax()), "expected a whole number")
    return keys.astype(int).tolist()


def _in_lines(lines: Lines) -> list[Label]:
    """A key and a name on each line; or, as Workbench writes, a name above each key and colour; or
    only a name."""
    rows = {
        n: line.split() if lines.separator in " \t" else list(filter(None, lines.split(line)))
        for n, line in lines.text.items()
        if not (BLANK.fullmatch(line) or lines.is_comment(n))
    }
    cells = list(rows.values())
    if cells[1:] and all(len(row) == 5 and all(map(str.isdecimal, row)) for row in cells[1::2]):
        pairs = zip(cells[::2], cells[1::2], strict=True)
        return [Label(int(key), " ".join(name)) for name, (key, *_) in pairs]
    keys = {n: number_in(row[0].strip('"')) for n, row in rows.items()}
    keyless = [n for n, key in keys.items() if key % 1 != 0]
    if len(keyless) == len(rows) and not all(is_number(row[-1]) for row in cells):
        names = [" ".join(row) for row in cells]
        return list(map(Label, _counted(names, lines.path), names, strict=True))
    if keyless:
        raise HatoolsError(
            f"{lines.path}, line {keyless[0]}: does not start with a parcel's key. Correct it, or "
            "head the columns index and name."
        )
    # Colours come before the name for FSLeyes and ITK-SNAP, and after it for FreeSurfer.
    before = min((_leading_numbers(row[1:-1]) for row in cells), default=0)
    after = min((_leading_numbers(row[: before + 1 : -1]) for row in cells), default=0)
    # A lone number is no colour, and may be all that tells Area 4 from Area 44.
    if after == 1 and len({tuple(row[1 + before : -1]) for row in cells}) < len(cells):
        after = 0
    names = [" ".join(row[1 + before : len(row) - after]).strip('"') for row in cells]
    return [Label(int(key), name) for key, name in zip(keys.values(), names, strict=True)]


def _leading_numbers(cells: list[str]) -> int:
    return len(list(takewhile(is_number, cells)))
