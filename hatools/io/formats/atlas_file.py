"""Atlases by name or from a file: a CIFTI dlabel, a volume of labels, or the hemispheres' labels."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hatools.errors import HatoolsError, UsageError, listing, option
from hatools.io.disk.files import reading
from hatools.io.formats import cifti, gifti, nifti
from hatools.io.formats.cifti_xml import index_type, read_space
from hatools.io.formats.label_tables import table_of_volume
from hatools.io.formats.unsupported import refuse_kind
from hatools.io.metadata.naming import other_hemisphere
from hatools.io.tables.lookup import read_lookup, table_beside
from hatools.io.tables.table import is_table
from hatools.notices import log
from hatools.space.atlas import BUILT_IN, NO_PARCEL, Atlas, Label, built_in, parcels_from_keys
from hatools.space.hcp import HEMISPHERES
from hatools.space.layout import Grayordinates, Parcels, Structure, unique_names
from hatools.space.networks import Networks, networks_in_names
from hatools.space.templates import with_template, with_templates

_BACKGROUND = re.compile(r"(\w+[_.-])?unknown$|background|.*medial.?wall|\?\?\?|$", re.IGNORECASE)


class _Keys(NamedTuple):
    """What a file holds: a key for each grayordinate, and any names for the keys."""

    brain: Grayordinates
    keys: np.ndarray
    names: dict[int, str]


def read_atlas(
    name: str | Path,
    cortex_only: bool = False,
    labels: Path | None = None,
    with_networks: bool = False,
    with_empty: bool = False,
) -> Atlas:
    """`labels` is a table that names the keys, in place of the file's names or a table beside it.

    `with_empty` makes a parcel of every named key, even of one that labels nothing.
    """
    if str(name).lower() in BUILT_IN:
        if labels:
            raise UsageError(f"{option('atlas_labels')} is for a file, and {name} is built in.")
        return built_in(str(name).lower(), cortex_only)
    path = Path(name)
    if not path.is_file():
        raise HatoolsError(f"{name}: is no file, and no built-in atlas ({listing(BUILT_IN)}).")
    paths = [path] if nifti.is_volume(path) else [path, *other_hemisphere(path)]
    parts = [_named(each, labels, with_networks, with_empty) for each in paths]
    parcels, networks = parts[0]
    if len(parts) > 1:
        parcels, networks = _both_hemispheres(parts, paths)
    if cortex_only:
        parcels = parcels.subset(parcels.brain.on_surface, with_empty)
    if not len(parcels.labels):
        raise HatoolsError(f"{path}: labels nothing{' on the cortex' * cortex_only}.")
    by_side = len(parts) > 1 and not with_empty
    parcels_for = partial(_on_sides_of, parcels) if by_side else lambda space: parcels
    return Atlas(str(path), parcels_for, networks)


def read_networks(name: str | Path, cortex_only: bool) -> Networks:
    """An atlas, a table with a column of networks, or `names` for the parcels' own."""
    if name == "names":
        return ()
    if not is_table(path := Path(name)):
        return read_atlas(name, cortex_only, with_networks=True)
    rows = read_lookup(path)
    if any(row.network for row in rows):
        return rows
    networks = networks_in_names([row.name for row in rows])
    if not any(networks):
        raise HatoolsError(f"{path}: has no column 'network', and its names give no networks.")
    return [row._replace(network=network) for row, network in zip(rows, networks, strict=True)]


def _named(
    path: Path, labels: Path | None, with_networks: bool, with_empty: bool
) -> tuple[Parcels, dict[str, str]]:
    """A file's parcels, and the network of each that a table puts in one."""
    with reading(path, "an atlas"):
        brain, keys, names = _read(path)
    background = [key for key, name in names.items() if name == NO_PARCEL] or [0]
    used = np.setdiff1d(keys, background).tolist()
    empty = [f"{names[key]} (key {key})" for key in sorted(set(names) - {0, *background, *used})]
    if empty and not with_empty and cifti.is_cifti(path):
        log.warning(
            "%s: empty parcels, which label nothing, are left out: %s", path, listing(empty)
        )
    takes_names = bool(labels) or not any(map(names.get, used))
    table = labels or (table_beside(path) if takes_names or with_networks else None)
    rows = read_lookup(table) if table else []
    by_name = {row.name: row for row in rows}
    if len(by_name) == len(rows) and all(names.get(key) in by_name for key in used):
        # Each hemisphere's file may count from 1, where their table counts on.
        rows = [by_name[names[key]]._replace(key=key) for key in used]
    elif table and takes_names:
        _check_names(rows, used, table, path)
        names = names | {row.key: row.name for row in rows if row.name not in ("", NO_PARCEL)}
    elif not cifti.is_cifti(path):
        rows = []
    if with_empty:
        used = sorted({*used, *names} - set(background))
    parcels = parcels_from_keys(brain, keys, names | dict.fromkeys(background, NO_PARCEL), used)
    by_key = {row.key: row.network for row in rows}
    networks = {name: by_key.get(key, "") for name, key in zip(parcels.names, used, strict=True)}
    return parcels, networks if any(networks.values()) else {}


def names_beside(path: Path, used: list[int]) -> dict[int, str]:
    """The names of a volume's keys, if a table lies beside it."""
    if not (table := table_beside(path)):
        return {}
    _check_names(rows := read_lookup(table), used, table, path)
    return {row.key: row.name for row in rows}


