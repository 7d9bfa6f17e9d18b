"""Fitting the methods that keep the columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from hatools.align import validation
from hatools.align.device import Device
from hatools.align.features import Features
from hatools.align.hybrid import hybrid_features, hybrid_plan
from hatools.align.job import Job, Travelling
from hatools.align.maps import through
from hatools.align.outcome import Outcome
from hatools.align.passes import Aligner, Frozen, Source, add_up, run_passes, tiling_of
from hatools.align.reading import Member
from hatools.align.scratch import Scratch
from hatools.align.selection import most_alike
from hatools.align.template import Subject
from hatools.traits import Row
from hatools.transform import Arrays, FitSettings, Plan, Template, nested

# Validation works on this many patches of the brain, of about this many columns.
_PATCHES, _PATCH_COLUMNS = 3, 170


def rows_after(plan: Plan, rows: int, settings: FitSettings) -> int:
    """The most rows that any stage has, given the first's."""
    return rows + len(hybrid_plan(plan).targets or ()) if settings.features == "hybrid" else rows


def fit_blended(
    members: Sequence[Member], plan: Plan, settings: FitSettings, key: str, job: Job
) -> Outcome:
    scratch, source = job.scratch, Source(f"{key}.first")
    rows = members[0].stored(scratch)["values"].shape[1]
    if settings.select_features:
        plan, chosen = most_alike(add_up(source, members, job), plan, settings.select_features)
        source = source._replace(chosen=chosen)
    aligner = Aligner(plan, rows_after(plan, rows, settings), settings, job.device)
    tried: tuple[Row, ...] = ()
    if validation.open_choices(settings, aligner.method, 0):
        sample = source, validation.spread(members, 8)
        settings, tried = validation.validated(
            settings, f"{key}.choice", _validate, aligner, sample, job
        )
    template = {"data": run_passes(aligner, source, members, settings, job)}
    second = Source(f"{key}.second", derived=True)
    if settings.features == "hybrid":
        parts = [(source, second, part) for part in job.parts(members)]
        job.run(_make_hybrid, aligner, parts, "Hybrid features", len(members))
        template["then/data"] = run_passes(aligner, second, members, settings, job)

    def map_of(member: Member) -> Arrays:
        arrays = scratch.load(source.map(member, settings.passes))
        if settings.features != "hybrid":
            return arrays
        return arrays | nested("then", scratch.load(second.map(member, settings.passes)))

    tiling = job.ask(tiling_of, aligner, None)
    return Outcome(settings, plan, template.copy, map_of, tiling=tiling, validation=tried)


def _make_hybrid(
    aligner: Aligner, scratch: Scratch, part: tuple[Source, Source, Sequence[Member]]
) -> Iterator[None]:
    first, second, members = part
    plan = hybrid_plan(aligner.plan)
    for member in members:
        if not scratch.has(second.own(member)):
            stored = scratch.load(first.map(member, aligner.settings.passes))
            transform, responses = (
                aligner.engine.form.restore(stored),
                first.features(scratch, member),
            )
            features = hybrid_features(responses, transform, plan, aligner.device)
            scratch.save(second.own(member), features._asdict())
        yield


def sample_of(aligner: Aligner, columns: int = _PATCH_COLUMNS) -> tuple[Aligner, np.ndarray]:
    """An aligner for a few patches of the plan, and their places among its columns."""
    plan, count = aligner.plan, len(aligner.plan.columns)
    width = int(np.clip(2 * plan.neighbourhoods.members.sizes.mean(), columns, 2 * columns))
    width = columns if aligner.settings.scheme == "whole" else width
    # Columns that are near each other in a plan are near each other in the brain.
    patches = np.array_split(np.arange(count), max(count // width, 1))
    patches = validation.spread(patches, _PATCHES) if count > _PATCHES * width else patches
    places = np.concatenate(patches)
    sample = replace(plan, neighbourhoods=plan.neighbourhoods.among(plan.columns[places]))
    return replace(aligner, plan=sample), places


def _validate(
    aligner: Aligner, scratch: Scratch, part: tuple[Source, Sequence[Member]]
) -> Iterator[list[Row]]:
    (source, members), (sample, places) = part, sample_of(aligner)
    source = source._replace(chosen=places if source.chosen is None else source.chosen[places])
    yield validate_blended(sample, [source.features(scratch, member) for member in members])


def validate_blended(aligner: Aligner, cohort: Sequence[Features]) -> list[Row]:
    settings, device, rows = aligner.settings, aligner.device, cohort[0].values.shape[1]
    choices, window = (
        validation.open_choices(settings, aligner.method, 0),
        validation.window_for(rows, settings),
    )
    if validation.too_few(rows):
        return validation.untried(choices)
    folds = [
        (
            [Subject(Features(values.take(fitted, 1), live), device) for values, live in cohort],
            [device.put(features.values.take(held, 1)) for features in cohort],
        )
        for fitted, held in validation.blocks(rows, window)
    ]

    def score(trial: FitSettings, fold: tuple[list[Subject], list[np.ndarray]]) -> float:
        subjects, held = fold
        aligned = [subject.values for subject in subjects]
        total, found = sum(aligned), []
        # One rough pass makes a template, and a second the maps that are scored.
        for n, subject in enumerate(subjects):
            others = total - aligned[n]
            draft = aligner.fit(subject, others / (len(held) - 1), trial, draft=True)
            aligned[n] = through(draft, subject.values, device)
            total = others + aligned[n]
        for subject, before, values in zip(subjects, aligned, held, strict=True):
            transform = aligner.fit(subject, (total - before) / (len(held) - 1), trial)
            found.append(device.get(through(transform, values, device)))
        return validation.separation(found, window)

    def mean_score(trial: FitSettings) -> float:
        return float(np.mean(list(device.in_order(partial(score, trial), folds))))

    return validation.search(settings, choices, mean_score)


@dataclass(frozen=True, eq=False)
class Joiner(Travelling):
    """Gives a new subject's stored map, from their features."""

    template: Template
    rows: int
    settings: FitSettings
    device: Callable[[], Device]

    @cached_property
    def aligner(self) -> Aligner:
        rows = rows_after(self.template.plan, self.rows, self.settings)
        return Aligner(self.template.plan, rows, self.settings, self.device)

    @cached_property
    def stages(self) -> list[Frozen]:
        load = self.template.load
        return [Frozen(self.aligner, lambda n=n: load()[n]) for n in ("data", "then/data")]  # type: ignore[misc]

    def __call__(self, features: Features) -> Arrays:
        transform = self.stages[0].fit(features)
        if self.settings.features != "hybrid":
            return transform.arrays()
        plan = hybrid_plan(self.template.plan)
        features = hybrid_features(features, transform, plan, self.aligner.device)
        return transform.arrays() | nested("then", self.stages[1].fit(features).arrays())
