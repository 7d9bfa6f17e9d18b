"""Predicting each subject's maps from the other subjects', through the template.

One pass sums everyone's maps in the template's space. A second takes a subject's part out again
and maps the rest back. So time is linear in subjects, and one subject is in memory at a time.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from hatools.align.apply import Routes, alignment_of, mapped
from hatools.align.stored import StoredMap
from hatools.core.pairing import UNPAIRED, Pairing
from hatools.core.scan import Frames, Scan, Stretch
from hatools.core.traits import Row
from hatools.core.transform import Transforms
from hatools.errors import HatoolsError, listing, option
from hatools.evaluate.design import untrained_frames
from hatools.names import natural_order
from hatools.notices import log, progress
from hatools.numerics.grouping import grouped
from hatools.numerics.leave_out import MeanOfOthers
from hatools.space.layout import Space, some_columns
from hatools.space.matching import ABSENT, Mismatch, locate, matching

# Two columns always correlate at 1 or -1.
_FEWEST_COLUMNS = 3

type Scores = list[float]
"""The r of the prediction, and that of the anatomical mean."""


@dataclass(eq=False)
class _Run:
    """The maps of one run that no transform was fitted on."""

    names: list[str]
    scans: dict[str, tuple[Scan, np.ndarray]]
    """By subject, their scan and the place of each of its maps among `names`, or `UNPAIRED`."""
    aligned: MeanOfOthers = field(default_factory=MeanOfOthers)
    anatomical: MeanOfOthers = field(default_factory=MeanOfOthers)

    @property
    def first(self) -> Scan:
        return next(iter(self.scans.values()))[0]

    def values(self, subject: str, space: Space) -> np.ndarray:
        """A subject's maps x the columns of `space`, with NaN for whatever they lack."""
        values = np.full((len(self.names), space.size), np.nan, np.float32)
        scan, places = self.scans[subject]
        rows = places != UNPAIRED
        values[places[rows]] = _laid_on(space, scan.space, scan.load()[rows])
        return values


