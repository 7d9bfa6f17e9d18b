"""Fitting one group of subjects on the sample without its last block of frames, and scoring that block.

The sample is a small space of its own: its columns in order and then, for profiles, a column for each
target. So the fit's engine runs on it unchanged, and its maps are applied as stored ones are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from hatools.align import validation
from hatools.align.check import score
from hatools.align.check.verdict import FEWEST_BLOCKS, typical
from hatools.align.cohort import StoredSubject
from hatools.align.engine import Solution
from hatools.align.engines import engine_for
from hatools.align.features.extract import profiles_of
from hatools.align.features.reader import FeatureReader
from hatools.align.job import Job, SentToWorkers
from hatools.align.local.apply import ColumnMap
from hatools.align.methods import method_class
from hatools.align.methods.base import Components
from hatools.align.reading import read_cohort
from hatools.align.shared.apply import ComponentMap
from hatools.align.smoothing import Neighbours, gaussian, matching_sigmas
from hatools.core.labels import Labels, classes_in, numbered
from hatools.core.scan import Frames, Scan
from hatools.core.transform import (
    CHECKED,
    Arrays,
    FitSettings,
    Plan,
    SubjectTransform,
    Template,
    Transforms,
    nested,
)
from hatools.errors import HatoolsError
from hatools.numerics.standardize import zscore, zscored
from hatools.runtime.device import Device
from hatools.runtime.parallel import in_order
from hatools.runtime.scratch import MemoryScratch, Scratch
from hatools.space.layout import Columns
from hatools.space.neighbourhoods import Neighbourhoods, Ragged, disjoint

# A column's profile is matched among this many neighbours, as `ha-isc` does it.
_PATCH_COLUMNS = 100
# Fewer say nothing of a column's connectivity.
_FEWEST_TARGETS = 4
# The fastest quarter of the spectrum, against its mean. Smooth real runs have 6% or more, and filtered ones none.
_LEAST_FAST_POWER = 0.005
LOW_PASSED = "no frames of a low-passed run can be held out. Score another run with ha-isc, by connectivity for rest"

Route = Callable[[np.ndarray], np.ndarray]
"""From a subject's sample, columns x frames, to the outputs that are scored."""


def plan_arrays(plan: Plan) -> Arrays:
    groups = plan.neighbourhoods
    lists = {"members": groups.members, "tiles": groups.tiles, "targets": plan.targets}
    arrays = {f"{n}_{part}": x for n, r in lists.items() if r for part, x in vars(r).items()}
    arrays |= {"weights": groups.weights, "size": np.array([plan.space.size])}
    return nested("plan", arrays | ({} if plan.points is None else {"points": plan.points}))


def _inside(arrays: Arrays, group: str) -> Arrays:
    return {n.removeprefix(f"{group}/"): x for n, x in arrays.items() if n.startswith(f"{group}/")}


@dataclass(frozen=True, eq=False)
class _Reader(FeatureReader):
    plans: dict[str, Plan] = field(default_factory=dict)
    """Of the subjects who have columns of their own."""

    def plan_for(self, scan: Scan) -> Plan:
        return self.plans.get(scan.subject, self.plan)


@dataclass(frozen=True, eq=False)
class _Subject:
    """One subject's sample, columns x frames, in two parts that are z-scored apart."""

    member: StoredSubject
    plan: Plan
    fitted: np.ndarray
    held: np.ndarray
    labels: tuple[np.ndarray, ...]
    """Those of the two parts, if the method uses any."""

    def scan(self) -> Scan:
        frames = Frames.whole(self.fitted.shape[1])
        return Scan(self.member.subject, "", self.plan.space, frames, self.fitted.transpose)


