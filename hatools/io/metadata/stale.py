"""Stale headers: how much of ours, in or beside a file, holds for the values that are there.

People save new values under an old header, or over a file that has a sidecar. Those may be the
old ones smoothed, whose training frames must still be known, or another subject's altogether.
"""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from math import isclose
from pathlib import Path

import numpy as np

from hatools.core.origin import shifts
from hatools.core.scan import Scan, Step
from hatools.errors import HatoolsError
from hatools.io.metadata.header import derived
from hatools.io.metadata.naming import name_from_path
from hatools.io.metadata.sketch import Likeness, likeness
from hatools.names import run_key, subject_key
from hatools.notices import tally
from hatools.space.layout import Record
from hatools.space.matching import ABSENT, Mismatch, locate

_CHANGED = Step("another program changed the values", "")
# HCP's tree has the subject four folders above the file.
_NAMING_PARTS = 5


def reconciled(
    plain: Scan, ours: Scan, sketch: Record | None, path: Path, remedy: str, states: Collection[str]
) -> Scan | None:
    """A file's scan with what still holds of our header, or `None` if nothing does.

    Parameters
    ----------
    plain, ours
        The scan as the file alone gives it, and as our header describes it.
    sketch
        The header's summary of the values that it was written for: see `sketch.py`.
    remedy
        How the user can be rid of the header.
    states
        Which of "kind" and "onset" the file's format holds itself.
    """
    found = _likeness(plain, ours, sketch)
    if found is Likeness.SAME:
        return _with_own_axes(ours, plain, states)
    if found is Likeness.RESCALED or (found is Likeness.RELATED and _is_named_for(path, ours)):
        return _with_own_axes(_changed(plain, ours, states), plain, states)
    if ours.alignment and found is not Likeness.OTHER:
        name = f"{ours.subject} {ours.run}".strip()
        if_so = "make the change before ha-apply, or keep the frames and columns as they were"
        if found is Likeness.RELATED:
            if_so = "put that subject and run in the file's name"
        raise HatoolsError(
            f"{path}: carries the record of the aligned scan '{name}', but its values have changed, "
            f"so it cannot be told which frames trained a transform. If they come from that scan, "
            f"{if_so}. If they are not aligned, {remedy}."
        )
    tally("files whose hatools header describes other values, and is ignored", 1, str(path))
    return None


def _likeness(plain: Scan, ours: Scan, sketch: Record | None) -> Likeness:
    if sketch is None:
        return _likeness_without_sketch(plain, ours)
    width = sketch["shape"][1]
    columns = np.arange(width) if plain.space.size == width else np.full(width, ABSENT)
    with suppress(Mismatch):
        if ours.space != plain.space and (places := locate(ours.space, plain.space)).max() > ABSENT:
            columns = places
    found = likeness(sketch, ours.is_square, plain, columns)
    if found is Likeness.OTHER and sketch["space"] != ours.space.identity:
        return Likeness.UNCLEAR  # A CIFTI file's columns were changed, and may have moved.
    # The data that ours were made from are related to them too, and went through no transform.
    if found is Likeness.RELATED and ours.alignment and ours.origin:
        return Likeness.OTHER if shifts(ours.origin.mark, plain.mark_of(plain.load())) else found
    return found


def _likeness_without_sketch(plain: Scan, ours: Scan) -> Likeness:
    """Version 1 is believed, unless the shape or a connectome's diagonal belies it."""
    if replace(ours, space=plain.space).shape != plain.shape:
        return Likeness.RESCALED
    if ours.measure in ("correlation", "partial"):
        diagonal = plain.load().diagonal()
        is_r = np.isclose(diagonal[np.isfinite(diagonal)], 1, atol=1e-3)
        if (is_r == ours.fisher_z).any():
            return Likeness.RESCALED
    return Likeness.SAME


def _is_named_for(path: Path, ours: Scan) -> bool:
    """Whether the path gives the header's subject and run, perhaps among other words."""
    parts = Path(os.path.abspath(path)).parts[-_NAMING_PARTS:]
    words = set(run_key(re.sub(r"[. ]", "_", "_".join(parts))))
    if not set(run_key(re.sub(r"[. ]", "_", ours.run))) <= words:
        return False
    if subject_key(name_from_path(path).subject) == subject_key(ours.subject):
        return True
    # A small number could be anything, such as a run's.
    telling = not (ours.subject.isdigit() and len(ours.subject) < 3)
    return telling and bool(re.search(rf"(^|[._]){re.escape(ours.subject)}[._]", path.name))


def _changed(plain: Scan, ours: Scan, states: Collection[str]) -> Scan:
    """Whose frames these are still holds. What was done to the values, such as Fisher z, may not."""
    if "kind" not in states and "connectome" not in (ours.kind, plain.kind):
        plain = replace(plain, kind=ours.kind, label_tables=ours.label_tables)
    elif "kind" not in states and ours.targets and plain.shape == ours.shape:
        plain = replace(plain, kind=ours.kind, targets=ours.targets)
    scan = derived(plain, ours, in_order=True)
    return replace(scan, step=ours.step, zscored=False, history=(*ours.history, _CHANGED))


def _with_own_axes(ours: Scan, plain: Scan, states: Collection[str]) -> Scan:
    """What the file itself says of its rows and columns wins over what the header says."""
    scan = replace(ours, space=plain.space, load=plain.load)
    if "kind" in states:
        scan = replace(scan, kind=plain.kind, targets=plain.targets)
    if any(plain.map_names) and plain.map_names != scan.row_names:
        scan = replace(scan, map_names=plain.map_names)
    if plain.step is None:
        return scan
    # Headers hold float32, and CIFTI has to give a step where none is known.
    if not isclose(plain.step, scan.step or 1, rel_tol=1e-6) or plain.unit != scan.unit:
        scan = replace(scan, step=plain.step, unit=plain.unit)
    onset = plain.onset - plain.step * scan.frames.start
    moved = "onset" in states and not isclose(onset, scan.onset, abs_tol=1e-3)
    return replace(scan, onset=onset) if moved else scan
