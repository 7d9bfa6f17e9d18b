"""A sample of one run without its drift and start-up, and how well two such samples agree.

Subjects who saw the same thing agree in their columns or, even if their columns do not correspond,
on which frames resemble which. A run is cut into segments that are detrended apart, so that no
slow change survives, and whatever happens once stays in one segment.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hatools.align.features import map_probes
from hatools.core.scan import Stretch

COLUMNS, RESEMBLANCE = KINDS = 0, 1
"""The two kinds of agreement, in the order of every array that has one of each."""

# Two segments, each with something left after its trend.
_FEWEST_FRAMES = 10
# The most of a run that is sampled. More would add time, and change no verdict.
PROBED_COLUMNS, _FRAMES = 1500, 1200
# Magnetisation takes up to this many frames to settle, and a filter rings at both ends of a run.
_SETTLING, _RINGING = 10, 4
# A shorter segment has too few frames to spare for a curve, and too little room for one.
_CURVED = 16
# A frame with this many times the usual power is a spike, and counts as censored.
_SPIKE = 6
# Frames are compared with those of this many later segments, so that the cost is linear.
_REACH = 4
# This many frames or columns estimate a spread to a few percent.
_SAMPLE = 128
# Whitening flattens the principal components that hold more than about a 50th of the variance.
_COMPONENTS, _WHITENING = 32, 50
# This much of the global signal goes. The rest may be all that some subjects share.
_GLOBAL_CUT = 0.75
# Censored frames and uneven noise make the same segments of two runs this much more alike.
_UNEVEN = 1.2
# Real rest leaves every pair the same small agreement, up to this many of a pair's standard errors.
_COMMON = np.array([0.06, 0.12])
_TINY = 1e-30  # Keeps a division by zero finite.


class Probe(NamedTuple):
    """One run of one subject, or the mean over several subjects."""

    responses: np.ndarray
    """Columns x frames, of norm 1. Censored frames are zeros."""
    resemblance: np.ndarray
    """Gaps x frames, of norm 1: how each frame resembles later ones, outside its own segment."""
    within: np.ndarray
    """Kinds x segments x frames x frames: the products inside each, which show its smoothness."""

    @property
    def of_maps(self) -> bool:
        """Then `resemblance` is maps x maps, and `within` is their autocorrelation."""
        return self.within.ndim == 1


class Score(NamedTuple):
    """An agreement of each kind, and its standard error between runs that are not time-locked."""

    value: np.ndarray
    error: np.ndarray

    @property
    def z(self) -> np.ndarray:
        return self.value / (self.error + _TINY)


class Evidence(NamedTuple):
    """One pair of probes' agreement, kinds x segments, and each kind's variance."""

    parts: np.ndarray
    variance: np.ndarray


def sampled(values: np.ndarray, most: int = PROBED_COLUMNS) -> np.ndarray:
    """Evenly spaced rows."""
    return values[:: -(-len(values) // most)]


def tested_frames(frames: int) -> tuple[slice, int]:
    """Which frames of a run a probe holds, and in how many segments."""
    start, stop = min(frames // 10, _SETTLING), min(frames - min(frames // 40, _RINGING), _FRAMES)
    # Both the segments' number and their length grow with the run: 4 of 22 frames, or 14 of 85.
    segments = max(round(0.4 * (stop - start) ** 0.5), 2)
    return slice(start + (stop - start) % segments, stop), segments


def tested_span(stretch: Stretch) -> slice:
    """Which of a run's frames or maps a probe holds."""
    rows = stretch.stop - stretch.start
    return slice(0, min(rows, _FRAMES)) if stretch.map_names else tested_frames(rows)[0]


def probes_of(
    responses: np.ndarray, stretches: Iterable[Stretch], template: bool = False
) -> dict[int, Probe]:
    """By the run's place, from z-scored runs that are joined. Very short runs have none.

    A template's rows keep their sizes, which say how much each counts. Frames that it lacks at its
    end count as censored.
    """
    probes, start = {}, 0
    for place, stretch in enumerate(stretches):
        frames = stretch.stop - stretch.start
        run = sampled(responses)[:, start : start + frames]
        if stretch.map_names:
            probes[place] = _probe_of_maps(run[:, :_FRAMES])
        elif frames >= _FEWEST_FRAMES:
            probes[place] = _probe(np.pad(run, ((0, 0), (0, frames - run.shape[1]))), template)
        start += frames
    return probes


