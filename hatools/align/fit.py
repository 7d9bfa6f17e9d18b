"""Fitting a cohort: features, passes over the subjects, and the result."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from hatools.align.classic import classic_maps
from hatools.align.cohort import check_subject, training_runs
from hatools.align.device import CPU, Device
from hatools.align.engine import Engine, TiledEngine, make_engine
from hatools.align.features import Features, extract
from hatools.align.methods import METHODS
from hatools.align.plan import Anatomy, make_plan
from hatools.align.scratch import Scratch
from hatools.align.template import GroupSum, Subject
from hatools.align.timelock import THRESHOLD, TimeLocking
from hatools.errors import HatoolsError, listing
from hatools.names import natural_order, subject_key
from hatools.notices import progress
from hatools.scan import Scan, Stretch, require_same_step
from hatools.space.layout import digest
from hatools.space.matching import Mismatch
from hatools.space.neighbourhoods import disjoint
from hatools.transform import FitSettings, Plan, SubjectTransform, Template, Transforms

# Enough to tell a film from rest, and few enough to refuse before the long work.
_TIME_LOCKING_SUBJECTS = 8
# Two subjects aligned to each other at once would trade places, and three or four overshoot.
# So few are aligned in turn, each to the others as they then stand.
_FEW_SUBJECTS = 4


@dataclass(frozen=True)
class Job:
    """How one fit is run, as against the settings that its template keeps."""

    scratch: Scratch
    train: Sequence[str] = ()
    force: bool = False
    device: Device = CPU


class Member(NamedTuple):
    number: int
    subject: str
    training: tuple[Stretch, ...]
    sample: str
    """A digest of some of the features. With the template they settle the transform."""

    @property
    def features(self) -> str:
        return f"features-{self.number}"

    @property
    def map(self) -> str:
        return f"map-{self.number}"


class _Pass(NamedTuple):
    name: str
    engine: Engine
    previous: Engine | None
    """The engine that made the maps now in the scratch folder."""
    last: bool


def fit(scans: Iterable[Scan], settings: FitSettings, anatomy: Anatomy, job: Job) -> Transforms:
    """Build a template from `scans` and align each subject to it.

    The maps of the result are read from the job's scratch folder.
    """
    first, cohort = _peek(_cohort(scans, job))
    try:
        plan = make_plan(first[0].space, sum(len(s.frames) for s in first), settings, anatomy)
    except Mismatch as error:
        raise HatoolsError(f"{first[0]}: {error}.") from None
    stretches = tuple(scan.stretch for scan in first) if plan.targets is None else ()
    shape = _feature_shape(plan, stretches)
    solver = METHODS[settings.method]
    if settings.classic:
        engine: Engine = TiledEngine(plan.neighbourhoods, solver, CPU)
    else:
        engine = make_engine(plan.neighbourhoods, shape[1], solver, job.device)
    if isinstance(cohort, list):
        job.scratch.require_room(
            len(cohort) * (4 * shape[0] * shape[1] + _map_bytes(engine, shape))
        )

    group, members = GroupSum(shape, job.device), []
    for member, features in _features(cohort, plan, stretches, str(first[0]), job, TimeLocking()):
        job.scratch.save(member.features, features._asdict())
        group.add(Subject(features, job.device), None)
        members.append(member)
    if len(members) < 2:
        raise HatoolsError(
            f"{first[0]}: a template needs two or more subjects, and all inputs were taken for "
            f"'{first[0].subject}'. See the names with ha-info, or align to a --template."
        )
    if settings.classic:
        assert isinstance(engine, TiledEngine)
        _fit_classic(members, engine, shape[1], job.scratch)
        template, identity = None, digest(settings, plan.space.identity, group.mean()[::16])
    else:
        for step in _passes(plan, settings, engine, job.device):
            group = _align_to_others(members, group, step, job)
        values = group.mean()
        template = Template(plan, tuple(m.subject for m in members), stretches, values.view)
        identity = digest(settings, plan.space.identity, values[::16])
    subjects = tuple(_result(member, identity, True, job) for member in members)
    return Transforms(
        settings,
        plan.space,
        plan.columns,
        engine.tiling,
        identity,
        template,
        subjects,
        first[0].history,
    )


def _passes(plan: Plan, settings: FitSettings, engine: Engine, device: Device) -> Iterator[_Pass]:
    # Early passes only shape the template. Rotating each tile as a whole does that as well as
    # searchlights do, at far less cost.
    drafter = engine
    if settings.scheme == "searchlight":
        drafter = TiledEngine(disjoint(list(plan.neighbourhoods.tiles)), engine.solver, device)
    for number in range(1, settings.passes + 1):
        last, name = number == settings.passes, f"Pass {number} of {settings.passes}"
        yield _Pass(name, engine if last else drafter, drafter if number > 1 else None, last)


def _fit_classic(
    members: Sequence[Member], engine: TiledEngine, rows: int, scratch: Scratch
) -> None:
    # The published algorithm depends on the order of subjects.
    members = sorted(members, key=lambda member: natural_order(subject_key(member.subject)))
    readers = [partial(scratch.rows, member.features, "values") for member in members]
    for slab in classic_maps(engine, readers, rows):
        for member, values in zip(members, slab, strict=True):
            scratch.extend(member.map, "values", values)
    for member in members:
        scratch.discard(member.features)


def fit_to_template(scans: Iterable[Scan], fitted: Transforms, job: Job) -> Transforms:
    """Align each subject of `scans` to the template of an earlier fit, which stays as it is."""
    template = fitted.template
    if fitted.settings.classic:
        raise HatoolsError(
            f"{fitted.source}: holds no template: under --classic each searchlight has its own, "
            "which is not kept. Fit all subjects together, or leave out --classic."
        )
    if template is None:
        raise HatoolsError(
            f"{fitted.source}: holds no template, as it was itself fitted with --template. "
            "Name the file that it was fitted to."
        )
    first, cohort = _peek(_cohort(scans, job))
    plan, values = template.plan, template.load()
    solver = METHODS[fitted.settings.method]
    engine = make_engine(plan.neighbourhoods, values.shape[1], solver, job.device)
    if isinstance(cohort, list):
        job.scratch.require_room(len(cohort) * _map_bytes(engine, values.shape))
    locking = TimeLocking()
    if plan.targets is None:
        locking.add(values)
    group, target = GroupSum.frozen(values, job.device), job.device.zeros(*values.shape)
    del values

    subjects = []
    for member, features in _features(
        cohort, plan, template.stretches, fitted.source, job, locking
    ):
        subject = Subject(features, job.device)
        group.target(subject, None, member=False, out=target)
        job.scratch.save(member.map, engine.fit(subject.values, target).arrays())
        included = subject_key(member.subject) in map(subject_key, template.subjects)
        subjects.append(_result(member, fitted.template_identity, included, job))
    return replace(
        fitted,
        tiling=engine.tiling,
        template=None,
        subjects=tuple(subjects),
        history=first[0].history,
    )


def _cohort(scans: Iterable[Scan], job: Job) -> Iterable[list[Scan]]:
    """A list where the scans are all known, so that every one is checked before the work."""
    if isinstance(scans, list):
        return list(training_runs(sorted(scans, key=lambda scan: scan.sort_key), job.train))
    return training_runs(scans, job.train)


def _peek(cohort: Iterable[list[Scan]]) -> tuple[list[Scan], Iterable[list[Scan]]]:
    rest = iter(cohort)
    first = next(rest, None)
    if first is None:
        raise HatoolsError("there are no scans to fit.")
    return first, cohort if isinstance(cohort, list) else chain([first], rest)


def _feature_shape(plan: Plan, stretches: Sequence[Stretch]) -> tuple[int, int]:
    frames = sum(stop - start for _, start, stop in stretches)
    return len(plan.columns), frames if plan.targets is None else len(plan.targets)


def _map_bytes(engine: Engine, shape: tuple[int, ...]) -> int:
    return 4 * int(engine.tiling.filled.sum()) if engine.tiling else 8 * shape[0] * shape[1]


def _features(
    cohort: Iterable[list[Scan]],
    plan: Plan,
    stretches: Sequence[Stretch],
    reference: str,
    job: Job,
    locking: TimeLocking,
) -> Iterator[tuple[Member, Features]]:
    """Each subject's features, checked."""
    for runs in cohort if isinstance(cohort, list) else ():
        check_subject(runs, plan, stretches, reference)
    untested = plan.targets is None and not job.force
    tested: list[str] = []
    firsts: list[Scan] = []
    for number, runs in enumerate(progress(cohort, "Reading subjects")):
        check_subject(runs, plan, stretches, reference)
        firsts = firsts or [scan.described() for scan in runs]
        for pair in zip(firsts, runs, strict=True) if plan.targets is None else ():
            require_same_step(*pair)
        features = extract(runs, plan)
        if untested:
            locking.add(features.values)
            tested.append(str(runs[0]))
            untested = len(tested) < _TIME_LOCKING_SUBJECTS
            if not untested:
                _require_time_locking(locking, tested)
        training, sample = tuple(scan.stretch for scan in runs), digest(features.values[::256])
        yield Member(number, runs[0].subject, training, sample), features
    if untested and locking.pairs:
        _require_time_locking(locking, tested)


