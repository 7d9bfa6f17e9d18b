"""Each subject's runs, with the regressors of their conditions and of their drifts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import gamma
from typing import NamedTuple

import numpy as np

from hatools.core.labels import Event, Labeller, classes_in, in_rounds
from hatools.core.scan import Scan
from hatools.errors import HatoolsError, UsageError, listing, option
from hatools.evaluate.design import untrained_frames
from hatools.notices import DEAD_COLUMNS, tally
from hatools.numerics.grouping import grouped
from hatools.numerics.standardize import shift, zscored
from hatools.space.matching import locate_all, matching

# The response is sampled finely, as onsets fall between frames, and for as long as in SPM.
_STEPS_A_FRAME, _RESPONSE_SECONDS = 20, 32
# Frames that hold less of a response's height than this have only its first rise or its tail.
_LEAST_OF_PEAK = 0.25
# Each half of a run must hold this share of every regressor's sum of squares.
_LEAST_IN_A_HALF = 0.1
# Drifts or other conditions may multiply the variance of a pattern's noise by this, and no more.
_MOST_INFLATION_BY_DRIFT, _MOST_INFLATION = 100, 10_000


class Design(NamedTuple):
    """A scan's regressors by condition, and a number for each acquisition if it joins several."""

    regressors: dict[str, np.ndarray]
    runs: np.ndarray | None = None
    peaks: dict[str, float] | None = None
    """Each convolved regressor's height, had no frames been left out."""


Designer = Callable[[Scan], Design]


