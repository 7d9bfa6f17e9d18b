"""What the parameters that several functions share stand for: scans, labels, tables and maps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hatools.api.calls import Scans, refuse_idle, this_call
from hatools.api.values import Legal, OneOf
from hatools.errors import HatoolsError, UsageError, option
from hatools.names import is_path

if TYPE_CHECKING:
    from hatools.core.scan import Scan
    from hatools.evaluate.regional import Mapping
    from hatools.io.inputs import Reader
    from hatools.io.subjects import SubjectChoice
    from hatools.io.tables.behavior import BehaviorTables
    from hatools.io.tables.labels import EventFiles, LabelTable, MapNames
    from hatools.space.atlas import Atlas
    from hatools.space.mesh import Meshes

MAPPING: dict[str, Legal] = {
    "scheme": OneOf("searchlight", "parcels"),
    "method": OneOf("srm", "detsrm", "gcca", "svd"),
}


def subject_choice() -> SubjectChoice:
    """One for all that a call reads, so that an ID need match in only one of its inputs."""
    from hatools.io.subjects import SubjectChoice

    call = this_call()
    if call.subjects is None:
        call.subjects = SubjectChoice(call["subject"] or (), call["exclude"] or ())
    return call.subjects


def reader(compared: bool = True) -> Reader:
    from hatools.io.inputs import Reader

    call = this_call()
    # Labels are counted against the rows, which settles that those are not regions.
    rows = call["rows"] or (None if call["labels"] is None else "labelled")
    return Reader(
        **{name: call[name] for name in ("pattern", "manifest", "mask", "frames", "variant")},
        runs=call["run"],
        subjects=subject_choice(),
        absolute=bool(call["scheduler"]),
        compared=compared,
        mix_releases=bool(call["mix_releases"]),
        runs_seen=call.runs_seen,
        rows=rows,
        fitted=call.fitted,
        header=call["header"],
    )


def scans_in(source: Scans, compared: bool = True) -> Iterable[Scan]:
    """The chosen subjects, runs and frames of paths or of scans.

    Scans that are to be `compared` come in order, and none may hold another's frames. Otherwise an
    iterator stays one, so that a filter never holds more than its caller does.
    """
    from hatools.core.distinct import distinct_data, distinct_names
    from hatools.core.piped import is_piped
    from hatools.core.scan import Scan
    from hatools.io.outputs import NO_SCANS

    call, chooser = this_call(), reader(compared)
    given: Any = [source] if is_path(source) or isinstance(source, Scan) else source
    if isinstance(given, dict):
        _require_scan(given)
    rest = iter(() if given is None else given)
    first = next(rest, None)
    if first is None and not call["manifest"]:
        raise HatoolsError(
            NO_SCANS if isinstance(given, Iterator) else "there are no files to read."
        )
    if first is None or is_path(first):
        call.read_files = True
        return chooser.read([] if first is None else [first, *rest])
    refuse_idle("pattern manifest mask rows header", True, "files, and these are scans already")
    refuse_idle("variant", not call.read_files, "folders, and these are scans already")
    scans = map(_require_scan, chain([first], rest))
    if is_piped(given):
        return chooser.checked([], [scans])
    if not (compared or chooser.subjects or call["run"] or call["frames"]):
        return scans if isinstance(given, Iterator) else list(scans)
    chosen = chooser.select(sorted(scans, key=lambda scan: scan.sort_key), [])
    return list(distinct_data(distinct_names(chosen)) if compared else chosen)


def _require_scan(item: object) -> Scan:
    from hatools.core.scan import Scan

    if not isinstance(item, Scan):
        raise UsageError(
            f"expected scans or paths, and got {type(item).__name__}. Make a scan of each array with "
            "Scan.from_array, and give an image's path."
        )
    return item


def filtered(
    source: Scans, step: Callable[[Iterable[Scan]], Iterator[Scan]], recorded: bool = False
) -> Iterator[Scan]:
    """The step's scans, with this call in their history unless the step has `recorded` it itself."""
    from dataclasses import replace

    from hatools.core.piped import Piped, is_piped

    call, scans = this_call(), scans_in(source, compared=False)
    steps, files = () if recorded else (call.step(),), call.files()
    results = (
        replace(scan, history=(*scan.history, *steps), sources=(*scan.sources, *files))
        for scan in step(scans)
    )
    return Piped(results) if is_piped(scans) else results


