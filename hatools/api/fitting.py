"""Fitting hyperalignment."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hatools.align import methods
from hatools.align.methods import all_parameters
from hatools.api.calls import Name, Names, Scans, Table, command, refuse_idle, this_call
from hatools.api.inputs import labeller, meshes, scans_in
from hatools.api.values import READING, Atlas, InputOrValue, Legal, Number, OneOf, Place, Whole
from hatools.errors import UsageError, option

if TYPE_CHECKING:
    from hatools.align.job import Job
    from hatools.align.plan import Anatomy
    from hatools.core.scan import Scan
    from hatools.core.transform import FitSettings, Transforms
    from hatools.runtime.scratch import Scratch


def _with_own_parameters[F: Callable[..., Any]](function: F) -> F:
    """Put the methods' own parameters in the signature. Their values arrive among the `options`."""
    *named, options = signature(function).parameters.values()
    own = [
        Parameter(n, Parameter.KEYWORD_ONLY, default=p.default) for n, p in all_parameters().items()
    ]
    function.__signature__ = Signature([*named, *own, options])  # type: ignore[attr-defined]
    return function


def _legal(own: methods.Parameter) -> Legal:
    number = Whole if isinstance(own.default, int) else Number
    return OneOf(*own.choices) if own.choices else number(own.above, above=True)


