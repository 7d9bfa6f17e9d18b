"""Judging each run by its tables, before its data are read: which frames stay, and whether it does."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hatools.clean.denoise import Denoiser
from hatools.clean.filters import BUTTERWORTH, Butterworth
from hatools.core.scan import Frames, Scan, Step
from hatools.errors import HatoolsError, UsageError, option, require_choice
from hatools.notices import log, tally

# A regression must leave this many degrees of freedom. Then noise correlates at about 0.25, and a
# second cleaning, which takes up to about half of them, still leaves enough for a connectome.
_FEWEST_DEGREES = 15
# Published pipelines leave fewer after a filter, so the limit there is what a connectome needs.
_FEWEST_FILTERED = 8
# Two frames always correlate at 1 or -1.
_FEWEST_FRAMES = 3


@dataclass(frozen=True, eq=False)
class Nuisance:
    """What a run's tables say, with a row for each frame of the original run."""

    regressors: np.ndarray
    """Frames x confounds."""
    drop: np.ndarray
    """A mask of the frames to censor."""
    removable: tuple[np.ndarray, ...]
    """Growing subsets of `drop`, which an earlier tool may have taken out of the run already."""
    displacement: np.ndarray
    """Each frame's movement in millimetres, or NaN."""
    sources: tuple[str, ...]
    record: Mapping[str, Any]
    """What is regressed and censored, for the scan's history."""


@dataclass(frozen=True)
class Cleaning:
    """What to do to every run, besides what its tables say."""

    band: tuple[float, float] | None = None
    """In hertz, with 0 for an open side."""
    butterworth: str = "xcpd"
    tr: float | None = None
    detrend: bool = False
    min_frames: int | None = None
    keep_frames: int | None = None

    def __post_init__(self) -> None:
        require_choice("Butterworth filter", self.butterworth, BUTTERWORTH)

    def filter_for(self, scan: Scan) -> Butterworth | None:
        if not self.band:
            return None
        (low, high), step = self.band, scan.seconds_a_frame(self.tr)
        nyquist = 0.5 / step
        if low >= nyquist:
            raise UsageError(
                f"{scan}: with a frame every {step:g} s it holds nothing above {nyquist:g} Hz, and "
                f"{option('band')} starts at {low:g}. Give it in hertz."
            )
        if high >= nyquist:
            high = 0
            tally(
                f"runs with nothing above the end of {option('band')} to filter out", 1, str(scan)
            )
        if not (low or high):
            return None
        return Butterworth(low or None, high or None, step, BUTTERWORTH[self.butterworth])


@dataclass(frozen=True, eq=False)
class JudgedRun:
    scan: Scan
    """The cleaned scan, of which only the description counts if there is a `fault`."""
    displacement: np.ndarray
    """In millimetres, for each frame that came in."""
    keep: np.ndarray
    """A mask of those frames."""
    confounds: int
    degrees_of_freedom: float
    fault: str
    """Why the run is left out, if it is."""


def judge(
    scans: Iterable[Scan],
    nuisance_of: Callable[[Scan], Nuisance],
    cleaning: Cleaning,
    step: Step,
) -> Iterator[JudgedRun]:
    """Plan each scan's cleaning, and say which runs are left out. It is an error if all are.

    Censoring comes first, so that a spike has no part in the filter or the regression. Each scan's
    history gains `step`, with what was done to that scan among its options.
    """
    faults, degrees = [], []
    for scan in scans:
        scan.require("series")
        yield (run := _judged(scan, nuisance_of(scan), cleaning, step))
        if run.fault:
            faults.append(f"{scan}: {run.fault}")
        else:
            degrees.append(run.degrees_of_freedom)
    if faults and not degrees:
        raise HatoolsError(faults[0] + " No other run is left either." * (len(faults) > 1))
    for fault in faults:
        log.warning("left out %s", fault)
    if cleaning.band and degrees:
        span = " to ".join(dict.fromkeys(f"{end(degrees):.0f}" for end in (min, max)))
        log.info("cleaning leaves %s degrees of freedom a run", span)


