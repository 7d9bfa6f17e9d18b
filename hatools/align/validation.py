"""Choosing a penalty and a number of components from the training rows alone.

Each of four contiguous blocks is held out in turn. The score is the mean reciprocal rank of a held-out
segment's match with the other subjects, among its rivals. Unlike a correlation, it gains nothing from
smoothing. A little of the match's margin is added, which decides where all ranks are first.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hatools.align.job import Job
from hatools.core.labels import UNLABELLED
from hatools.core.traits import Row
from hatools.core.transform import FitSettings
from hatools.errors import option
from hatools.notices import log
from hatools.numerics.algebra import RegionData, mean_of
from hatools.numerics.segments import SegmentScores, segment_scores
from hatools.numerics.standardize import zscored
from hatools.runtime.workers import Task

FOLDS = 4
# Enough for a steady score, so that validation costs no more in a large cohort.
SUBJECTS, REGIONS = 10, 6
# Two HCP runs. Scoring costs the square of this, and some methods the cube.
_MOST_ROWS = 2400
# Frames in a segment, as `ha-isc` matches them; fewer where a block would hold under 20 segments.
_WINDOW, _SEGMENTS = 6, 20
# Small enough that the margin only breaks ties between ranks.
_MARGIN_WEIGHT = 0.01


def spread[T](items: Sequence[T], most: int = SUBJECTS) -> list[T]:
    """At most so many of the items, evenly spaced."""
    count = min(most, len(items))
    return [items[(2 * number + 1) * len(items) // (2 * count)] for number in range(count)]


def window_for(rows: int, settings: FitSettings) -> int:
    """The rows in a segment. Those of profiles are targets, which like maps are in no order."""
    most = 1 if settings.features == "connectivity" or settings.of_maps else _WINDOW
    return int(np.clip(rows // (FOLDS * _SEGMENTS), 1, most))


def blocks(rows: int, window: int, folds: int = FOLDS) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows to fit and rows to score, with a gap between them. The last block comes first."""
    everything = np.arange(rows)
    if rows > _MOST_ROWS:
        # Four stretches, from all through the training data.
        everything = np.concatenate(
            [x[: _MOST_ROWS // FOLDS] for x in np.array_split(everything, FOLDS)]
        )
    for held in np.array_split(everything, FOLDS)[::-1][:folds]:
        yield everything[(everything <= held[0] - window) | (everything >= held[-1] + window)], held


def separations(aligned: Sequence[np.ndarray], window: int) -> np.ndarray:
    """Each subject's score, from their held-out columns x rows."""
    aligned = [zscored(values)[0] for values in aligned]
    total, margins = sum(aligned), []
    for own in aligned:
        parts = segment_scores(own, total - own, np.arange(own.shape[1]), window)
        ranks, excess, variance = np.hstack(list(map(_standing, parts)))
        margin = excess.mean() / np.sqrt(max(variance.mean(), 1e-30))
        margins.append((1 / ranks).mean() + _MARGIN_WEIGHT * margin)
    return np.array(margins)


def _standing(scores: SegmentScores) -> np.ndarray:
    """For each window: its match's rank and excess over the rivals' mean, and their variance."""
    counts, among = np.maximum(scores.rivals.sum(axis=1), 1), scores.each * scores.rivals
    mean = among.sum(axis=1) / counts
    ranks = 1 + np.count_nonzero((scores.each >= scores.own[:, None]) & scores.rivals, axis=1)
    return np.array([ranks, scores.own - mean, np.vecdot(among, among) / counts - mean**2])


def class_separation(fitted: Sequence[RegionData], held: Sequence[RegionData]) -> float:
    """For labelled rows: the margin of the other subjects' mean of the true class over the rest."""
    means = [rows.class_means(rows.values) for rows in fitted]
    total, margins = len(means) * mean_of(means), []
    for own, rows in zip(means, held, strict=True):
        labels, others = np.asarray(rows.labels), total - own
        lengths = np.linalg.norm(others, axis=1)
        scores = (rows.values @ others.T / np.maximum(lengths, 1e-30))[labels != UNLABELLED]
        if len(scores):
            scores -= scores.mean(axis=1, keepdims=True)
            true = scores[np.arange(len(scores)), labels[labels != UNLABELLED]]
            margins.append(true.mean() / max(scores.std(), 1e-30))
    return float(np.mean(margins or [0]))


def climb(
    start: FitSettings, choices: dict[str, list[Any]], score: Callable[[FitSettings], float]
) -> FitSettings:
    """Move along each setting's list in turn while the score rises. `score` must cache its results."""
    best, moved = start, True
    while moved:
        moved = False
        for name, some in choices.items():
            own = getattr(best, name)
            for way in ([x for x in some if x > own], [x for x in some[::-1] if x < own]):
                for beside in (replace(best, **{name: value}) for value in way):
                    # A margin, so that rounding decides nothing.
                    if not score(beside) > score(best) + 1e-4 * abs(score(best)):
                        break
                    best, moved = beside, True
                if getattr(best, name) != own:
                    break
    return best


def search(
    settings: FitSettings, choices: dict[str, list[Any]], trial: Callable[[FitSettings], float]
) -> list[Row]:
    """Climb from the middle of each list. The best row comes first."""
    scores: dict[FitSettings, float] = {}

    def score(each: FitSettings) -> float:
        return scores[each] if each in scores else scores.setdefault(each, trial(each))

    middle = {name: some[len(some) // 2] for name, some in choices.items()}
    best = climb(replace(settings, **middle), choices, score)
    tried = [best, *(each for each in scores if each != best)]
    return [{**{n: getattr(each, n) for n in choices}, "score": scores.get(each)} for each in tried]


def untried(choices: dict[str, list[Any]]) -> list[Row]:
    """Where the search would start."""
    return [{**{name: some[len(some) // 2] for name, some in choices.items()}, "score": None}]


def too_few(rows: int) -> bool:
    """Whether a block would hold under three rows, too few to correlate."""
    return rows < 3 * FOLDS


def validated(
    settings: FitSettings,
    name: str,
    task: Task[Any, Any, list[Row]],
    shared: object,
    part: object,
    job: Job,
) -> tuple[FitSettings, tuple[Row, ...]]:
    """The settings with the choices of `task`, which are kept under `name`; and all that it tried."""
    if not job.scratch.has(name):
        text = json.dumps(job.ask(task, shared, part))
        job.scratch.save(name, {"rows": np.array([text], "S")})
    rows = json.loads(job.scratch.load(name)["rows"][0])
    return chosen(settings, rows), tuple(rows)


def chosen(settings: FitSettings, rows: Sequence[Row]) -> FitSettings:
    """The settings with the first row's choices, which the user is told."""
    choices: dict[str, Any] = {key: value for key, value in rows[0].items() if key != "score"}
    options = " ".join(option(key, value) for key, value in choices.items() if value is not None)
    if rows[0]["score"] is not None:
        log.info("validation on the training frames chose %s", options)
    elif choices:
        log.info("using %s, without validation", options)
    return replace(settings, **choices)