def meshes() -> Meshes:
    from hatools.io.formats import gifti

    return gifti.read_surfaces(this_call()["surfaces"])


def given_atlas(cortex_only: bool = False) -> Atlas | None:
    """The call's `atlas`, with the names in its `atlas_labels`."""
    from hatools.io.formats.atlas_file import read_atlas

    call = this_call()
    refuse_idle("atlas_labels", not call["atlas"], option("atlas"))
    return read_atlas(call["atlas"], cortex_only, call["atlas_labels"]) if call["atlas"] else None


def labeller(or_names: bool = False) -> LabelTable | EventFiles | MapNames | None:
    """What `labels` or `events`, with `lag`, `tr` and `ignore`, say that each frame shows.

    With neither, `or_names` lets maps' own names serve.
    """
    from hatools.io.tables.labels import EventFiles, LabelTable, MapNames

    call, either = this_call(), f"{option('labels')} or {option('events')}"
    has_labels, events = call["labels"] is not None, call["events"]
    if has_labels and events:
        raise UsageError(f"give {either}, and not both.")
    refuse_idle("lag", not events, option("events"))
    refuse_idle("tr" if or_names else "ignore tr", not (has_labels or events), either)
    if events:
        return EventFiles(events, call["ignore"], call["lag"], call["tr"])
    if has_labels:
        return LabelTable(call["labels"], call["ignore"], call.runs_seen)
    return MapNames(call["ignore"]) if or_names else None


def behavior_tables(others: Sequence[str] = ()) -> BehaviorTables | None:
    """The tables of a function with one optional `target`, from which to read `others` too."""
    from hatools.io.tables.behavior import BehaviorTables, Request

    call = this_call()
    if bool(call["behavior"]) != bool(call["target"]):
        raise UsageError(f"{option('behavior')} and {option('target')} go together.")
    refuse_idle("id_column groups missing", not call["target"], option("target"))
    columns = (call[name] for name in ("groups", "id_column", "missing"))
    request = Request(call["behavior"], [call["target"]], others, *columns)
    return BehaviorTables(request, quantities=others) if call["target"] else None


def plot_format() -> str | None:
    path = this_call()["plot"]
    if path and Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"{option('plot', path)}: expected a name ending in .png, .svg or .pdf.")
    return path and Path(path).suffix.lower()[1:]


def map_is_dense() -> bool:
    """Whether the file of the call's `map` has a value for each vertex or voxel."""
    name = str(this_call()["map"]).lower()
    return name.endswith((".nii", ".gz", ".gii", ".mgz", ".mgh")) and ".pscalar" not in name


def mapping(usual_scheme: str | None) -> Mapping | None:
    """The map of searchlights or parcels that the call asks for, if any."""
    from hatools.core.transform import FitSettings
    from hatools.evaluate.regional import Mapping

    call = this_call()
    implied = "searchlight" if call.given("radius", "spacing", "method") else usual_scheme
    scheme = call["scheme"] or ("parcels" if call["atlas"] else implied)
    refuse_idle(
        "scheme radius spacing atlas atlas_labels surfaces method", not call["map"], option("map")
    )
    refuse_idle("radius spacing surfaces", scheme != "searchlight", option("scheme", "searchlight"))
    refuse_idle("atlas", scheme != "parcels", option("scheme", "parcels"))
    refuse_idle("train components penalty", not call["method"], option("method"))
    if call["method"] and not call["train"]:
        raise UsageError(
            f"{option('method')} needs {option('train')}: the run to fit on, which is then not scored."
        )
    if not (call["map"] and scheme):
        return None
    tuning = {name: call[name] for name in ("method", "components", "penalty", "seed")}
    return Mapping(
        scheme,
        call["radius"],
        call["spacing"],
        given_atlas(),
        meshes(),
        dense=map_is_dense(),
        model=FitSettings(**tuning) if call["method"] else None,
        train=call["train"],
        force=call["force"],
    )
