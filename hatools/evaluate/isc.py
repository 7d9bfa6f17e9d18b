"""Agreement between subjects on held-out data: correlation, and matching.

Smoothing raises the correlation and not the matching, so the two always come together.
"""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np

from hatools.align.features.extract import Features, extract
from hatools.align.plan import connectivity_targets
from hatools.core.pairing import Pairing, arranged
from hatools.core.scan import Scan, require_same_step
from hatools.core.traits import Row
from hatools.core.transform import Plan
from hatools.errors import HatoolsError, UsageError, listing, option
from hatools.evaluate.design import (
    remedy_for_mixing,
    require_one_space,
    template_membership,
    untrained_frames,
)
from hatools.evaluate.drift import SharedDrift
from hatools.evaluate.regional import LocalModels, Mapping, regions_of, scores_by_region
from hatools.evaluate.score_maps import scan_of_maps
from hatools.names import natural_order
from hatools.notices import log, progress
from hatools.numerics.grouping import grouped
from hatools.numerics.segments import matching_rate
from hatools.numerics.standardize import cache_blocks, zscore, zscored
from hatools.runtime.parallel import chunks, for_each
from hatools.runtime.resources import require_memory
from hatools.runtime.spill import Spill
from hatools.space.geometry import compact_groups, has_places, rough_positions
from hatools.space.layout import Space
from hatools.space.matching import locate_all, matching
from hatools.space.neighbourhoods import Ragged, disjoint

# Two values always correlate at 1 or -1.
_FEWEST_FRAMES = _FEWEST_TARGETS = 3
# Frames in a segment, as Chen et al. (2015) and others match them.
_WINDOW = 6
# A profile is matched among this many neighbours: about the reach of a searchlight's transform.
_PATCH_COLUMNS = 100
# In millimetres. Noise that is smooth to 8 mm (FWHM) correlates at under 0.01 across this.
_GAP = 15
# Room in the temporary folder for profiles, of some 45 cortices. Any more are made twice.
_KEPT_BYTES = 4_000_000_000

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
    """Each column's ISC, averaged over the subjects."""

    def summary(self) -> Row:
        """One row of the run's scores, averaged over its subjects."""
        head = {"run": self.scans[0].run, "subjects": len(self.scans)}
        return head | self._scores(slice(None))

    def by_subject(self) -> list[Row]:
        """A row of scores for each subject."""
        return [
            {"run": scan.run, "subject": scan.subject} | self._scores(slice(n, n + 1))
            for n, scan in enumerate(self.scans)
        ]

    def _scores(self, part: slice) -> Row:
        means = {n: float(getattr(self, n)[part].mean()) for n in ("isc", "matching", "chance")}
        return {**means, "template": template_membership(self.scans[part])}


def agreement(
    scans: Sequence[Scan],
    features: str = "response",
    window: int | None = None,
    force: bool = False,
) -> list[Agreement]:
    """Score each run, without the frames that any transform was fitted on.

    Each scan is loaded twice, so that only one is in memory at a time. `force` scores responses
    whose agreement is mostly drift.
    """
    scans = sorted(scans, key=lambda scan: scan.sort_key)
    require_one_space(scans)
    for scan in scans:
        scan.require("series", "maps")
        with matching(scan, scans[0]):
            locate_all(scans[0].space, scan.space)
    results = []
    by_run = grouped(scans, lambda scan: scan.run)
    for run in sorted(by_run, key=natural_order):
        held_out = _held_out(by_run[run], features == "response")
        if held_out and features == "response":
            length = _window_for(held_out[0], window)
            results.append(_responses(held_out, scans[0].space, length, force))
        elif held_out:
            results.append(_profiles(held_out, scans[0].space))
    if not results:
        raise HatoolsError(f"nothing is left to score in {listing(scans, 2)}: {_why_not(scans)}")
    return results


def _why_not(scans: Sequence[Scan]) -> str:
    """Why no run of these scans can be scored."""
    if len({scan.run for scan in scans}) == len(scans):
        return "no run has two or more subjects. See the names with ha-info."
    if any(scan.was_trained_on for scan in scans):
        remedy = f"Score another run, or other {option('frames')}.{remedy_for_mixing(scans)}"
        return f"their transforms were fitted on these frames. {remedy}"
    return f"a run needs {_FEWEST_FRAMES} frames that all its subjects have."


def as_maps(runs: Sequence[Agreement]) -> Scan:
    """Each column's ISC, a map for each run."""
    maps = {f"ISC {run.scans[0].run}".strip(): run.by_column for run in runs}
    return scan_of_maps(maps, runs[0].space, runs[0].scans[0], "isc")


