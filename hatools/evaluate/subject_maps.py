"""A cohort's maps as a group test needs them: in one space, held out, and each once a subject."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hatools.align.methods import METHODS, about, method_class
from hatools.core.pairing import UNPAIRED, Pairing, are_named
from hatools.core.scan import UNNAMED, Scan
from hatools.core.transform import FitSettings
from hatools.errors import HatoolsError, listing, option
from hatools.evaluate.design import require_one_space, untrained_frames
from hatools.names import natural_order, subject_key
from hatools.notices import log, progress, tally
from hatools.numerics.grouping import grouped
from hatools.runtime.spill import Spill
from hatools.space.layout import Space
from hatools.space.matching import locate_all, matching

# The words in which the names of two takes of one measurement differ.
_REPEAT = re.compile(rf"run-?\d+|dir-.+|lr|rl|ap|pa|{UNNAMED}(-\d+)?", re.IGNORECASE)
_WHOLE_RUN = 10**9


@dataclass(frozen=True, eq=False)
class SubjectMaps:
    """Which of the maps called `names` each subject has."""

    names: list[str]
    places: dict[Scan, np.ndarray]
    """For each of a scan's maps, its place among `names`, or `UNPAIRED` if it is left out."""
    space: Space

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(scan.subject for scan in self.places))

    def read(self, subjects: Sequence[str]) -> Callable[[int], np.ndarray]:
        """Read each scan once, and give a function from a map's place to its subjects x columns."""
        spill, scans = Spill(), grouped(self.places, lambda scan: scan.subject)
        kept = [spill.keep(self._mean(scans[s])) for s in progress(subjects, "Reading maps")]

        def stacked(place: int) -> np.ndarray:
            values = np.empty((len(kept), self.space.size), np.float32)
            for row, load in zip(values, kept, strict=True):
                row[:] = load()[place]
            return values

        return stacked

    def _mean(self, scans: Sequence[Scan]) -> np.ndarray:
        """One subject's maps x columns, averaged over their repeats. NaN where they have none."""
        sums, counts = np.zeros((2, len(self.names), self.space.size))
        for scan in scans:
            values = scan.load()[:, locate_all(self.space, scan.space)]
            present = np.isfinite(values)
            # Zero stands for outside the mask, but in counts and in masks themselves it is a value.
            if not values.any() or (values[present] % 1).any():
                present &= (present & (values != 0)).any(axis=0)
            tally("columns without a value", int((~present.any(axis=0)).sum()), str(scan))
            for place, row, known in zip(self.places[scan], values, present, strict=True):
                if place != UNPAIRED:
                    sums[place] += np.where(known, row, 0)
                    counts[place] += known
        return sums / np.where(counts, counts, np.nan)


def subject_maps(scans: Sequence[Scan]) -> SubjectMaps:
    """Check and pair the scans' maps, without reading them.

    A subject's maps of one name are repeats if their runs differ only in number or direction.
    Other runs, such as two tasks or sessions, give maps of their own.
    """
    scans = sorted(scans, key=lambda scan: scan.sort_key)
    _require_independent(scans)
    runs = grouped(scans, lambda scan: scan.run)
    if len(runs) == len(scans) == len({scan.subject for scan in scans}):
        runs = {"": scans}  # One scan each, named by such as its date.
    keys: dict[Scan, list[tuple[str, str] | None]] = {}
    spellings: dict[tuple[str, str], tuple[str, str]] = {}
    trained = 0
    for run in sorted(runs, key=natural_order):
        task = "_".join(word for word in run.split("_") if not _REPEAT.fullmatch(word))
        fullest = max(runs[run], key=lambda scan: len(scan.frames))
        pairing, names = Pairing(fullest.row_names, str(fullest)), _names(fullest, runs[run])
        own = [(task.casefold(), name.casefold()) for name in names]
        for key, name in zip(own, names, strict=True):
            spellings.setdefault(key, (task, name))
        for scan in runs[run]:
            places, fresh = pairing.places(scan), _held_out(scan)
            trained += int((~fresh).sum())
            tally(f"maps left out, which {fullest} lacks", (places == UNPAIRED).sum(), str(scan))
            keys[scan] = [None if n == UNPAIRED else own[n] for n in np.where(fresh, places, -1)]
    used = {key for own_keys in keys.values() for key in own_keys}
    if not (order := {key: n for n, key in enumerate(key for key in spellings if key in used)}):
        raise HatoolsError(
            f"nothing is left to test in {listing(scans, 2)}: their transforms were fitted on these "
            f"data, which makes even noise agree. Fit on another run, with ha-fit {option('train')}."
        )
    if trained:
        log.info("leaving out %d maps of data that a transform was fitted on", trained)
    several = len({task for task, _ in order}) > 1
    labels = [
        f"{task * several} {name}".strip() for task, name in map(spellings.__getitem__, order)
    ]
    chosen = {
        scan: np.array([order[key] if key else UNPAIRED for key in keys[scan]])
        for scan in scans
        if any(keys[scan])
    }
    found = SubjectMaps(labels, chosen, scans[0].space)
    if idle := sorted({scan.subject for scan in scans} - set(found.subjects), key=natural_order):
        log.warning("left out, having no held-out map: %s", listing(idle))
    return found


