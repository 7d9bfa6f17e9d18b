"""Whether frames correspond across subjects, as response features assume.

Subjects who saw the same thing agree on which frames resemble which, even if their columns do
not correspond. That agreement is compared with the agreement at every other circular lag, which
keeps each subject's autocorrelation.
"""

import numpy as np

THRESHOLD = 4.0
_COLUMNS = 2000
_FRAMES = 1200


class TimeLocking:
    """Evidence gathered from each subject against the one before."""

    def __init__(self) -> None:
        self.previous: np.ndarray | None = None
        self.excess = self.variance = 0.0

    @property
    def score(self) -> float:
        """How many standard deviations the agreement at lag 0 stands above the other lags."""
        return self.excess / np.sqrt(self.variance) if self.variance else 0.0

    def add(self, responses: np.ndarray) -> None:
        """Take one subject's z-scored columns x frames."""
        sample = responses[:: max(1, len(responses) // _COLUMNS), :_FRAMES]
        length = np.linalg.norm(sample, axis=0)
        sample = sample / np.where(length > 0, length, 1)
        similarity = sample.T @ sample
        frames = np.arange(len(similarity))
        # Row d holds the similarity of each frame to the one d later.
        by_gap = similarity[frames, (frames + frames[1 : len(frames) // 2 + 1, None]) % len(frames)]
        spectrum = np.fft.rfft(by_gap - by_gap.mean(axis=1, keepdims=True))
        if self.previous is not None:
            by_lag = np.fft.irfft((spectrum * self.previous.conj()).sum(axis=0), len(frames))
            # The median and its deviation pass over the lags beside 0, which share in its peak.
            usual = np.median(by_lag[1:])
            self.excess += float(by_lag[0] - usual)
            self.variance += float(1.4826 * np.median(np.abs(by_lag[1:] - usual))) ** 2
        self.previous = spectrum
