"""The engine of the methods that give components: a template for each region, then each subject's maps.

Most depend on a subject only through the products of their rows, so a region with more columns than
rows is reduced first, and its template costs the same at any size.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from hatools.align import validation
from hatools.align.cohort import StoredSubject
from hatools.align.engine import Engine, Solution, StoredCohort
from hatools.align.features import selection
from hatools.align.features.extract import Features
from hatools.align.features.timelock import PANEL
from hatools.align.job import Job, SentToWorkers
from hatools.align.local.passes import selected
from hatools.align.methods import method_class
from hatools.align.methods.base import DISCARDED, Components, Network
from hatools.align.shared.components import (
    build,
    checked_components,
    fit_subject,
    validate_components,
)
from hatools.core.labels import classes_in, numbered
from hatools.core.scan import Scan
from hatools.core.traits import Row
from hatools.core.transform import Arrays, FitSettings, Networks, Plan, Template, groups_in, nested
from hatools.errors import HatoolsError, listing, option
from hatools.numerics.algebra import RegionData, mean_of, reduced
from hatools.runtime.device import Device
from hatools.runtime.parallel import chunks
from hatools.runtime.scratch import Scratch
from hatools.space.layout import Columns

# A task's share: enough to solve side by side, and few enough that a stop loses little.
_REGIONS_IN_A_FILE = 8
# The middle of validation's candidates, for sizing the maps before it has chosen.
_USUAL_COMPONENTS = 20
# A region's subjects stay in memory up to here. Beyond it they are read as they are needed.
_HELD_BYTES = 500_000_000


@dataclass(frozen=True, eq=False)
class _RegionFit(SentToWorkers):
    """What the tasks of one fit share."""

    key: str
    plan: Plan
    settings: FitSettings
    members: Sequence[StoredSubject]
    classes: tuple[str, ...]
    choose_device: Callable[[], Device]
    chosen: np.ndarray | None = None
    """The stored columns to use, where all subjects share them."""
    fixed: Callable[[], Arrays] | None = None
    """Loads the template that the subjects join, if they do not build one."""

    @property
    def method(self) -> type[Components]:
        return method_class(self.settings.method)

    @cached_property
    def device(self) -> str:
        return self.method.device_for(self.choose_device)

    @property
    def regions(self) -> int:
        return len(self.plan.neighbourhoods.tiles)

    @property
    def selects_apart(self) -> bool:
        return bool(self.settings.select_features) and not self.method.matched

    def name(self, what: str, member: StoredSubject) -> str:
        return f"{self.key}.{what}-{member.key}"

    def as_rows(self, values: np.ndarray, width: int, member: StoredSubject) -> RegionData:
        labels = None if member.labels is None else numbered(member.labels, self.classes)
        return RegionData(values, width, labels, len(self.classes), member.site)

    def reader(
        self, scratch: Scratch, member: StoredSubject, reduce: bool
    ) -> Callable[[int], RegionData]:
        """A function from a region's number to the member's features there, reduced if allowed."""
        values = member.stored(scratch)["values"]
        prepared = scratch.load(self.name("ready", member))

        def read(region: int) -> RegionData:
            part = slice(*prepared["bounds"][region : region + 2])
            reduction = prepared.get(f"reduced-{region}")
            if reduce and reduction is not None:
                return self.as_rows(reduction, part.stop - part.start, member)
            own = values[prepared["chosen"][part] if "chosen" in prepared else part].T
            points = self.plan.points
            points = None if points is None else points[prepared["columns"][part]]
            return replace(
                self.as_rows(own, own.shape[1], member), points=points, reduction=reduction
            )

        return read

    def subjects(
        self, scratch: Scratch, members: Sequence[StoredSubject], region: int
    ) -> Sequence[RegionData]:
        lazy = _Lazy(lambda n: self.reader(scratch, members[n], True)(region), len(members))
        held = self.method.matched or len(members) * lazy[0].values.nbytes < _HELD_BYTES
        # A copy lets go of the file, of which only so many can be open.
        return [replace(rows, values=np.array(rows.values)) for rows in lazy] if held else lazy

    def templates(self, scratch: Scratch) -> Arrays:
        arrays = dict(self.fixed()) if self.fixed else {}
        for part in chunks(self.regions, _REGIONS_IN_A_FILE):
            arrays |= scratch.load(f"{self.key}.regions-{part.start}")
        arrays.pop("done")
        return arrays


class _Lazy(Sequence[RegionData]):
    """Subjects who are read each time that they are asked for, and not held."""

    def __init__(self, read: Callable[[int], RegionData], count: int) -> None:
        self.read, self.count_ = read, count

    def __len__(self) -> int:
        return self.count_

    def __getitem__(self, index: int) -> RegionData:  # type: ignore[override]
        return self.read(range(self.count_)[index])


class ComponentEngine(Engine):
    """Builds a template in each region, or takes one that is given, and aligns each subject to it."""

    def keep(self, scans: Sequence[Scan], features: Features) -> Arrays:
        tiles = self.reader.plan_for(scans[0]).neighbourhoods.tiles
        return features.arrays() | {"columns": tiles.values, "bounds": tiles.bounds}

    def time_locked_to(self) -> np.ndarray | None:
        return self.template.load()["probe"] if self.template else None

    @property
    def panel(self) -> int:
        """A template of components needs a summary of the responses, to test newcomers against."""
        return 0 if self.template else PANEL

    def map_bytes(self) -> float:
        reader, components = self.reader, self.reader.settings.components or _USUAL_COMPONENTS
        ways = 2 - reader.method.rotates
        return 4 * ways * self.selected_share * len(reader.plan.columns) * components

    def memory_bytes(self, subjects: int, map_bytes: float) -> float:
        # A region's subjects in float32, and their products in float64.
        columns = min(self.reader.plan.neighbourhoods.tiles.sizes.max(), self.reader.rows)
        held = min(4 * subjects * columns * self.reader.rows, _HELD_BYTES)
        return 2 * self.feature_bytes + 3 * held

    def fit(self, cohort: StoredCohort, job: Job) -> Solution:
        (members, key, locking), reader, template = cohort, self.reader, self.template
        settings, scratch, classes = reader.settings, job.scratch, _classes(members, template)
        together = settings.select_features if reader.method.matched and not template else None
        plan, stage = selected(reader.plan, together, key, members, job)
        fixed = template.load if template else None
        work = _RegionFit(key, plan, settings, members, classes, job.device, stage.chosen, fixed)
        extra = {"probe": locking.summary()} if reader.time_locked and not template else {}
        if work.selects_apart and not template:
            if not scratch.has(f"{key}.similarity"):
                parts = job.workers.run(_similarities, work, scratch, job.parts(members))
                scratch.save(f"{key}.similarity", {"similarity": len(members) * mean_of(parts)})
                scratch.flush()
            extra |= scratch.load(f"{key}.similarity")
        job.run(_prepare, work, job.parts(members), "Preparing subjects", len(members))
        tried: tuple[Row, ...] = ()
        if not template:
            sample = validation.spread(members)
            settings, tried = validation.validated(
                settings, f"{key}.choice", _validate, work, sample, job
            )
            work = replace(work, settings=settings)
        files = chunks(work.regions, _REGIONS_IN_A_FILE)
        job.run(_build, work, files, "Templates", len(files))
        job.run(_align, work, job.parts(members), "Aligning subjects", len(members))

        def shared() -> Arrays:
            templates = work.templates(scratch).items()
            return {
                n: array for n, array in templates if n.rpartition("/")[2] in work.method.shared
            }

        def map_of(member: StoredSubject) -> Arrays:
            return scratch.load(work.name("map", member))

        sizes = map_of(members[0])["sizes"].tolist()
        prefixes = [f"{name}:" for name in plan.names] or [""]
        names = [
            f"{p}c{n + 1}" for p, size in zip(prefixes, sizes, strict=True) for n in range(size)
        ]
        return Solution(
            settings,
            plan,
            map_of,
            None if template else lambda: work.templates(scratch) | extra,
            components=Columns(len(names), tuple(names)),
            shared=shared,
            classes=classes,
            validation=tried,
            networks=[_networks(map_of(m)) for m in members if issubclass(work.method, Network)],
        )


def _networks(arrays: Arrays) -> Networks:
    discarded = [bool(own[DISCARDED][0]) for own in groups_in(arrays, "regions").values()]
    return Networks(discarded.count(False), discarded.count(True))


def _classes(members: Sequence[StoredSubject], template: Template | None) -> tuple[str, ...]:
    found = classes_in(member.labels for member in members if member.labels is not None)
    if template is None:
        return found
    if unknown := [c for c in found if numbered(np.array([c]), template.classes)[0] < 0]:
        raise HatoolsError(
            f"the template knows the classes {listing(template.classes, 12)}, and not "
            f"{listing(unknown)}. Leave those out with {option('ignore')}."
        )
    return template.classes


def _all_columns(work: _RegionFit, scratch: Scratch, member: StoredSubject) -> RegionData:
    values = member.stored(scratch)["values"]
    return work.as_rows(values.T, len(values), member)


def _similarities(
    work: _RegionFit, scratch: Scratch, members: Sequence[StoredSubject]
) -> Iterator[np.ndarray]:
    return (selection.row_similarity(_all_columns(work, scratch, member)) for member in members)


def _layout(work: _RegionFit, scratch: Scratch, member: StoredSubject) -> Arrays:
    """The member's columns, the regions' bounds among them, and their places in the features."""
    stored, tiles = member.stored(scratch), work.plan.neighbourhoods.tiles
    if work.chosen is not None:
        return {"columns": tiles.values, "bounds": tiles.bounds, "chosen": work.chosen}
    if not work.selects_apart:
        return {name: stored[name] for name in ("columns", "bounds")}
    rows, wanted = _all_columns(work, scratch, member), work.settings.select_features or 0
    selection.require_enough(wanted, rows.width, f"subject {member.subject}")
    if work.fixed:
        others = work.fixed()["similarity"]
    else:
        everyone = scratch.load(f"{work.key}.similarity")["similarity"]
        others = everyone - selection.row_similarity(rows)
    shares = selection.shares_of(wanted, np.diff(stored["bounds"]))
    chosen = selection.most_shared(rows, others, stored["bounds"], shares)
    bounds = chosen.searchsorted(stored["bounds"])
    return {"columns": stored["columns"][chosen], "bounds": bounds, "chosen": chosen}


def _prepare(
    work: _RegionFit, scratch: Scratch, members: Sequence[StoredSubject]
) -> Iterator[None]:
    """Store each member's layout of columns, and their wide regions reduced."""
    reducing = work.method.reducible and (not work.fixed or work.method.extends)
    for member in members:
        if not scratch.has(work.name("ready", member)):
            arrays, values = _layout(work, scratch, member), member.stored(scratch)["values"]
            for region, bounds in enumerate(pairwise(arrays["bounds"].tolist())):
                if reducing and bounds[1] - bounds[0] > values.shape[1]:
                    part = slice(*bounds)
                    own = values[arrays["chosen"][part] if "chosen" in arrays else part]
                    arrays[f"reduced-{region}"] = reduced(own.T)
            scratch.save(work.name("ready", member), arrays)
        yield