class Transfer:
    """The predictions for every subject who has a transform and is `wanted`, and their scores."""

    def __init__(
        self, scans: Sequence[Scan], files: Sequence[Transforms], wanted: Callable[[str], bool]
    ) -> None:
        self.routes, self.file = Routes(files), files[0]
        self.subjects = [subject for subject in self.routes.subjects if wanted(subject)]
        self.shares_columns = not any(own.space for file in files for own in file.subjects)
        if unknown := [scan for scan in scans if scan.subject not in self.routes]:
            if unknown[0].alignment:
                raise HatoolsError(
                    f"{unknown[0]}: is in a template's space already. To predict subjects' maps "
                    f"from a group's, apply the transforms to it with {option('reverse', True)}."
                )
            remedy = f" {option('exclude')} leaves a subject out."
            self.routes.require(unknown[0], [scan.subject for scan in unknown], remedy)
        for scan in scans:
            self._check(scan)
        by_run = grouped(scans, lambda scan: scan.run)
        runs = (self._held_out(by_run[name]) for name in sorted(by_run, key=natural_order))
        self.runs = [run for run in runs if run.names]
        if not self.runs:
            raise HatoolsError(
                f"{listing(scans, 2)}: {self.file.source} was fitted on these maps, or on their "
                "run, so each subject's own would reach their prediction. Give another run's."
            )
        self.covered = np.ones(self.file.space.size, bool)
        """The columns of the fit that anyone's file has."""
        if self.shares_columns:
            spaces = {scan.space for scan in scans}
            self.covered = np.any([locate(self.file.space, s) != ABSENT for s in spaces], axis=0)
            if lacking := np.count_nonzero(~self.covered[self.file.columns]):
                log.warning(
                    "the maps lack %d of the %d columns that were aligned, so predictions near those "
                    "are poorer. Give the maps whole, and take a region from the predictions.",
                    lacking,
                    len(self.file.columns),
                )
        self.scores: dict[tuple[str, _Run], list[Scores]] = {}

    def _check(self, scan: Scan) -> None:
        scan.require("maps", remedy=f"If its rows are maps, say {option('rows', 'maps')}.")
        if scan.alignment:
            raise HatoolsError(
                f"{scan}: has been through a transform already. Give each subject's maps as they "
                "were measured, in their own space."
            )
        forward = self.routes.map(scan.subject, reverse=False)
        with matching(scan, forward.file.source):
            if (locate(forward.own_space, scan.space) == ABSENT).all():
                raise Mismatch(f"it has {scan.space}, and none of the fit's")
        # This refuses a method that cannot take maps.
        mapped(replace(scan, space=forward.own_space), [forward], zscore=False)

    def _held_out(self, scans: Sequence[Scan]) -> _Run:
        """A map is left out for everyone if anyone's transform was fitted on it."""
        subjects = [self.routes.map(scan.subject, False).transform.subject for scan in scans]
        if len(set(subjects)) < len(scans):
            raise HatoolsError(
                f"{listing(scans, 2)}: run '{scans[0].run}' comes in parts. Give one at a time."
            )
        names, places = _paired(scans)
        fresh = np.ones(len(names), bool)
        for subject, scan, own in zip(subjects, scans, places, strict=True):
            fresh[own[~self._untrained(scan, subject)]] = False
        # A transform holds its training maps, even those of a subject who gives none here.
        fullest = int(np.argmax([len(own) for own in places]))
        for subject in set(self.subjects) - set(subjects):
            fresh[places[fullest][~self._untrained(scans[fullest], subject)]] = False
        if not fresh.all():
            message = "run '%s': leaving out %d maps that a transform was fitted on"
            log.info(message, scans[0].run, (~fresh).sum())
        moved = np.where(fresh, fresh.cumsum() - 1, UNPAIRED)
        return _Run(
            [name for name, kept in zip(names, fresh, strict=True) if kept],
            {s: (scan, moved[own]) for s, scan, own in zip(subjects, scans, places, strict=True)},
        )

    def _untrained(self, scan: Scan, subject: str) -> np.ndarray:
        alignment = alignment_of(scan, [self.routes.map(subject, reverse=False)])
        if not self.file.settings.of_maps:
            # A map may have been estimated from any frames of the run that it is named after.
            whole = tuple(replace(s, start=0, stop=sys.maxsize) for s in alignment.training)
            alignment = replace(alignment, training=whole)
        return untrained_frames(replace(scan, alignment=alignment))

    def require_pairs(self, only_scores: bool) -> None:
        """Refuse a cohort in which nobody can be scored, unless one person's maps go to the rest."""
        lone = [run.first for run in self.runs if len(run.scans) < 2]
        one_giver = len({scan.subject for scan in lone}) == 1 < len(self.subjects)
        if len(lone) == len(self.runs) and (only_scores or not one_giver):
            remedy = f"See the names with ha-info, and correct them with {option('pattern')}."
            if len({scan.subject for scan in lone}) == 1:
                remedy = (
                    "A subject is predicted from the others, so give their maps and transforms too, "
                    f"and do not leave them out with {option('subject')}."
                )
            raise HatoolsError(f"{listing(lone, 2)}: no run has two or more subjects. {remedy}")
        if lone:
            log.warning("not scored, as nobody else has the run: %s", listing(lone, 3))

    def gather(self) -> None:
        """The first pass."""
        for number, subject in enumerate(progress(self.subjects, "Subjects")):
            for run in self.runs:
                if subject in run.scans:
                    real, aligned = self._own(run, subject)
                    run.aligned.add(number, aligned)
                    if self.shares_columns:
                        run.anatomical.add(number, real)

    def _own(self, run: _Run, subject: str) -> tuple[np.ndarray, np.ndarray]:
        """A subject's maps in their own space, and in the template's."""
        forward = self.routes.map(subject, reverse=False)
        real = run.values(subject, forward.own_space)
        return real, _through(forward, real, run.scans[subject][0])

    def _predict(self, number: int, run: _Run) -> np.ndarray:
        subject = self.subjects[number]
        real, aligned = self._own(run, subject) if subject in run.scans else (None, None)
        back = self.routes.map(subject, reverse=True)
        predicted = _through(back, run.aligned.without(number, aligned), run.first)
        left_out = np.ones(predicted.shape[1], bool)
        left_out[back.own_columns] = False
        anatomical = np.full_like(predicted, np.nan)
        if self.shares_columns:
            anatomical = run.anatomical.without(number, real)
            predicted[np.isnan(anatomical)] = np.nan
        predicted[:, left_out] = np.nan
        if real is not None:
            self.scores[subject, run] = list(map(_scores, real, predicted, anatomical, strict=True))
        predicted[:, left_out] = anatomical[:, left_out]
        return predicted[:, self.covered] if self.shares_columns else predicted

    def _predictable(self) -> Iterator[tuple[int, str, _Run]]:
        for number, subject in enumerate(self.subjects):
            for run in self.runs:
                if len(run.scans) > (subject in run.scans):
                    yield number, subject, run

    def predicted(self) -> list[Scan]:
        """A scan for each subject and run, which is computed when it is loaded."""
        shared = self.file.space
        shared = shared if self.covered.all() else some_columns(shared, self.covered)
        sources = {
            run: tuple(dict.fromkeys(s for scan, _ in run.scans.values() for s in scan.sources))
            for run in self.runs
        }
        scans = []
        for number, subject, run in self._predictable():
            like, back = run.first, self.routes.map(subject, reverse=True)
            scan = Scan(
                subject,
                like.run,
                shared if self.shares_columns else back.own_space,
                Frames.whole(len(run.names)),
                partial(self._predict, number, run),
                "maps",
                map_names=tuple(run.names),
                history=like.history,
                format=like.format,
                sources=sources[run],
                entities=like.entities,
                in_tree=like.in_tree,
            )
            # Everyone's predictions are nearly one mean, so no statistic may score them as data.
            training = (Stretch(scan.run, 0, len(run.names)),)
            alignment = replace(alignment_of(scan, [back]), training=training)
            scans.append(replace(scan, alignment=alignment))
        return scans

    def rows(self, by_map: bool) -> list[Row]:
        """A row for each subject, or for each of their maps, and then the mean of the subjects."""
        for number, subject, run in progress(list(self._predictable()), "Predictions"):
            if subject in run.scans and (subject, run) not in self.scores:
                self._predict(number, run)
        rows: list[Row] = []
        means = []
        for subject in self.subjects:
            own = [
                (run.first.run, name, scores)
                for run in self.runs
                for name, scores in zip(
                    run.names, self.scores.get((subject, run), ()), strict=False
                )
            ]
            means.append(_mean([scores for _, _, scores in own]))
            if by_map:
                rows += [_row(subject, scores, run=run, map=name) for run, name, scores in own]
            else:
                rows.append(_row(subject, means[-1]))
        return [*rows, _row("mean", _mean(means), **dict.fromkeys(("run", "map") * by_map))]


