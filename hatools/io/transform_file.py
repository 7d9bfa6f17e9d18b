"""The HDF5 file that `ha-fit` writes. `man 5 hatools-hdf5` gives the layout."""

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hatools.errors import HatoolsError
from hatools.io import hdf5
from hatools.io.header import steps_from, stretches_from, to_json
from hatools.space.layout import Record, Space, space_from_record
from hatools.space.neighbourhoods import Neighbourhoods, Ragged
from hatools.transform import (
    Arrays,
    FitSettings,
    Plan,
    SubjectTransform,
    Template,
    Tiling,
    Transforms,
)


def write(transforms: Transforms, path: Path) -> None:
    subjects, tiling = transforms.subjects, transforms.tiling
    record: Record = {
        "settings": to_json(asdict(transforms.settings)),
        "history": to_json([step._asdict() for step in transforms.history]),
        "template_identity": transforms.template_identity,
        "space": transforms.space.record(),
        "columns": transforms.columns.astype(np.int32),
        "subject": [subject.subject for subject in subjects],
        "identity": [subject.identity for subject in subjects],
        "training": [to_json(subject.training) for subject in subjects],
        "in_template": np.array([subject.in_template for subject in subjects], np.uint8),
    }
    if tiling:
        filled = np.packbits(tiling.filled)
        record["tiling"] = {
            "bounds": tiling.bounds,
            "inputs": _lists(tiling.inputs),
            "filled": filled,
        }
    if transforms.template:
        record["template"] = _template_record(transforms.template)
    with hdf5.creating(path, hdf5.TRANSFORMS) as file:
        hdf5.write_record(file, record)
        for number, subject in enumerate(subjects):
            hdf5.write_record(file.create_group(f"maps/{number}"), subject.load())


def _lists(ragged: Ragged) -> Record:
    return {"values": ragged.values.astype(np.int32), "bounds": ragged.bounds}


def _template_record(template: Template) -> Record:
    neighbourhoods, targets = template.plan.neighbourhoods, template.plan.targets
    plan = {
        "members": _lists(neighbourhoods.members),
        "weights": neighbourhoods.weights,
        "tile_bounds": neighbourhoods.tiles.bounds,
        **({} if targets is None else {"targets": _lists(targets)}),
    }
    stretches = to_json(template.stretches)
    return {
        "data": template.load(),
        "subjects": list(template.subjects),
        "frames": stretches,
        "plan": plan,
    }


def read(path: Path) -> Transforms:
    with hdf5.opening(path, hdf5.TRANSFORMS) as file:
        space = space_from_record(hdf5.read_record(file["space"]))
        columns = file["columns"][()].astype(int)
        names, identities = file["subject"].asstr()[()], file["identity"].asstr()[()]
        described = zip(
            names, identities, file["training"][()], file["in_template"][()], strict=True
        )
        subjects = tuple(
            SubjectTransform(
                name,
                identity,
                stretches_from(json.loads(training)),
                bool(in_template),
                _arrays(path, file[f"maps/{number}"]),
            )
            for number, (name, identity, training, in_template) in enumerate(described)
        )
        return Transforms(
            settings=FitSettings(**json.loads(file["settings"][()])),
            space=space,
            columns=columns,
            tiling=_tiling(hdf5.read_record(file["tiling"])) if "tiling" in file else None,
            template_identity=file["template_identity"].asstr()[()],
            template=_template(path, file["template"], space, columns)
            if "template" in file
            else None,
            subjects=subjects,
            history=steps_from(json.loads(file["history"][()])),
            source=str(path),
        )


def read_all(path: Path) -> list[Transforms]:
    """A transform file, or each one in a folder."""
    paths = (
        sorted(p for p in path.iterdir() if p.suffix in hdf5.SUFFIXES) if path.is_dir() else [path]
    )
    if not paths:
        raise HatoolsError(f"{path}: holds no .h5 transform files.")
    return [read(each) for each in paths]


def _arrays(path: Path, group: Any) -> Callable[[], Arrays]:
    loaders = {name: hdf5.loader(path, group, name, hdf5.TRANSFORMS) for name in group}
    return lambda: {name: load() for name, load in loaders.items()}


def _tiling(record: Record) -> Tiling:
    shape = partial(Tiling, record["bounds"], Ragged(**record["inputs"]))
    size = shape(np.zeros(0, bool)).offsets[-1]
    return shape(np.unpackbits(record["filled"], count=size).view(bool))


def _template(path: Path, group: Any, space: Space, columns: np.ndarray) -> Template:
    plan = hdf5.read_record(group["plan"])
    tiles = Ragged(columns, plan["tile_bounds"])
    neighbourhoods = Neighbourhoods(Ragged(**plan["members"]), plan["weights"], tiles)
    return Template(
        Plan(space, neighbourhoods, Ragged(**plan["targets"]) if "targets" in plan else None),
        tuple(group["subjects"].asstr()[()]),
        stretches_from(json.loads(group["frames"][()])),
        hdf5.loader(path, group, "data", hdf5.TRANSFORMS),
    )
