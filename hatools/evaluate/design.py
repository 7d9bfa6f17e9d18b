"""What a comparison of scans rests on, from the transforms that they went through."""

from collections.abc import Iterable, Sequence

import numpy as np

from hatools.errors import HatoolsError
from hatools.scan import Scan

# From the design that proves least about alignment to the one that proves most.
_DESIGNS = ("unaligned", "training-run", "shared-transform", "independent")


def require_one_space(scans: Sequence[Scan]) -> None:
    """Refuse a mix of aligned and unaligned scans, or of templates."""

    def state(scan: Scan) -> str:
        alignment = scan.alignment
        if alignment is None:
            return "unaligned"
        own = alignment.into == scan.subject
        into = "each subject's own space" if own else f"the space of {alignment.into}"
        return f"aligned to template {alignment.template}" + f", in {into}" * bool(alignment.into)

    # A subject mapped into their own space is also in the space of that subject.
    targets = {(s.alignment.template, s.alignment.into) if s.alignment else None for s in scans}
    for scan in scans if len(targets) > 1 else ():
        if state(scan) != state(scans[0]):
            raise HatoolsError(
                f"{scans[0]} is {state(scans[0])}, and {scan} is {state(scan)}. They cannot be "
                "compared: score each set apart, or fit all with one --template."
            )


def design_of(pairs: Iterable[tuple[Scan, Scan]]) -> str:
    """The first design that applies to any pair of one subject's scans."""
    return min((_design(*pair) for pair in pairs), key=_DESIGNS.index)


def _design(first: Scan, second: Scan) -> str:
    if first.alignment is None or second.alignment is None:
        return "unaligned"
    ours, theirs = first.alignment.training, second.alignment.training
    if any(fitted.overlaps(s.stretch) for fitted in ours + theirs for s in (first, second)):
        return "training-run"
    if any(one.overlaps(other) for one in ours for other in theirs):
        return "shared-transform"
    return "independent"


def was_trained_on(scan: Scan) -> bool:
    training = scan.alignment.training if scan.alignment else ()
    return any(stretch.overlaps(scan.stretch) for stretch in training)


def untrained_frames(scan: Scan) -> np.ndarray:
    """Which of the scan's rows no transform that it went through was fitted on."""
    numbers, fresh = scan.frames.numbers, np.ones(len(scan.frames), bool)
    for stretch in scan.alignment.training if scan.alignment else ():
        if stretch.overlaps(scan.stretch):
            fresh &= (numbers < stretch.start) | (numbers >= stretch.stop)
    return fresh


def template_membership(scans: Sequence[Scan]) -> str:
    """`in` if the template included any of the subjects, `out` if not, `none` if unaligned."""
    flags = [scan.alignment.in_template for scan in scans if scan.alignment]
    return "none" if not flags else "in" if any(flags) else "out"
