"""What the statistics need of a cohort's connectomes, whether or not those fit in memory.

`gather` in `profiles.py` gives `Edges`, a table in memory, or for fine connectomes `Profiles`, which
stay on disk. Both are `Connectomes`, and are used a region at a time:

    cohort = gather(scans)
    for region, gram in cohort.grams(regions):  # each region, and last the whole
        ...
    for region, blocks in cohort.blocks([cohort.whole]):
        for values, places in blocks:
            weights[places] = dual @ values

Keep only what is small of each: 360 Gram matrices of 3,600 scans are 37 GB.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from hatools.core.scan import Scan
from hatools.errors import HatoolsError
from hatools.names import natural_order
from hatools.notices import log
from hatools.numerics.grouping import grouped
from hatools.runtime.resources import require_memory

WHOLE = "all"
"""The name of the region that has every value once."""
SMALL = 20_000_000
"""Up to this many values, float64 costs no time that anyone would notice."""
# A block should stay in cache, be wide enough for a fast product, and narrow enough for float32 sums.
_BLOCK_VALUES, _NARROWEST, _WIDEST = 500_000, 4096, 16_384
# A region's Gram matrix, the total, and what a statistic makes of them.
_MATRICES = 6


@dataclass(frozen=True, eq=False)
class Region:
    """Part of a connectome: all the values of some columns, or only those with some `rows`."""

    name: str
    columns: np.ndarray
    number: int | None = None
    """Its place in the atlas. The whole has none."""
    rows: np.ndarray | None = None


class Block(NamedTuple):
    """Some of the values that every scan has. It holds only until the next block is asked for."""

    values: np.ndarray
    """Scans x values, float32."""
    places: np.ndarray
    """Where each is among the cohort's `size` values, in the order that `as_scan` takes."""


@dataclass(frozen=True, eq=False)
class Gram:
    """The products between scans over some values. Those of separate values add up."""

    products: np.ndarray
    """Between each scan less the mean scan, then that mean, then a vector of ones."""

    @classmethod
    def of(cls, blocks: Iterable[Block], scans: int, dtype: type) -> Gram:
        """The mean goes first, since in float32 it would swamp the differences between scans."""
        products = np.zeros((scans + 2, scans + 2))
        share: np.ndarray = np.full(scans, 1 / scans, dtype)
        for values, _ in blocks:
            rows: np.ndarray = np.empty((scans + 2, values.shape[1]), dtype)
            rows[-2], rows[-1] = share @ values, 1
            np.subtract(values, rows[-2], out=rows[:-2])
            products += rows @ rows.T
        return cls(products)

    def __add__(self, other: Gram) -> Gram:
        return Gram(self.products + other.products)

    @property
    def centred(self) -> np.ndarray:
        """Scans x scans, in float64, with each value less its mean over the scans."""
        return self.products[:-2, :-2]

    @property
    def size(self) -> int:
        """How many values were multiplied."""
        return round(self.products[-1, -1])

    def covariances(self) -> np.ndarray:
        """Scans x scans: products with each scan less its own mean, as a correlation takes them."""
        with_mean, sums = self.products[-2, :-2], self.products[-1, :-2] + self.products[-1, -2]
        raw = self.centred + with_mean + with_mean[:, None] + self.products[-2, -2]
        return raw - np.outer(sums, sums / self.size)


