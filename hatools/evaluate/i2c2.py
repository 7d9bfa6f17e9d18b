"""The image intraclass correlation (Shou et al. 2013): 1 - within-subject / total variance.

Every sum of squares is a sum of squared distances between scans. One sweep over the edges gives
those that the estimate and its interval need, and one Gram matrix serves all permutations. Fine
connectomes, and the regions of an atlas, get everything from a Gram matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from operator import iadd
from typing import NamedTuple

import numpy as np

from hatools.core.traits import Row
from hatools.errors import HatoolsError, listing
from hatools.evaluate.connectomes import Connectomes, Gram
from hatools.evaluate.design import design_of
from hatools.evaluate.edges import Edges
from hatools.names import select_runs
from hatools.numerics.resampling import (
    BATCH_VALUES,
    Resampling,
    jackknife_margins,
    p_value,
    shuffles,
)
from hatools.runtime.parallel import chunks, for_each

ABSENT = -1
"""In place of a scan's row, where a subject lacks the run."""
# Beyond this many scans, the cosines between all pairs cost more than the rest. So the test is first
# tried on a sample of the edges.
_LARGE_COHORT, _SAMPLED_EDGES = 1000, 2000
# The sample settles it if the data beat every permutation by this many of their standard deviations,
# and there are enough permutations to estimate that.
_FAR, _ENOUGH_FOR_SPREAD = 10, 20
# Beyond this many scans, only one matrix of cosines is kept at a time.
_HUGE_COHORT = 10_000
# Edges are centred this many values at a time, since there may be no room for a second table.
_BLOCK_VALUES = 20_000_000


@dataclass(frozen=True)
class Variant:
    """Which of the estimators of R's I2C2 package to use."""

    twoway: bool = False
    """First remove each run's mean."""
    symmetric: bool = False
    """Weight every pair of scans alike."""


class Estimate(NamedTuple):
    """An I2C2, with what its interval needs."""

    value: float
    left_out: np.ndarray
    """The estimate without each subject in turn."""
    unbiased: float
    """The estimate without its bias, which is about one part in the number of scans."""

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% jackknife interval, made on the log ratio of variances, which is nearly normal."""
        with np.errstate(divide="ignore", invalid="ignore"):
            less, more = np.exp(jackknife_margins(np.log(1 - self.left_out))).tolist()
        low, high = 1 - (1 - self.unbiased) * more, 1 - (1 - self.unbiased) / less
        # Over many edges the margin can be less than the bias.
        return min(low, self.value), max(high, self.value)


class ScanProducts:
    """The dot products between connectomes that I2C2 of any set of runs can be computed from.

    Connectomes are centred on the mean of all, or on their run's if the variant is two-way.
    """

    def __init__(self, cohort: Connectomes, variant: Variant) -> None:
        self.cohort, self.variant = cohort, variant
        runs, by_subject = cohort.runs, cohort.rows_by_subject()
        self.place_of = {run: place for place, run in enumerate(runs)}
        self.run_of = np.array([self.place_of[scan.visit] for scan in cohort.scans])
        self.slots = np.full((len(by_subject), len(runs)), ABSENT)
        """Subjects x runs: the row of each scan in `cohort`, or `ABSENT`."""
        for slots, rows in zip(self.slots, by_subject.values(), strict=True):
            slots[self.run_of[rows]] = rows
        self.own = np.zeros((len(by_subject), len(runs), len(runs)))
        """Subjects x runs x runs: the products between each subject's own scans."""
        self.with_runs = np.zeros_like(self.own)
        """Subjects x runs x runs: the product of each scan with the sum of each run's scans."""

    def cosines(self, stride: int) -> np.ndarray:
        """Scans x scans: cosines, each scan about its run's mean, over every `stride`th edge."""
        raise NotImplementedError

    def directions(self, stride: int) -> np.ndarray | None:
        """Where they are far smaller than the `cosines`, the unit vectors that those come from."""
        return None

    @property
    def sampling_stride(self) -> int:
        """In a large cohort, the stride of a sample of the edges that usually settles p. Else 0."""
        return 0


