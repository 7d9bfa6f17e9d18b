"""Differences between two treatments of the same scans, with intervals that use the pairing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hatools.core.scan import Scan
from hatools.errors import HatoolsError, option
from hatools.evaluate.design import design_of
from hatools.evaluate.edges import Edges, square
from hatools.evaluate.fingerprint import Identification, identify
from hatools.evaluate.i2c2 import Variant, run_sets
from hatools.evaluate.processing import require_same_processing
from hatools.names import natural_order, run_key, subject_key
from hatools.numerics.grouping import grouped
from hatools.numerics.resampling import jackknife_margin
from hatools.numerics.standardize import zscore
from hatools.space.layout import Grayordinates, Space, column_names

# Two treatments that hardly differ can do so in every subject alike, and give an interval of no width.
_NEGLIGIBLE = 5e-4


class Difference(NamedTuple):
    """A score under the reference and the other treatment, and a 95% interval for the change."""

    label: str
    subjects: int
    design: str
    reference: float
    value: float
    low: float
    high: float

    @property
    def change(self) -> float:
        return self.value - self.reference

    @classmethod
    def by_jackknife(
        cls, label: str, design: str, before: np.ndarray, after: np.ndarray
    ) -> Difference:
        """From each treatment's score with everyone, and then without each subject in turn."""
        change, margin = after[0] - before[0], jackknife_margin((after - before)[1:])
        scores = before[0], after[0], change - margin, change + margin
        return cls(label, len(after) - 1, design, *map(float, scores))

    def widened(self, tests: int) -> Difference:
        """With an interval that holds at 95% for so many `tests` at once (Bonferroni)."""
        from scipy.special import stdtrit

        usual, strict = stdtrit(self.subjects - 1, [0.975, 1 - 0.025 / tests])
        more = (strict / usual - 1) * (self.high - self.low) / 2
        return self._replace(low=self.low - more, high=self.high + more)

    @property
    def sign(self) -> int:
        """1 or -1 if the interval shows a rise or a fall, else 0."""
        shown = abs(self.change) >= _NEGLIGIBLE * min(abs(self.reference), 1)
        return (int(self.low > 0) - int(self.high < 0)) * bool(shown)


class Retest(NamedTuple):
    """I2C2, and the logarithms of the two variances that it weighs against each other."""

    i2c2: Difference
    stable: Difference
    """Between subjects, less what noise accounts for."""
    noise: Difference
    """Between one subject's runs."""


def same_columns(first: Space, second: Space) -> bool:
    """Whether two spaces have as many columns with the same names, as after a trip through text."""
    return first.size == second.size and column_names(first) == column_names(second)


def require_comparable(
    names: tuple[str, str], reference: Sequence[Scan], other: Sequence[Scan]
) -> None:
    """Refuse sets that would differ even if alignment did nothing."""
    require_same_processing(dict(zip(names, (reference, other), strict=True)))
    ours = reference[0]
    for name, scans in zip(names, (reference, other), strict=True):
        for theirs in scans:
            both = f"'{names[0]}' ({ours}) and '{name}' ({theirs})"
            same_kind = type(ours.space) is type(theirs.space)
            named_alike = same_columns(ours.space, theirs.space)
            if ours.space != theirs.space and (same_kind or not named_alike):
                raise HatoolsError(
                    f"{both} were parcellated differently. Make a report for each atlas."
                )
            if ours.targets != theirs.targets:
                raise HatoolsError(f"{both} have different targets. Make a report for each atlas.")
            if ours.measure == theirs.measure == "residual" and ours.fisher_z != theirs.fisher_z:
                raise HatoolsError(f"{both} are residuals, one of Fisher z and one of r.")
            # Only a mean of columns, or a covariance, depends on their scale.
            scale_free = isinstance(ours.space, Grayordinates) and ours.measure != "covariance"
            if ours.zscored != theirs.zscored and not scale_free:
                raise HatoolsError(
                    f"{both} were scaled differently: only one was z-scored before it was "
                    f"parcellated. Make unaligned sets with ha-parcellate {option('zscore', True)} or, if "
                    f"nothing was parcellated, aligned ones with ha-apply {option('zscore', False)}."
                )
            if None not in (ours.measure, theirs.measure) and ours.measure != theirs.measure:
                raise HatoolsError(
                    f"{both} hold {ours.measure} and {theirs.measure}. Make both with the same options."
                )


