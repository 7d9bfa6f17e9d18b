"""What was done to scans besides alignment, which must be the same wherever they are compared."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hatools.errors import HatoolsError
from hatools.names import run_key, subject_key
from hatools.releases import one_release
from hatools.scan import Scan

_CLEAN_ALIKE = "Give all the same ha-clean options, such as --confounds, --columns and --max-fd."
_MISREAD = f"A report would put that down to alignment. {_CLEAN_ALIKE}"


def control_of(scan: Scan) -> str | None:
    """The `ha-apply --control` that the scan went through."""
    return next((step["control"] for step in scan.steps("ha-apply") if step.get("control")), None)


def regressions(scan: Scan) -> list[Mapping[str, Any]]:
    """The options of each regression of confounds."""
    return [step for step in scan.steps("ha-clean") if step.get("confounds")]


def _smoothing(scan: Scan) -> str:
    return "smoothed by --control smooth" if control_of(scan) == "smooth" else "not smoothed"


def _regression(scan: Scan) -> str:
    return "cleaned of confounds" if regressions(scan) else "not cleaned of confounds"


def _columns(scan: Scan) -> str:
    names = {
        name.strip().casefold()
        for step in regressions(scan)
        for group in step.get("columns", ["the default columns"])
        for name in group.split(",")
    }
    return f"cleaned of {', '.join(sorted(filter(None, names)))}"


def _censoring(scan: Scan) -> str:
    steps = scan.steps("ha-clean")
    if limits := [step["max_fd"] for step in steps if step.get("max_fd") is not None]:
        return f"censored at {min(limits):g} mm"
    return "censored by flags" if any(step.get("censor") for step in steps) else "not censored"


def _require_alike(scans: Sequence[Scan], state: Callable[[Scan], str], remedy: str) -> None:
    states = list(map(state, scans))
    for scan, own in zip(scans, states, strict=True):
        if own != states[0]:
            raise HatoolsError(f"{scans[0]} was {states[0]}, and {scan} was {own}. {remedy}")


def require_runs_alike(scans: Sequence[Scan]) -> None:
    """Refuse a run that was treated one way in some subjects, and another way in the rest.

    That would pass for a difference between people. Different runs may be cleaned differently.
    """
    ours = [scan for scan in scans if scan.knows_frames]
    _require_alike(ours, _smoothing, "Score each set apart.")
    by_run: dict[str, list[Scan]] = {}
    for scan in ours:
        by_run.setdefault(scan.run, []).append(scan)
    for own in by_run.values():
        _require_alike(own, _regression, _CLEAN_ALIKE)


def require_same_cleaning(scans: Sequence[Scan]) -> None:
    for state in (_regression, _columns, _censoring):
        _require_alike(scans, state, _MISREAD)


def require_same_processing(sets: Mapping[str, Sequence[Scan]]) -> None:
    """Refuse named sets that differ in more than alignment, or of which one is itself a mixture."""
    everything = list(one_release(scan for scans in sets.values() for scan in scans))
    ours = [scan for scan in everything if scan.knows_frames]
    require_same_cleaning(ours)
    firsts: dict[tuple[str, tuple[str, ...]], Scan] = {}
    for scan in ours:
        first = firsts.setdefault((subject_key(scan.subject), run_key(scan.visit)), scan)
        if first.frames != scan.frames:
            raise HatoolsError(
                f"{first} is of frames {first.frames}, and {scan} of other frames, {scan.frames}. A "
                "report would put that down to alignment. Give both the same --frames and --censor."
            )
        if not _same_tables(first, scan):
            raise HatoolsError(
                f"{first} and {scan} were cleaned of different confounds. {_MISREAD}"
            )


def _same_tables(first: Scan, second: Scan) -> bool:
    """By the tables' contents where both histories have those, and else by their names."""
    ours, theirs = regressions(first), regressions(second)
    key = "confounds_digest" if all("confounds_digest" in s for s in ours + theirs) else "confounds"
    return [step[key] for step in ours] == [step[key] for step in theirs]
