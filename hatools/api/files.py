"""Reading, writing and describing files."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hatools.api.applying import opened_fits
from hatools.api.calls import Name, Names, Scans, Table, command, refuse_idle
from hatools.api.inputs import reader, scans_in
from hatools.api.values import READING, SHARED, TABLE
from hatools.errors import UsageError, option
from hatools.names import is_path

if TYPE_CHECKING:
    from hatools.core.scan import Scan
    from hatools.core.transform import Transforms


@command("read")
def read(
    paths: Scans,
    pattern: str | None = None,
    manifest: Name | None = None,
    mask: Name | None = None,
    frames: tuple[int, int | None] | None = None,
    mix_releases: bool = False,
    rows: str | None = None,
    header: bool | None = None,
    run: Names = (),
    subject: Names = (),
    exclude: Names = (),
    variant: str | None = None,
) -> list[Scan]:
    """Check the files' headers, and describe their scans. No values are read yet.

    Every function that takes scans takes paths too, and these options with them.

    Parameters
    ----------
    paths : path or list of paths
        CIFTI, NIfTI, GIFTI, HDF5, `.npy` or text; or a folder of runs, as HCP, BIDS, fMRIPrep,
        XCP-D or `write` lays them out. `"-"` is standard input.
    pattern : str, optional
        Where the names are in a path, as in `"NYU_{subject}_rois.1D"`.
    manifest : path, optional
        A table of `path`, `subject` and `run`. With no `paths`, its files are read.
    mask : path, optional
        The voxels of NIfTI files to use. With `{subject}`, `{run}`, `{dir}` or `*`, each run's own
        mask, and the voxels that are in all of them. By default, fMRIPrep's masks beside the runs.
    frames : (start, stop), optional
        The frames of each run to use, counted from 0 in the original run.
    mix_releases : bool
        Accept HCP files of different releases, registrations or cleaning together.
    rows : {"frames", "maps", "regions"}, optional
        What the rows are, where a file does not say. Only a text or `.npy` matrix has regions.
    header : bool, optional
        Whether a text matrix has a row of names, where that is unclear.
    run : str or list of str
        The runs to use. By default, all.
    subject, exclude : str or list of str
        The subjects to use, by default all, and those to leave out. `"@FILE"` stands for those
        that a file lists.
    variant : str, optional
        Words of the names of the files to take from a folder that holds each run in several
        spaces or stages, as in `"fsLR"` or `"MSMAll_clean"`.

    Returns
    -------
    list of Scan
        In order of subject and run. `scan.load()` gives frames x columns.

    Examples
    --------
    >>> import numpy as np
    >>> from hatools import api
    >>> np.save("sub-01_rest.npy", np.random.default_rng(0).normal(size=(60, 8)))
    >>> (scan,) = api.read("sub-01_rest.npy", frames=(10, None))
    >>> scan.run, scan.load().shape
    ('rest', (50, 8))
    """
    from hatools.io.disk.spool import reloadable

    return reloadable(scans_in(paths, compared=False))


def write(scans: Iterable[Scan], output: Name | None, format: str | None = None) -> None:
    """Write scans, whole or not at all, and never over an input.

    Parameters
    ----------
    scans : iterable of Scan
    output : path
        `x.h5` for all scans, `DIR/` for a file each, or `x.ptseries.nii` and the like for a single
        scan. `None` is standard output.
    format : {"cifti", "nifti", "gifti", "mgh", "tsv", "npy"}, optional
        The format of a folder's files. By default, the one that each scan came in.

    Examples
    --------
    >>> import numpy as np
    >>> from hatools import Scan, api
    >>> scan = Scan.from_array(np.random.default_rng(0).normal(size=(60, 8)), "s1", "rest")
    >>> api.write([scan], "cohort.h5")
    >>> api.read("cohort.h5")[0].shape
    (60, 8)
    """
    from hatools.io.outputs import write_scans

    write_scans(scans, output, format and SHARED["format"].checked("format", format))


def read_transforms(path: Name) -> Transforms:
    """Open a file from `fit` or `ha-fit`, or a template from `convert`. A subject's map is read when it is used.

    Parameters
    ----------
    path : path

    Returns
    -------
    Transforms
        For `apply`, `as_matrix`, `template_of` and `fit`'s `template`.

    Examples
    --------
    >>> from hatools import api
    >>> cohort = api.simulate(subjects=2, runs=1, frames=30, structures="cortex")
    >>> _ = api.fit(cohort.scans, "xfm.h5", passes=1)
    >>> api.read_transforms("xfm.h5").settings.radius
    5.0
    """
    from hatools.io.store import transform_file

    return transform_file.read(Path(path))


@command("ha-info", **READING, **TABLE)
def info(scans: Scans | Transforms, long: bool = False, fit: bool = False, **options: Any) -> Table:
    """Say what files hold, whose they are, and how they were made, as `ha-info` does.

    Parameters
    ----------
    scans : path, list of paths, scans or Transforms
        Files of scans, transforms, saved models or tables; or scans or a fit in memory.
    long : bool
        Add what the lines and columns of text were taken for.
    fit : bool
        Give the check that a fit made of itself, from its transforms.
    **options
        Those of `read`, and `output` to save the table.

    Returns
    -------
    Table
        A row for each scan, each subject of a transform file, and each other file. With `fit`,
        each subject's score `unaligned`, `smoothed` and `aligned`, and then their `mean`.

    Examples
    --------
    >>> import numpy as np
    >>> from hatools import api
    >>> np.save("s1_rest.npy", np.random.default_rng(0).normal(size=(60, 8)))
    >>> [(row["subject"], row["rows"]) for row in api.info("s1_rest.npy")]
    [('s1', 60)]
    """
    from hatools.api.results import results
    from hatools.core.scan import Scan
    from hatools.core.transform import Transforms
    from hatools.io.describe import describe, describe_check, fit_rows, scan_rows

    if long and (options.get("json") or options.get("output", "-") != "-"):
        raise UsageError(
            f"{option('long')} is for reading on the screen. Leave out {option('json')} and {option('output')}."
        )
    with results() as outputs:
        one = isinstance(scans, str | Path | Scan | Transforms)
        given: list[Any] = [scans] if one else list(scans or [])  # type: ignore[arg-type]
        paths = [str(each) for each in given if is_path(each)]
        fits = [each for each in given if isinstance(each, Transforms)]
        held = [each for each in given if not (is_path(each) or isinstance(each, Transforms))]
        files: list[str | Path] = []
        if fit:
            if held or not given:
                raise UsageError(f"{option('fit', True)} needs transforms, as ha-fit writes them.")
            refuse_idle(
                "subject exclude run variant", True, f"scans, and not {option('fit', True)}"
            )
            fits += opened_fits(paths)
            rows, files = describe_check(fits), [each.source for each in fits]
        else:
            rows, files = describe(reader(), paths, long) if paths or not given else ([], [])
            rows += scan_rows(list(scans_in(held, compared=False)), long) if held else []
            rows += [row for each in fits for row in fit_rows(each)]
        outputs.protect(files)
        outputs.add_rows(rows)
    return outputs.table
