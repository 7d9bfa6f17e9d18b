"""The HDF5 file that `ha-fit` writes, and its template alone. `man 5 hatools-hdf5` gives the layout."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hatools.core.transform import (
    CHECKED,
    Arrays,
    FitSettings,
    Networks,
    Plan,
    SubjectTransform,
    Template,
    Tiling,
    Transforms,
)
from hatools.errors import HatoolsError, option
from hatools.io.metadata.header import stretch_records, stretches_from, to_json
from hatools.io.metadata.history import records_of, steps_from
from hatools.io.store import hdf5
from hatools.space.layout import Record, space_from_record
from hatools.space.neighbourhoods import Neighbourhoods, Ragged

FORMATS = (hdf5.TRANSFORMS, hdf5.TEMPLATE)
# The parts of a template that are read at once. Its other parts are arrays, read when needed.
_DESCRIPTION = {f"template/{name}" for name in ("subjects", "size", "frames", "classes", "plan")}
_REFERENCE = "check/reference"
_SCAN_ENDINGS = (".nii", ".nii.gz", ".gii", ".mgz", ".tsv", ".csv", ".npy")


def write(transforms: Transforms, path: Path) -> None:
    subjects, tiling = transforms.subjects, transforms.tiling
    record: Record = {
        "settings": to_json(transforms.settings.record()),
        "history": to_json(records_of(transforms.history)),
        "template_identity": transforms.template_identity,
        "space": transforms.space.record(),
        "columns": transforms.columns.astype(np.int32),
        **(_subject_parts(subjects) if subjects else {}),
    }
    if tiling:
        filled = np.packbits(tiling.filled)
        record["tiling"] = {
            "bounds": tiling.bounds,
            "inputs": _lists(tiling.inputs),
            "filled": filled,
        }
    shared = transforms.shared()
    if transforms.template:
        record |= _template_parts(transforms.template, shared)
    if transforms.components:
        record |= {"components": transforms.components.record(), "shared": shared}
    if transforms.validation:
        record["validation"] = to_json(transforms.validation)
    if transforms.verdict:
        record["check/verdict"] = transforms.verdict
    if transforms.check:
        record["check/scores"] = np.array([s.scores or [np.nan] * len(CHECKED) for s in subjects])
    if transforms.template and (reference := transforms.template.check()):
        record[_REFERENCE] = reference
    if spaces := {str(n): s.space.record() for n, s in enumerate(subjects) if s.space}:
        record["spaces"] = spaces
    with hdf5.creating(path, hdf5.TRANSFORMS if subjects else hdf5.TEMPLATE) as file:
        for name, value in record.items():
            file.write(name, value)
        for number, subject in enumerate(subjects):
            file.write(f"maps/{number}", subject.load())


def _subject_parts(subjects: Sequence[SubjectTransform]) -> Record:
    record: Record = {
        "subject": [subject.subject for subject in subjects],
        "identity": [subject.identity for subject in subjects],
        "training": [to_json(stretch_records(subject.training)) for subject in subjects],
        "training_origins": [to_json([s.mark for s in subject.training]) for subject in subjects],
        "in_template": np.array([subject.in_template for subject in subjects], np.uint8),
    }
    if all(subject.networks for subject in subjects):
        record["networks"] = np.array([subject.networks for subject in subjects], np.int32)
    return record


def _lists(ragged: Ragged) -> Record:
    return {"values": ragged.values.astype(np.int32), "bounds": ragged.bounds}


def _template_parts(template: Template, shared: Arrays) -> Record:
    plan, neighbourhoods = template.plan, template.plan.neighbourhoods
    record = {
        **{name: array for name, array in template.load().items() if name not in shared},
        **({"subjects": list(template.subjects)} if template.subjects else {"size": template.size}),
        "frames": to_json(stretch_records(template.stretches)),
        **({"classes": list(template.classes)} if template.classes else {}),
        "plan": {
            "members": _lists(neighbourhoods.members),
            "weights": neighbourhoods.weights,
            "tile_bounds": neighbourhoods.tiles.bounds,
            **({"names": list(plan.names)} if plan.names else {}),
            **({} if plan.targets is None else {"targets": _lists(plan.targets)}),
            **({} if plan.points is None else {"points": plan.points}),
        },
    }
    return {f"template/{name}": value for name, value in record.items()}


def read(path: Path, like: Transforms | None = None) -> Transforms:
    """A file fitted to the same template as `like` shares its layout, and so takes little memory."""
    with hdf5.opening(path, *FORMATS) as file:
        identity = file.read("template_identity")
        # Where subjects have their own columns, a template that was shared has other ones than its fit.
        apart = "spaces" in file or (like and any(own.space for own in like.subjects))
        if like is None or like.template_identity != identity or apart:
            like = _layout(file, identity)
        shared = file.arrays_loader(["shared"], "shared") if "shared" in file else dict
        return replace(
            like,
            template=_template(file, like, shared) if "template" in file else None,
            subjects=_subjects(file) if file.format == hdf5.TRANSFORMS else (),
            history=steps_from(json.loads(file.read("history"))),
            source=str(path),
            shared=shared,
            verdict=file.read("check/verdict") if "check/verdict" in file else "",
        )


def _layout(file: hdf5.StoredFile, identity: str) -> Transforms:
    """All that files with one template have in common."""
    spaces = {
        name: space_from_record(file.read(name)) for name in ("space", "components") if name in file
    }
    return Transforms(
        settings=FitSettings(**json.loads(file.read("settings"))),
        columns=file.read("columns").astype(int),
        tiling=_tiling(file.read("tiling")) if "tiling" in file else None,
        template_identity=identity,
        template=None,
        subjects=(),
        space=spaces["space"],
        components=spaces.get("components"),
        validation=tuple(json.loads(file.read("validation"))) if "validation" in file else (),
    )


def _subjects(file: hdf5.StoredFile) -> tuple[SubjectTransform, ...]:
    names = file.read("subject")
    described = zip(names, *map(file.read, ("identity", "training", "in_template")), strict=True)
    networks = file.read("networks").tolist() if "networks" in file else None
    spaces = file.read("spaces") if "spaces" in file else {}
    marks = file.read("training_origins") if "training_origins" in file else ["[]"] * len(names)
    scores = file.read("check/scores") if "check/scores" in file else np.zeros((len(names), 0))
    return tuple(
        SubjectTransform(
            name,
            identity,
            stretches_from(json.loads(training), json.loads(marks[number])),
            bool(in_template),
            file.arrays_loader([f"maps/{number}"], f"maps/{number}"),
            space_from_record(spaces[str(number)]) if str(number) in spaces else None,
            tuple(scores[number].tolist()) if np.isfinite(scores[number]).any() else None,
            networks=Networks(*networks[number]) if networks else None,
        )
        for number, (name, identity, training, in_template) in enumerate(described)
    )


def read_all(
    path: Path, or_template: bool = False, like: Transforms | None = None
) -> list[Transforms]:
    """A transform file, or each one in a folder. A template alone is passed over, unless asked for."""
    paths = (
        sorted(p for p in path.iterdir() if p.suffix in hdf5.SUFFIXES) if path.is_dir() else [path]
    )
    if not paths:
        raise HatoolsError(f"{path}: holds no .h5 transform files.")
    if path.is_file() and path.name.endswith(_SCAN_ENDINGS):
        raise HatoolsError(
            f"{path}: is not a file of transforms. Name the .h5 file from ha-fit first, and then "
            "the scans."
        )
    first = read(paths[0], like)
    fits = [first, *(read(each, first) for each in paths[1:])]
    return (
        fits if or_template else [each for each in fits if each.subjects] or [with_subjects(first)]
    )


def with_subjects(fitted: Transforms) -> Transforms:
    if not fitted.subjects:
        raise HatoolsError(
            f"{fitted.source}: holds a template alone, and nobody's transform. Fit your subjects to "
            f"it with {option('template')}, as ha-fit takes it, and use the result."
        )
    return fitted


def _tiling(record: Record) -> Tiling:
    shape = partial(Tiling, record["bounds"], Ragged(**record["inputs"]))
    size = shape(np.zeros(0, bool)).offsets[-1]
    return shape(np.unpackbits(record["filled"], count=size).view(bool))


def _template(file: hdf5.StoredFile, like: Transforms, shared: Callable[[], Arrays]) -> Template:
    plan = file.read("template/plan")
    tiles = Ragged(like.columns, plan["tile_bounds"])
    neighbourhoods = Neighbourhoods(Ragged(**plan["members"]), plan["weights"], tiles)
    targets = Ragged(**plan["targets"]) if "targets" in plan else None
    arrays = [name for name in file.names_in("template") if name not in _DESCRIPTION]
    stored = file.arrays_loader(arrays, "template")
    return Template(
        Plan(like.space, neighbourhoods, targets, plan.get("points"), tuple(plan.get("names", ()))),
        tuple(file.read("template/subjects")) if "template/subjects" in file else (),
        stretches_from(json.loads(file.read("template/frames"))),
        lambda: shared() | stored(),
        tuple(file.read("template/classes")) if "template/classes" in file else (),
        file.arrays_loader([_REFERENCE], _REFERENCE) if _REFERENCE in file else dict,
        int(file.read("template/size")) if "template/size" in file else 0,
    )