def matching_maps(
    runs: Sequence[Agreement], scans: Sequence[Scan], mapping: Mapping, window: int | None
) -> Scan:
    """The matching in each searchlight or parcel, a map for each run."""
    first, maps = min(scans, key=lambda scan: scan.sort_key), {}
    regions = regions_of(first, mapping)
    models = LocalModels(scans, mapping, regions) if mapping.model else None
    for run in runs:
        size = len(run.scans) * len(run.scans[0].frames) * first.space.size
        remedy = f"Use fewer {option('frames')} or columns."
        require_memory(5 * size, "holding a run of every subject", remedy)
        held = [zscored(s.load().T, locate_all(first.space, s.space))[0].T for s in run.scans]
        score = partial(
            _mean_matching, run.scans[0].frames.numbers, _window_for(run.scans[0], window)
        )
        subjects, name = [s.subject for s in run.scans], f"matching {run.scans[0].run}".strip()
        maps[name] = scores_by_region(regions, subjects, held, score, models)
    return regions.scan(maps, first, "matching")


def _mean_matching(numbers: np.ndarray, window: int, subjects: list[np.ndarray]) -> float:
    """The mean matching rate of subjects' frames x columns arrays."""
    series = [zscored(own.T)[0] for own in subjects]
    total = sum(series)
    return float(np.mean([matching_rate(own, total - own, numbers, window)[0] for own in series]))


def _held_out(scans: Sequence[Scan], time_locked: bool) -> list[Scan]:
    """One run's scans, cut to the frames that may be scored; none if too little remains."""
    run = scans[0].run
    if len({scan.subject for scan in scans}) < len(scans):
        raise HatoolsError(f"{listing(scans, 2)}: run '{run}' comes in parts. Score one at a time.")
    if len(scans) < 2:
        log.warning("run '%s' is left out: only %s has it", run, scans[0].subject)
        return []
    for scan in scans:
        scan.require_like(scans[0].kind, scans[0])
    fresh = [untrained_frames(scan) for scan in scans]
    if time_locked and scans[0].kind == "maps":
        scans, fresh = _paired(scans, fresh)
    usable = np.ones(max(scan.frames.stop for scan in scans), bool)
    for scan, own in zip(scans, fresh, strict=True):
        usable[scan.frames.numbers] &= own
    rows = "maps" if scans[0].kind == "maps" else "frames"
    if not usable.all():
        log.info(
            "run '%s': leaving out %d %s that a transform was fitted on", run, (~usable).sum(), rows
        )
    if time_locked:
        numbers = np.concatenate([scan.frames.numbers for scan in scans])
        holders = np.bincount(numbers, minlength=len(usable))
        if uneven := int((usable & (holders > 0) & (holders < len(scans))).sum()):
            log.warning("run '%s': leaving out %d %s that some subjects lack", run, uneven, rows)
        usable &= holders == len(scans)
    if min(usable[scan.frames.numbers].sum() for scan in scans) < _FEWEST_FRAMES:
        return []
    return [scan.keeping(usable[scan.frames.numbers]) for scan in scans]


def _paired(
    scans: Sequence[Scan], fresh: Sequence[np.ndarray]
) -> tuple[list[Scan], list[np.ndarray]]:
    """The scans with their maps in one order, and their masks of `fresh` maps likewise."""
    fullest = max(scans, key=lambda scan: len(scan.frames))
    pairing, paired, masks = Pairing(fullest.row_names, str(fullest)), [], []
    for scan, own in zip(scans, fresh, strict=True):
        places = pairing.places(scan)
        paired.append(arranged(scan, places, 0, len(fullest.frames)))
        masks.append(~np.isin(paired[-1].frames.numbers, places[~own]))
    return paired, masks


def _window_for(scan: Scan, window: int | None) -> int:
    if scan.kind == "maps" and window not in (None, 1):
        raise UsageError(
            f"{scan}: holds maps, which are in no order and are matched singly. Leave out {option('window')}."
        )
    return window or (1 if scan.kind == "maps" else _WINDOW)


def _responses(scans: Sequence[Scan], space: Space, window: int, force: bool) -> Agreement:
    """Score series or maps: their ISC, and the matching of segments of `window` frames."""
    for scan in scans:
        require_same_step(scans[0], scan)

    numbers = scans[0].frames.numbers
    drift = SharedDrift(numbers) if scans[0].kind == "series" else None

    def features(scan: Scan) -> Features:
        return Features(*zscored(scan.load().T, locate_all(space, scan.space)))

    def match(own: np.ndarray, others: np.ndarray) -> tuple[float, float]:
        if drift:
            drift.add(own)
        return matching_rate(own, others, numbers, window)

    found = _score(scans, space, features, match)
    if drift and drift.dominates and not force:
        raise HatoolsError(
            f"{listing(scans, 2)}: most of what these subjects share is slow drift, "
            "transients or frames filled with zeros, which rest has too. Take those out with ha-clean "
            f"({option('confounds')}, {option('censor')}) or {option('frames')}, use "
            f"{option('features', 'connectivity')} for rest, or {option('force', True)} if that is the response."
        )
    return found