def _probe(responses: np.ndarray, template: bool) -> Probe:
    """From one run's z-scored columns x frames, in which censored frames are zeros."""
    span, segments = tested_frames(responses.shape[1])
    values = np.array(responses[:, span], np.float32)
    present = _usable_frames(sampled(values, _SAMPLE), segments)
    detrenders = _detrenders(present, segments)
    clean = _detrended(values, detrenders)
    spread = np.sqrt(np.vecdot(clean, clean))[:, None]
    # What is left of a column that was nothing but trend is rounding.
    scale = (spread > 1e-4) / np.maximum(spread.max() if template else spread, _TINY)
    values *= scale * present
    # Resemblance starts from the run as a whole, where drift would sway the mean of each gap.
    trends = _trends(present[:, None], 1 + min(segments, 3))
    values -= values @ np.linalg.pinv(trends).T @ trends.T
    clean *= scale
    white = _whitened(clean)
    # Whitening would make everyone's resemblances alike, so these only lose global signal.
    values -= _GLOBAL_CUT * values.mean(axis=0)
    by_gap, by_frame = _resemblance(values, present, detrenders)
    within = np.array([_within(white, segments), _within(_unit(by_frame), segments)])
    return Probe(white, _unit(by_gap), within)


def _probe_of_maps(values: np.ndarray) -> Probe:
    """From z-scored columns x maps, in which those that a subject lacks are zeros."""
    white = _whitened(values)
    resemblance = map_probes.resemblance_of(values - _GLOBAL_CUT * values.mean(axis=0))
    return Probe(white, _unit(resemblance), map_probes.autocorrelation(values))


def _whitened(values: np.ndarray) -> np.ndarray:
    """The global signal and a few other patterns would drown the evidence of all the rest."""
    patterns, shares = principal_components(values)
    return _unit(
        values - patterns * (1 - (1 + _WHITENING * shares) ** -0.5) @ (patterns.T @ values)
    )


def mean_probe(probes: Sequence[Probe]) -> Probe:
    """Responses whose columns differ in number have no mean, and give no columns."""
    matched = len({probe.responses.shape for probe in probes}) == 1
    responses = _mean([probe.responses[: None if matched else 0] for probe in probes])
    within = _mean([probe.within for probe in probes])
    if not probes[0].of_maps:
        within[COLUMNS] = _within(responses, within.shape[1])
    return Probe(responses, _mean([probe.resemblance for probe in probes]), within)


def evidence(own: Probe, other: Probe) -> Evidence:
    """The variances take the covariance to be a product of one in time and one in space."""
    segments = len(own.resemblance) if own.of_maps else own.within.shape[1]
    parts, variance = np.zeros((2, segments)), np.zeros(2)
    for kind in kinds_shared(own, other):
        products = np.einsum("cf,cf->f", own[kind], other[kind])
        parts[kind] = products.reshape(segments, -1).sum(axis=1)
        if own.of_maps:
            chance = map_probes.resemblance_variance if kind else map_probes.column_variance
            # Bartlett's factor, since maps that follow each other may share their noise.
            alike = 1 + 2 * max(own.within @ other.within, 0)
            variance[kind] = chance(own[kind], other[kind]) * alike ** (1 + kind)
            continue
        variance_of = _resemblance_variance if kind else _column_variance
        variance[kind] = variance_of(own, other, _overlaps(own.within[kind], other.within[kind]))
    return Evidence(parts, variance)


def score_of(pairs: Sequence[Evidence]) -> Score:
    """The mean agreement of some pairs in one run."""
    parts, variance = (np.mean(arrays, axis=0) for arrays in zip(*pairs, strict=True))
    value = parts.sum(axis=1)
    # The columns' best segment counts as their second best, since one shared event is no film.
    second, best = np.sort(parts[COLUMNS])[-2:]
    value[COLUMNS] -= best - second
    return Score(value, np.sqrt(variance * (1 / len(pairs) + _COMMON**2)))


def kinds_shared(own: Probe, other: Probe) -> list[int]:
    return [kind for kind in KINDS if own[kind].shape == other[kind].shape]


