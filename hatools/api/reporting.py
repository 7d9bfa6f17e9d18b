"""The HTML report."""

import os
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from hatools.api import values
from hatools.api.applying import opened_fits
from hatools.api.calls import Name, Table, command, this_call
from hatools.api.values import OneOf, Place, Text
from hatools.errors import UsageError, option
from hatools.names import is_path

Named = Name | Iterable[Name] | Mapping[str, Any]


@command(
    "ha-report",
    sets=values.Named(),
    predictions=values.Named(),
    prediction_map=values.Named(),
    isc=values.Named(),
    fit=values.Named(),
    title=Text(),
    **{name: values.READING[name] for name in ("subject", "exclude", "run", "variant")},
    figures=Place(),
    figure_format=OneOf("svg", "png"),
)
def report(
    sets: Named,
    output: Name,
    *,
    predictions: Named = (),
    prediction_map: Named = (),
    isc: Named = (),
    fit: Named = (),
    title: str = "Did alignment help?",
    figures: Name | None = None,
    figure_format: str = "svg",
    fisher_z: bool = True,
    seed: int = 0,
    **options: Any,
) -> None:
    """Compare sets of connectomes and predictions in one HTML page, as `ha-report` does.

    Parameters
    ----------
    sets : dict, or list of paths
        Each set's connectomes, as scans or paths, by its name: of parcels, fine, or both. The first
        is the reference. In a list, a set is named for its file, or by `NAME=FILE`.
    output : path
        The HTML file.
    predictions, prediction_map, isc : dict, or list of paths
        `predict`'s `predictions` and `map`s, and `isc`'s tables or `map`s, or their files, named in
        the same way.
    fit : dict, or list of paths
        Transforms, for their own checks and their settings.
    title : str
    figures : path, optional
        A folder in which to save each figure too.
    figure_format : {"svg", "png"}
    fisher_z : bool
        Fisher-transform correlations.
    seed : int
        For the intervals.
    **options
        `subject`, `exclude`, `run` and `variant`, as for `read`. The first two choose among the rows
        of tables too. Maps, fits and scores of a whole cohort stay as they were computed.

    Examples
    --------
    >>> import os
    >>> from hatools import api
    >>> scans = api.simulate(subjects=4, runs=2, frames=30, structures="cortex").scans
    >>> api.report({"unaligned": api.connectomes(api.parcellate(scans, "yeo7"))}, "report.html")
    >>> os.path.exists("report.html")
    True
    """
    from hatools.api.files import read as read_scans
    from hatools.api.inputs import subject_choice
    from hatools.api.results import results
    from hatools.evaluate.edges import Edges
    from hatools.evaluate.profiles import Profiles, gather
    from hatools.io.tables.agreements import read_agreements
    from hatools.io.tables.predictions import read_predictions
    from hatools.report.page import build, html
    from hatools.report.parts import Contents

    connectomes, tables, agreements = _by_name(sets), _by_name(predictions), _by_name(isc)
    if not (connectomes or tables or agreements or fit):
        raise UsageError(
            f"there is nothing to report. Name connectomes or {option('predictions')}."
        )
    if output == "-":
        raise UsageError(f"name the HTML file with {option('output', 'FILE')}.")
    with results(folders=["figures"]) as outputs, (subjects := subject_choice()).checking():
        files = {name: _tables_in(own) for name, own in tables.items()}
        films, maps = _tables_and_maps(agreements)
        fits = _fits(_by_name(fit))
        read = [each for own in (*files.values(), *films.values()) for each in own if is_path(each)]
        outputs.protect([*read, *(fitted.source for fitted in fits.values())])

        def whole(source: Any) -> list[Any]:
            """A map is of a cohort, and no one subject's or run's."""
            scans = read_scans(source)
            outputs.protect([name for scan in scans for name in scan.sources])
            return scans

        spellings: dict[str, str] = {}
        cohorts = [
            (name, gather(outputs.read(scans), fisher_z))
            for name, given in connectomes.items()
            for scans in _by_scale(given)
        ]
        page = build(
            Contents(
                {name: own for name, own in cohorts if isinstance(own, Edges)},
                {name: own for name, own in cohorts if isinstance(own, Profiles)},
                {
                    name: read_predictions(paths, spellings, subjects.takes)
                    for name, paths in files.items()
                },
                {
                    name: [scan for each in _several(own) for scan in whole(each)]
                    for name, own in _by_name(prediction_map).items()
                },
                {name: whole(own)[0] for name, own in maps.items()},
                {name: read_agreements(own, subjects.takes) for name, own in films.items()},
                fits,
                title,
                seed,
            )
        )
        outputs.path("output").write_text(html(page), "utf-8", errors="replace")
        for name, data in page.files(figure_format) if figures else ():
            outputs.path("figures", f"{name}.{figure_format}").write_bytes(data)


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _by_scale(given: Any) -> list[Any]:
    """One set's scans, with fine connectomes apart from the rest, since both may be of one run."""
    from hatools.api.inputs import reader
    from hatools.core.piped import Piped, is_piped
    from hatools.evaluate.profiles import peek
    from hatools.numerics.grouping import grouped

    if is_piped(given) or not (is_path(given) or isinstance(given, Iterable)):
        return [given]
    items, piped = [given] if is_path(given) else list(given), []
    if items and all(map(is_path, items)):
        this_call().read_files, files = True, reader()
        paths, streams = files.expand(items)
        items, piped = files.scans_of(paths), [peek(Piped(stream)) for stream in streams]
    stored = grouped(items, lambda scan: bool(getattr(scan, "targets", None)))
    scales: dict[bool, Any] = dict(stored)
    for first, scans in piped:
        scales[bool(first.targets)] = Piped(chain(scales.get(bool(first.targets), ()), scans))
    return list(scales.values()) or [items]