class GramProducts(ScanProducts):
    """From the Gram matrix of the whole or of a region."""

    def __init__(self, cohort: Connectomes, variant: Variant, gram: Gram) -> None:
        super().__init__(cohort, variant)
        member = (np.arange(len(self.place_of))[:, None] == self.run_of).astype(float)
        share = member / member.sum(axis=1, keepdims=True)
        about_runs = gram.centred - (share @ gram.centred)[self.run_of]
        about_runs -= (about_runs @ share.T)[:, self.run_of]
        products, present = about_runs if variant.twoway else gram.centred, self.slots != ABSENT
        self.own = products[self.slots[:, :, None], self.slots[:, None]]
        self.own *= present[:, :, None] & present[:, None]
        self.with_runs = (products @ member.T)[self.slots] * present[:, :, None]
        self._cosines = _to_cosines(about_runs)

    def cosines(self, stride: int) -> np.ndarray:
        return self._cosines


def _to_cosines(products: np.ndarray) -> np.ndarray:
    """In place."""
    lengths = np.sqrt(products.diagonal().clip(0))
    lengths[lengths == 0] = 1
    products /= lengths
    products /= lengths[:, None]
    return products


class EdgeProducts(ScanProducts):
    """From a table in memory, which for an estimate and its interval needs no Gram matrix."""

    def __init__(self, edges: Edges, variant: Variant) -> None:
        super().__init__(edges, variant)
        self.values = edges.values.astype(float, copy=False) if edges.is_small else edges.values
        self.missing = ~edges.present
        member = (np.arange(len(edges.runs))[:, None] == self.run_of).astype(self.values.dtype)
        counts, sums = member.sum(axis=1, keepdims=True), member @ self.values
        sums[:, self.missing] = 0
        self.run_means = sums / counts
        means = self.run_means if variant.twoway else 0 * sums + sums.sum(axis=0) / counts.sum()
        sums -= counts * means

        def multiply(subject: int) -> None:
            present = np.flatnonzero(self.slots[subject] != ABSENT)
            scans = self._centred(self.slots[subject, present], slice(None), means)
            self.own[subject][np.ix_(present, present)] = np.vecdot(scans[:, None], scans)
            self.with_runs[subject, present] = np.vecdot(scans[:, None], sums)

        for_each(multiply, range(len(self.slots)))
        self._cosines: dict[int, np.ndarray] = {}

    def _centred(self, rows: np.ndarray, edges: slice, means: np.ndarray) -> np.ndarray:
        """A copy of some rows and edges, less their runs' `means`. Missing edges become zeros."""
        values, means = self.values[:, edges], means[:, edges]
        scans = np.empty((len(rows), values.shape[1]), values.dtype)
        for scan, row in zip(scans, rows.tolist(), strict=True):
            np.subtract(values[row], means[self.run_of[row]], out=scan)
        scans[:, np.flatnonzero(self.missing[edges])] = 0
        return scans

    def _about_run_means(self, edges: slice) -> np.ndarray:
        return self._centred(np.arange(len(self.values)), edges, self.run_means)

    def cosines(self, stride: int) -> np.ndarray:
        if stride not in self._cosines:
            if len(self.values) > _HUGE_COHORT:
                self._cosines.clear()
            scans, edges = self.values.shape
            parts = chunks(edges, stride * max(_BLOCK_VALUES // scans, _SAMPLED_EDGES))
            blocks = (self._about_run_means(slice(p.start, p.stop, stride)) for p in parts)
            if scans > _LARGE_COHORT:
                blocks = (block.astype(np.float32, copy=False) for block in blocks)
            self._cosines[stride] = _to_cosines(reduce(iadd, (block @ block.T for block in blocks)))
        return self._cosines[stride]

    @property
    def sampling_stride(self) -> int:
        scans, edges = self.values.shape
        return edges // _SAMPLED_EDGES if scans > _LARGE_COHORT and edges > _SAMPLED_EDGES else 0

    def directions(self, stride: int) -> np.ndarray | None:
        """With a last row of zeros, for `ABSENT`."""
        if len(self.values) <= max(_LARGE_COHORT, 10 * self.values[0, ::stride].size):
            return None
        scans = self._about_run_means(slice(None, None, stride))
        scans /= np.maximum(np.linalg.norm(scans, axis=1, keepdims=True), 1e-30)
        return np.pad(scans.astype(np.float32), ((0, 1), (0, 0)))


class RunSet:
    """The scans of some runs, which give one I2C2. `members` are the subjects who have any."""

    def __init__(self, products: ScanProducts, runs: Sequence[str]) -> None:
        self.products, self.runs, self.variant = products, runs, products.variant
        self.columns = np.array([products.place_of[run] for run in runs])
        self.members = np.flatnonzero((products.slots[:, self.columns] != ABSENT).any(axis=1))
        self.slots = products.slots[np.ix_(self.members, self.columns)]
        self.counts = (self.slots != ABSENT).sum(axis=1)

    @property
    def design(self) -> str:
        """Whether these runs were aligned, and how far they share a transform or its training."""
        scans = self.products.cohort.scans
        own = ([scans[row] for row in rows if row != ABSENT] for rows in self.slots.tolist())
        return design_of(pair for scans in own for pair in combinations(scans, 2))

    def estimate(self) -> Estimate:
        """The I2C2 of all members, and without each in turn."""
        chosen, counts = np.ix_(self.members, self.columns, self.columns), self.counts
        own, with_all = self.products.own[chosen], self.products.with_runs[chosen].sum(axis=(1, 2))
        squares = own.trace(axis1=1, axis2=2)
        # Sums of squared distances: between a subject's scans, and from them to every scan.
        within = counts * squares - own.sum(axis=(1, 2))
        to_all = counts.sum() * squares + counts * squares.sum() - 2 * with_all
        parts = np.array([counts, counts**2, np.ones(len(counts)), within, within / counts])
        sums, total = parts.sum(axis=1), to_all.sum() / 2
        left_out = self._ratio(sums[:, None] - parts, total - to_all + within)
        return Estimate(float(self._ratio(sums, total)), left_out, self._unbiased(sums, total))

    def _unbiased(self, sums: np.ndarray, total: float) -> float:
        """As `_ratio`, without bias.

        The total variance comes from different subjects' scans alone, and the noise allows for the
        degrees of freedom that the runs' means took.
        """
        scans, squares, subjects, within, about_means = sums
        fitted = (len(self.runs) - 1) * self.variant.twoway
        with np.errstate(divide="ignore", invalid="ignore"):
            symmetric = self.variant.symmetric
            noise = within / (squares - scans) if symmetric else about_means / (scans - subjects)
            noise *= (scans - subjects) / (scans - subjects - fitted)
            between = (total - within) / (scans**2 - squares) + noise * fitted / scans
            return float(1 - noise / between)

    def _ratio(self, sums: np.ndarray, total: np.ndarray) -> np.ndarray:
        """I2C2 from the sums that `estimate` collects, and the `total` of all squared distances."""
        scans, squares, subjects, within, about_means = sums
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.variant.symmetric:
                return 1 - (within / (squares - scans)) / ((total - within) / (scans**2 - squares))
            return 1 - (about_means / (scans - subjects)) / (total / (scans * (scans - 1)))

    def p(self, resampling: Resampling) -> float:
        """The p-value against subjects shuffled within each run.

        Shuffling changes only the products between a subject's scans. They are taken as cosines, or
        else the subjects who are noisy in every run would decide alone, and too often.
        """
        if not resampling.permutations:
            return float("nan")
        if stride := self.products.sampling_stride:
            observed, null = self.permute(resampling, stride)
            if len(null) > _ENOUGH_FOR_SPREAD and observed > null.max() + _FAR * null.std():
                return p_value(observed, null)
        return p_value(*self.permute(resampling))

    def permute(self, resampling: Resampling, stride: int = 1) -> tuple[float, np.ndarray]:
        """The sum of cosines within subjects, for the data and for each permutation."""
        rng, present = resampling.generator(), self.slots != ABSENT
        directions = self.products.directions(stride)
        weights = np.ones(len(self.counts)) if self.variant.symmetric else 1 / self.counts

        def score(slots: Sequence[np.ndarray]) -> np.ndarray:
            if directions is not None:
                sums = reduce(np.add, (directions.take(rows, axis=0) for rows in slots))
                return np.atleast_1d(np.vecdot(sums, sums) @ weights)
            total, cosines = np.zeros(1), self.products.cosines(stride)
            for a, b in combinations(range(len(slots)), 2):
                pairs = cosines.take(slots[a] * len(cosines) + slots[b], mode="wrap")
                total = total + pairs @ (weights * present[:, a] * present[:, b])
            return total

        def shuffled(run: int, count: int) -> np.ndarray:
            # With no scan missing, shuffling the first run too would only rename the subjects.
            if run == 0 and present.all():
                return self.slots[:, 0]
            slots = np.tile(self.slots[:, run], (count, 1))
            slots[:, present[:, run]] = shuffles(self.slots[present[:, run], run], count, rng)
            return slots

        batch = BATCH_VALUES // (
            self.slots.size * (1 if directions is None else directions.shape[1])
        )
        null = [
            score([shuffled(run, part.stop - part.start) for run in range(len(self.runs))])
            for part in chunks(resampling.permutations, batch)
        ]
        return float(score(list(self.slots.T))[0]), np.concatenate([np.zeros(0), *null])

    def row(self, p: float, design: str) -> Row:
        """The I2C2 and its 95% interval, beside what the caller found."""
        estimate = self.estimate()
        low, high = estimate.interval
        return {
            "runs": ",".join(self.runs),
            "subjects": len(self.members),
            "i2c2": estimate.value,
            "ci_low": low,
            "ci_high": high,
            "p": p,
            "design": design,
        }


def held_out_runs(edges: Connectomes) -> list[str]:
    """The runs that no transform was fitted on."""
    trained = {scan.visit for scan in edges.scans if scan.was_trained_on}
    return [run for run in edges.runs if run not in trained]


def choose_runs(edges: Connectomes, selections: Sequence[Sequence[str]]) -> list[list[str]]:
    """The runs of each row: those selected, or else all held-out runs and then each pair."""
    runs = edges.runs
    if selections:
        chosen = ([run for name in row for run in select_runs(name, runs)] for row in selections)
        return [list(dict.fromkeys(row)) for row in chosen]
    untrained = held_out_runs(edges)
    pooled = untrained if len(untrained) >= 2 else runs
    return [pooled, *(list(pair) for pair in combinations(runs, 2) if list(pair) != pooled)]


def usable_runs[C: Connectomes](
    edges: C, selections: Sequence[Sequence[str]]
) -> tuple[C, list[Sequence[str]]]:
    """The scans that `choose_runs` takes, and its rows that can give an I2C2."""
    if len(subjects := edges.rows_by_subject()) < 2:
        raise HatoolsError(
            f"I2C2 needs two or more subjects, and all scans were taken for '{listing(subjects)}'. "
            "See the names with ha-info."
        )
    rows = choose_runs(edges, selections)
    edges = edges.of_runs({run for row in rows for run in row})
    layout = ScanProducts(edges, Variant())
    found = [RunSet(layout, runs) for runs in rows]
    usable = [c for c in found if 1 < len(c.members) < c.counts.sum()]
    if not usable or (selections and len(usable) < len(found)):
        short = next(c for c in found if c not in usable)
        raise HatoolsError(
            "I2C2 needs two or more subjects, and repeated scans of some. The runs "
            f"'{listing(short.runs)}' have {short.counts.sum()} scans of "
            f"{len(short.members)} subjects. See the names with ha-info."
        )
    return edges, [run_set.runs for run_set in usable]


def run_sets(
    edges: Connectomes, selections: Sequence[Sequence[str]], variant: Variant
) -> list[RunSet]:
    """A `RunSet` for each row of `usable_runs`."""
    edges, rows = usable_runs(edges, selections)
    products = scan_products(edges, variant)
    return [RunSet(products, runs) for runs in rows]


def scan_products(edges: Connectomes, variant: Variant, gram: Gram | None = None) -> ScanProducts:
    """From a `gram` that is at hand, or else of the whole."""
    if gram is None and isinstance(edges, Edges):
        return EdgeProducts(edges, variant)
    return GramProducts(edges, variant, gram or edges.gram())


def i2c2(
    edges: Connectomes,
    selections: Sequence[Sequence[str]] = (),
    variant: Variant = Variant(),
    resampling: Resampling = Resampling(),
) -> list[Row]:
    """A row for each selection of runs, with its I2C2, 95% interval, p and design."""
    return [own.row(own.p(resampling), own.design) for own in run_sets(edges, selections, variant)]