def by_lag(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The agreement if `own` is 0, 1, 2 ... frames late. Negative indices are for being early."""
    # Padded, so that the run's end does not meet its start, to a length that transforms quickly.
    size = 64 * (1 + 3 * own.shape[1] // 128)
    spectra = np.fft.rfft(own, size) * np.fft.rfft(other, size).conj()
    return np.fft.irfft(spectra.sum(axis=0), size)


def principal_components(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Roughly the leading left singular vectors, and each one's share of the variance."""
    vectors = np.random.default_rng(0).standard_normal((len(values), _COMPONENTS), np.float32)
    for _ in range(2):
        vectors = np.linalg.qr(values @ (values.T @ vectors))[0]
    scores = vectors.T @ values
    powers, rotation = np.linalg.eigh(scores @ scores.T)
    return vectors @ rotation, powers.clip(0) / max(np.vdot(values, values), _TINY)


def _detrenders(present: np.ndarray, segments: int) -> np.ndarray:
    """For each segment, the projection that takes a trend out of the frames that it has."""
    mask = present.reshape(segments, -1, 1)
    trends = _trends(mask, 3 if mask.shape[1] >= _CURVED else 2)
    return (mask * np.eye(mask.shape[1], dtype=np.float32)) - trends @ np.linalg.pinv(trends)


def _trends(mask: np.ndarray, terms: int) -> np.ndarray:
    """Polynomials, frames x terms, that are zero where `mask`, frames x 1, is false."""
    return (mask * np.vander(np.linspace(-1, 1, mask.shape[-2]), terms)).astype(np.float32)


def filled_frames(values: np.ndarray) -> np.ndarray:
    """Frames that another tool filled with zeros. Z-scoring moves them, but leaves them all alike."""
    _, groups, counts = np.unique(
        np.ascontiguousarray(values.T).view(f"V{values.itemsize * len(values)}"),
        return_inverse=True,
        return_counts=True,
    )
    return (groups.ravel() == counts.argmax()) & (counts.max() > 1)


def _usable_frames(values: np.ndarray, segments: int) -> np.ndarray:
    """Which frames are neither censored nor spikes."""
    usable = values.any(axis=0) & ~filled_frames(values)

    def calm(deviations: np.ndarray) -> np.ndarray:
        power = np.square(deviations).sum(axis=0)
        return power <= _SPIKE * np.median(power[usable])

    if usable.any():
        # The largest spikes go first, since they would bend the trends.
        usable &= calm(values - np.median(values[:, usable], axis=1, keepdims=True))
        usable &= calm(_detrended(values, _detrenders(usable, segments)))
    return usable


def _mean(arrays: Sequence[np.ndarray]) -> np.ndarray:
    total = np.array(arrays[0])
    for array in arrays[1:]:
        total += array
    return total / len(arrays)


def _by_segment(values: np.ndarray, segments: int) -> np.ndarray:
    return values.reshape(len(values), segments, values.shape[1] // segments).transpose(1, 0, 2)


def _detrended(values: np.ndarray, detrenders: np.ndarray) -> np.ndarray:
    return np.hstack(list(_by_segment(values, len(detrenders)) @ detrenders))


def _within(responses: np.ndarray, segments: int) -> np.ndarray:
    parts = _by_segment(responses, segments)
    return parts.mT @ parts


def _unit(values: np.ndarray) -> np.ndarray:
    return values / max(float(np.linalg.norm(values)), _TINY)


def _resemblance(
    values: np.ndarray, present: np.ndarray, detrenders: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As gaps x frames, and as frames x frames."""
    (segments, length), frames = detrenders.shape[:2], len(present)
    gaps = min(_REACH + 1, segments) * length
    padded = np.zeros((frames, frames + gaps), np.float32)
    products = padded[:, :frames]
    # A view in which row d holds each frame's product with the frame d later.
    by_gap = np.lib.stride_tricks.as_strided(padded, (gaps, frames), (4, padded.strides[0] + 4))
    for start in range(0, frames, length):
        own, reached = slice(start, start + length), slice(start, start + length + gaps)
        products[own, reached] = values[:, own].T @ values[:, reached]
    paired = present & np.lib.stride_tricks.sliding_window_view(
        np.pad(present, (0, gaps - 1)), frames
    )
    # Everyone's near frames resemble each other, so each gap's mean goes.
    by_gap -= paired * (by_gap.sum(axis=1) / np.maximum(paired.sum(axis=1), 1))[:, None]
    for segment, detrender in enumerate(detrenders):
        rows, later = products[segment * length :][:length], detrenders[segment + 1 :][:_REACH]
        kept = slice((segment + 1) * length, (segment + 1 + len(later)) * length)
        block = detrender @ _detrended(rows[:, kept], later) if len(later) else 0
        rows[:] = 0
        rows[:, kept] = block
    return by_gap, products + products.T


def _overlaps(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each segment, how far two subjects' noise keeps to the same directions in time.

    A shared response adds to that too, so it is capped by what different segments have in common.
    """
    products = own.reshape(len(own), -1) @ other.reshape(len(own), -1).T
    powers = np.outer(own.trace(0, 1, 2, float), other.trace(0, 1, 2, float))
    matched, apart = products.diagonal().astype(float), ~np.eye(len(own), dtype=bool)
    cap = _UNEVEN * powers.trace() * products[apart].sum() / (powers[apart].sum() + _TINY)
    return matched * min(cap / (matched.sum() + _TINY), 1)


def _column_variance(own: Probe, other: Probe, overlaps: np.ndarray) -> float:
    """From the products of frames that are in different segments, and so unrelated."""
    segments, length = own.within.shape[1:3]
    frames = sampled(np.arange(segments * length), _SAMPLE)
    ours, theirs = own.responses[:, frames], other.responses[:, frames]
    apart = frames[:, None] // length != frames // length
    powers = np.square(ours).sum(axis=0) @ apart @ np.square(theirs).sum(axis=0)
    return float(overlaps.sum() * np.square(ours.T @ theirs)[apart].sum() / (powers + _TINY))


def _resemblance_variance(own: Probe, other: Probe, overlaps: np.ndarray) -> float:
    compared = np.tri(len(overlaps), k=_REACH) - np.tri(len(overlaps))
    variance = overlaps @ compared @ overlaps
    for probe in (own, other):
        power = probe.within[RESEMBLANCE].trace(axis1=1, axis2=2, dtype=float)
        size = np.vdot(probe.resemblance, probe.resemblance)
        variance *= size / (power @ compared @ power + _TINY)
    return float(variance)