@dataclass(frozen=True, eq=False)
class Trial(SentToWorkers):
    """What the checks of all groups share."""

    settings: FitSettings
    layout: Arrays
    """The sample's plan, neighbours and targets; and, for newcomers, what the first group left."""
    classes: tuple[str, ...]
    comparable: bool
    """Whether all subjects have the same columns, so that they can be scored unaligned."""
    choose_device: Callable[[], Device]

    @cached_property
    def plan(self) -> Plan:
        own = _inside(self.layout, "plan")
        members, tiles, targets = (
            Ragged(own[f"{name}_values"], own[f"{name}_bounds"])
            if f"{name}_values" in own
            else None
            for name in ("members", "tiles", "targets")
        )
        assert members and tiles
        groups = Neighbourhoods(members, own["weights"], tiles)
        names = tuple(map(str, range(len(tiles)))) if self.settings.scheme == "parcels" else ()
        return Plan(Columns(int(own["size"][0])), groups, targets, own.get("points"), names)

    @property
    def by_profile(self) -> bool:
        return self.settings.features == "connectivity"

    @property
    def joining(self) -> bool:
        return "typical" in self.layout

    def run(self, scratch: Scratch, members: Sequence[StoredSubject]) -> tuple[np.ndarray, Arrays]:
        """The members' scores, as `verdict.py` takes them; and the layout for newcomers to them."""
        subjects = list(in_order(partial(self._subject, scratch), members))
        with MemoryScratch() as memory:
            solution = self._fit(subjects, memory)
            maps = [self._map(solution, memory, own) for own in subjects]
            columns = np.sort(solution.plan.columns)
            left = self.layout | plan_arrays(solution.plan)
            if solution.template:
                left |= nested("template", solution.template())
                left.pop("template/probe", None)
            ways = {"aligned": maps}
            if self.comparable:
                ways["unaligned"] = [lambda values: values[columns]] * len(subjects)
            if self.comparable and maps[1:]:
                ways["swapped"] = [*maps[1:], maps[0]]
            if self.comparable and "neighbours/squares" in left:
                near = Neighbours(**_inside(left, "neighbours")).among(columns)
                if not self.joining:
                    left["sigmas"] = self._sigmas(near, maps, columns)
                kernel = np.zeros((len(columns),) * 2, np.float32)
                rows, inputs, weights = gaussian(near, left["sigmas"])
                kernel[rows, inputs] = weights
                ways["smoothed"] = [lambda values: kernel @ values[columns]] * len(subjects)
            found = {
                name: self._scores(name, subjects, each, columns, left)
                for name, each in ways.items()
            }
        absent = np.full_like(found["aligned"], np.nan)
        blocks = absent.shape[1] - 1
        agreements = (
            self._agreements(subjects, columns, blocks, left) if self.comparable else absent
        )
        conditions = (found.get(name, absent) for name in (*CHECKED, "swapped"))
        scores = np.stack([*conditions, agreements], axis=1)
        return scores, left | {"typical": typical(scores)}

    def _subject(self, scratch: Scratch, member: StoredSubject) -> _Subject:
        stored, plan = scratch.load(f"{member.key}.sample"), self.plan
        series, bounds = stored["series"], stored["bounds"]
        if member.space:
            added = np.arange(bounds[-1], len(series))
            targets = Ragged(added, np.arange(len(added) + 1)) if len(added) else None
            regions = disjoint(np.split(np.arange(bounds[-1]), bounds[1:-1]))
            plan = Plan(Columns(len(series)), regions, targets)
        if (frames := series.shape[1]) < (fewest := validation.FOLDS * FEWEST_BLOCKS):
            raise HatoolsError(f"it needs {fewest} training frames or maps, and there are {frames}")
        power = np.square(np.abs(np.fft.rfft(series[::8] * np.hanning(frames)))).sum(axis=0)[1:]
        if power[-len(power) // 4 :].mean() < _LEAST_FAST_POWER * power.mean():
            raise HatoolsError(LOW_PASSED)
        # Validation never scores this block, so the choice of settings owes nothing to it.
        gap = validation.window_for(frames, self.settings)
        _, held = next(validation.blocks(frames, gap))
        fitted = np.setdiff1d(np.arange(frames), np.arange(held[0] - gap + 1, held[-1] + gap))
        parts = [zscored(series[:, part])[0] for part in (fitted, held)]
        labels = () if member.labels is None else (member.labels[fitted], member.labels[held])
        return _Subject(member, plan, parts[0], parts[1], labels)

    def _fit(self, subjects: Sequence[_Subject], memory: Scratch) -> Solution:
        scans, by_name = [own.scan() for own in subjects], {s.member.subject: s for s in subjects}
        stretches = () if self.by_profile else (scans[0].stretch,)
        plans = {name: own.plan for name, own in by_name.items() if own.member.space}
        reader = _Reader(self.settings, self.plan, stretches, "the sample", plans=plans)
        engine = engine_for(
            replace(reader, settings=self._within(reader, subjects)), self.choose_device
        )
        if self.joining:
            arrays = _inside(self.layout, "template")
            engine = engine.joining(Template(self.plan, (), stretches, arrays.copy, self.classes))

        def labels(scan: Scan) -> Labels:
            own = by_name[scan.subject]
            return Labels(own.labels[0], site=own.member.site)

        job = Job(memory, (), True, self.choose_device, labels if self.classes else None)
        found = classes_in(own.labels[0] for own in subjects if own.labels)
        if len(found) < len(self.classes) and not self.joining:
            raise HatoolsError(
                "some class has no frames but in the last quarter, which is held out"
            )
        cohort = read_cohort(engine, [[scan] for scan in scans], job)
        solution, read = engine.fit(cohort, job), {each.subject: each for each in cohort.subjects}
        return solution._replace(map_of=lambda member: solution.map_of(read[member.subject]))

    def _within(self, reader: FeatureReader, subjects: Sequence[_Subject]) -> FitSettings:
        """The settings for a z-scored series, with no more components than its size allows."""
        settings, method = replace(self.settings, of_maps=False), reader.method
        if not (settings.components and issubclass(method, Components)):
            return settings
        width = min(len(own.plan.columns) for own in subjects)
        rows = reader.rows if self.by_profile else min(own.fitted.shape[1] for own in subjects)
        most = method.most_components(
            rows, min(width, settings.select_features or width), len(self.classes)
        )
        return replace(settings, components=min(settings.components, most))

    def _map(self, solution: Solution, memory: Scratch, own: _Subject) -> Route:
        """From the sample's series to components, or to the aligned columns in the sample's order."""
        plan, member = solution.plan, own.member
        transform = SubjectTransform(member.subject, "", (), True, lambda: solution.map_of(member))
        file = Transforms(
            solution.settings, plan.space, plan.columns, solution.tiling, "", None, ()
        )
        file = replace(file, components=solution.components, shared=solution.shared)

        def through(values: np.ndarray) -> np.ndarray:
            if file.components:
                stored = ComponentMap(file, transform)
                return stored(values[stored.parts.columns])
            inputs = values[file.columns]
            outputs = ColumnMap(file, transform)(inputs) * inputs.any(axis=1, keepdims=True)
            return outputs[file.columns.argsort()]

        return through

    def _sigmas(
        self,
        near: Neighbours,
        maps: Sequence[Route],
        columns: np.ndarray,
    ) -> np.ndarray:
        def filled(noise: np.ndarray) -> np.ndarray:
            values = np.zeros((self.plan.space.size, noise.shape[1]), np.float32)
            values[columns] = noise
            return values

        probes = [partial(lambda each, noise: each(filled(noise)), each) for each in maps]
        return matching_sigmas(near, probes, method_class(self.settings.method).keeps_scale)

    def _against_others(
        self, name: str, given: Sequence[np.ndarray], left: Arrays
    ) -> list[np.ndarray]:
        """What each subject is compared with: the rest of the group, or the first group's mean."""
        if not np.isfinite(total := sum(given[1:], given[0])).all():
            raise HatoolsError("its own fit broke down")
        mean = left.setdefault(f"means/{name}", (total / len(given)).astype(np.float32))
        return [mean if self.joining else total - own for own in given]

    def _scores(
        self,
        name: str,
        subjects: Sequence[_Subject],
        routes: Sequence[Route],
        columns: np.ndarray,
        left: Arrays,
    ) -> np.ndarray:
        """Of the held-out frames, once each subject's have gone their route."""
        pairs = list(zip(subjects, routes, strict=True))
        held = [zscored(route(own.held))[0] for own, route in pairs]
        patches = self._patches(columns) if self.by_profile else []
        if self.by_profile:
            held = self._profiles(held, [own.held for own in subjects], columns)
        given = [self._class_means(*pair) for pair in pairs] if self.classes else held
        against = self._against_others(name, given, left)

        def leads_of(number: int) -> list[np.ndarray]:
            values, others = held[number], against[number]
            if self.classes:
                labels = numbered(subjects[number].labels[1], self.classes)
                return [score.class_leads(values, others, labels)]
            if self.by_profile:
                return [self._profile_leads(values, others, *patch) for patch in patches]
            window = validation.window_for(validation.FOLDS * values.shape[1], self.settings)
            return [score.segment_leads(values, others, window)]

        leads = list(in_order(leads_of, range(len(subjects))))
        items = min(sum(map(len, own)) for own in leads)
        if items < FEWEST_BLOCKS:
            raise HatoolsError("too few held-out frames, or columns, can be matched")
        # Labelled frames differ in number from group to group, and all must have the same blocks.
        blocks = score.BLOCKS if self.classes else min(items, score.BLOCKS)
        return score.scores_of(np.array([score.moments(own, blocks) for own in leads]))

    def _agreements(
        self, subjects: Sequence[_Subject], columns: np.ndarray, blocks: int, left: Arrays
    ) -> np.ndarray:
        """Of the subjects as they are. That needs nothing held out, so is on the larger part."""
        given = [own.fitted[columns] for own in subjects]
        parts: list[Any] = [slice(None)]
        if self.classes:
            given = [self._class_means(own, lambda values: values[columns]) for own in subjects]
        elif self.by_profile:
            given = self._profiles(given, [own.fitted for own in subjects], columns)
            parts = [np.ix_(*patch) for patch in self._patches(columns)]
        against = self._against_others("agreement", given, left)

        def agreement(number: int) -> np.ndarray:
            return score.agreement(((given[number][p], against[number][p]) for p in parts), blocks)

        return np.array(list(in_order(agreement, range(len(given)))))

    def _class_means(self, own: _Subject, route: Route) -> np.ndarray:
        """Of the fitted frames, outputs x classes, since the held ones may lack a class."""
        member = numbered(own.labels[0], self.classes)[:, None] == np.arange(len(self.classes))
        return zscored(route(own.fitted))[0] @ (member / np.maximum(member.sum(axis=0), 1))

    @property
    def _gives_components(self) -> bool:
        return issubclass(method_class(self.settings.method), Components)

    def _patches(self, columns: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Groups of outputs, each with the targets outside it: even noise follows its own mean."""
        holds = self.layout["in_target"][:, columns]
        count = 1 if self._gives_components else max(-(-len(columns) // _PATCH_COLUMNS), 2)
        groups = np.array_split(np.arange(len(columns)), count)
        outside = ((group, np.flatnonzero(~holds[:, group].any(axis=1))) for group in groups)
        if not (patches := [p for p in outside if len(p[0]) > 1 and len(p[1]) >= _FEWEST_TARGETS]):
            raise HatoolsError("too few connectivity targets lie outside the checked columns")
        return patches

    def _profiles(
        self, outputs: Sequence[np.ndarray], samples: Sequence[np.ndarray], columns: np.ndarray
    ) -> list[np.ndarray]:
        """Each subject's outputs x targets. A target within the outputs is their mean, as in `ha-isc`."""
        holds = self.layout["in_target"][:, columns]
        within = holds.sum(axis=1) == self.layout["target_sizes"]

        def profiles(number: int) -> np.ndarray:
            targets = samples[number][-len(holds) :].copy()
            if not self._gives_components:
                targets[within] = holds[within].astype(np.float32) @ outputs[number]
            return profiles_of(outputs[number], targets).values

        return list(in_order(profiles, range(len(outputs))))

    def _profile_leads(
        self, own: np.ndarray, others: np.ndarray, patch: np.ndarray, outside: np.ndarray
    ) -> np.ndarray:
        if self._gives_components:  # Those have no neighbours, so it is targets that are matched.
            own, others = (zscored(x[:, outside])[0] for x in (own, others))
            return score.segment_leads(own, others, 1)
        own, others = (x[patch].take(outside, axis=1) for x in (own, others))
        zscore(own)
        zscore(others)
        return score.segment_leads(own.T, others.T, 1, score.COLUMN_RIVALS)