@dataclass(frozen=True, eq=False)
class Run:
    """One run of one subject, ready for regression.

    `values` is frames x columns. `regressors` has a series for each condition, `nuisance` is frames
    x drift terms, and `numbers` are the frames' places in the original run.
    """

    values: np.ndarray
    regressors: dict[str, np.ndarray]
    nuisance: np.ndarray
    numbers: np.ndarray
    zscored: bool = True

    def design(self, conditions: Sequence[str]) -> np.ndarray:
        """Frames x conditions, with zeros for those that the run lacks."""
        absent = np.zeros(len(self.values))
        return np.column_stack([self.regressors.get(name, absent) for name in conditions])

    def cleaned(self, matrix: np.ndarray) -> np.ndarray:
        """A matrix with a row for each frame, with the drifts regressed out."""
        basis = np.linalg.qr(self.nuisance)[0].astype(matrix.dtype)
        return (matrix.T - matrix.T @ basis @ basis.T).T

    @property
    def overlapping(self) -> bool:
        """Whether any frame belongs to two conditions."""
        return bool((np.count_nonzero(self.design(list(self.regressors)), axis=1) > 1).any())

    def middle(self) -> int | None:
        """The cut that shares every condition most evenly, if it leaves enough of each."""
        energy = np.cumsum(self.design(list(self.regressors)) ** 2, axis=0)
        weakest = (np.minimum(energy, energy[-1] - energy) / energy[-1]).min(axis=1)
        best = np.flatnonzero(weakest == weakest.max())
        return int(best[len(best) // 2]) + 1 if weakest.max() >= _LEAST_IN_A_HALF else None

    def halves(self) -> list[Run]:
        """The run as two, cut at its `middle`."""
        if (middle := self.middle()) is None:
            raise HatoolsError(
                "its one run cannot be cut into halves that each have every condition, so noise "
                f"would bias the estimate. Give a second run or, without {option('targets')}, "
                f"{option('method', 'bayesian')}."
            )
        halves = [
            replace(
                self,
                values=self.values[rows],
                regressors={name: values[rows] for name, values in self.regressors.items()},
                nuisance=_drifts(self.numbers[rows], self.nuisance.shape[1] - 1),
                numbers=self.numbers[rows],
            )
            for rows in (slice(middle), slice(middle, None))
        ]
        for half in halves:
            half.require_estimable("half of its one run")
        return halves

    def require_estimable(self, name: str) -> None:
        """Refuse a design whose patterns would be mostly amplified noise, or rounding error."""
        design, order = self.design(list(self.regressors)), self.nuisance.shape[1] - 1
        frames, conditions = design.shape
        basis, sizes, _ = np.linalg.svd(design / np.linalg.norm(design, axis=0), False)
        if frames < conditions or sizes[-1] ** 2 < 1 / _MOST_INFLATION:
            raise HatoolsError(
                f"{name}: its {frames} frames cannot tell {conditions} conditions apart, as some "
                "regressors are nearly sums of the others. Use more frames, or fewer conditions."
            )
        # Overlap with the constant is allowed: it only centres the patterns on their mean.
        basis, sizes, _ = np.linalg.svd(basis - basis.mean(axis=0), False)
        left = np.linalg.svdvals(self.cleaned(basis[:, sizes > 1e-6]))
        inflated = left.min(initial=1) ** 2 < 1 / _MOST_INFLATION_BY_DRIFT
        if order and (frames < 2 * (order + 1) or inflated):
            raise HatoolsError(
                f"{name}: a drift of order {order} leaves too few degrees of freedom for "
                f"{conditions} conditions in {frames} frames. Use a lower {option('drift')}, or more frames."
            )


def _drifts(numbers: np.ndarray, order: int) -> np.ndarray:
    return np.polynomial.legendre.legvander(np.interp(numbers, numbers[[0, -1]], [-1, 1]), order)


def conditions_of(runs: Iterable[Run]) -> tuple[str, ...]:
    """The names of the conditions that any of the runs has, in order."""
    return classes_in(np.array(list(run.regressors), object) for run in runs)


def from_labels(labeller: Labeller) -> Designer:
    """A designer that convolves events with the haemodynamic response, and takes labels as they are."""

    def design(scan: Scan) -> Design:
        labels = labeller(scan)
        if not labels.events:
            names = classes_in([labels.names])
            return Design({name: (labels.names == name) * 1.0 for name in names}, labels.runs)
        by_name = grouped(labels.events, lambda event: event.name)
        frames = np.arange(scan.frames.length + _RESPONSE_SECONDS / labels.step)
        whole = {name: convolved(own, frames, labels.step) for name, own in by_name.items()}
        return Design(
            {name: values[scan.frames.numbers] for name, values in whole.items()},
            peaks={name: values.max() for name, values in whole.items()},
        )

    return design


def convolved(events: Sequence[Event], frames: np.ndarray, step: float) -> np.ndarray:
    """The response at these frames, by SPM's double gamma. A long event's levels off at one."""
    times = np.arange(0, _RESPONSE_SECONDS, step / _STEPS_A_FRAME)
    response = np.exp(-times) * (times**5 / gamma(6) - times**15 / gamma(16) / 6)
    so_far = response.cumsum() / response.sum()
    total = np.zeros(len(frames))
    for _, onset, duration in events:
        since = (frames - onset) * step
        # An event with no duration counts as one of a second.
        since_end = since - (duration * step or 1)
        total += np.interp(since, times, so_far) - np.interp(since_end, times, so_far)
    return total


def subjects_runs(
    scans: Iterable[Scan],
    designer: Designer,
    drift: int = 1,
    zscore: bool = True,
    region: Callable[[Scan], np.ndarray] | None = None,
) -> Iterator[tuple[str, list[Run]]]:
    """Each subject with their runs, one at a time, without frames that a transform was fitted on.

    `drift` is the order of each run's polynomial, and `region` gives the columns to use.
    """
    seen: set[str] = set()
    for subject, own in groupby(scans, lambda scan: scan.subject):
        if subject in seen:
            raise HatoolsError(
                f"the runs of subject {subject} are not next to each other in the pipe."
            )
        seen.add(subject)
        runs: list[Run] = []
        first = None
        for scan in own:
            first = first or scan.described()
            with matching(scan, first):
                columns = locate_all(first.space, scan.space)
            columns = columns[region(first)] if region else columns
            runs += _runs(scan, designer, columns, drift, zscore)
        if len(conditions := conditions_of(runs)) < 2:
            raise HatoolsError(
                f"subject {subject}: the frames that no transform was fitted on have "
                f"{listing(conditions) or 'no conditions'}, and similarity needs two or more."
            )
        live = np.all([np.ptp(run.values, axis=0) > 0 for run in runs], axis=0)
        if live.sum() < 2:
            raise HatoolsError(f"subject {subject}: fewer than two columns vary in every run.")
        tally(DEAD_COLUMNS, int((~live).sum()), f"subject {subject}")
        yield subject, runs if live.all() else [replace(r, values=r.values[:, live]) for r in runs]


def _runs(
    scan: Scan, designer: Designer, columns: np.ndarray, drift: int, zscore: bool
) -> Iterator[Run]:
    """The held-out frames of a scan, as one run for each that the scan joins."""
    scan.require("series", "maps")
    if scan.kind == "maps" and drift > 1:
        raise UsageError(f"{scan}: holds maps, which have no {option('drift')}.")
    if scan.kind == "maps" and len(scan.frames) < 2:
        raise HatoolsError(f"{scan}: holds one map. Join the maps of each run in one file.")
    fresh = untrained_frames(scan)
    tally("frames left out because a transform was fitted on them", int((~fresh).sum()), str(scan))
    if not fresh.any():
        return
    regressors, parts, peaks = designer(scan)
    parts = np.zeros(len(fresh)) if parts is None else parts
    series = scan.load().T
    for part in np.unique(parts[fresh]):
        rows = np.flatnonzero(fresh & (parts == part))
        numbers = scan.frames.numbers[rows]
        if scan.kind == "maps" and regressors:
            # They are numbered apart, so that no model takes one for the next in time.
            rows = rows[in_rounds(np.column_stack(list(regressors.values()))[rows] != 0)]
            numbers, drift = 2 * np.arange(len(rows)), 0
        own = {
            name: values[rows]
            for name, values in regressors.items()
            if np.abs(values[rows]).max() > _LEAST_OF_PEAK * (peaks[name] if peaks else 0)
        }
        if own:
            whole = np.array_equal(rows, np.arange(len(fresh)))
            values = series if whole else series.take(rows, axis=1)
            values = zscored(values, columns)[0] if zscore else _shifted(values[columns])
            run = Run(values.T, own, _drifts(numbers, drift), numbers, zscore or scan.zscored)
            run.require_estimable(str(scan))
            yield run


def _shifted(series: np.ndarray) -> np.ndarray:
    """The series without their baselines, in their own units. Those with gaps become zeros."""
    series[~np.isfinite(series).all(axis=1)] = 0
    shift(series)
    return series
