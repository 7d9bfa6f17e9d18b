"""A scan's description as JSON, the same in every file and pipe."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any, get_args

import numpy as np

from hatools.core.origin import Origin, keys_of
from hatools.core.scan import Alignment, Frames, Kind, LabelEntry, Scan, Stretch
from hatools.io.metadata.history import records_of, steps_from
from hatools.names import run_key
from hatools.space.layout import Record, Space

_MOST_FRAMES = 10**8
"""Years of scanning. A header that claims more is damaged, and would exhaust memory."""


def to_json(record: Any) -> str:
    return json.dumps(record, default=np.ndarray.tolist, separators=(",", ":"))


def header_of(scan: Scan) -> Record:
    """All that is stored of a scan but its space, targets and values.

    Load the scan first: the header has the mark of its data, which would otherwise cost a reading.
    """
    quality = scan.alignment and dict(scan.alignment.quality)
    return {
        "subject": scan.subject,
        "run": scan.run,
        "kind": scan.kind,
        "frames": asdict(scan.frames),
        "step": scan.step,
        "onset": scan.onset,
        "unit": scan.unit,
        "map_names": scan.map_names,
        "measure": scan.measure,
        "fisher_z": scan.fisher_z,
        "zscored": scan.zscored,
        "alignment": scan.alignment and _alignment_record(scan.alignment),
        "history": records_of(scan.history),
        "format": scan.format,
        "origin": scan.stretch.mark or None,
        "pipeline": scan.pipeline,
        "start_time": scan.start_time,
        "entities": scan.entities,
        "in_tree": scan.in_tree,
        **({"label_tables": scan.label_tables} if scan.label_tables else {}),
        # Beside the alignment, in which released versions allow no new field.
        **({"fit_quality": quality} if quality else {}),
    }


def scan_from_header(
    header: Record,
    space: Space,
    load: Callable[[], np.ndarray],
    sources: tuple[str, ...],
    targets: Space | None = None,
) -> Scan:
    if header["kind"] not in get_args(Kind):
        raise ValueError(f"unknown kind of scan {header['kind']!r}")
    name = str(header["subject"]), str(header["run"])
    return Scan(
        *name,
        space=space,
        frames=_frames(header["frames"]),
        load=load,
        kind=header["kind"],
        step=None if header["step"] is None else float(header["step"]),
        onset=float(header["onset"]),
        unit=str(header["unit"]),
        map_names=tuple(map(str, header["map_names"])),
        measure=header["measure"],
        fisher_z=bool(header["fisher_z"]),
        zscored=bool(header["zscored"]),
        alignment=header["alignment"] and _alignment(header, name[1]),
        history=steps_from(header["history"]),
        format=str(header["format"]),
        sources=sources,
        origin=_origin(name, header.get("origin")),
        pipeline=tuple(map(str, header.get("pipeline", ()))),
        start_time=float(header.get("start_time", 0)),
        entities=tuple(map(str, header.get("entities", ()))),
        in_tree=bool(header.get("in_tree")),
        targets=targets,
        label_tables=tuple(
            tuple(LabelEntry(int(key), str(name), tuple(colour)) for key, name, colour in table)
            for table in header.get("label_tables", ())
        ),
    )


def derived(plain: Scan, parent: Scan, in_order: bool) -> Scan:
    """Another tool's scan, with what still holds of the scan of ours that it was made from.

    `in_order` says that the tool kept each frame in its place, if it gave as many.
    """
    kept = ["subject", "run", "zscored", "alignment", "history", "pipeline", "entities"]
    if in_order and plain.kind == parent.kind and len(plain.frames) == len(parent.frames):
        kept += ["frames", "onset", "start_time", "origin"]
    elif plain.kind == "connectome":
        kept += ["frames", "origin"]
    scan = replace(plain, **{name: getattr(parent, name) for name in kept})
    if "frames" in kept or not (alignment := parent.alignment):
        return scan
    # Which frames these are is lost. Either none of the parent's trained a transform, or any may have.
    run = parent.stretch_as_aligned.run
    if any(run_key(stretch.run) == run_key(run) for stretch in alignment.training):
        run += " renumbered"
    training = alignment.training + (Stretch(run, 0, plain.frames.length),) * parent.was_trained_on
    return replace(scan, alignment=replace(alignment, training=training, run=run))


def stretch_records(stretches: Sequence[Stretch]) -> list[list[Any]]:
    return [[*stretch, *stretch.map_names] for stretch in stretches]


def stretches_from(records: list[list[Any]], marks: Sequence[str] = ()) -> tuple[Stretch, ...]:
    return tuple(
        Stretch(str(run), int(start), int(stop), _origin(("", str(run)), mark), tuple(names))
        for (run, start, stop, *names), mark in zip(
            records, marks or [""] * len(records), strict=True
        )
    )


def _origin(name: tuple[str, str], mark: str | None) -> Origin | None:
    return Origin(name, mark) if mark and (keys_of(mark) or "|" in mark) else None


def _frames(record: Record) -> Frames:
    length, start, stop = (int(record[name]) for name in ("length", "start", "stop"))
    frames = Frames(length, start, stop, tuple(sorted({int(n) for n in record["dropped"]})))
    inside = all(start <= number < stop for number in frames.dropped)
    if not (inside and 0 <= start < stop - len(frames.dropped) and stop <= length <= _MOST_FRAMES):
        raise ValueError(f"impossible frames {start}:{stop}")
    return frames


def _alignment_record(alignment: Alignment) -> Record:
    return {name: value for name, value in vars(alignment).items() if name != "quality"} | {
        "training": stretch_records(alignment.training),
        "training_origins": [stretch.mark for stretch in alignment.training],
    }


def _alignment(header: Record, run: str) -> Alignment:
    fields = {"run": run, **header["alignment"]}
    quality = tuple((str(n), float(x)) for n, x in dict(header.get("fit_quality", ())).items())
    training = stretches_from(fields.pop("training"), fields.pop("training_origins", ()))
    return Alignment(training=training, quality=quality, **fields)
