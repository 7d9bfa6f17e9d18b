"""Parcel means and connectomes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from hatools.api.applying import FITS, apply
from hatools.api.calls import Call, Name, Scans, command, refuse_idle, this_call
from hatools.api.inputs import filtered
from hatools.api.values import READING, Atlas, Number, OneOf, Several
from hatools.errors import UsageError, option

if TYPE_CHECKING:
    from hatools.core.scan import Scan, Step
    from hatools.core.transform import Transforms

_AVERAGING = {
    "transform": FITS,
    "atlas": Several(Atlas()),
    "min_coverage": Number(0, 1),
}


@command("ha-parcellate", **_AVERAGING, **READING)
def parcellate(
    scans: Scans,
    atlas: Name | Sequence[Name] = ("glasser",),
    zscore: bool = False,
    min_coverage: float = 0.5,
    structures: str = "all",
    atlas_labels: Name | None = None,
    *,
    transform: Transforms | Name | Sequence[Transforms | Name] | None = None,
    **options: Any,
) -> Iterator[Scan]:
    """Average series or maps within each parcel, as `ha-parcellate` does.

    Parameters
    ----------
    scans : scans or paths
    atlas : str or path, or a list of them
        A built-in atlas or a label file, matched by structure and vertex or voxel. With several,
        each scan gives one for each in turn, and `write` takes a path with `{atlas}` in it. A path
        with `{subject}`, `{run}`, `{dir}` or `*` names each scan's own.
    zscore : bool
        Z-score each column first, as `apply` does.
    min_coverage : float
        A parcel with data on less than this share of it is NaN.
    structures : {"all", "cortex"}
    atlas_labels : path, optional
        A table or lookup that names the atlas's keys.
    transform : Transforms or path, or a list of them, optional
        Align the scans first. It is what `apply` takes as `transforms`.
    **options
        Those of `read`.

    Returns
    -------
    iterator of Scan
        Rows x parcels, in order of their label keys.

    Examples
    --------
    >>> from hatools import api
    >>> cohort = api.simulate(subjects=1, runs=1, frames=30, structures="cortex")
    >>> [scan.shape for scan in api.parcellate(cohort.scans, "glasser")]
    [(30, 360)]
    """
    if transform is not None:
        return _aligned_first(parcellate)
    return filtered(scans, _parcellating(this_call().passed), recorded=True)


@command(
    "ha-connectome",
    kind=OneOf("correlation", "partial", "covariance"),
    targets=Atlas(),
    **_AVERAGING,
    **READING,
)
def connectomes(
    scans: Scans,
    kind: str = "correlation",
    fisher_z: bool = False,
    *,
    transform: Transforms | Name | Sequence[Transforms | Name] | None = None,
    atlas: Name | Sequence[Name] = (),
    atlas_labels: Name | None = None,
    zscore: bool = False,
    targets: Name | None = None,
    residual: bool = False,
    min_coverage: float = 0.5,
    structures: str = "all",
    **options: Any,
) -> Iterator[Scan]:
    """Compute each run's connectivity, between its columns or with parcels, as `ha-connectome` does.

    Parameters
    ----------
    scans : scans or paths
        Time series. Without `atlas` or `targets`, of at most 20,000 columns.
    kind : {"correlation", "partial", "covariance"}
        None is shrunk.
    fisher_z : bool
        Store atanh(r). The statistics do this themselves, and only once.
    transform : Transforms or path, or a list of them, optional
        Align the scans first. It is what `apply` takes as `transforms`.
    atlas, atlas_labels, zscore : optional
        Take parcels' means first, as `parcellate` does.
    targets : str or path, optional
        An atlas. Give a fine connectome: each column's correlations with the parcels' means of
        z-scored columns.
    residual : bool
        Remove each parcel's mean profile, after any `fisher_z`, which leaves the fine scale alone.
    min_coverage : float
        A parcel or target with data on less than this share of it is NaN.
    structures : {"all", "cortex"}
        Of the parcels, or of the columns and the targets of a fine connectome.
    **options
        Those of `read`.

    Returns
    -------
    iterator of Scan
        Columns x columns, or `scan.targets` x columns.

    Examples
    --------
    >>> import numpy as np
    >>> from hatools import Scan, api
    >>> series = np.random.default_rng(0).normal(size=(60, 8))
    >>> (connectome,) = api.connectomes([Scan.from_array(series, "s1", "rest")])
    >>> np.allclose(connectome.load(), np.corrcoef(series.T), atol=1e-6)
    True
    """
    from hatools.connectome.connectivity import connectomes as correlated

    fine = option("targets", program="ha-connectome")
    refuse_idle("residual", not targets, fine)
    refuse_idle("atlas_labels zscore", not atlas, option("atlas"))
    refuse_idle("min_coverage structures", not (atlas or targets), f"{fine} or {option('atlas')}")
    refuse_idle("kind", targets, f"connectomes without {fine}, which gives correlations")
    refuse_idle("atlas", targets, f"connectomes between parcels, without {fine}")
    if fisher_z and kind == "covariance":
        asked = option("fisher_z", True)
        raise UsageError(f"{asked} is for correlations, not for {option('kind', kind)}.")
    if transform is not None:
        return _aligned_first(connectomes)
    if targets:
        from hatools.connectome.fine import fine_connectomes
        from hatools.io.own_atlases import read_traced

        cortex_only = structures == "cortex"
        traced = read_traced(targets, cortex_only)
        settings = traced.atlas, fisher_z, residual, cortex_only, min_coverage
        return filtered(
            scans, lambda series: fine_connectomes(map(traced.recorded_in, series), *settings)
        )
    if not atlas:
        return filtered(scans, lambda series: correlated(series, kind, fisher_z))
    passed = dict(this_call().passed)
    own = _taken(passed, ["kind", "fisher_z", "residual"])
    means, step = _parcellating(passed), _step(connectomes, own)
    return filtered(
        scans,
        lambda dense: (_after(step, scan) for scan in correlated(means(dense), kind, fisher_z)),
        recorded=True,
    )


def _aligned_first(function: Callable[..., Iterator[Scan]]) -> Iterator[Scan]:
    """The running call as a pipe from `apply`, which does the reading and has its own step."""
    own = dict(this_call().passed)
    reading = _taken(own, READING)
    return function(apply(own.pop("scans", None), own.pop("transform"), **reading), **own)


def _taken(arguments: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: arguments.pop(name) for name in names if name in arguments}


def _step(function: Any, arguments: dict[str, Any]) -> Step:
    """What a call of this command with these arguments would record."""
    return Call(function.command, arguments).step()


def _after(step: Step, scan: Scan) -> Scan:
    from dataclasses import replace

    return replace(scan, history=(*scan.history, step))


def _parcellating(arguments: dict[str, Any]) -> Callable[[Iterable[Scan]], Iterator[Scan]]:
    """What `parcellate` does with these arguments. Each atlas is recorded as if it were the only one."""
    from hatools.connectome.parcellate import parcellate as averaged
    from hatools.io.own_atlases import atlas_finder

    call = Call(parcellate.command, arguments)  # type: ignore[attr-defined]
    names = _distinct(call["atlas"])
    refuse_idle("atlas_labels", len(names) > 1, f"a single {option('atlas')}")
    cortex_only = call["structures"] == "cortex"
    finders = [atlas_finder(name, cortex_only, call["atlas_labels"]) for name in names]
    steps = []
    for name in names:
        step = _step(parcellate, arguments | ({"atlas": name} if names[1:] else {}))
        steps.append(step._replace(options={**step.options, "atlas": step.options["atlas"][0]}))

    def means(scans: Iterable[Scan]) -> Iterator[Scan]:
        for scan in scans:
            found = [find(scan) for find in finders]
            # The mark is made as the data go by, and tells a training run under any name.
            dense = scan.marked() if any(each.alignment for each in found) else scan
            atlases = [each.atlas for each in found]
            made = averaged([dense], atlases, call["zscore"], call["min_coverage"])
            for traced, step, own in zip(found, steps, made, strict=True):
                yield _after(step, traced.recorded_in(own))

    return means


def _distinct(atlases: Iterable[str]) -> list[str]:
    """Each atlas once. They must differ in the stems that name their results."""
    from hatools.io.metadata.file_names import atlas_stem

    seen: dict[str, str] = {}
    for name in atlases:
        if (other := seen.setdefault(atlas_stem(name).casefold(), name)) != name:
            raise UsageError(
                f"the atlases {other} and {name} have one name, so their results could not be told "
                "apart. Rename one, or take them one at a time."
            )
    if not seen:
        raise UsageError(f"{option('atlas')} is empty; expected an atlas.")
    return list(seen.values())
