"""Taking a scan through maps that keep the columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial, reduce
from typing import Any, Self

import numpy as np

from hatools.align.local.maps import Map, TiledMap, form_of, stages_of, through
from hatools.align.local.strips import Strips, empty_pieces
from hatools.align.stored import Mapped, StoredMap, has_data
from hatools.core.blocks import BlockReceiver, InBlocks
from hatools.core.scan import Scan
from hatools.core.transform import Arrays, Transforms
from hatools.notices import DEAD_COLUMNS, log, tally
from hatools.numerics.standardize import (
    cache_blocks,
    centre,
    each_series,
    floor_of,
    scale_of,
    zscore,
)
from hatools.runtime.parallel import chunks, for_each
from hatools.space.layout import Grayordinates, Space, some_columns
from hatools.space.matching import ABSENT, Mismatch, describe_absent, locate, locate_all


class ColumnMap(StoredMap):
    """From a subject's columns to the same columns. Those that the fit left out pass through.

    With selected features, the others are dropped.
    """

    def load(self, arrays: Arrays) -> Any:
        stages = stages_of(arrays)[:: -1 if self.reverse else 1]
        return [form_of(self.file.tiling).restore(stage, self.reverse) for stage in stages]

    def __call__(self, data: np.ndarray) -> np.ndarray:
        return reduce(lambda values, stage: through(stage, values), self.parts, data)

    def map_scan(self, scan: Scan, onward: Sequence[Self], standardize: bool) -> Mapped:
        file = self.file
        if file.settings.select_features:
            scan, file = _cut(scan, file), _selected(file)
        columns = _match(file, scan.space)
        send = partial(_send, scan, columns, [self, *onward], standardize)
        load = partial(_collected, send, scan.shape)
        return scan.space, InBlocks(load, send) if standardize else load

    def matrix(self) -> Any:
        matrix = super().matrix()
        if not self.file.settings.select_features:
            return matrix
        selected = np.sort(self.file.columns)
        return matrix[selected][:, selected] if self.reverse else matrix[selected]

    def _plain_matrix(self) -> Any:
        from scipy import sparse

        stages = (form_of(self.file.tiling).matrix(stage.arrays()) for stage in self.parts)
        inner = sparse.coo_array(reduce(lambda first, then: then @ first, stages))
        columns, size = self.file.columns.astype(np.int32), self.file.space.size
        passing = np.ones(size, np.float32)
        passing[columns] = 0
        places = columns[inner.row], columns[inner.col]
        return sparse.csr_array((inner.data, places), (size, size)) + sparse.diags_array(passing)

    @staticmethod
    def template(file: Transforms, arrays: Arrays) -> np.ndarray:
        result = np.zeros((file.space.size, arrays["data"].shape[1]), np.float32)
        result[file.columns] = arrays["data"]
        return result.T


@lru_cache(maxsize=4)
def _selected(file: Transforms) -> Transforms:
    """The file as if the selected columns were its whole space."""
    keep = np.isin(np.arange(file.space.size), file.columns)
    return replace(
        file, space=some_columns(file.space, keep), columns=keep.cumsum()[file.columns] - 1
    )


def _cut(scan: Scan, file: Transforms) -> Scan:
    """The scan without the columns that were not selected."""
    space = _selected(file).space
    if scan.space == space:
        return scan
    columns = locate_all(file.space, scan.space)[np.sort(file.columns)]
    return replace(scan, space=space, load=lambda: scan.load().T[columns].T)


@lru_cache(maxsize=4)
def _match(file: Transforms, space: Space) -> np.ndarray:
    """Where the aligned columns are in `space`."""
    where = locate(file.space, space)
    absent = where == ABSENT
    # Searchlights stay inside a structure, so whole structures may be missing.
    separable = isinstance(file.space, Grayordinates) and file.settings.scheme == "searchlight"
    parts = [part for _, part in file.space] if isinstance(file.space, Grayordinates) else []
    whole = separable and all(absent[part].all() == absent[part].any() for part in parts)
    if absent.all() or (absent[file.columns].any() and not whole):
        raise Mismatch(f"it has {space}, and lacks {describe_absent(file.space, where)}")
    columns = where[file.columns]
    if others := space.size - int((columns != ABSENT).sum()):
        _report_uncovered(file.template_identity, others)
    return columns


@lru_cache(maxsize=1)
def _report_uncovered(template: str, count: int) -> None:
    """Once, and not for each file of a folder."""
    log.info("the transforms do not cover %d columns, which stay unaligned", count)


def _collected(
    send: Callable[[BlockReceiver, np.ndarray], None], shape: tuple[int, int]
) -> np.ndarray:
    result = np.empty(shape[::-1], np.float32)

    def store(columns: np.ndarray, block: np.ndarray, scale: np.ndarray) -> None:
        each_series(np.multiply, block, scale)
        result[columns] = block

    send(store, np.ones(len(result), bool))
    return result.T


def _send(
    scan: Scan,
    columns: np.ndarray,
    maps: Sequence[ColumnMap],
    standardize: bool,
    receive: BlockReceiver,
    wanted: np.ndarray,
) -> None:
    """Hand over the `wanted` columns of the mapped scan. Unless it is to `standardize`, scales are 1.

    A dead column lends nothing to its neighbours, and is kept like one that the fit left out.
    """
    series, present = scan.load().T, columns != ABSENT
    frames, floor = series.shape[1], floor_of(series)
    stages, used = _stages(maps, present & wanted[columns])
    data, live = _prepare(scan, series, columns, used, standardize)
    tally(DEAD_COLUMNS, int((used & present & ~live).sum()), str(scan))
    others = np.setdiff1d(np.flatnonzero(wanted), columns[live], assume_unique=True)
    kept = series[others]
    del series
    for stage in stages[:-1]:
        data = through(stage, data)
        data[:, ~live] = 0

    def deliver(part: slice, pieces: np.ndarray) -> None:
        block = pieces.swapaxes(0, 1).reshape(pieces.shape[1], -1)[:, :frames]
        rows = slice(None) if live[part].all() else live[part]
        if len(block := block[rows]):
            # The inputs have no mean, so neither have the outputs.
            scale = scale_of(block) if standardize else np.ones(len(block), np.float32)
            receive(columns[part][rows], block, scale)

    def keep(part: slice) -> None:
        block = kept[part]
        scale = centre(block, floor) if standardize else np.ones(len(block), np.float32)
        receive(others[part], block, scale)

    stages[-1].apply(data, deliver)
    for_each(keep, cache_blocks(*kept.shape))


def _stages(maps: Sequence[ColumnMap], wanted: np.ndarray) -> tuple[list[Map], np.ndarray]:
    """The steps that make the `wanted` outputs, and a mask of the columns that they use."""
    stages: list[Map] = []
    for stage in reversed([stage for each in maps for stage in each.parts]):
        if isinstance(stage, TiledMap):
            stage = Strips.of(stage, wanted)
        wanted = stage.used(len(wanted)) if isinstance(stage, Strips) else np.ones_like(wanted)
        stages.insert(0, stage)
    return stages, wanted


def _prepare(
    scan: Scan, series: np.ndarray, columns: np.ndarray, used: np.ndarray, standardize: bool
) -> tuple[np.ndarray, np.ndarray]:
    """What to map, as pieces x columns x frames, and which of the `used` columns are live."""
    frames, floor = series.shape[1], floor_of(series)
    data, live = empty_pieces(len(columns), frames), np.zeros(len(columns), bool)
    pieces = chunks(frames, data.shape[2])

    def fill(part: slice) -> None:
        block = series[columns[part]]
        found = zscore(block, floor) if standardize else has_data(block, scan, floor)
        live[part] = found & (columns[part] != ABSENT)
        block[~live[part]] = 0
        for into, piece in zip(data[:, part], pieces, strict=True):
            into[:, : piece.stop - piece.start] = block[:, piece]
        into[:, piece.stop - piece.start :] = 0

    for_each(fill, [part for part in cache_blocks(len(columns), frames) if used[part].any()])
    return data, live