@command(
    "ha-fit",
    features=OneOf("connectivity", "response", "hybrid"),
    target_atlas=Atlas(),
    select_features=Whole(2),
    method=OneOf(*methods.METHODS),
    **{name: _legal(own) for name, own in all_parameters().items()},
    scheme=OneOf("searchlight", "parcels", "whole"),
    passes=Whole(1, 100),
    template=InputOrValue(),
    scratch=Place(),
    scheduler=Place(),
    **READING,
)
@_with_own_parameters
def fit(
    scans: Scans,
    output: Name | None = None,
    settings: FitSettings | None = None,
    train: Names = (),
    surfaces: Iterable[Name] = (),
    force: bool = False,
    device: str = "auto",
    labels: Any = None,
    *,
    features: str | None = None,
    target_atlas: Name | None = None,
    refine_targets: bool = False,
    select_features: int | None = None,
    method: str | None = None,
    components: int | None = None,
    penalty: float | None = None,
    events: str | None = None,
    lag: float = 5.0,
    tr: float | None = None,
    ignore: Names = (),
    scheme: str | None = None,
    radius: float | None = None,
    spacing: float | None = None,
    atlas: Name | None = None,
    atlas_labels: Name | None = None,
    structures: str = "all",
    passes: int | None = None,
    classic: bool = False,
    template: Transforms | Name | None = None,
    scratch: Name | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
    seed: int = 0,
    **options: Any,
) -> Any:
    """Fit a template, and a transform into it for each subject, as `ha-fit` does.

    `man ha-fit` says more of each option. For arrays, `hatools.Hyperalignment` is simpler.

    Parameters
    ----------
    scans : scans or paths
    output : path, optional
        The transform file (.h5). With one, a fit that is stopped can resume. Without, the result
        is in memory.
    settings : FitSettings, optional
        The options that shape the fit as one value, which keywords override.
    train : str or list of str
        The runs to fit on. By default all, which leaves none to score.
    surfaces : list of paths
        Midthickness surfaces, on a mesh that is not built in.
    force : bool
        Fit features that the runs or the method do not seem to suit.
    device : {"auto", "cpu", "cuda"}
    labels, events, lag, tr, ignore
        Each frame's label, as for `decode`, for the methods that use them.
    features : {"connectivity", "response", "hybrid"}, optional
        What to align: profiles, as rest needs, or the frames of a shared film or task. The
        default is response for maps, and otherwise connectivity.
    target_atlas, refine_targets
        The parcels that profiles are correlations with, and whether to refine those.
    select_features : int, optional
        Keep only this many of the most reliable columns.
    method : str, optional
        Such as procrustes, ridge, srm or gcca. The default is procrustes for profiles; for responses
        it is auto, which chooses the method, penalty and radius on held-out training frames.
    components, penalty : optional
        By default these are validated on the training frames.
    scheme : {"searchlight", "parcels", "whole"}, optional
    radius, spacing : float, optional
        The searchlights' radius and the distance between their centres, in mm.
    atlas, atlas_labels : str or path, optional
        The parcels of that scheme, and a table that names them.
    structures : {"all", "cortex"}
    passes : int, optional
        By default a few or, for a rotation of the whole, as many as the template takes to converge.
    classic : bool
        Run the published algorithm, as PyMVPA does.
    template : Transforms or path, optional
        Align to the template of this earlier fit, with its settings.
    scratch, scheduler : optional
        A folder for working files, and a Dask scheduler's address or file. Both need an `output`.
    dry_run : bool
        Check the inputs, and return a `Table` of the expected memory, disk space and time.
    seed : int
    **options
        A method's own parameters, such as `kernel`, `prior` and `prior_length`, and those of `read`.

    Returns
    -------
    Transforms

    Examples
    --------
    >>> from hatools import api
    >>> scans = api.simulate(subjects=3, runs=2, frames=30, structures="cortex").scans
    >>> transforms = api.fit(scans, train="run-1", radius=4, passes=1)
    >>> [transform.subject for transform in transforms.subjects]
    ['100001', '100002', '100003']
    """
    from dataclasses import replace

    from hatools.align.fit import fit, fit_to_template
    from hatools.align.plan import Anatomy
    from hatools.api.results import results
    from hatools.core.transform import FitSettings
    from hatools.io.disk.files import writing
    from hatools.io.disk.working import working_folder
    from hatools.io.outputs import output_is_redirected, redirected_file
    from hatools.io.store import transform_file
    from hatools.runtime.scratch import MemoryScratch

    if output == "-" and not (dry_run or output_is_redirected()):
        raise UsageError(f"name the transform file with {option('output', 'FILE.h5')}.")
    if output and output != "-" and Path(output).suffix not in (".h5", ".hdf5"):
        raise UsageError(f"{option('output', output)}: transforms are HDF5, so name the file *.h5.")
    refuse_idle("scratch scheduler", not output, f"a fit with an {option('output')}")
    if not isinstance(settings, FitSettings | None):
        raise UsageError(
            f"{option('settings')} takes a FitSettings. Give an earlier fit as {option('template')}."
        )
    earlier = transform_file.read(Path(template)) if isinstance(template, str | Path) else template
    chosen, anatomy = (_unchanged(earlier), Anatomy()) if earlier else _settings(settings)
    this_call().fitted = earlier.space if earlier else None
    if dry_run:
        return _costs(scans_in(scans), earlier, chosen, anatomy)
    with ExitStack() as stack:
        redirected = stack.enter_context(redirected_file()) if output == "-" else None
        target = redirected.resolve() if redirected else Path(output) if output else None
        parent = Path(scratch) if scratch else None
        work = stack.enter_context(working_folder(target, parent) if target else MemoryScratch())
        outputs = stack.enter_context(results(owner=work.folder if target else None))
        outputs.protect([earlier.source] if earlier else [])
        cohort, job = _job(outputs.read(scans), chosen, work, stack)
        fitted = (
            fit_to_template(cohort, earlier, job) if earlier else fit(cohort, chosen, anatomy, job)
        )
        outputs.protect(getattr(job.labels, "files", ()))
        fitted = replace(fitted, history=(*fitted.history, this_call().step()))
        if not target:
            return fitted.in_memory()
        with writing("standard output" if redirected else target):
            transform_file.write(fitted, redirected or outputs.path("output"))
    return transform_file.read(target) if target.is_file() else None


