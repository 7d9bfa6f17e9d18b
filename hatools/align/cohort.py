"""Choosing each subject's training runs, and checking that they can be aligned."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from hatools.errors import HatoolsError, listing
from hatools.names import names_run, no_such_run, run_key, subject_key
from hatools.scan import Scan, Stretch
from hatools.space.matching import Mismatch, locate_all
from hatools.transform import Plan

_FEWEST_FRAMES = 3


def training_runs(scans: Iterable[Scan], train: Sequence[str]) -> Iterator[list[Scan]]:
    """Each subject's runs that `train` names, or all their runs. Subjects come one by one."""
    seen: set[str] = set()
    untrained: dict[str, list[str]] = {}
    unused, runs = set(train), set()
    for key, group in groupby(scans, lambda scan: subject_key(scan.subject)):
        chosen, own_runs = [], []
        for scan in group:
            if key in seen:
                raise HatoolsError(
                    f"{scan}: the runs of subject {scan.subject} are not next to each other in "
                    "the pipe. Send them together, or save them to a file first."
                )
            matching = {selector for selector in train if names_run(selector, scan.run)}
            unused -= matching
            own_runs.append(scan.run)
            if matching or not train:
                _check_trainable(scan)
                chosen.append(scan)
        seen.add(key)
        runs.update(own_runs)
        if chosen:
            yield sorted(chosen, key=lambda scan: scan.sort_key)
        else:
            untrained[scan.subject] = own_runs
    if unused:
        raise no_such_run(listing(sorted(unused)), runs)
    if untrained:
        described = (f"{subject} (has {listing(own)})" for subject, own in untrained.items())
        raise HatoolsError(
            f"no run matches --train {listing(train)} for {listing(described)}. "
            "Leave those subjects out, or name another run."
        )


def _check_trainable(scan: Scan) -> None:
    scan.require("series")
    if scan.alignment and scan.alignment.into is None:
        raise HatoolsError(f"{scan}: is already aligned. Fit on the original data.")
    if len(scan.frames) < _FEWEST_FRAMES:
        raise HatoolsError(f"{scan}: has {len(scan.frames)} frames, too few to fit a transform on.")


def check_subject(
    scans: Sequence[Scan], plan: Plan, stretches: Sequence[Stretch], reference: str
) -> None:
    """Refuse runs that lack the plan's columns or, for responses, `reference`'s frames."""
    for scan in scans:
        try:
            locate_all(plan.space, scan.space)
        except Mismatch as error:
            raise HatoolsError(f"{scan}: does not match {reference}: {error}.") from None
    if plan.targets is not None:
        return
    own = [scan.stretch for scan in scans]
    # Single runs need not share a name: the test of time-locking speaks for them.
    by_name = len(own) > 1
    if [(by_name and run_key(run), *span) for run, *span in own] != [
        (by_name and run_key(run), *span) for run, *span in stretches
    ]:
        raise HatoolsError(
            f"{listing(scans)}: has frames {listing(own)}, and {reference} has "
            f"{listing(stretches)}. Response features need the same frames of everyone: "
            "cut the runs with --frames, or use --features connectivity."
        )
