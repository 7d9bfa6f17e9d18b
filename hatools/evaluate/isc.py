"""Agreement between subjects on held-out data: correlation, and matching.

Smoothing raises the correlation and not the matching, so the two always come together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from hatools.align.features import Features, extract
from hatools.align.plan import connectivity_targets
from hatools.errors import HatoolsError, listing
from hatools.evaluate.design import require_one_space, template_membership
from hatools.names import natural_order
from hatools.notices import log, progress
from hatools.parallel import chunks, for_each
from hatools.scan import Frames, Scan, require_same_step
from hatools.space.geometry import compact_groups, rough_positions
from hatools.space.layout import Space
from hatools.space.matching import Mismatch, locate_all
from hatools.space.neighbourhoods import Ragged, disjoint
from hatools.standardize import cache_blocks, zscore, zscored
from hatools.traits import Row
from hatools.transform import Plan

_FEWEST_FRAMES = 3
_PATCH_COLUMNS = 100

Matcher = Callable[[np.ndarray, np.ndarray], tuple[float, float]]
"""From a subject's features and the others' mean to the matching rate and its chance level."""


@dataclass(frozen=True, eq=False)
class Agreement:
    """One run's scores. `isc`, `matching` and `chance` have a value for each scan."""

    scans: Sequence[Scan]
    space: Space
    isc: np.ndarray
    matching: np.ndarray
    chance: np.ndarray
    by_column: np.ndarray

    def summary(self) -> Row:
        head = {"run": self.scans[0].run, "subjects": len(self.scans)}
        return head | self._scores(slice(None))

    def by_subject(self) -> list[Row]:
        return [
            {"run": scan.run, "subject": scan.subject} | self._scores(slice(n, n + 1))
            for n, scan in enumerate(self.scans)
        ]

    def _scores(self, part: slice) -> Row:
        means = {
            name: float(getattr(self, name)[part].mean()) for name in ("isc", "matching", "chance")
        }
        return {**means, "template": template_membership(self.scans[part])}


def agreement(
    scans: Sequence[Scan], features: str = "response", window: int = 6
) -> list[Agreement]:
    """Score each run, without the frames that any transform was fitted on.

    Each scan is loaded twice, so that only one is in memory at a time.
    """
    scans = sorted(scans, key=lambda scan: scan.sort_key)
    require_one_space(scans)
    for scan in scans:
        scan.require("series")
        try:
            locate_all(scans[0].space, scan.space)
        except Mismatch as error:
            raise HatoolsError(f"{scan}: does not match {scans[0]}: {error}.") from None
    results = []
    runs = sorted({scan.run for scan in scans}, key=natural_order)
    for run in runs:
        held_out = _held_out([scan for scan in scans if scan.run == run], features == "response")
        if held_out and features == "response":
            results.append(_responses(held_out, scans[0].space, window))
        elif held_out:
            results.append(_profiles(held_out, scans[0].space))
    if not results:
        raise HatoolsError(
            f"nothing is left to score in {listing(runs)}. A run needs two or more subjects, "
            "and frames that no transform was fitted on."
        )
    return results


def as_maps(runs: Sequence[Agreement]) -> Scan:
    """Each column's ISC, a map for each run."""
    values = np.array([run.by_column for run in runs], np.float32)
    names = tuple(f"ISC {run.scans[0].run}".strip() for run in runs)
    history = runs[0].scans[0].history
    frames, space = Frames.whole(len(runs)), runs[0].space
    return Scan(
        "group", "isc", space, frames, values.view, "maps", map_names=names, history=history
    )


def _held_out(scans: Sequence[Scan], time_locked: bool) -> list[Scan]:
    """One run's scans, cut to the frames that may be scored; none if too little remains."""
    run = scans[0].run
    if len({scan.subject for scan in scans}) < len(scans):
        raise HatoolsError(f"{listing(scans, 2)}: run '{run}' comes in parts. Score one at a time.")
    if len(scans) < 2:
        log.warning("run '%s' is left out: only %s has it", run, scans[0].subject)
        return []
    usable = np.ones(max(scan.frames.stop for scan in scans), bool)
    for scan in scans:
        for stretch in scan.alignment.training if scan.alignment else ():
            if stretch.overlaps(scan.stretch):
                usable[stretch.start : stretch.stop] = False
    if not usable.all():
        log.info(
            "run '%s': leaving out %d frames that a transform was fitted on", run, (~usable).sum()
        )
    if time_locked:
        holders = np.bincount(
            np.concatenate([s.frames.numbers for s in scans]), minlength=len(usable)
        )
        if uneven := int((usable & (holders > 0) & (holders < len(scans))).sum()):
            log.warning("run '%s': leaving out %d frames that some subjects lack", run, uneven)
        usable &= holders == len(scans)
    if min(usable[scan.frames.numbers].sum() for scan in scans) < _FEWEST_FRAMES:
        return []
    return [scan.keeping(usable[scan.frames.numbers]) for scan in scans]