def _job(
    scans: Iterable[Scan], settings: FitSettings, scratch: Scratch, stack: ExitStack
) -> tuple[Iterable[Scan], Job]:
    from hatools.align.job import Job
    from hatools.core.arrays import reordered
    from hatools.core.piped import is_piped
    from hatools.io.disk.files import stamp
    from hatools.io.disk.spool import reloadable
    from hatools.runtime.cluster import cluster
    from hatools.runtime.device import choose_device
    from hatools.runtime.workers import Workers
    from hatools.space.placement import in_file_order

    call = this_call()
    device = partial(choose_device, call["device"])
    if call["scheduler"] and not call["dry_run"]:
        workers = stack.enter_context(cluster(call["scheduler"]))
    else:
        workers, _ = Workers(), device()
    # Only a named file's stamp says that a scan is as before: a caller's scan may load anything.
    named = call.read_files and not is_piped(scans)
    named = named and not any(scan.sources[0].startswith("/dev/") for scan in scans)
    if not (call.read_files or is_piped(scans)):
        # Searchlight centres depend on the columns' order, so a mask's take the one that files have.
        scans = [reordered(scan, in_file_order) for scan in scans]
    stamps = (lambda scan: list(map(stamp, scan.sources))) if named else None
    job = Job(scratch, call["train"], call["force"], device, labeller(), stamps, workers)
    return reloadable(scans) if settings.refine_targets else scans, job


def _costs(
    scans: Iterable[Scan], earlier: Transforms | None, settings: FitSettings, anatomy: Anatomy
) -> Table:
    from hatools.align.estimate import estimate_costs
    from hatools.align.fit import prepare_fit, prepare_joining
    from hatools.core.piped import is_piped
    from hatools.runtime.scratch import MemoryScratch

    if is_piped(scans):
        raise UsageError(
            f"{option('dry_run', True)} needs files: a pipe does not say how much is to come."
        )
    _, job = _job(scans, settings, MemoryScratch(), ExitStack())
    if earlier:
        return Table([estimate_costs(prepare_joining(scans, earlier, job), {}, job)])
    return Table([estimate_costs(prepare_fit(scans, settings, anatomy, job), anatomy.meshes, job)])


def _passed_settings() -> dict[str, Any]:
    from dataclasses import fields

    from hatools.core.transform import FitSettings

    names = {*(field.name for field in fields(FitSettings)), *all_parameters()}
    return {name: value for name, value in this_call().passed.items() if name in names}


def _settings(base: FitSettings | None) -> tuple[FitSettings, Anatomy]:
    from dataclasses import replace

    from hatools.align.plan import Anatomy
    from hatools.align.settings import scheme_of
    from hatools.core.transform import FitSettings
    from hatools.io.formats.atlas_file import read_atlas

    settings = replace(base or FitSettings(), **_passed_settings())
    refuse_idle(
        "radius spacing", scheme_of(settings) != "searchlight", option("scheme", "searchlight")
    )
    refuse_idle("passes", settings.classic, f"fits without {option('classic', True)}")
    refuse_idle("atlas_labels", not settings.atlas, option("atlas"))
    cortex, labels = settings.structures == "cortex", this_call()["atlas_labels"]
    atlas = read_atlas(settings.atlas, cortex, labels) if settings.atlas else None
    targets = read_atlas(settings.target_atlas, cortex) if settings.target_atlas else None
    return settings, Anatomy(meshes(), atlas, targets)


def _unchanged(earlier: Transforms) -> FitSettings:
    """An earlier fit's settings, from which the call's may not differ."""
    from hatools.names import shareable

    record = this_call().command.defaults | earlier.settings.without_folders().record()
    for name, value in _passed_settings().items():
        stored = record[name]
        if (shareable(value) if isinstance(value, str) else value) != stored and value != "auto":
            raise UsageError(
                f"{option(name, value)} differs from {earlier.source}, which has {stored}. "
                f"With {option('template')} the settings are the file's."
            )
    return earlier.settings
