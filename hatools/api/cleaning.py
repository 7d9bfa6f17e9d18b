"""Censoring, filtering and confound regression."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hatools.api.calls import Name, Names, Scans, command, refuse_idle, this_call
from hatools.api.inputs import filtered
from hatools.api.values import NAMES, READING, Band, Number, OneOf, Place, Whole
from hatools.errors import HatoolsError, UsageError, listing, option

if TYPE_CHECKING:
    from hatools.clean.runs import JudgedRun
    from hatools.core.scan import Scan


@command(
    "ha-clean",
    confounds=Place(),
    columns=NAMES,
    censor=Place(),
    max_fd=Number(0),
    motion_format=OneOf("hcp", "spm", "fsl", "afni"),
    strategy=OneOf(
        "24P", "27P", "36P", "acompcor", "acompcor_gsr", "aroma", "aroma_gsr", "gsr_only", "none"
    ),
    band=Band(),
    butterworth=OneOf("xcpd", "nilearn"),
    min_frames=Whole(1),
    keep_frames=Whole(3),
    summary=Place(),
    **READING,
)
def clean(
    scans: Scans,
    confounds: str | None = None,
    columns: Names = (),
    censor: str | None = None,
    max_fd: float | None = None,
    motion_format: str | None = None,
    strategy: str | None = None,
    band: tuple[float, float] | None = None,
    butterworth: str = "xcpd",
    tr: float | None = None,
    detrend: bool = False,
    min_frames: int | None = None,
    keep_frames: int | None = None,
    summary: Name | None = None,
    output: Name | None = None,
    format: str | None = None,
    **options: Any,
) -> Iterator[Scan]:
    """Censor frames, filter and regress confounds, as `ha-clean` does.

    A run with too few frames or degrees of freedom is left out, with a warning.

    Parameters
    ----------
    scans : scans or paths
        Time series.
    confounds : str, optional
        Each run's table of confounds: a path with `{subject}`, `{run}`, `{dir}` and `*`. By
        default fMRIPrep's, beside the run's file.
    columns : str or list of str
        The confounds to use, in which `*` matches any text.
    censor : str, optional
        Each run's table of frames to drop, or of motion, as a path like `confounds`.
    max_fd : float, optional
        Drop frames whose framewise displacement is larger, in mm.
    motion_format : {"hcp", "spm", "fsl", "afni"}, optional
        The order and units of motion parameters that a table does not name.
    strategy : str, optional
        One of XCP-D's sets of confounds: "24P", "27P", "36P", "acompcor", "acompcor_gsr", "aroma",
        "aroma_gsr", "gsr_only" or "none". `columns` adds to it.
    band : (float, float), optional
        The frequencies to keep, in hertz, with 0 for an open side.
    butterworth : {"xcpd", "nilearn"}
        Whose filter to use: XCP-D's, of order 2, or nilearn's, of order 5.
    tr : float, optional
        The seconds between frames, for `band`. By default as each scan says.
    detrend : bool
        Remove a linear trend too.
    min_frames : int, optional
        Leave out a run that has fewer frames after censoring.
    keep_frames : int, optional
        Keep only this many frames of each run, the first that pass, and leave out shorter runs.
    summary : path, optional
        Where to write a table of each run's frames, motion and degrees of freedom, once the last
        scan has been given.
    output, format : optional
        Write the scans as `write` does, in place of returning them. A folder that holds an earlier
        cleaning of a run that is now left out, or of a subject who is now excluded, is refused.
    **options
        Those of `read`.

    Returns
    -------
    iterator of Scan
        Kept frames x columns. The frames keep their original numbers.

    Examples
    --------
    >>> import numpy as np
    >>> from hatools import Scan, api
    >>> scan = Scan.from_array(np.random.default_rng(0).normal(size=(60, 8)), "s1", "rest")
    >>> np.savetxt("s1_motion.tsv", [0.1] * 58 + [2, 2], header="framewise_displacement", comments="")
    >>> (kept,) = api.clean([scan], censor="{subject}_motion.tsv", max_fd=0.5)
    >>> kept.shape
    (58, 8)
    """
    from hatools.clean.runs import Cleaning, judge
    from hatools.core.piped import through
    from hatools.io.disk.atomic import together
    from hatools.io.outputs import check_output, is_folder, write_scans
    from hatools.io.tables.confounds import NuisanceFiles

    call = this_call()
    jobs = "strategy confounds columns censor max_fd band detrend min_frames keep_frames summary"
    if not call.given(*jobs.split()):
        raise UsageError(
            f"there is nothing to do. Give {option('strategy')}, {option('confounds')}, "
            f"{option('censor')} or {option('band')}."
        )
    refuse_idle("motion_format", max_fd is None, option("max_fd"))
    refuse_idle("butterworth tr", not band, option("band"))
    names = [name.strip() for group in columns for name in group.split(",") if name.strip()]
    files = NuisanceFiles(confounds, censor, names, max_fd, motion_format, strategy)
    cleaning = Cleaning(band, butterworth, tr, detrend, min_frames, keep_frames)

    def cleaned(series: Iterable[Scan]) -> Iterator[Scan]:
        runs: Iterable[JudgedRun] = judge(series, files, cleaning, call.step())
        # Scans that are known in advance are all judged before any is loaded.
        runs = runs if isinstance(series, Iterator) else list(runs)
        if output and is_folder(output):
            runs = _without_stale(runs, Path(output), format)
        runs = _summarised(runs, Path(summary), call.files()) if summary else runs
        return (run.scan for run in runs if not run.fault)

    if not output:
        return filtered(scans, cleaned, recorded=True)
    check_output(output, format)
    with together():
        write_scans(through(iter, filtered(scans, cleaned, recorded=True)), output, format)
    return iter(())


def _without_stale(
    runs: Iterable[JudgedRun], folder: Path, format: str | None
) -> Iterator[JudgedRun]:
    """Pass the runs on, unless the folder has one that is left out: later commands would read it."""
    from hatools.io.outputs import earlier_files

    stale = []
    for run in runs:
        stale += earlier_files(folder, run.scan, format) if run.fault else []
        yield run
    if stale:
        raise HatoolsError(
            f"{folder}: holds an earlier cleaning of runs that are now left out, which later commands "
            f"would read: {listing(stale, 3)}. Remove the folder, or name another."
        )


def _summarised(runs: Iterable[JudgedRun], target: Path, inputs: list[str]) -> Iterator[JudgedRun]:
    """Pass the runs on, and write their table after the last."""
    from dataclasses import replace

    from hatools.clean.summary import summary
    from hatools.io.disk.atomic import atomic_file
    from hatools.io.tables.results import save

    with atomic_file(target, inputs) as (path, staging):
        seen = []
        for run in runs:
            staging.protect(run.scan.sources)
            seen.append(replace(run, scan=run.scan.described()))
            yield run
        save(summary(seen), path)