def common_scans(names: tuple[str, str], *sets: Sequence[Scan]) -> list[np.ndarray]:
    """For each of two sets, a mask of the scans that both have."""
    keys = [[(subject_key(s.subject), run_key(s.visit)) for s in scans] for scans in sets]
    common = set(keys[0]) & set(keys[1])
    if len({subject for subject, _ in common}) < 2:
        raise HatoolsError(
            f"'{names[0]}' and '{names[1]}' have fewer than two subjects' scans in common."
        )
    return [np.array([key in common for key in own]) for own in keys]


@dataclass(frozen=True, eq=False)
class Pair:
    """Two sets of connectomes, cut to the scans and edges that both have, in the same order."""

    reference: Edges
    other: Edges

    @classmethod
    def of(cls, names: tuple[str, str], reference: Edges, other: Edges) -> Pair:
        """Pair two sets, or refuse them if more than alignment sets them apart."""
        require_comparable(names, reference.scans, other.scans)
        masks = common_scans(names, reference.scans, other.scans)
        first, second = reference.subset(masks[0]), other.subset(masks[1])
        gaps = ~np.isfinite(first.values.sum(axis=0) + second.values.sum(axis=0))
        # One spelling of each name serves both.
        scans = [
            replace(a, subject=b.subject, run=b.run)
            for a, b in zip(first.scans, second.scans, strict=True)
        ]
        first = replace(first, scans=scans)
        if all((np.isnan(e.values.sum(axis=0)) == gaps).all() for e in (first, second)):
            return cls(first, second)
        return cls(*(replace(e, values=np.where(gaps, np.nan, e.values)) for e in (first, second)))

    @cached_property
    def held_out(self) -> list[str]:
        """The runs that neither set's transforms were fitted on."""
        return held_out_in(self.reference.scans, self.other.scans)

    def similarity(self, runs: Sequence[str] = ()) -> Difference | None:
        """The change in the mean correlation between two subjects' connectomes of the same run.

        By default the runs are the held-out ones, or all if there are none.
        """
        runs = runs or self.held_out or self.other.runs
        before, after = (_similarity(edges, runs) for edges in (self.reference, self.other))
        if not np.isfinite(after[0]):
            return None
        aligned = any(edges.scans[0].alignment for edges in (self.reference, self.other))
        design = "held-out" if set(runs) <= set(self.held_out) else "training-run"
        return Difference.by_jackknife(
            ", ".join(runs), design if aligned else "unaligned", before, after
        )

    def retest(self, pairs: Sequence[Sequence[str]]) -> Retest:
        """The change in I2C2 and in its two parts, over all these pairs of runs."""
        before, after = (_variances(edges, pairs) for edges in (self.reference, self.other))
        label = "; ".join(", ".join(pair) for pair in pairs)
        with np.errstate(divide="ignore", invalid="ignore"):
            old, new = (
                (
                    (1 - noise / total).mean(axis=0),
                    np.log(stable.mean(axis=0)),
                    np.log(noise.mean(axis=0)),
                )
                for total, stable, noise in (before, after)
            )
            return Retest(
                *(Difference.by_jackknife(label, "", *x) for x in zip(old, new, strict=True))
            )

    def by_parcel(self, pairs: Sequence[Sequence[str]]) -> np.ndarray:
        """(Similarity on the held-out runs, I2C2 over `pairs` of runs) x parcels: the changes."""

        def scores(edges: Edges) -> np.ndarray:
            similarity = _similarity_by_parcel(edges, self.held_out)
            each = [_i2c2_by_parcel(edges, runs) for runs in pairs]
            return np.array([similarity, np.mean(each or [np.nan * similarity], axis=0)])

        return scores(self.other) - scores(self.reference)

    def reliability(self) -> list[Difference]:
        """The change in I2C2, with a jackknife that leaves each subject out of both sets at once."""
        if all(len(rows) < 2 for rows in self.other.rows_by_subject().values()):
            return []
        afters = run_sets(self.other, (), Variant())
        befores = run_sets(self.reference, [c.runs for c in afters], Variant())
        found = []
        for before, after in zip(befores, afters, strict=True):
            old, new = before.estimate(), after.estimate()
            change, margin = new.value - old.value, jackknife_margin(new.left_out - old.left_out)
            design = _weakest(before.design, after.design)
            described = ", ".join(after.runs), len(after.members), design
            found.append(
                Difference(*described, old.value, new.value, change - margin, change + margin)
            )
        return found

    def identification(self) -> list[tuple[Difference, Identification, Identification]]:
        """The change in fingerprinting, with Agresti and Min's interval for paired proportions."""
        if sum(len(rows) > 1 for rows in self.other.rows_by_subject().values()) < 2:
            return []
        found = []
        for before, after in zip(identify(self.reference), identify(self.other), strict=True):
            # Half a subject is added to each of the four cells.
            old, new, count = before.correct, after.correct, len(after.subjects) + 2
            gained, lost = (new & ~old).sum() + 0.5, (old & ~new).sum() + 0.5
            middle = (gained - lost) / count
            margin = 1.96 * np.sqrt(gained + lost - (gained - lost) ** 2 / count) / count
            design = _weakest(before.design, after.design)
            described = f"{after.database} → {after.query}", len(after.subjects), design
            interval = max(middle - margin, -1), min(middle + margin, 1)
            found.append((Difference(*described, old.mean(), new.mean(), *interval), before, after))
        return found

    def typicality(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The subjects, and for each set a subjects x parcels array of how typical they are.

        That is the correlation of a parcel's edges with the other subjects' mean. Training runs are
        left out if others remain.
        """
        runs = self.held_out or self.other.runs
        subjects = list(self.other.rows_by_subject(runs))
        return subjects, _typicality(self.reference, runs), _typicality(self.other, runs)


def _weakest(*designs: str) -> str:
    """The design of a row, from that of each set. One that is not aligned takes nothing away."""
    ranked = "training-run", "shared-transform", "independent"
    return next((design for design in ranked if design in designs), "unaligned")


def held_out_in(*sets: Sequence[Scan]) -> list[str]:
    """The runs that no transform of any set was fitted on."""
    trained = {scan.visit for scans in sets for scan in scans if scan.was_trained_on}
    return sorted({scan.visit for scan in sets[-1]} - trained, key=natural_order)


def independent_pairs(*sets: Sequence[Scan]) -> list[tuple[str, str]]:
    """The pairs of runs that went through independent transforms, in every set that is aligned."""
    by_run = [
        {run: {s.subject: s for s in own} for run, own in grouped(scans, lambda s: s.visit).items()}
        for scans in sets
    ]

    def design(runs: Mapping[str, Mapping[str, Scan]], first: str, second: str) -> str:
        ours, theirs = runs.get(first, {}), runs.get(second, {})
        both = [(scan, theirs[subject]) for subject, scan in ours.items() if subject in theirs]
        # With fewer subjects there is no interval.
        return design_of(both) if len(both) > 2 else "training-run"

    return [
        pair
        for pair in combinations(sorted(by_run[0], key=natural_order), 2)
        if _weakest(*(design(runs, *pair) for runs in by_run)) == "independent"
    ]


def _rows(edges: Edges, run: str) -> dict[int, int]:
    """The row of each subject who has the run, by their place among all subjects."""
    places = {subject: place for place, subject in enumerate(edges.rows_by_subject())}
    return {places[subject]: rows[0] for subject, rows in edges.rows_by_subject([run]).items()}


def _similarity(edges: Edges, runs: Sequence[str]) -> np.ndarray:
    """The mean correlation between subjects: with everyone, and then without each who has a run."""
    complete = np.isfinite(edges.values.sum(axis=0))
    sums, pairs = np.zeros((2, len(edges.rows_by_subject())))

    def unit(row: int) -> np.ndarray:
        values = edges.values[row, complete].astype(float)
        values -= values.mean()
        return values / (np.linalg.norm(values) or 1)

    for rows in (_rows(edges, run) for run in runs):
        total = sum(map(unit, rows.values()))
        for subject, row in rows.items():
            sums[subject] += (own := unit(row)) @ (total - own)
            pairs[subject] += len(rows) - 1
    sums, pairs = (x.sum() - 2 * np.append(0, x[pairs > 0]) for x in (sums, pairs))
    return sums / np.where(pairs > 0, pairs, np.nan)


def _variances(edges: Edges, pairs: Sequence[Sequence[str]]) -> np.ndarray:
    """(Total, stable, noise) x pairs of runs x (with everyone, and then without each subject)."""
    edges = edges.of_runs({run for pair in pairs for run in pair})
    complete, found = np.isfinite(edges.values.sum(axis=0)), []
    for pair in pairs:
        by_run = [_rows(edges, run) for run in pair]
        rows = [row for own in by_run for row in own.values()]
        mean = sum(edges.values[row, complete].astype(float) for row in rows) / len(rows)
        # For each subject: scans, their squares about the mean, and the square of their sum.
        counts, squares, summed = np.zeros((3, 1 + len(edges.rows_by_subject())))
        for subject in set().union(*by_run):
            own = edges.values[[r[subject] for r in by_run if subject in r]][:, complete] - mean
            found_here = len(own), np.square(own).sum(), np.square(own.sum(axis=0)).sum()
            counts[1 + subject], squares[1 + subject], summed[1 + subject] = found_here
        within, freedom = squares - summed / np.maximum(counts, 1), np.maximum(counts - 1, 0)
        left = len(rows) - counts
        with np.errstate(divide="ignore", invalid="ignore"):
            total = (squares.sum() - squares - summed / left) / (left - 1)
            noise = (within.sum() - within) / (freedom.sum() - freedom)
        found.append((total, total - noise, noise))
    return np.array(found).swapaxes(0, 1)


def _i2c2_by_parcel(edges: Edges, runs: Sequence[str]) -> np.ndarray:
    """The I2C2 of each parcel's edges."""
    subjects = list(edges.rows_by_subject(runs).values())
    count = sum(map(len, subjects))
    mean = sum(edges.values[rows].sum(axis=0, dtype=float) for rows in subjects) / count
    squares = np.zeros((2, edges.size))
    for rows in subjects:
        own = edges.values[rows] - mean
        squares += np.square(own - own.mean(axis=0)).sum(axis=0), np.square(own).sum(axis=0)
    within, total = square(np.nan_to_num(squares)).sum(axis=2)
    with np.errstate(divide="ignore", invalid="ignore"):
        return 1 - (within / (count - len(subjects))) / (total / (count - 1))


def _standardized_rows(values: np.ndarray) -> np.ndarray:
    """Parcels x parcels from edges, each row z-scored, or NaN if it has no data."""
    rows = square(values, np.nan)
    # A gap takes its row's mean, so that it adds nothing to a correlation.
    present = np.isfinite(rows)
    middle = np.where(present, rows, 0).sum(axis=1) / np.maximum(present.sum(axis=1), 1)
    rows = np.where(present, rows - middle[:, None], 0).astype(values.dtype)
    rows[~zscore(rows)] = np.nan
    return rows


def _similarity_by_parcel(edges: Edges, runs: Sequence[str]) -> np.ndarray:
    """The mean correlation between two subjects' edges of each parcel."""
    sums, pairs = np.zeros(edges.scans[0].space.size), 0
    for rows in (_rows(edges, run).values() for run in runs):
        total = sum(_standardized_rows(edges.values[row]) for row in rows)
        sums += np.square(total).mean(axis=1) - len(rows)
        pairs += len(rows) * (len(rows) - 1)
    return sums / (pairs or np.nan)


def _typicality(edges: Edges, runs: list[str]) -> np.ndarray:
    means = [edges.values[rows].mean(axis=0) for rows in edges.rows_by_subject(runs).values()]
    total = np.sum(means, axis=0)
    pairs = (map(_standardized_rows, (own, total - own)) for own in means)
    return np.array([(own * others).mean(axis=1) for own, others in pairs])