def _profiles(scans: Sequence[Scan], space: Space) -> Agreement:
    """Score connectivity profiles: their ISC, and the matching of columns within patches."""
    with matching(scans[0]):
        targets = connectivity_targets(space)
    plan = Plan(space, disjoint([np.arange(space.size)]), targets)
    patches, outside = _patches(space, targets)
    if not outside.any():
        raise HatoolsError(
            f"{scans[0]}: its {space} are too small a region for connectivity. Smooth noise has the "
            f"same profiles in everyone, so targets must be {_GAP} mm from the patch that is scored. "
            "Give more of the brain, and take the region from the map of ISC."
        )
    if unscored := patches.sizes[~outside.any(axis=1)].sum():
        log.warning("%d columns are left out, being too near to all the targets", unscored)

    def features(scan: Scan) -> Features:
        values, live, *_ = extract([scan], plan)
        usable = outside & values.any(axis=0)

        def confine(patch: int) -> None:
            columns, kept = patches[patch], usable[patch]
            block = values[columns]
            block -= (block @ (kept / max(kept.sum(), 1)).astype(np.float32))[:, None]
            block *= kept
            live[columns] &= zscore(block)
            values[columns] = block

        for_each(confine, range(len(patches)))
        return Features(values, live)

    return _score(scans, space, _remembered(features), partial(_match_columns, patches=patches))


def _patches(space: Space, targets: Ragged) -> tuple[Ragged, np.ndarray]:
    """Compact groups of columns, and a mask, patches x targets, of what their profiles may use.

    Even noise correlates with a target that it is part of or is smoothed into, and alike in everyone.
    """
    # A patch has at most half of the columns, so that targets are left outside it.
    size, gap = min(_PATCH_COLUMNS, space.size / 2), _GAP if has_places(space) else 0
    target_of = np.full(space.size, len(targets))
    target_of[targets.values] = targets.owners
    patches, masks = [], []
    for points, columns in rough_positions(space, {}):
        axes = np.ascontiguousarray(points.T, np.float32)
        for group in compact_groups(points, ceil(len(points) / size)):
            # The last place is for the columns that are in no target.
            outside = np.ones(len(targets) + 1, bool)
            outside[target_of[columns][_near(axes, group, gap) if gap else group]] = False
            patches.append(columns.start + group)
            masks.append(outside[:-1] & (outside[:-1].sum() >= _FEWEST_TARGETS))
    return Ragged.of(patches), np.array(masks)


def _near(axes: np.ndarray, group: np.ndarray, gap: float) -> np.ndarray:
    """The points, 3 x points, that are less than `gap` from any of a `group` of them."""
    own = axes[:, group]
    low, high = own.min(axis=1, keepdims=True), own.max(axis=1, keepdims=True)
    boxed = np.flatnonzero(((axes > low - gap) & (axes < high + gap)).all(axis=0))
    own, others = own - low, axes.take(boxed, axis=1) - low
    squares = -2 * own.T @ others
    squares += np.square(own).sum(axis=0)[:, None]
    return boxed[squares.min(axis=0) + np.square(others).sum(axis=0) < gap**2]


def _remembered(features: Callable[[Scan], Features]) -> Callable[[Scan], Features]:
    """The function, with its results kept while there is room. Callers may change what they get."""
    spill, room = Spill(), min(_KEPT_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 2)
    kept: dict[Scan, tuple[Callable[[], np.ndarray], np.ndarray]] = {}

    def remembered(scan: Scan) -> Features:
        if scan not in kept:
            found = features(scan)
            if (len(kept) + 1) * found.values.nbytes > room:
                return found
            kept[scan] = spill.keep(found.values), found.live
        values, live = kept[scan]
        return Features(np.array(values()), live)

    return remembered


def _score(
    scans: Sequence[Scan], space: Space, features: Callable[[Scan], Features], match: Matcher
) -> Agreement:
    """Score each subject's `features`, columns x values, against the mean of the others'."""
    total, live, *_ = features(scans[0])
    counts = live.astype(int)
    for scan in progress(scans[1:], f"Averaging {scans[0].run}"):
        values, live, *_ = features(scan)
        total += values
        counts += live
    scores, column_sums = [], np.zeros(len(total))
    for scan in progress(scans, f"Scoring {scans[0].run}"):
        own, live, *_ = features(scan)
        scored = live & (counts > 1)
        if not scored.any():
            raise HatoolsError(f"{scan}: shares no live column with the other subjects.")
        others, correlations = _against_others(own, total, scored * (1 / np.maximum(counts - 1, 1)))
        own[~scored] = 0
        column_sums += correlations
        scores.append((correlations[scored].mean(), *match(own, others)))
    by_column = np.where(counts > 1, column_sums / np.maximum(counts, 1), np.nan)
    isc, matching, chance = np.array(scores).T
    return Agreement(scans, space, isc, matching, chance, by_column)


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
