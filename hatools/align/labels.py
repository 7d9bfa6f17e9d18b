"""Taking a parcellation through transforms. Keys are names, so they are never averaged."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hatools.align.stored import StoredMap
from hatools.core.scan import Scan
from hatools.errors import HatoolsError, option
from hatools.notices import tally
from hatools.runtime.parallel import chunks
from hatools.space.matching import ABSENT, Mismatch, locate, matching

# Labels are mapped this many at a time, so that memory does not grow with their number.
_BATCH = 96


def mapped_labels(scan: Scan, maps: Sequence[StoredMap]) -> Scan:
    """Each label's 0/1 map goes through the maps, and each column takes the strongest.

    What is unlabelled competes as one more label, so a lone region can move and does not spread.
    """
    file = maps[0].file
    if file.components:
        raise HatoolsError(
            f"{scan}: holds labels, and {file.source} maps to components, which have no place on "
            f"the brain. Fit a {option('method')} that keeps the columns, such as procrustes."
        )
    with matching(scan, file.source):
        columns = locate(file.space, scan.space)[file.columns]
        if not (present := columns != ABSENT).any():
            raise Mismatch(f"it has {scan.space}, and none of them was aligned")

    def load() -> np.ndarray:
        rows = np.array(scan.load(), np.float32)
        for row in rows:
            before = np.unique(row)
            keys = np.where(present, row[columns], np.nan)
            row[columns[present]] = _strongest(keys, maps)[present]
            lost = np.count_nonzero(np.setdiff1d(before, row))
            tally("labels that are nowhere the strongest, and vanish", lost, whose)
        return rows

    whose = f"{scan}, for {maps[-1].transform.subject}"
    return replace(scan, load=load, sources=(*scan.sources, *(each.file.source for each in maps)))


def _strongest(keys: np.ndarray, maps: Sequence[StoredMap]) -> np.ndarray:
    """A column that no label reaches keeps its key. NaN is a column that the atlas lacks."""
    labels = np.unique(keys[~np.isnan(keys)])
    best, strength = keys.copy(), np.zeros(len(keys), np.float32)
    for part in chunks(len(labels), _BATCH):
        votes = (keys[:, None] == labels[part]).astype(np.float32)
        for each in maps:
            votes = each(votes)
        winners = votes.argmax(axis=1)
        strongest = votes[np.arange(len(keys)), winners]
        better = strongest > strength
        best[better], strength[better] = labels[part][winners[better]], strongest[better]
    return best
