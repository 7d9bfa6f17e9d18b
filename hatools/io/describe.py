"""What `ha-info` says of files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hatools.distinct import host_of
from hatools.errors import listing
from hatools.io import hdf5, model_file, transform_file
from hatools.io.inputs import Reader, is_hdf5
from hatools.notices import log
from hatools.predict.trained import Trained
from hatools.scan import Scan, Step
from hatools.traits import Row
from hatools.transform import Transforms

_COLUMNS = ("file", "subject", "run", "kind", "rows", "columns", "space", "frames", "step")
_EMPTY: Row = dict.fromkeys((*_COLUMNS, "template", "transform", "trained_on", "history"))


def describe(reader: Reader, arguments: Sequence[str]) -> tuple[list[Row], list[str | Path]]:
    """A row for each scan and each subject's transform, and the files read."""
    reader = replace(reader, needs_mask=False)
    paths, streams = reader.expand(arguments)
    formats = {path: hdf5.format_of(path) if is_hdf5(path) else hdf5.SCANS for path in paths}
    stored = reader.scans_of([path for path in paths if formats[path] == hdf5.SCANS])
    scans = [scan.described() for scan in reader.select(stored, streams)]
    counts = Counter((scan.subject, scan.stretch, host_of(scan)) for scan in scans)
    if repeated := [f"{subject} {part.run}" for (subject, part, _), n in counts.items() if n > 1]:
        log.warning("several inputs are taken for the same subject and run: %s", listing(repeated))
    rows = list(map(_scan_row, scans))
    for path, format in formats.items():
        if format == hdf5.TRANSFORMS:
            rows += _fit_rows(transform_file.read(path))
        elif format == hdf5.MODEL:
            rows.append(_model_row(model_file.read(path)))
    return rows, [*paths, *(source for scan in scans for source in scan.sources)]


def _history(steps: Sequence[Step]) -> str | None:
    return " | ".join(f"{step.command} [{step.version}]" for step in steps) or None


def _scan_row(scan: Scan) -> Row:
    details = [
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


def _fit_rows(fitted: Transforms) -> Iterator[Row]:
    for subject in fitted.subjects:
        yield _EMPTY | {
            "file": fitted.source,
            "subject": subject.subject,
            "kind": f"transform, {fitted.settings}",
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