def _names(reference: Scan, scans: Sequence[Scan]) -> list[str]:
    """What to call a run's maps: as the `reference` does, if its names say which is which."""
    names = [name.removeprefix(f"{reference.subject}_").strip() for name in reference.row_names]
    if len(names) == 1:
        shared = all(scan.map_names == reference.map_names for scan in scans)
        return names if shared and not names[0].startswith("#") else [""]
    return names if are_named(names) else [f"#{n + 1}" for n in range(len(names))]


def _held_out(scan: Scan) -> np.ndarray:
    """A mask of the maps that owe nothing to what the scan's transforms were fitted on."""
    fresh = untrained_frames(scan)
    for stretch in scan.alignment.training if scan.alignment else ():
        # Any map of a run may have been estimated from any of its frames.
        of_series = not stretch.map_names and "|" not in stretch.mark
        whole = replace(stretch, start=0, stop=_WHOLE_RUN)
        if of_series and whole.overlaps(scan.stretch_as_aligned):
            fresh[:] = False
    return fresh


def _require_independent(scans: Sequence[Scan]) -> None:
    """Refuse all but subjects' own maps in one space, in which noise has a mean of zero."""
    for scan in scans:
        remedy = (
            f"Give each subject's betas or contrasts; if these are, add {option('rows', 'maps')}."
        )
        scan.require("maps", remedy=remedy)
        for program, what in (("ha-group", "a group's map"), ("ha-transfer", "a prediction")):
            if scan.steps(program):
                raise HatoolsError(
                    f"{scan}: is {what} from {program}, made of several subjects' maps, so it is "
                    "no independent observation. Give only subjects' own maps."
                )
    hosts = grouped(scans, lambda s: subject_key(s.alignment.into or "") if s.alignment else "")
    if len(strays := [own[0] for host, own in hosts.items() if host]) > 1:
        raise HatoolsError(
            f"{listing(strays, 2)}: were taken into different subjects' spaces, whose columns do "
            f"not correspond. Run ha-apply without {option('reverse')} or {option('to')}."
        )
    require_one_space(scans)
    for scan in scans:
        with matching(scan, scans[0]):
            locate_all(scans[0].space, scan.space)
    for words, (scan, *_) in grouped(scans, lambda s: s.alignment and s.alignment.method).items():
        method = (words or "").partition(" ")[0]
        if method in METHODS and not _is_linear(method):
            raise HatoolsError(
                f"{scan}: went through {option('method', method)}, whose maps may be nonlinear and "
                "then give noise a mean that all subjects share. Fit a linear method, such as ridge."
            )


def _is_linear(method: str) -> bool:
    """By its defaults, since a scan does not record a method's own parameters."""
    defaults = {name: own.default for name, own in about(method).parameters.items()}
    return bool(method_class(method).is_linear(FitSettings(method=method, **defaults)))
