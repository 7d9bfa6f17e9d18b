"""Passes over the subjects, each of which aligns everyone to the mean of the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hatools.align.cohort import StoredSubject
from hatools.align.features.extract import Features
from hatools.align.features.selection import most_alike
from hatools.align.job import Job, SentToWorkers
from hatools.align.local.kernel import Solver, SubspaceSolver, TiledSolver
from hatools.align.local.maps import LocalMap
from hatools.align.local.template import DeviceFeatures, GroupSum, first_sum
from hatools.align.methods import method_class
from hatools.align.methods.base import Blended
from hatools.core.transform import Arrays, FitSettings, Plan, Tiling
from hatools.runtime.device import CPU, Device
from hatools.runtime.scratch import Scratch
from hatools.space.neighbourhoods import Neighbourhoods, disjoint

# Two subjects aligned to each other at once would trade places, and three or four overshoot.
# So few are aligned in turn, each to the others as they then stand.
_FEW_SUBJECTS = 4
# Held-out scores stopped changing before a pass added this little, on real and simulated data. That
# seldom takes ten passes.
_CONVERGED, _MOST_PASSES = 1e-3, 30


@dataclass(frozen=True, eq=False)
class Aligner(SentToWorkers):
    """Fits one subject's map to a target, by a method that keeps the columns."""

    plan: Plan
    rows: int
    """The most that the features have at any stage."""
    settings: FitSettings
    choose_device: Callable[[], Device]

    @cached_property
    def device(self) -> Device:
        return self.choose_device()

    @property
    def method(self) -> type[Blended]:
        return method_class(self.settings.method)

    def suits_subspace(self, sizes: np.ndarray) -> bool:
        """Whether there is one region, whose map is far smaller as a basis of 2 x `rows` vectors."""
        return self.method.any_basis and len(sizes) == 1 and sizes[0] > 4 * self.rows

    def _solver_for(self, groups: Neighbourhoods) -> Solver:
        if len(groups.tiles) == 1 and self.suits_subspace(groups.members.sizes):
            return SubspaceSolver(self.device)
        return TiledSolver(groups, self.device, self.plan.points)

    @cached_property
    def solver(self) -> Solver:
        return self._solver_for(self.plan.neighbourhoods)

    @cached_property
    def draft_solver(self) -> Solver:
        """For the passes before the last, which only shape the template.

        Solving each tile as a whole does that as well as searchlights do, at far less cost.
        """
        if self.settings.scheme != "searchlight":
            return self.solver
        return self._solver_for(disjoint(list(self.plan.neighbourhoods.tiles)))

    def fit(
        self,
        subject: DeviceFeatures,
        target: object,
        settings: FitSettings,
        draft: bool = False,
        back: bool = True,
    ) -> LocalMap:
        """The subject's map. A `draft` is rough, and has no way `back`."""
        solver = self.draft_solver if draft else self.solver
        method = method_class(settings.method)(settings, back and not draft)
        return solver.fit(subject.values, target, method, draft, subject.series)


def tiling_of(aligner: Aligner, scratch: Scratch, part: None) -> Iterator[Tiling | None]:
    """A task, so that the layout is worked out where the device is."""
    yield aligner.solver.tiling


class Stage(NamedTuple):
    """One series of passes, and the names of its scratch files, which start with `name`."""

    name: str
    derived: bool = False
    """Whether its features are its own, as hybrid ones are, and not those that were read."""
    chosen: np.ndarray | None = None
    """The stored columns to use, if not all."""

    def features(self, scratch: Scratch, member: StoredSubject) -> Features:
        arrays = scratch.load(self.own(member)) if self.derived else member.stored(scratch)
        return Features.of(arrays).among(slice(None) if self.chosen is None else self.chosen)

    def among(self, places: np.ndarray) -> Stage:
        return self._replace(chosen=places if self.chosen is None else self.chosen[places])

    def own(self, member: StoredSubject) -> str:
        return f"{self.name}-features-{member.key}"

    def map(self, member: StoredSubject, number: int) -> str:
        return f"{self.name}-map-{number}-{member.key}"

    def sum(self, members: Sequence[StoredSubject], number: int) -> str:
        """The name of the members' sum after that many passes."""
        name = first_sum([member.key for member in members])
        as_read = not (number or self.derived or self.chosen is not None)
        return name if as_read else f"{self.name}-{number}-{name.partition('.')[2]}"