def _tables_in(given: Any) -> list[Any]:
    """One set's tables, as paths or as a DataFrame."""
    if isinstance(given, Table) or hasattr(given, "columns"):
        from pandas import DataFrame

        return [DataFrame(getattr(given, "predictions", given))]
    return [Path(given)] if is_path(given) else list(map(Path, given))


def _tables_and_maps(sets: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What `isc` gave, by kind. A set's files may be of both."""
    from hatools.io.tables.table import is_table

    tables: dict[str, Any] = {}
    maps: dict[str, Any] = {}
    for name, given in sets.items():
        if isinstance(given, Table) or hasattr(given, "columns"):
            tables[name] = _tables_in(given)
            continue
        for each in _several(given):
            kind = tables if is_path(each) and is_table(Path(each)) else maps
            kind.setdefault(name, []).append(Path(each) if is_path(each) else each)
    return tables, maps


def _fits(sets: Mapping[str, Any]) -> dict[str, Any]:
    """Each fit by its name, or by its file's where several share one."""
    fits: dict[str, Any] = {}
    for name, given in sets.items():
        own = opened_fits(_several(given))
        fits |= {name + f", {Path(f.source).name}" * (len(own) > 1): f for f in own}
    return fits


def _by_name(arguments: Any) -> Mapping[str, Any]:
    """Sets from arguments such as `FILE`, `NAME=FILE` and `@LIST`."""
    from hatools.io.inputs import stem_of
    from hatools.io.streams import listed_paths

    if isinstance(arguments, Mapping):
        return arguments
    named: dict[str, list[Path]] = {}
    for item in arguments:
        if not is_path(item):
            raise UsageError("give sets that are not files in a dict, by their names.")
        argument = os.fspath(item)
        name, _, file = ("", "", argument) if os.path.exists(argument) else argument.rpartition("=")
        listed = file.startswith("@") and not os.path.exists(file)
        path = Path(file[1:] if listed else file)
        if not name and (name := stem_of(path)) in named:
            raise UsageError(
                f"two sets would be called '{name}'. Name them, as in NAME={argument}."
            )
        named.setdefault(name, []).extend(
            listed_paths(path.read_bytes(), str(path)) if listed else [path]
        )
    return named