def _responses(scans: Sequence[Scan], space: Space, window: int) -> Agreement:
    for scan in scans:
        require_same_step(scans[0], scan)

    def features(scan: Scan) -> Features:
        return Features(*zscored(scan.load().T, locate_all(space, scan.space)))

    def match(own: np.ndarray, others: np.ndarray) -> tuple[float, float]:
        return _match_segments(own, others, scans[0].frames, window)

    return _score(scans, space, features, match)


def _profiles(scans: Sequence[Scan], space: Space) -> Agreement:
    patches = [
        columns.start + group
        for points, columns in rough_positions(space, {})
        for group in compact_groups(points, ceil(len(points) / _PATCH_COLUMNS))
    ]
    try:
        plan = Plan(space, disjoint([np.arange(space.size)]), connectivity_targets(space))
    except Mismatch as error:
        raise HatoolsError(f"{scans[0]}: {error}.") from None

    def match(own: np.ndarray, others: np.ndarray) -> tuple[float, float]:
        return _match_columns(own, others, Ragged.of(patches))

    return _score(scans, space, lambda scan: extract([scan], plan), match)


def _score(
    scans: Sequence[Scan], space: Space, features: Callable[[Scan], Features], match: Matcher
) -> Agreement:
    total, live = features(scans[0])
    counts = live.astype(int)
    for scan in progress(scans[1:], f"Averaging {scans[0].run}"):
        values, live = features(scan)
        total += values
        counts += live
    scores, column_sums = [], np.zeros(len(total))
    for scan in progress(scans, f"Scoring {scans[0].run}"):
        own, live = features(scan)
        scored = live & (counts > 1)
        if not scored.any():
            raise HatoolsError(f"{scan}: shares no live column with the other subjects.")
        others, correlations = _against_others(own, total, scored * (1 / np.maximum(counts - 1, 1)))
        own[~scored] = 0
        column_sums += correlations
        scores.append((correlations[scored].mean(), *match(own, others)))
    by_column = np.where(counts > 1, column_sums / np.maximum(counts, 1), np.nan)
    isc, matching, chance = np.array(scores).T
    return Agreement([s.described() for s in scans], space, isc, matching, chance, by_column)


def _against_others(
    own: np.ndarray, total: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the other subjects, and each column's correlation with it."""
    others, correlations = np.empty_like(own), np.empty(len(own))

    def correlate(part: slice) -> None:
        block = (total[part] - own[part]) * scale[part, None].astype(np.float32)
        others[part] = block
        zscore(block)
        correlations[part] = np.vecdot(block, own[part]) / own.shape[1]

    for_each(correlate, cache_blocks(*own.shape))
    return others, correlations


def _match_segments(
    own: np.ndarray, others: np.ndarray, frames: Frames, window: int
) -> tuple[float, float]:
    """How often a window correlates best with the same window of the others."""
    numbers = frames.numbers
    count = len(numbers) - window + 1
    if count < 2:
        return np.nan, np.nan

    def windowed(by_frame: np.ndarray) -> np.ndarray:
        return np.convolve(by_frame.astype(float), np.ones(window), "valid")

    products = own.T @ others
    covariance = sum(products[lag : lag + count, lag : lag + count] for lag in range(window))
    size = window * np.count_nonzero(own.any(axis=1))
    own_sums, sums = windowed(own.sum(axis=0)), windowed(others.sum(axis=0))
    spread = windowed(np.einsum("cf,cf->f", others, others)) - sums**2 / size
    # A row's own spread is the same for all its candidates, so it cannot change the winner.
    scores = (covariance - np.outer(own_sums, sums) / size) / np.sqrt(np.maximum(spread, 1e-30))
    unbroken = numbers[window - 1 :] - numbers[:count] == window - 1
    starts, scores = numbers[:count][unbroken], scores[np.ix_(unbroken, unbroken)]
    rivals = np.abs(starts[:, None] - starts) >= window
    if not rivals.any():
        return np.nan, np.nan
    best_rival = np.where(rivals, scores, -np.inf).max(axis=1)
    return float((scores.diagonal() > best_rival).mean()), float(
        (1 / (1 + rivals.sum(axis=1))).mean()
    )


def _match_columns(own: np.ndarray, others: np.ndarray, patches: Ragged) -> tuple[float, float]:
    """How often a column's profile correlates best with the same column's, among its neighbours."""
    hits, sizes = np.zeros(len(patches)), np.zeros(len(patches))

    def match(part: slice) -> None:
        for patch in range(part.start, part.stop):
            references = others[patches[patch]]
            live = zscore(references)
            if live.any():
                guesses = (own[patches[patch][live]] @ references[live].T).argmax(axis=1)
                hits[patch], sizes[patch] = (guesses == np.arange(live.sum())).sum(), live.sum()

    for_each(match, chunks(len(patches), 16))
    return float(hits.sum() / sizes.sum()), float(np.count_nonzero(sizes) / sizes.sum())