class _Part(NamedTuple):
    """Some subjects' share of the pass `number`."""

    stage: Stage
    members: Sequence[StoredSubject]
    number: int
    settings: FitSettings
    everyone: str
    """The name of the whole cohort's sum after the pass before."""
    in_turn: bool


def selected(
    plan: Plan, count: int | None, key: str, members: Sequence[StoredSubject], job: Job
) -> tuple[Plan, Stage]:
    """The plan and first stage for the `count` columns that subjects agree on most, or for all."""
    stage = Stage(f"{key}.first")
    if not count:
        return plan, stage
    group = add_up(stage, members, job)
    chosen = most_alike(group.total, group.counts, count)
    return plan.among(chosen), stage.among(chosen)


def add_up(stage: Stage, members: Sequence[StoredSubject], job: Job) -> GroupSum:
    """The sum of the features as they are."""
    if not job.scratch.has(stage.sum(members, 0)):
        parts = job.parts(members)
        job.run(_add, None, [(stage, part) for part in parts], "Averaging", len(members))
        _merge_sums(stage, members, parts, 0, job.scratch)
    return GroupSum.of(job.scratch.load(stage.sum(members, 0)), CPU)


def _add(
    shared: None, scratch: Scratch, part: tuple[Stage, Sequence[StoredSubject]]
) -> Iterator[None]:
    stage, members = part
    group, done = None, scratch.has(stage.sum(members, 0))
    for member in members:
        if not done:
            features = stage.features(scratch, member)
            group = group or GroupSum(features.values.shape, CPU)
            group.add(DeviceFeatures(features, CPU), None)
        yield
    if group:
        scratch.save(stage.sum(members, 0), group.arrays())


def _merge_sums(
    stage: Stage,
    members: Sequence[StoredSubject],
    parts: Sequence[Sequence[StoredSubject]],
    number: int,
    scratch: Scratch,
) -> None:
    """Add the parts' sums, in order, into the cohort's."""
    if len(parts) > 1:
        names = [stage.sum(part, number) for part in parts]
        total = {name: array.copy() for name, array in scratch.load(names[0]).items()}
        for later in names[1:]:
            for name, array in scratch.load(later).items():
                total[name] += array
        scratch.save(stage.sum(members, number), total)
        scratch.discard(*names)
    scratch.flush()


def run_passes(
    aligner: Aligner,
    stage: Stage,
    members: Sequence[StoredSubject],
    settings: FitSettings,
    job: Job,
) -> np.ndarray:
    """The template, columns x rows. The last pass's maps are left in the scratch folder."""
    scratch, last = job.scratch, settings.passes
    done = max((n for n in range(1, last + 1) if scratch.has(stage.sum(members, n))), default=0)
    if not done:
        add_up(stage, members, job)
    for number in range(done + 1, last + 1):
        _make_pass(aligner, stage, members, settings, job, number, f"Pass {number} of {last}")
    return GroupSum.of(scratch.load(stage.sum(members, last)), CPU).mean()