def _paired(scans: Sequence[Scan]) -> tuple[list[str], list[np.ndarray]]:
    """The names of all maps that anyone has, and the places of each scan's among them."""
    fullest = max(scans, key=lambda scan: len(scan.frames))
    names, pairing = list(fullest.row_names), Pairing(fullest.row_names, str(fullest))
    further: dict[tuple[str, int], int] = {}
    places = [np.array(pairing.places(scan)) for scan in scans]
    for scan, own in zip(scans, places, strict=True):
        repeats = Counter[str]()
        for row in np.flatnonzero(own == UNPAIRED):
            repeats[key := scan.row_names[row].strip().casefold()] += 1
            own[row] = further.setdefault((key, repeats[key]), len(names))
            names += [scan.row_names[row]] * int(own[row] == len(names))
    return names, places


def _laid_on(space: Space, found: Space, values: np.ndarray) -> np.ndarray:
    """Maps x the columns of `found` as maps x those of `space`. What is not finite is NaN."""
    columns = locate(space, found)
    # Indexing would turn the layout, and arithmetic between two layouts is several times slower.
    values = np.ascontiguousarray(values).take(columns, axis=1)
    values[~np.isfinite(values) | (columns == ABSENT)] = np.nan
    return values


def _through(stored: StoredMap, values: np.ndarray, like: Scan) -> np.ndarray:
    """Maps x all columns at one end of a map, to the other. What is missing lends nothing."""
    missing, frames = np.isnan(values), Frames.whole(len(values))
    start, end = stored.spaces
    scan = replace(like, space=start, frames=frames, load=np.where(missing, 0, values).view)
    moved = mapped(scan, [stored], zscore=False)
    with np.errstate(over="ignore", invalid="ignore"):
        result = _laid_on(end, moved.space, moved.load())
    result[missing.all(axis=1) if stored.file.components else missing] = np.nan
    return result


def _scores(real: np.ndarray, *predictions: np.ndarray) -> Scores:
    """Each prediction's r with a map, over the columns that the first one and the map have."""
    known = np.isfinite(real) & np.isfinite(predictions[0])
    if known.sum() < _FEWEST_COLUMNS:
        return [np.nan] * len(predictions)
    maps = np.array([real, *predictions], float).compress(known, axis=1)
    maps -= maps.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(maps, axis=1)
    maps /= np.where(norms > 0, norms, np.nan)[:, None]
    return list(maps[1:] @ maps[0])


def _mean(scores: Sequence[Scores]) -> Scores:
    """Of the pairs of scores that there are."""
    known = (each[np.isfinite(each)] for each in np.reshape(scores, (-1, 2)).T)
    return [each.mean() if len(each) else np.nan for each in known]


def _row(subject: str, scores: Scores, **where: str | None) -> Row:
    return {"subject": subject, "r": float(scores[0]), "anatomical": float(scores[1]), **where}