def _require_time_locking(locking: TimeLocking, tested: Sequence[str]) -> None:
    if locking.score < THRESHOLD:
        raise HatoolsError(
            f"{listing(tested, 2)}: these runs show no time-locking across subjects "
            f"(z = {locking.score:.1f}, under {THRESHOLD:g}), so matching their frames would fit "
            "noise. Use --features connectivity for rest, or --force if they do share a stimulus."
        )


def _align_to_others(members: Sequence[Member], group: GroupSum, step: _Pass, job: Job) -> GroupSum:
    """One pass: align each subject to the mean of the others, and return the renewed sum."""
    scratch, device = job.scratch, job.device
    in_turn = len(members) <= _FEW_SUBJECTS
    renewed = group if in_turn else GroupSum(group.total.shape, device)
    target = device.zeros(*group.total.shape)
    for member in progress(members, step.name):
        subject = Subject(Features(**scratch.load(member.features)), device)
        transform = step.previous.form.restore(scratch.load(member.map)) if step.previous else None
        group.target(subject, transform, member=True, out=target)
        if in_turn:
            group.add(subject, transform, sign=-1)
        del transform
        transform = step.engine.fit(subject.values, target, draft=not step.last)
        renewed.add(subject, transform)
        scratch.save(member.map, transform.arrays())
        if step.last:
            scratch.discard(member.features)
    return renewed


def _result(member: Member, identity: str, in_template: bool, job: Job) -> SubjectTransform:
    key, load = subject_key(member.subject), partial(job.scratch.load, member.map)
    return SubjectTransform(
        subject=member.subject,
        identity=digest(identity, key, member.training, member.sample),
        training=member.training,
        in_template=in_template,
        load=load,
    )
