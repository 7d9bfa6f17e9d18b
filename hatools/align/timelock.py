"""Whether frames correspond across subjects, as response features assume.

Subjects who saw the same thing agree in their columns, or, even if their columns do not
correspond, on which frames resemble which. Each kind of agreement is compared with that at every
other circular lag, which keeps each subject's autocorrelation.
"""

from collections.abc import Sequence

import numpy as np

from hatools.align.algebra import leading
from hatools.errors import HatoolsError, listing

THRESHOLD = 4.0
# A lone newcomer gives one pair's evidence, against a template that is known to be time-locked.
JOINING_THRESHOLD = 3.0
_COLUMNS = 2000
_FRAMES = 1200
_SUMMARY_COLUMNS = 32


def probe_of(responses: np.ndarray) -> np.ndarray:
    """The part of one subject's z-scored columns x frames that is tested."""
    return np.array(responses[:: max(1, len(responses) // _COLUMNS), :_FRAMES])


class TimeLocking:
    """Evidence gathered from each subject against the one before."""

    def __init__(self, threshold: float = THRESHOLD) -> None:
        self.threshold = threshold
        self.previous: list[np.ndarray] = []
        self.excess, self.variance = np.zeros((2, 2))
        self.pairs = 0
        self.similarity = np.zeros(())

    @property
    def score(self) -> float:
        """How many standard deviations the agreement at lag 0 stands above the other lags."""
        return float((self.excess / np.sqrt(np.maximum(self.variance, 1e-30))).max())

    def require(self, tested: Sequence[str]) -> None:
        if self.score < self.threshold:
            raise HatoolsError(
                f"{listing(tested, 2)}: these runs show no time-locking across subjects "
                f"(z = {self.score:.1f}, under {self.threshold:g}), so matching their frames would fit "
                "noise. Use --features connectivity for rest, or --force if they do share a stimulus."
            )

    def summary(self) -> np.ndarray:
        """A probe in which frames resemble each other as they do for the subjects so far."""
        values, vectors = leading(self.similarity, _SUMMARY_COLUMNS)
        return (vectors * np.sqrt(values.clip(0))).T.astype(np.float32)

    def add(self, sample: np.ndarray) -> None:
        """Take one subject's probe."""
        length = np.linalg.norm(sample, axis=0)
        sample = sample / np.where(length > 0, length, 1)
        similarity = sample.T @ sample
        self.similarity = self.similarity + similarity
        frames = np.arange(len(similarity))
        # Row d holds the similarity of each frame to the one d later.
        by_gap = similarity[frames, (frames + frames[1 : len(frames) // 2 + 1, None]) % len(frames)]
        spectra = [np.fft.rfft(x - x.mean(axis=1, keepdims=True)) for x in (sample, by_gap)]
        for kind, previous in enumerate(self.previous):
            if previous.shape != spectra[kind].shape:
                continue
            by_lag = np.fft.irfft((spectra[kind] * previous.conj()).sum(axis=0), len(frames))
            # The median and its deviation pass over the lags beside 0, which share in its peak.
            usual = np.median(by_lag[1:])
            self.excess[kind] += by_lag[0] - usual
            self.variance[kind] += (1.4826 * np.median(np.abs(by_lag[1:] - usual))) ** 2
        self.pairs += bool(self.previous)
        self.previous = spectra
