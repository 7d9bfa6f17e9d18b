"""What `ha-info` says of files."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hatools.core.distinct import host_of
from hatools.core.scan import Scan, Step
from hatools.core.traits import Row
from hatools.core.transform import Transforms, check_rows
from hatools.errors import HatoolsError, listing
from hatools.io.inputs import Reader, is_hdf5
from hatools.io.store import hdf5, model_file, transform_file
from hatools.io.tables.cells import fold
from hatools.io.tables.kinds import KEYS, TABLES, table_kind
from hatools.io.tables.labels import read_labels
from hatools.io.tables.table import Table, read_table
from hatools.notices import log
from hatools.predict.trained import Trained

_COLUMNS = ("file", "subject", "run", "kind", "rows", "columns", "space", "frames", "step")
_EMPTY: Row = dict.fromkeys((*_COLUMNS, "template", "transform", "trained_on", "history"))


def describe(
    reader: Reader, arguments: Sequence[str], long: bool = False
) -> tuple[list[Row], list[str | Path]]:
    """A row for each scan, each subject's transform and each other table, and the files read.

    `long` adds what the lines and columns of text were taken for.
    """
    reader = replace(reader, needs_mask=False)
    paths, streams = reader.expand(arguments)
    formats = {
        path: hdf5.format_of(path) if is_hdf5(path) else table_kind(path) or hdf5.SCANS
        for path in paths
    }
    stored = reader.scans_of([path for path in paths if formats[path] == hdf5.SCANS])
    with reader.subjects.checking():
        scans = [scan.described() for scan in reader.select(stored, streams)]
        fits = {
            path: [
                r
                for r in fit_rows(transform_file.read(path))
                if reader.subjects.takes(str(r["subject"]))
            ]
            for path in paths
            if formats[path] == hdf5.TRANSFORMS
        }
    rows = scan_rows(scans, long)
    for path, format in formats.items():
        if format == hdf5.TRANSFORMS:
            rows += fits[path]
        elif format == hdf5.TEMPLATE:
            rows += fit_rows(transform_file.read(path))
        elif format == hdf5.MODEL:
            rows.append(_model_row(model_file.read(path)))
        elif format in TABLES:
            table = read_labels(path) if format == "labels" else read_table(path, KEYS)
            rows.append(_table_row(table, format, long))
    return rows, [*paths, *(source for scan in scans for source in scan.sources)]


def scan_rows(scans: Sequence[Scan], long: bool = False) -> list[Row]:
    counts = Counter((scan.subject, scan.stretch, host_of(scan)) for scan in scans)
    if repeated := [f"{subject} {part.run}" for (subject, part, _), n in counts.items() if n > 1]:
        log.warning("several inputs are taken for the same subject and run: %s", listing(repeated))
    return [_scan_row(scan) | _details(scan.taken, long) for scan in scans]


def describe_check(fits: Sequence[Transforms]) -> list[Row]:
    """The scores of some fits' checks, in one table. What each fit said of its own is said again."""
    for fitted in fits:
        verdict = fitted.verdict or "there is no check, as it was stored without one"
        if not fitted.check:
            raise HatoolsError(f"{fitted.source}: {verdict}. Score another run with ha-isc.")
        for line in verdict.splitlines():
            log.info("%s: %s", fitted.source, line)
    return check_rows([own for fitted in fits for own in fitted.subjects])


def _details(taken: Mapping[str, str], long: bool) -> Row:
    return {what: which for what, which in taken.items() if which and long}


def _table_row(table: Table, kind: str, long: bool) -> Row:
    words = table.remarks()
    named = [place for place, name in enumerate(table.names) if name]
    taken = table.taken | {
        "row names": table.called(0) * (not table.names[0]),
        "keys": listing(name for name in table.names if fold(name) in KEYS),
        "text": listing((table.names[place] for place in named if place in words), 12),
        "numbers": listing((table.names[place] for place in named if place not in words), 12),
    }
    row = {"file": str(table.source), "kind": f"table of {kind}"}
    size = {"rows": len(table.cells), "columns": len(named)}
    return _EMPTY | row | size | _details(taken, long)


def _history(steps: Sequence[Step]) -> str | None:
    return " | ".join(f"{step.command} [{step.version}]" for step in steps) or None


def _scan_row(scan: Scan) -> Row:
    details = [
        f"fine ({scan.targets} as targets)" if scan.targets else None,
        scan.measure,
        "Fisher z" * scan.fisher_z,
        "z-scored" * (scan.zscored and not scan.measure),
    ]
    row: Row = {
        "file": scan.sources[0] if scan.sources else None,
        "subject": scan.subject,
        "run": scan.run,
        "kind": ", ".join(filter(None, [scan.kind, *details])),
        "rows": scan.shape[0],
        "columns": scan.shape[1],
        "space": str(scan.space),
        "frames": str(scan.frames) if scan.kind == "series" or scan.measure else None,
        "step": scan.step,
        "history": _history(scan.history),
    }
    if alignment := scan.alignment:
        row["template"] = alignment.template + f", into {alignment.into}" * bool(alignment.into)
        row["transform"] = alignment.transform
        row["trained_on"] = ",".join(map(str, alignment.training))
    return _EMPTY | row


def fit_rows(fitted: Transforms) -> Iterator[Row]:
    if fitted.template and not fitted.subjects:
        yield _EMPTY | {
            "file": fitted.source,
            "kind": f"template, {fitted.settings}",
            "columns": fitted.components.size if fitted.components else len(fitted.columns),
            "space": str(fitted.space),
            "frames": ",".join(map(str, fitted.template.stretches)) or None,
            "template": fitted.template_identity,
            "trained_on": f"{fitted.template.size} subjects",
            "history": _history(fitted.history),
        }
    for subject in fitted.subjects:
        yield _EMPTY | {
            "file": fitted.source,
            "subject": subject.subject,
            "kind": f"transform, {subject.method(fitted.settings)}",
            "rows": fitted.components.size if fitted.components else len(fitted.columns),
            "columns": subject.space.size if subject.space else len(fitted.columns),
            "space": str(subject.space or fitted.space),
            "template": fitted.template_identity,
            "transform": subject.identity,
            "trained_on": ",".join(map(str, subject.training)),
            "history": _history(fitted.history),
        }


def _model_row(trained: Trained) -> Row:
    targets = ", ".join(target.name for target in trained.targets)
    return _EMPTY | {
        "file": trained.source,
        "kind": f"model ({', '.join(trained.models)}) of {targets}",
        "space": str(trained.space),
        "template": trained.treatment["template"],
        "trained_on": f"{len(trained.subjects)} subjects",
    }