def _judged(scan: Scan, nuisance: Nuisance, cleaning: Cleaning, step: Step) -> JudgedRun:
    scan, filter = _numbered_like(scan, nuisance), cleaning.filter_for(scan)
    _require_same_band(scan, nuisance, filter)
    keep = ~nuisance.drop[scan.frames.numbers]
    censored = int((~keep).sum())
    fault = _too_short(int(keep.sum()), cleaning)
    if cleaning.keep_frames and not fault:
        keep &= keep.cumsum() <= cleaning.keep_frames
    kept, count, degrees = scan.keeping(keep), nuisance.regressors.shape[1], np.nan
    if len(numbers := kept.frames.numbers) >= _FEWEST_FRAMES:
        denoiser = Denoiser.of(_regressors(nuisance, numbers), numbers, filter, cleaning.detrend)
        degrees = denoiser.degrees_of_freedom()
        fault = fault or _too_little_freedom(denoiser, count, degrees)
        if count or cleaning.band or cleaning.detrend:
            kept = replace(kept, load=lambda: denoiser(scan.load(), keep))
    tally("frames censored", 0 if fault else censored, str(scan))
    record = {**nuisance.record, "frames_censored": censored, "degrees_of_freedom": degrees}
    if filter:
        kept = replace(kept, step=filter.step, unit="SECOND")
        record |= {
            "high_pass": filter.high_pass,
            "low_pass": filter.low_pass,
            "filter_order": filter.design.order,
            "filtered_frames": [scan.frames.start, scan.frames.stop],
        }
        if degrees < _FEWEST_DEGREES and not fault:
            what = f"runs left with under {_FEWEST_DEGREES} degrees of freedom, so mostly noise"
            tally(what, 1, str(scan))
    kept = replace(
        kept,
        sources=(*scan.sources, *nuisance.sources),
        history=(*scan.history, step._replace(options={**step.options, **record})),
    )
    return JudgedRun(kept, nuisance.displacement[scan.frames.numbers], keep, count, degrees, fault)


def _too_short(frames: int, cleaning: Cleaning) -> str:
    for name in ("min_frames", "keep_frames"):
        if frames < (least := getattr(cleaning, name) or 0):
            return f"only {frames} frames remain, fewer than {option(name, least)}."
    return f"only {frames} frames remain." if frames < _FEWEST_FRAMES else ""


def _too_little_freedom(denoiser: Denoiser, confounds: int, degrees: float) -> str:
    if denoiser.basis.size and denoiser.rank < _FEWEST_DEGREES:
        return (
            f"{len(denoiser.numbers)} frames, less the mean{', a trend' * denoiser.detrend} and "
            f"{confounds} confounds, leave {denoiser.rank} degrees of freedom, and {_FEWEST_DEGREES} "
            f"are needed. Use fewer {option('columns')}, or a smaller {option('strategy')}."
        )
    if denoiser.filter and degrees < _FEWEST_FILTERED:
        return (
            f"{len(denoiser.numbers)} frames, after the filter and {confounds} confounds, leave "
            f"{degrees:g} degrees of freedom, and {_FEWEST_FILTERED} are needed. Use a wider "
            f"{option('band')}, fewer confounds or less censoring."
        )
    return ""


def _require_same_band(scan: Scan, nuisance: Nuisance, filter: Butterworth | None) -> None:
    """Refuse to regress confounds that hold frequencies which the scan has lost."""
    for earlier in scan.steps("ha-clean") if nuisance.regressors.size else ():
        low, high = earlier.get("high_pass") or 0, earlier.get("low_pass") or np.inf
        now = (filter.high_pass or 0, filter.low_pass or np.inf) if filter else (0, np.inf)
        if now[0] < low or now[1] > high:
            raise HatoolsError(
                f"{scan}: has been filtered, and regressing confounds would put back what the "
                f"filter took. Give them and {option('band')} to one ha-clean."
            )


def _regressors(nuisance: Nuisance, numbers: np.ndarray) -> np.ndarray:
    regressors = nuisance.regressors[numbers]
    if not (known := np.isfinite(regressors).all(axis=1)).all():
        frame = numbers[known.argmin()]
        raise HatoolsError(f"{nuisance.sources[0]}: a confound has no value at frame {frame}.")
    return regressors


def _numbered_like(scan: Scan, nuisance: Nuisance) -> Scan:
    """The scan, with its frames numbered as the tables' rows are."""
    rows = len(nuisance.drop)
    if rows == scan.frames.length:
        return scan
    # XCP-D can remove the frames that it flags, and many tools the first few. The table restores
    # their numbers.
    for removed in (*nuisance.removable, nuisance.drop):
        if scan.frames == Frames.whole(rows - int(removed.sum())):
            dropped = tuple(np.flatnonzero(removed).tolist())
            return replace(scan, frames=Frames(rows, 0, rows, dropped))
    raise HatoolsError(
        f"{nuisance.sources[0]}: has {rows} rows, and the run in {scan} has "
        f"{scan.frames.length} frames. Expected one row a frame."
    )