@dataclass(frozen=True, eq=False)
class Connectomes:
    """A cohort's connectomes, in order of subject and run.

    Correlations are Fisher-transformed if `fisher_z`. Values that any scan lacks are left out.
    """

    scans: Sequence[Scan]
    """Their descriptions, which can no longer be loaded."""

    @property
    def size(self) -> int:
        """How many values a connectome has."""
        raise NotImplementedError

    def subset(self, keep: np.ndarray) -> Self:
        """Only the scans that a mask keeps."""
        raise NotImplementedError

    def complete(self) -> np.ndarray:
        """A mask of the values that every scan has. Refuses a cohort with too few of those."""
        raise NotImplementedError

    def _pieces(self, regions: Sequence[Region]) -> Iterator[tuple[Region, Block]]:
        """Each region's blocks in turn, none of them empty."""
        raise NotImplementedError

    def _matrix(self, values: np.ndarray) -> np.ndarray:
        """A connectome's rows x columns, from its `size` values."""
        raise NotImplementedError

    def _whole_gram(self, regions: Sequence[Region], total: Gram) -> Gram:
        """The whole's Gram matrix, given the `total` of those of the `regions`."""
        return self._gram(block for _, block in self._pieces([self.whole]))

    @cached_property
    def runs(self) -> list[str]:
        """The names of the runs, in natural order."""
        return sorted({scan.visit for scan in self.scans}, key=natural_order)

    def rows_by_subject(self, runs: Sequence[str] | None = None) -> dict[str, list[int]]:
        """Each subject's places in `scans`, of all runs or of those named."""
        rows = (row for row, scan in enumerate(self.scans) if runs is None or scan.visit in runs)
        return grouped(rows, lambda row: self.scans[row].subject)

    def of_runs(self, runs: Iterable[str]) -> Self:
        """Only the scans of these runs."""
        return self.subset(np.isin([scan.visit for scan in self.scans], list(runs)))

    @property
    def whole(self) -> Region:
        """Every value, once."""
        return Region(WHOLE, np.arange(self.scans[0].space.size))

    @property
    def is_small(self) -> bool:
        """Whether the values can be worked on in float64."""
        return len(self.scans) * self.size <= SMALL

    def blocks(self, regions: Sequence[Region]) -> Iterator[tuple[Region, Iterator[Block]]]:
        """Each region that has values, with those in blocks of a few megabytes.

        Ask for all the regions in one call, which reads the files once.
        """
        for region, pieces in groupby(self._pieces(regions), lambda piece: piece[0]):
            yield region, (block for _, block in pieces)

    def grams(
        self, regions: Sequence[Region] = (), whole: bool = True
    ) -> Iterator[tuple[Region, Gram]]:
        """The Gram matrix of each region that has two or more values, and last that of the `whole`.

        The whole also has the columns that are in no region, and each edge only once.
        """
        job = f"comparing all pairs of {len(self.scans):,} scans"
        require_memory(_MATRICES * 8 * len(self.scans) ** 2, job, "Use fewer runs.")
        total = self._gram(())
        for region, blocks in self.blocks(regions):
            gram = self._gram(blocks)
            total.products[:] += gram.products
            if gram.size > 1:
                yield region, gram
        if whole:
            yield self.whole, self._whole_gram(regions, total)

    def gram(self) -> Gram:
        """The Gram matrix of the whole."""
        return next(self.grams())[1]

    def as_scan(self, values: np.ndarray, name: str, measure: str) -> Scan:
        """A connectome of the whole group, from one number for each of the `size` values."""
        matrix, first = self._matrix(values).astype(np.float32), self.scans[0]
        return Scan(
            "group",
            name,
            first.space,
            first.frames,
            matrix.view,
            "connectome",
            measure=measure,
            history=first.history,
            format="cifti",
            targets=first.targets,
        )

    def _gram(self, blocks: Iterable[Block]) -> Gram:
        return Gram.of(blocks, len(self.scans), float if self.is_small else np.float32)

    @property
    def _block_width(self) -> int:
        return min(max(_BLOCK_VALUES // len(self.scans), _NARROWEST), _WIDEST)

    @cached_property
    def present(self) -> np.ndarray:
        """`complete`, found and reported once."""
        return self.complete()

    def _enough(self, complete: np.ndarray, gaps: Iterable[int]) -> np.ndarray:
        """Check a mask of complete values. `gaps`, which counts each scan's, is for the refusal."""
        count = np.count_nonzero(complete)
        if count < (1 if len(complete) == 1 else 2):
            most, scan = max(zip(gaps, self.scans, strict=False), key=lambda pair: pair[0])
            raise HatoolsError(
                f"too few edges are present in every scan. {scan} lacks the "
                f"most, {most:,} of {len(complete):,}; leave such scans out."
            )
        if left_out := len(complete) - count:
            log.warning(
                "%d of %d edges are missing in some scan, and left out", left_out, len(complete)
            )
        return complete


def require_alike(scan: Scan, first: Scan) -> None:
    """Refuse a scan that is no connectome, or is of another scale or measure than the first."""
    scan.require("connectome", remedy="Pipe it through ha-connectome.")
    if scan.is_square != first.is_square:
        fine, square = (first, scan) if scan.is_square else (scan, first)
        raise HatoolsError(
            f"{fine}: is a fine connectome, and {square} is not. Score each set apart."
        )
    if None not in (scan.measure, first.measure) and scan.measure != first.measure:
        raise HatoolsError(f"{scan}: holds {scan.measure}, and {first} holds {first.measure}.")


def name_parts(scans: Sequence[Scan]) -> list[Scan]:
    """Where a choice of frames cut a run into parts, call them `RUN_part-1` and so on."""
    counts = Counter((scan.subject, scan.run) for scan in scans)
    cut = {run for (_, run), count in counts.items() if count > 1}
    numbered: Counter[tuple[str, str]] = Counter()
    named = []
    for scan in scans:
        numbered[scan.subject, scan.run] += 1
        part = numbered[scan.subject, scan.run] if scan.run in cut else None
        named.append(replace(scan, part=part) if part else scan)
    return named
