"""A scan's description as JSON, the same in every file and pipe."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, get_args

import numpy as np

from hatools.scan import Alignment, Frames, Kind, Scan, Step, Stretch
from hatools.space.layout import Record, Space

_MOST_FRAMES = 10**8


def to_json(record: Any) -> str:
    return json.dumps(record, default=np.ndarray.tolist, separators=(",", ":"))


def header_of(scan: Scan) -> Record:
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
        "alignment": asdict(scan.alignment) if scan.alignment else None,
        "history": [step._asdict() for step in scan.history],
        "format": scan.format,
    }


def scan_from_header(
    header: Record, space: Space, load: Callable[[], np.ndarray], sources: tuple[str, ...]
) -> Scan:
    if header["kind"] not in get_args(Kind):
        raise ValueError(f"unknown kind of scan {header['kind']!r}")
    return Scan(
        subject=str(header["subject"]),
        run=str(header["run"]),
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
        alignment=header["alignment"] and _alignment(header["alignment"]),
        history=steps_from(header["history"]),
        format=str(header["format"]),
        sources=sources,
    )


def with_header(plain: Scan, header: Record) -> Scan:
    """A file's scan, with the header that was stored in or beside it.

    Other tools copy metadata into what they derive. If the rows have changed since, the header
    still says whose data these are, and the file itself says the rest.
    """
    described = scan_from_header(header, plain.space, plain.load, plain.sources)
    if described.shape == plain.shape:
        return replace(described, format=plain.format)
    kept = ("subject", "run", "zscored", "alignment", "history")
    return replace(plain, **{name: getattr(described, name) for name in kept})


def steps_from(records: list[Record]) -> tuple[Step, ...]:
    return tuple(Step(str(step["command"]), str(step["version"])) for step in records)


def stretches_from(records: list[list[Any]]) -> tuple[Stretch, ...]:
    return tuple(Stretch(str(run), int(start), int(stop)) for run, start, stop in records)


def _frames(record: Record) -> Frames:
    length, start, stop = (int(record[name]) for name in ("length", "start", "stop"))
    frames = Frames(length, start, stop, tuple(sorted({int(n) for n in record["dropped"]})))
    inside = all(start <= number < stop for number in frames.dropped)
    if not (inside and 0 <= start < stop - len(frames.dropped) and stop <= length <= _MOST_FRAMES):
        raise ValueError(f"impossible frames {start}:{stop}")
    return frames


def _alignment(record: Record) -> Alignment:
    return Alignment(**{**record, "training": stretches_from(record["training"])})
