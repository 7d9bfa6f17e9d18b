"""Which rows of a table of labels or regressors describe a scan's frames or maps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hatools.core.pairing import UNPAIRED, are_named, places_by_name
from hatools.core.scan import Scan
from hatools.errors import HatoolsError, listing
from hatools.names import natural_order


def rows_of(scan: Scan, rows: int, source: Path | str) -> np.ndarray:
    """Which of a table's rows are a scan's frames. It may list the whole run, or the frames kept."""
    if rows == scan.frames.length:
        return scan.frames.numbers
    if rows == len(scan.frames):
        return np.arange(rows)
    raise HatoolsError(
        f"{source}: has {rows} rows for {scan}, which has {scan.frames.length} frames. "
        "Give every frame a row, with n/a for no label, and several runs a run column."
    )


def rows_named(scan: Scan, listed: Sequence[str], source: Path | str) -> np.ndarray | None:
    """The row in which each map is `listed`; `None` if the names do not correspond at all."""
    # A name that is listed once serves all its repeats.
    once = len(set(listed)) == len(listed)
    names = list(dict.fromkeys(scan.map_names) if once else scan.map_names)
    if (places := places_by_name(names, listed)) is None:
        return None
    if absent := [name for name, place in zip(names, places, strict=True) if place == UNPAIRED]:
        raise HatoolsError(
            f"{source}: has no row for {listing(absent)} of {scan}. Give every map a row, with n/a "
            "for no label."
        )
    row_of = dict(zip(names, places, strict=True))
    return np.array([row_of[name] for name in scan.map_names]) if once else places


@dataclass
class SharedRows:
    """Rows that name no maps, and serve several scans. A map keeps its row in any order."""

    source: Path | str
    count: int
    labels: Sequence[str] = ()
    seen: list[tuple[Scan, np.ndarray]] = field(default_factory=list)
    """The first scan with each set of names, and its rows."""

    def __call__(self, scan: Scan) -> np.ndarray:
        for first, rows in self.seen:
            places = places_by_name(scan.map_names, first.map_names)
            if places is None:
                continue
            paired = places != UNPAIRED
            if paired.all() and self._plainly_follow(first, rows):
                return rows[places]
            if (rows_of(scan, self.count, self.source)[paired] != rows[places[paired]]).any():
                raise HatoolsError(
                    f"{scan}: lists its maps in another order than {first}, and {self.source} does "
                    "not say whose order it has. Give labels with a map column of the maps' names."
                )
        rows = rows_of(scan, self.count, self.source)
        if are_named(scan.map_names) and all(s.map_names != scan.map_names for s, _ in self.seen):
            self.seen.append((scan.described(), rows))
        return rows

    def _plainly_follow(self, first: Scan, rows: np.ndarray) -> bool:
        """Whether the rows are surely in that scan's order: it is sorted, or its names bear them out."""
        names = [name.casefold() for name in first.map_names]
        if names in (sorted(names), sorted(names, key=natural_order)):
            return True
        labels = (self.labels[row].casefold() for row in rows)
        return len(self.labels) > 0 and all(map(str.__contains__, names, labels, strict=False))