def _validate(
    work: _RegionFit, scratch: Scratch, members: Sequence[StoredSubject]
) -> Iterator[list[Row]]:
    regions = validation.spread(range(work.regions), validation.REGIONS)
    cohorts = [list(work.subjects(scratch, members, region)) for region in regions]
    if work.regions == 1:
        checked_components(work.method, cohorts[0], work.settings)
    yield validate_components(work.method, cohorts, work.settings, work.device)


def _build(work: _RegionFit, scratch: Scratch, regions: slice) -> Iterator[None]:
    name = f"{work.key}.regions-{regions.start}"
    fixed = groups_in(work.fixed(), "regions") if work.fixed else {}

    def one(region: int) -> Arrays:
        if fixed and not work.method.extends:
            return {}
        model = work.method(work.subjects(scratch, work.members, region), work.device)
        return nested(f"regions/{region}", build(model, work.settings, fixed.get(str(region))))

    if not scratch.has(name):
        parts = work.method.each(one, range(regions.start, regions.stop))
        arrays = {name: array for part in parts for name, array in part.items()}
        scratch.save(name, arrays | {"done": np.ones(1, bool)})
    yield


def _align(work: _RegionFit, scratch: Scratch, members: Sequence[StoredSubject]) -> Iterator[None]:
    templates = groups_in(work.templates(scratch), "regions")

    def one(read: Callable[[int], RegionData], region: int) -> tuple[Arrays, int]:
        model = work.method([], work.device)
        return fit_subject(model, read(region), templates[str(region)], work.settings)

    for member in members:
        if not scratch.has(work.name("map", member)):
            read = work.reader(scratch, member, reduce=False)
            fitted = work.method.each(partial(one, read), range(work.regions))
            layout = scratch.load(work.name("ready", member))
            arrays = {name: layout[name].astype(np.int32) for name in ("columns", "bounds")}
            arrays["sizes"] = np.array([size for _, size in fitted], np.int32)
            for region, (own, _) in enumerate(fitted):
                arrays |= nested(f"regions/{region}", own)
            scratch.save(work.name("map", member), arrays)
        yield