def _check_names(rows: Sequence[Label], used: list[int], table: Path, atlas: Path) -> None:
    names = {row.key: row.name for row in rows}
    unnamed = [key for key in used if key not in names]
    if unnamed == used[-1:] and unnamed and not _BACKGROUND.match(names.get(0, "")):
        raise HatoolsError(
            f"{table}: counts from 0, with {names[0]}, and has no name for the last key of {atlas}, "
            f"{used[-1]}. Give each name its parcel's key."
        )
    if 2 * len(unnamed) > len(used):
        raise HatoolsError(
            f"{table}: is not for {atlas}: it lacks the keys {listing(map(str, unnamed))}."
        )
    log.info("%s: its parcels' names are from %s", atlas, table)
    if unnamed:
        log.warning("%s: has no names for the keys %s", table, listing(map(str, unnamed)))


def _read(path: Path) -> _Keys:
    if gifti.is_gifti(path):
        return _of_hemisphere(*gifti.read_labels(path))
    if path.suffix.lower() == ".annot":
        return _read_annotation(path)
    if not nifti.is_volume(path):
        refuse_kind(path, "as an atlas", ".dlabel.nii, .label.gii, .annot, .nii(.gz), .mgz or .hdr")
    if cifti.is_cifti(path):
        return _read_dlabel(path)
    table = table_of_volume(nifti.open_volumes(path)[0].header)
    return _Keys(*nifti.read_volume(path, is_atlas=True), {key: name for key, name, _ in table})


def _read_dlabel(path: Path) -> _Keys:
    file = cifti.open_cifti(path)
    brain = read_space(file.columns)
    if index_type(file.rows) != "LABELS" or not isinstance(brain, Grayordinates):
        raise HatoolsError(f"{path}: holds no labels; expected a .dlabel.nii file.")
    if file.shape[0] > 1:
        log.info("%s has %d maps; using the first", path, file.shape[0])
    table = file.rows.findall("NamedMap")[0].iter("Label")
    names = {int(label.attrib["Key"]): (label.text or "").strip() for label in table}
    keys = np.nan_to_num(file.load()[0]).round().astype(int)
    return _Keys(with_templates(brain, path.name), keys, names)


def _read_annotation(path: Path) -> _Keys:
    from nibabel.freesurfer import read_annot

    # A vertex holds its parcel's colour. nibabel's own look-up gives an unlisted one to a neighbour.
    colours, table, names = read_annot(path, orig_ids=True)
    places = {colour: place for place, colour in reversed(list(enumerate(table[:, -1].tolist())))}
    keys = np.array([places.get(colour, -1) if colour else -1 for colour in colours.tolist()])
    structure = Structure(gifti.side_in_name(path), np.arange(len(keys)), len(keys))
    # A table may skip places, and the names are only of those that it fills.
    filled = range(len(table)) if len(names) == len(table) else _filled(table, len(names))
    named = {key: name.decode() for key, name in zip(filled, names, strict=True)}
    return _of_hemisphere(with_template(structure, path.name), keys, named)


def _filled(table: np.ndarray, count: int) -> list[int]:
    """The places of a colour table that have entries. Only the first can be black."""
    return [0, *np.flatnonzero(table.any(axis=1)).tolist()][-count:]


def _of_hemisphere(structure: Structure, keys: np.ndarray, names: dict[int, str]) -> _Keys:
    """FreeSurfer's keys are places in a table, so 0 can be a parcel, and the names tell."""
    names = {0: NO_PARCEL} | {
        key: NO_PARCEL if _BACKGROUND.match(name) and (name or not key) else name.strip()
        for key, name in names.items()
    }
    return _Keys(Grayordinates((structure,)), keys, names | {-1: NO_PARCEL})


def _both_hemispheres(
    parts: list[tuple[Parcels, dict[str, str]]], paths: list[Path]
) -> tuple[Parcels, dict[str, str]]:
    """The left's parcels, then the right's. If the two share names, each gets `L_` or `R_`."""
    log.info("%s: its other hemisphere is %s", *paths)
    parts = sorted(parts, key=lambda part: [s.name for s in part[0].brain.structures])
    (left, _), (right, _) = parts
    structures = (*left.brain.structures, *right.brain.structures)
    if [structure.name for structure in structures] != list(HEMISPHERES):
        raise HatoolsError(
            f"{paths[0]} and {paths[1]}: do not label a left and a right hemisphere."
        )
    shared = bool(set(left.names) & set(right.names))
    names, networks = [], []
    for side, (parcels, own) in zip(HEMISPHERES.values(), parts, strict=True):
        names += [f"{side}_{name}" if shared else name for name in parcels.names]
        # Yeo's networks have one name in both hemispheres.
        networks += [own.get(name, name if shared else "") for name in parcels.names]
    labels = np.concatenate([left.labels, left.size + right.labels])
    both = Parcels(unique_names(names), Grayordinates(structures), labels)
    return both, dict(zip(both.names, networks, strict=True))


def _on_sides_of(parcels: Parcels, space: Grayordinates) -> Parcels:
    """Data of one hemisphere get that one's parcels."""
    sides = {structure.name for structure in space.structures}
    keep = np.concatenate([np.full(len(s.indices), s.name in sides) for s, _ in parcels.brain])
    return parcels.subset(keep) if keep.any() else parcels