def converge(
    aligner: Aligner,
    stage: Stage,
    members: Sequence[StoredSubject],
    settings: FitSettings,
    job: Job,
) -> FitSettings:
    """Make passes until the template stops growing. The settings then leave `run_passes` one more.

    Rotations keep each subject's sum of squares, so the template's measures their agreement.
    """
    scratch, settings, before = job.scratch, replace(settings, passes=_MOST_PASSES), 0.0
    for number in range(1, _MOST_PASSES):
        # These outlive the sums, so that a fit that resumes stops at the same pass.
        if not scratch.has(name := f"{stage.name}-power-{number}"):
            if not scratch.has(stage.sum(members, number)):
                if number == 1:
                    add_up(stage, members, job)
                _make_pass(aligner, stage, members, settings, job, number, f"Pass {number}")
            total = scratch.load(stage.sum(members, number))["total"]
            scratch.save(name, {"power": np.vecdot(total, total).sum(dtype=float, keepdims=True)})
            scratch.flush()
        power = scratch.load(name)["power"][0]
        if power <= before * (1 + _CONVERGED):
            return replace(settings, passes=number + 1)
        before = power
    return settings


def _make_pass(
    aligner: Aligner,
    stage: Stage,
    members: Sequence[StoredSubject],
    settings: FitSettings,
    job: Job,
    number: int,
    title: str,
) -> None:
    before, renewing = stage.sum(members, number - 1), _renews(aligner, settings, number)
    in_turn = renewing and len(members) <= _FEW_SUBJECTS
    groups = [members] if in_turn else job.parts(members)
    parts = [_Part(stage, group, number, settings, before, in_turn) for group in groups]
    job.run(_align_to_others, aligner, parts, title, len(members))
    if renewing:
        _merge_sums(stage, members, groups, number, job.scratch)
    else:
        job.scratch.rename(before, stage.sum(members, number))
    job.scratch.discard(before, *(stage.map(member, number - 1) for member in members))


def _renews(aligner: Aligner, settings: FitSettings, number: int) -> bool:
    """Whether this pass's aligned subjects become the template."""
    return number < settings.passes or aligner.method.renews_template


def _align_to_others(aligner: Aligner, scratch: Scratch, part: _Part) -> Iterator[None]:
    stage, members, number, settings, everyone, in_turn = part
    if scratch.has(stage.sum(members, number)):
        yield from (None for _ in members)
        return
    device, draft = aligner.device, number < settings.passes
    renewing = _renews(aligner, settings, number)
    apart = draft or aligner.method.leaves_out_own(settings)
    group = GroupSum.of(scratch.load(everyone), device, copy=in_turn)
    renewed = group if in_turn else GroupSum(group.total.shape, device)
    target = device.empty(*group.total.shape)
    for member in members:
        subject = DeviceFeatures(stage.features(scratch, member), device)
        done, before = scratch.has(stage.map(member, number)), None
        if number > 1 and (in_turn or (apart and not done)):
            before = aligner.draft_solver.form.restore(scratch.load(stage.map(member, number - 1)))
        if not done:
            group.target(subject, before, member=apart, out=target)
        if in_turn:
            group.add(subject, before, sign=-1)
        del before
        if done:
            solver = aligner.draft_solver if draft else aligner.solver
            transform = solver.form.restore(scratch.load(stage.map(member, number)))
        else:
            transform = aligner.fit(subject, target, settings, draft)
            scratch.save(stage.map(member, number), transform.arrays())
        if renewing:
            renewed.add(subject, transform)
        del subject, transform
        yield
    if renewing:
        scratch.save(stage.sum(members, number), renewed.arrays())


@dataclass(frozen=True, eq=False)
class FixedTemplate(SentToWorkers):
    """A template that stays as it is, for one subject after another to be aligned to."""

    aligner: Aligner
    load: Callable[[], Arrays]
    name: str
    """Which of the loaded arrays it is. That is columns x rows."""

    @cached_property
    def group(self) -> GroupSum:
        values = self.load()[self.name]
        live = (np.vecdot(values, values) > 0).astype(np.float32)
        return GroupSum.of({"total": values, "counts": live}, self.aligner.device)

    def fit(self, features: Features) -> LocalMap:
        device = self.aligner.device
        subject, target = DeviceFeatures(features, device), device.empty(*features.values.shape)
        self.group.target(subject, None, member=False, out=target)
        return self.aligner.fit(subject, target, self.aligner.settings)
