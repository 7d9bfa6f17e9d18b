"""Using a fit: taking scans through its transforms, and its matrices and template as arrays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hatools.api.calls import Name, Scans, command, refuse_idle, this_call
from hatools.api.inputs import filtered, meshes, subject_choice
from hatools.api.values import READING, InputOrValue, OneOf, Several, Text
from hatools.errors import UsageError, option
from hatools.names import is_path

if TYPE_CHECKING:
    import numpy as np

    from hatools.core.scan import Scan
    from hatools.core.transform import Transforms


FITS = Several(InputOrValue())


def opened_fits(given: Iterable[Any], or_template: bool = False) -> list[Transforms]:
    """From fits, fitted estimators, and their files or folders. Files share one copy of a layout."""
    from hatools.core.transform import Transforms
    from hatools.io.store.transform_file import read_all, with_subjects

    fits: list[Transforms] = []
    for item in (getattr(each, "transforms_", each) for each in given):
        if is_path(item):
            fits += read_all(Path(item), or_template, like=fits[0] if fits else None)
        elif isinstance(item, Transforms):
            fits.append(item if or_template else with_subjects(item))
        else:
            raise UsageError(f"expected a fit or its file, and got a {type(item).__name__}.")
    return fits


def fits_in(transforms: Any) -> list[Transforms]:
    """The fits that a `FITS` parameter stands for. The call's scans are then read for their columns."""
    fits = opened_fits(transforms or [transforms])
    this_call().fitted = fits[0].space
    return fits


@command("ha-apply", transforms=FITS, to=Text(), control=OneOf("smooth", "shuffle"), **READING)
def apply(
    scans: Scans,
    transforms: Transforms | Name | Sequence[Transforms | Name],
    *,
    reverse: bool = False,
    to: str | None = None,
    zscore: bool = True,
    control: str | None = None,
    surfaces: Iterable[Name] = (),
    seed: int = 0,
    **options: Any,
) -> Iterator[Scan]:
    """Take series, maps or labels through each subject's transform, as `ha-apply` does.

    Parameters
    ----------
    scans : scans or paths
    transforms : Transforms or path, or a list of them
        A fit or a fitted estimator, its file, or a folder of such files. All have one template.
    reverse : bool
        Map from the template back to each subject. A group's map or atlas goes to all of them.
    to : str, optional
        End in this subject's space, or with `"all"` in each subject's in turn.
    zscore : bool
        Z-score series before and after. Maps are never z-scored.
    control : {"smooth", "shuffle"}, optional
        In place of aligning, smooth as much as the transforms do, or use another subject's.
    surfaces : list of paths
        For the smooth control, on a mesh that is not built in.
    seed : int
        For the shuffle control.
    **options
        Those of `read`.

    Returns
    -------
    iterator of Scan
        Rows x columns, or rows x components. Each knows which frames its transform was fitted on.

    Examples
    --------
    >>> from hatools import api
    >>> scans = api.simulate(subjects=2, runs=2, frames=30, structures="cortex").scans
    >>> transforms = api.fit(scans, train="run-1", passes=1)
    >>> [scan.was_trained_on for scan in api.apply(scans, transforms)]
    [True, False, True, False]
    """
    from hatools.align.apply import ApplySettings, apply
    from hatools.align.controls import smoothed, through_others

    if control and (reverse or to):
        raise UsageError(
            f"{option('control')} goes with neither {option('reverse')} nor {option('to')}."
        )
    refuse_idle("surfaces", control != "smooth", option("control", "smooth"))
    fits = fits_in(transforms)
    choice, fitted = subject_choice(), (own.subject for fit in fits for own in fit.subjects)
    # `takes` notes the match, as an ID may be that of a subject who has no scan here.
    excluded = frozenset(
        each for each in fitted if choice.excludes(each) and not choice.takes(each)
    )
    settings, anatomy = ApplySettings(reverse, to, zscore, excluded), meshes() if surfaces else {}
    if control == "smooth":
        return filtered(scans, lambda given: smoothed(given, fits[0], anatomy, zscore))
    if control == "shuffle":
        return filtered(scans, lambda given: through_others(given, fits, settings, seed))
    return filtered(scans, lambda given: apply(given, fits, settings))


def as_matrix(transforms: Transforms, subject: str) -> Any:
    """A subject's linear map as a matrix `W`, such that `aligned = data @ W.T` for z-scored data.

    Parameters
    ----------
    transforms : Transforms
    subject : str

    Returns
    -------
    SciPy sparse array
        A row for each column, selected column or component that `apply` gives, and a column for
        each that `read` gives. A mask's voxels are then in their file's order, `volume.T[mask.T]`.
        The estimator's `matrix` has NumPy's.

    Examples
    --------
    >>> from hatools import api
    >>> scans = api.simulate(subjects=2, runs=1, frames=30, structures="cortex").scans
    >>> api.as_matrix(api.fit(scans, passes=1), "100002").shape
    (59412, 59412)
    """
    from hatools.align.apply import matrix_of
    from hatools.io.store.transform_file import with_subjects

    return matrix_of(with_subjects(transforms), subject)


def template_of(transforms: Transforms) -> np.ndarray:
    """What a fit's subjects were aligned to.

    Parameters
    ----------
    transforms : Transforms

    Returns
    -------
    ndarray
        Training frames or connectivity targets x columns or components. A column that the fit left
        out, or did not select, is zeros. The columns are in the order that `read` gives.

    Examples
    --------
    >>> from hatools import api
    >>> scans = api.simulate(subjects=2, runs=1, frames=30, structures="cortex").scans
    >>> api.template_of(api.fit(scans, passes=1)).shape
    (360, 59412)
    """
    from hatools.align.apply import template_of

    return template_of(transforms)
