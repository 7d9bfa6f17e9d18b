"""Pairs of a sequence of frames and the image that was seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hatools.core.labels import Labeller
from hatools.core.scan import Scan
from hatools.errors import HatoolsError, listing, option
from hatools.evaluate.design import untrained_frames
from hatools.names import select_runs
from hatools.notices import log, tally
from hatools.numerics.standardize import zscored
from hatools.space.layout import digest
from hatools.space.matching import locate_all, matching

# A shorter run's own mean and spread are too noisy to standardise it by.
_FRAMES_TO_ZSCORE = 30
# A fifth of the training trials are held back, in blocks so that few are lost at their borders.
_BLOCKS, _HELD_BACK_EVERY = 20, 5
# With fewer images, that fifth would not hold two to compare.
_FEWEST_TRIALS = 10


@dataclass(frozen=True, eq=False)
class Trials:
    """`sequences` is trials x frames x columns; `images`, trials x height x width x channels."""

    sequences: np.ndarray
    images: np.ndarray
    starts: np.ndarray
    """Each trial's first frame, on one count for all runs."""

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, chosen: np.ndarray) -> Trials:
        return Trials(self.sequences[chosen], self.images[chosen], self.starts[chosen])

    @property
    def identities(self) -> np.ndarray:
        """A digest of each trial's image, which repeats of one image share."""
        return np.array([digest(image) for image in self.images])

    def split(self) -> tuple[Trials, Trials]:
        """Trials to fit, and trials held back to validate on. They share no image and no frame."""
        block = np.arange(len(self)) * min(_BLOCKS, len(self)) // len(self)
        held_back = block % _HELD_BACK_EVERY == _HELD_BACK_EVERY // 2
        identities = self.identities
        # With few images, each seen often, whole images are held out.
        if np.isin(identities, identities[held_back]).mean() > 0.5:
            held_back = np.isin(identities, np.unique(identities)[1::_HELD_BACK_EVERY])
        near = np.abs(self.starts[:, None] - self.starts[held_back]) < self.sequences.shape[1]
        fitted = ~near.any(axis=1) & ~np.isin(identities, identities[held_back])
        return self[fitted], self[held_back]


@dataclass(frozen=True)
class Timing:
    """Which frames make a trial. Without events, a run is its trials end to end."""

    events: Labeller | None = None
    lag: float = 5.0
    """Seconds from an event's onset to its first frame: about the peak of the response."""
    window: int | None = None
    """Frames a trial. By default, as many as an event lasts."""


def _frames(scan: Scan, images: int, timing: Timing) -> np.ndarray:
    """Trials x frames, numbered as in the original run."""
    if timing.events:
        labels = timing.events(scan)
        if len(labels.events) != images:
            raise HatoolsError(f"{scan}: has {len(labels.events)} events, and {images} images.")
        onsets = np.array([event.onset for event in labels.events])
        starts = np.ceil(onsets + timing.lag / labels.step - 0.5).astype(int)
        window = timing.window or max(round(np.median([e.duration for e in labels.events])), 1)
        return starts[:, None] + np.arange(window)
    each = scan.frames.length // images
    if scan.frames.length % images or (timing.window or 0) > each:
        raise HatoolsError(
            f"{scan}: its {scan.frames.length} frames do not make {images} equal trials"
            + f" of {option('window', timing.window)}" * bool(timing.window)
            + f", one for each image. Check the images, or give the trials' onsets with {option('events')}."
        )
    return each * np.arange(images)[:, None] + np.arange(timing.window or each)


def split_trials(
    scans: Sequence[Scan],
    images_of: Callable[[Scan], np.ndarray],
    train: Sequence[str],
    timing: Timing,
) -> tuple[Trials, Trials]:
    """One subject's training and test trials, standardised, with no image in both."""
    training_runs = select_runs(train, (scan.run for scan in scans))
    by_run = all(len(scan.frames) >= _FRAMES_TO_ZSCORE for scan in scans)
    sides: tuple[list[Trials], list[Trials]] = [], []
    offset = 0
    for scan in scans:
        scan.require("series")
        with matching(scan, scans[0]):
            columns = locate_all(scans[0].space, scan.space)
        images, training = images_of(scan), scan.run in training_runs
        frames, numbers = _frames(scan, len(images), timing), scan.frames.numbers
        usable = numbers if training else numbers[untrained_frames(scan)]
        whole = np.isin(frames, usable).all(axis=1)
        left_out = "trials left out for frames that are missing or trained a transform"
        tally(left_out, int((~whole).sum()), str(scan))
        series = zscored(scan.load().T, columns)[0] if by_run else scan.load().T[columns]
        sequences = series.T[numbers.searchsorted(frames[whole])]
        sides[not training].append(Trials(sequences, images[whole], offset + frames[whole, 0]))
        offset += 2 * scan.frames.length
    if not sum(map(len, sides[1])):
        raise HatoolsError(
            f"{listing(scans)}: no trials are left to test on. Keep a run out of {option('train')}."
        )
    shapes = {(part.sequences.shape[1], *part.images.shape[1:]) for side in sides for part in side}
    if len(shapes) > 1:
        raise HatoolsError(
            f"{listing(scans)}: runs differ in a trial's frames or its image's size: {listing(sorted(shapes))}."
        )
    fitted, tested = map(_joined, sides)
    if (repeated := np.isin(fitted.identities, tested.identities)).any():
        log.warning(
            "%d training trials show an image of the test, and are left out", repeated.sum()
        )
        fitted = fitted[~repeated]
    if len(set(fitted.identities)) < _FEWEST_TRIALS:
        raise HatoolsError(
            f"{listing(scans)}: training needs {_FEWEST_TRIALS} different images that the test does "
            f"not show, and has {len(set(fitted.identities))}."
        )
    return _standardised(fitted, fitted), _standardised(tested, fitted)


def _joined(parts: Sequence[Trials]) -> Trials:
    arrays = zip(*((part.sequences, part.images, part.starts) for part in parts), strict=True)
    return Trials(*map(np.concatenate, arrays))


def _standardised(trials: Trials, like: Trials) -> Trials:
    """The trials with each column scaled by its mean and spread in `like`."""
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = like.sequences.mean(axis=(0, 1), dtype=float)
        spread = like.sequences.std(axis=(0, 1), dtype=float)
        scaled = np.nan_to_num((trials.sequences - mean) / spread, posinf=0, neginf=0)
    return Trials(scaled.astype(np.float32), trials.images, trials.starts)
