"""A cohort's held-out frames as one table, samples x columns, which decoding starts from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hatools.errors import HatoolsError
from hatools.evaluate.design import require_one_space, untrained_frames
from hatools.labels import Labeller, classes_in, numbered
from hatools.notices import log, progress
from hatools.resources import require_memory
from hatools.scan import Scan
from hatools.space.layout import Space
from hatools.space.matching import locate_all, matching
from hatools.standardize import zscored


@dataclass(frozen=True, eq=False)
class Patterns:
    """`owners` and `labels` have an entry for each sample: a place in `subjects` and `classes`."""

    values: np.ndarray
    space: Space
    subjects: list[str]
    scans: list[list[Scan]]
    owners: np.ndarray
    runs: np.ndarray
    """A number that changes where a run does."""
    labels: np.ndarray
    classes: tuple[str, ...]


def gather_patterns(
    scans: Iterable[Scan], labeller: Labeller | None, zscore: bool = True
) -> Patterns:
    """The labelled frames, or all if there is no labeller, that no transform was fitted on.

    With `zscore`, each run is z-scored over all its held-out frames. Dead columns are zeros.
    """
    if isinstance(scans, list):
        require_one_space(scans)
    kept: list[tuple[Scan, np.ndarray, np.ndarray]] = []
    seen: list[Scan] = []
    trained = held = 0
    for scan in progress(scans, "Reading scans"):
        scan.require("series", "maps")
        seen.append(scan.described())
        with matching(scan, seen[0]):
            columns = locate_all(seen[0].space, scan.space)
        fresh = untrained_frames(scan)
        labels = labeller(scan) if labeller and fresh.any() else None
        names = labels.names if labels else np.full(len(fresh), "frame", object)
        chosen = fresh & (names != "")
        trained, held = trained + int((~fresh).sum()), held + int(chosen.sum())
        if not chosen.any():
            continue
        require_memory(8 * held * len(columns), f"a table of {held:,} frames", "Use fewer columns.")
        values = scan.load().T[columns]
        parts = np.zeros(len(fresh)) if labels is None or labels.runs is None else labels.runs
        for part in np.unique(parts[fresh]) if zscore and scan.kind == "series" else ():
            own = np.flatnonzero(fresh & (parts == part))
            values[:, own] = zscored(values.take(own, axis=1))[0]
        values[~np.isfinite(values).all(axis=1)] = 0
        kept.append((seen[-1], values.compress(chosen, axis=1).T, names[chosen]))
    require_one_space(seen)
    if trained:
        log.info("leaving out %d frames that a transform was fitted on", trained)
    return _joined(sorted(kept, key=lambda each: each[0].sort_key), seen)


def _joined(kept: Sequence[tuple[Scan, np.ndarray, np.ndarray]], seen: Sequence[Scan]) -> Patterns:
    by_subject: dict[str, list[Scan]] = {}
    for scan, _, _ in kept:
        by_subject.setdefault(scan.subject, []).append(scan)
    if len(by_subject) < 2:
        raise HatoolsError(
            f"decoding needs two or more subjects with labelled frames that no transform was "
            f"fitted on, and there are {len(by_subject)}. Keep a run back with ha-fit --train."
        )
    for subject in dict.fromkeys(s.subject for s in seen if s.subject not in by_subject):
        log.warning("subject %s has no labelled held-out frames, and is left out", subject)
    place = {subject: number for number, subject in enumerate(by_subject)}
    names = np.concatenate([own for _, _, own in kept])
    return Patterns(
        np.concatenate([values for _, values, _ in kept]),
        seen[0].space,
        list(by_subject),
        list(by_subject.values()),
        np.concatenate([np.full(len(own), place[scan.subject]) for scan, _, own in kept]),
        np.concatenate([np.full(len(own), number) for number, (_, _, own) in enumerate(kept)]),
        numbered(names, classes := classes_in([names])),
        classes,
    )
