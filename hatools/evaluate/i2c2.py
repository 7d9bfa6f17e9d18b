"""The image intraclass correlation (Shou et al. 2013): 1 - within-subject / total variance.

Every sum of squares is a sum of squared distances between scans, so one Gram matrix serves the
estimate, its interval and all permutations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hatools.errors import HatoolsError, listing
from hatools.evaluate.design import design_of, was_trained_on
from hatools.evaluate.edges import Edges, centred_gram
from hatools.evaluate.resampling import Resampling, jackknife_margin, p_value, shuffles
from hatools.names import select_runs
from hatools.parallel import chunks
from hatools.traits import Row

ABSENT = -1


@dataclass(frozen=True)
class Estimator:
    twoway: bool = False
    """First remove each run's mean."""
    symmetric: bool = False
    """Weight every pair of scans alike."""


class Estimate(NamedTuple):
    value: float
    left_out: np.ndarray
    """The estimate without each subject in turn."""

    @property
    def interval(self) -> tuple[float, float]:
        """The jackknife's, on the log of the ratio of variances, where it is nearly normal."""
        with np.errstate(divide="ignore", invalid="ignore"):
            factor = float(np.exp(jackknife_margin(np.log(1 - self.left_out))))
        return 1 - (1 - self.value) * factor, 1 - (1 - self.value) / factor


class Comparison:
    """The scans of some runs: `slots` is subjects x runs, and `distances` is scans x scans."""

    def __init__(
        self, edges: Edges, gram: np.ndarray, runs: Sequence[str], estimator: Estimator
    ) -> None:
        self.runs, self.estimator = runs, estimator
        self.by_subject = edges.rows_by_subject(runs)
        self.pairs = [
            (edges.scans[a], edges.scans[b])
            for rows in self.by_subject.values()
            for a, b in combinations(rows, 2)
        ]
        rows = [row for own in self.by_subject.values() for row in own]
        sizes = [len(own) for own in self.by_subject.values()]
        run_of = np.array([runs.index(edges.scans[row].visit) for row in rows])
        self.slots = np.full((len(sizes), len(runs)), ABSENT)
        self.slots[np.repeat(np.arange(len(sizes)), sizes), run_of] = np.arange(len(rows))
        products = gram[rows].take(rows, axis=1)
        if estimator.twoway:
            member = (run_of[:, None] == np.arange(len(runs))).astype(products.dtype)
            averaging = member / np.maximum(member.sum(axis=0), 1)
            products -= member @ (averaging.T @ products)
            products -= (products @ averaging) @ member.T
        squares = products.diagonal().copy()
        products *= -2
        products += squares
        products += squares[:, None]
        self.distances = products

    def within(self, slots: np.ndarray) -> np.ndarray:
        """Each subject's sum of squared distances between their scans. `slots` may be stacked."""
        total, flat = np.zeros(slots.shape[:-1]), self.distances.ravel()
        for a, b in combinations(range(len(self.runs)), 2):
            both = (self.slots[:, [a, b]] != ABSENT).all(axis=1)
            total += both * flat.take(
                slots[..., a] * len(self.distances) + slots[..., b], mode="wrap"
            )
        return total

    def estimate(self) -> Estimate:
        counts, within = (self.slots != ABSENT).sum(axis=1), self.within(self.slots)
        to_all = np.append(self.distances.sum(axis=1, dtype=float), 0)[self.slots].sum(axis=1)
        # Sums over subjects: of scans, their squares, subjects, and distances in two weightings.
        parts = np.array([counts, counts**2, np.ones(len(counts)), within, within / counts])
        sums, total = parts.sum(axis=1), to_all.sum() / 2
        value = self._ratio(sums, total)
        return Estimate(float(value), self._ratio(sums[:, None] - parts, total - to_all + within))

    def _ratio(self, sums: np.ndarray, total: np.ndarray) -> np.ndarray:
        scans, squares, subjects, within, about_means = sums
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.estimator.symmetric:
                return 1 - (within / (squares - scans)) / ((total - within) / (scans**2 - squares))
            return 1 - (about_means / (scans - subjects)) / (total / (scans * (scans - 1)))

    def p(self, resampling: Resampling) -> float:
        """Against subjects shuffled within each run, which changes only the within-subject sum."""
        counts, rng = (self.slots != ABSENT).sum(axis=1), resampling.generator()
        weights = np.ones(len(counts)) if self.estimator.symmetric else 1 / counts
        null = [np.zeros(0)]
        for part in chunks(resampling.permutations, 1_000_000 // self.slots.size):
            slots = np.tile(self.slots, (part.stop - part.start, 1, 1))
            # With no scan missing, shuffling the first run too would only rename the subjects.
            for run in range(int((self.slots != ABSENT).all()), len(self.runs)):
                present = self.slots[:, run] != ABSENT
                slots[:, present, run] = shuffles(self.slots[present, run], len(slots), rng)
            null.append(self.within(slots) @ weights)
        return p_value(-float(self.within(self.slots) @ weights), -np.concatenate(null))


def choose_runs(edges: Edges, selections: Sequence[Sequence[str]]) -> list[list[str]]:
    """The runs of each row: those selected, or else all held-out runs and then each pair."""
    runs = edges.runs
    if selections:
        chosen = [
            [run for name in names for run in select_runs(name, runs)] for names in selections
        ]
        return [list(dict.fromkeys(row)) for row in chosen]
    trained = {scan.visit for scan in edges.scans if was_trained_on(scan)}
    held_out = [run for run in runs if run not in trained]
    pooled = held_out if len(held_out) >= 2 else runs
    return [pooled, *(list(pair) for pair in combinations(runs, 2) if list(pair) != pooled)]


def comparisons(
    edges: Edges, selections: Sequence[Sequence[str]], estimator: Estimator
) -> list[Comparison]:
    rows = choose_runs(edges, selections)
    edges = edges.of_runs({run for row in rows for run in row})
    gram = centred_gram(edges.shared())
    found = [Comparison(edges, gram, runs, estimator) for runs in rows]
    usable = [c for c in found if c.pairs and len(c.by_subject) > 1]
    if not usable or (selections and len(usable) < len(found)):
        short = next(c for c in found if c not in usable)
        raise HatoolsError(
            "I2C2 needs two or more subjects, and repeated scans of some. The runs "
            f"'{listing(short.runs)}' have {len(short.distances)} scans of "
            f"{len(short.by_subject)} subjects. See the names with ha-info."
        )
    return usable


def i2c2(
    edges: Edges,
    selections: Sequence[Sequence[str]] = (),
    estimator: Estimator = Estimator(),
    resampling: Resampling = Resampling(),
) -> list[Row]:
    """One row for each selection of runs. `edges.values` may be changed."""
    rows: list[Row] = []
    for comparison in comparisons(edges, selections, estimator):
        estimate = comparison.estimate()
        low, high = estimate.interval
        rows.append(
            {
                "runs": ",".join(comparison.runs),
                "subjects": len(comparison.by_subject),
                "i2c2": estimate.value,
                "ci_low": low,
                "ci_high": high,
                "p": comparison.p(resampling),
                "design": design_of(comparison.pairs),
            }
        )
    return rows
