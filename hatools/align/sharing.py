"""Parts of a fit, to pass on: some subjects' transforms, or the template with nothing of any one person.

A template to share is built afresh from what is listed here, so that whatever a fit comes to store
later stays behind until someone has looked at it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hatools.align.apply import required_template, template_of
from hatools.align.features.probes import sampled
from hatools.align.features.timelock import PANEL
from hatools.align.local.apply import ColumnMap
from hatools.align.methods import method_class
from hatools.align.shared.apply import ComponentMap
from hatools.align.units import COMMON
from hatools.core.scan import Stretch
from hatools.core.transform import Arrays, FitSettings, Plan, SubjectTransform, Template, Transforms
from hatools.errors import HatoolsError, listing, option
from hatools.names import subject_key
from hatools.notices import log
from hatools.space.atlas import BUILT_IN
from hatools.space.layout import Columns, Grayordinates, Parcels, Space
from hatools.space.matching import Mismatch
from hatools.space.neighbourhoods import disjoint

FEWEST_SUBJECTS = 3
"""Either of two people could take their own data out of the mean, and have the other's."""

# The template's arrays that sum over its subjects, outside any region.
_OF_THE_GROUP = ("data", "then/data", "targets/data", COMMON, "similarity")
# The same within a region, for each method that gives components.
_OF_A_REGION = {
    "srm": "shared",
    "detsrm": "shared",
    "gcca": "shared",
    "deep": "shared",
    "svd": "shared basis",
    "kernel": "shared basis landmarks width",  # A linear kernel's landmarks are the group's mean.
    "sha": "codes",
    "ldha": "means",
    "sstl": "means",
    "cae": "maps frames centres voxels neighbours encoder bias context mixing decoder",
}
# What stands for the name of an atlas's file.
_UNNAMED_ATLAS = "an atlas"
# Rounding moves a z-scored column's mean square, or an output that equals its input, by less.
_ROUNDING = 1e-4


def joined(files: Sequence[Transforms], takes: Callable[[str], bool]) -> Transforms:
    """One fit, with the chosen subjects of some files that have one template."""
    first = next((file for file in files if file.template), files[0])
    sources: dict[str, str] = {}
    subjects = []
    for file in files:
        if file.template_identity != first.template_identity:
            raise HatoolsError(
                f"{file.source} and {first.source} were fitted to different templates. "
                "Convert them one at a time."
            )
        for own in (own for own in file.subjects if takes(own.subject)):
            if (key := subject_key(own.subject)) in sources:
                raise HatoolsError(
                    f"{file.source} and {sources[key]} both hold a transform for subject "
                    f"{own.subject}. Keep one."
                )
            sources[key], space = file.source, own.space or file.space
            apart = file.components and space != first.space
            subjects.append(replace(own, space=space if apart else None))
    if len(files) == 1 and len(subjects) == len(first.subjects):
        return first
    # The verdict was on another set of people, and may name some of them.
    checked = any(own.scores for own in subjects)
    verdict = "each subject's scores are from the check of their own fit" * checked
    return replace(first, subjects=tuple(subjects), verdict=verdict)


def template_alone(fitted: Transforms) -> Transforms:
    """The fit with no subjects, and only what newcomers need of its template."""
    template = required_template(fitted)
    if not fitted.subjects:
        return fitted
    _require_shareable(fitted, template)
    plan, stored = _common_plan(fitted, template.plan), template.load()
    allowed = _OF_A_REGION.get(fitted.settings.method, "").split()
    arrays = {
        name: array
        for name, array in stored.items()
        if name in _OF_THE_GROUP
        or (name.startswith("regions/") and name.split("/", 2)[2] in allowed)
    }
    if "probe" in stored:
        arrays["probe"] = _probe(fitted)
    if not fitted.components:
        arrays = _without_rare_columns(arrays, fitted, plan)
    if fitted.settings.method == "sstl":
        log.info("the sites' own responses stay behind, so every newcomer's site counts as new")
    shared = {name: arrays[name] for name in fitted.shared()}
    stretches = _without_names(template.stretches, template.subjects)
    return Transforms(
        _without_files(fitted.settings),
        plan.space,
        plan.columns,
        fitted.tiling,
        fitted.template_identity,
        Template(plan, (), stretches, arrays.copy, template.classes, unnamed=template.size),
        (),
        source=fitted.source,
        components=fitted.components,
        shared=shared.copy,
    )


def _require_shareable(fitted: Transforms, template: Template) -> None:
    settings, start = fitted.settings, f"{fitted.source}: its template cannot be shared"
    if template.size < FEWEST_SUBJECTS:
        raise HatoolsError(
            f"{start}: it is the mean of {template.size} subjects, and one's data would give the "
            f"other's. Build it from {FEWEST_SUBJECTS} at the very least."
        )
    nonlinear = settings.method == "kernel" and not method_class("kernel").is_linear(settings)
    if nonlinear or (fitted.components and settings.method not in _OF_A_REGION):
        holds = "holds" if settings.method in ("kernel", "sync") else "may hold"
        raise HatoolsError(
            f"{start}: that of {option('method', settings.method)} {holds} each subject's "
            "training frames. Fit by another method, such as srm or gcca."
        )
    present = {subject_key(own.subject) for own in fitted.subjects}
    if absent := [name for name in template.subjects if subject_key(name) not in present]:
        raise HatoolsError(
            f"{fitted.source}: lacks {listing(absent)}, who built the template, so what is theirs "
            "alone cannot be found. Name the file that ha-fit wrote."
        )


def _common_plan(fitted: Transforms, plan: Plan) -> Plan:
    """The plan, less what it took from its first subject's anatomy."""
    start = f"{fitted.source}: its template cannot be shared"
    if any(own.space for own in _builders(fitted)):
        if fitted.settings.scheme != "whole" or plan.targets:
            raise HatoolsError(
                f"{start}: the subjects' columns differ, so its regions are one person's. "
                f"Fit on columns that all have, as one {option('mask')} gives."
            )
        # Newcomers bring their own columns. The number only sizes the work.
        size = round(np.mean([(own.space or plan.space).size for own in _builders(fitted)]))
        return Plan(Columns(size), disjoint([np.arange(size)]), None)
    space = _without_meshes(plan.space)
    if plan.points is not None and not _are_standard(plan.points, space, fitted.settings):
        raise HatoolsError(
            f"{start}: that of {option('method', fitted.settings.method)} holds the surface that "
            "it was given, which may be one person's. Fit on the built-in one, or by another method."
        )
    return Plan(space, plan.neighbourhoods, plan.targets, plan.points, plan.names)


def _builders(fitted: Transforms) -> list[SubjectTransform]:
    return [own for own in fitted.subjects if own.in_template]


def _probe(fitted: Transforms) -> np.ndarray:
    """What newcomers' time-locking is tested against. The fit's own is a sample of a few people's runs.

    This is the shared response, through the mean of the ways back where subjects have the same columns.
    """
    response, builders = np.ascontiguousarray(template_of(fitted).T, np.float32), _builders(fitted)
    if any(own.space for own in builders):
        return response
    columns = sampled(fitted.columns)
    backs = [ComponentMap(fitted, own, True)(response)[columns] for own in builders[:PANEL]]
    enough = sum(back.any(axis=1, keepdims=True).astype(int) for back in backs) >= FEWEST_SUBJECTS
    return np.mean(backs, axis=0) * enough


def _without_meshes(space: Space) -> Space:
    if isinstance(space, Parcels):
        return replace(space, brain=_without_meshes(space.brain))  # type: ignore[arg-type]
    if isinstance(space, Grayordinates):
        return replace(space, structures=tuple(replace(s, mesh=None) for s in space.structures))
    return space


def _are_standard(points: np.ndarray, space: Space, settings: FitSettings) -> bool:
    """Whether these places follow from a grid or a built-in surface."""
    try:
        return bool(np.allclose(points, method_class(settings.method).places(space, {}), atol=1e-3))
    except Mismatch:
        return False


def _without_files(settings: FitSettings) -> FitSettings:
    atlas, targets = (
        name if name is None or name in BUILT_IN else _UNNAMED_ATLAS
        for name in (settings.atlas, settings.target_atlas)
    )
    return replace(settings, atlas=atlas, target_atlas=targets)


def _without_names(stretches: Sequence[Stretch], subjects: Sequence[str]) -> tuple[Stretch, ...]:
    """Runs and maps are called as the first subject's were, which may say whose they are.

    Several runs have the same names in everyone. A single run's name is never compared.
    """
    return tuple(
        Stretch(
            each.run if len(stretches) > 1 else "training",
            each.start,
            each.stop,
            map_names=_common_names(each.map_names, subjects),
        )
        for each in stretches
    )


def _common_names(names: Sequence[str], subjects: Sequence[str]) -> tuple[str, ...]:
    """Maps' names without folders or subjects' IDs.

    >>> _common_names(["01_face", "01_house_01"], ["sub-01"])
    ('face', 'house_01')
    >>> _common_names(["/data/clip_01", "sub-01 clip_02", "rest"], ["sub-01", "sub-02"])
    ('clip_01', 'clip_02', 'rest')
    """
    names = [re.sub(r"(?<!\S)(~|\.{0,2})/\S*/", "", name) for name in names]
    for subject in subjects:
        label = subject.removeprefix("sub-")
        marked, bare = (
            re.compile(rf"(?<![^\W_]){start}{re.escape(label)}(?![^\W_])[\W_]?", re.IGNORECASE)
            for start in ("sub-?", "(sub-?)?")
        )
        if all(bare.search(name) for name in names if name):
            names = [bare.sub("", name, count=1) for name in names]
        # A short ID in only some names is more likely the number of a condition.
        names = [(bare if len(label) > 4 else marked).sub("", name) for name in names]
    return tuple(names)


def _without_rare_columns(arrays: Arrays, fitted: Transforms, plan: Plan) -> Arrays:
    """Blank the columns in which so few subjects have data that the mean is their own."""
    data = arrays["data"]
    rare = _is_one_subjects(data) | _few_are_mapped(fitted, plan, data.any(axis=1))
    if not rare.any():
        return arrays
    if 2 * rare.sum() > len(rare):
        raise HatoolsError(
            f"{fitted.source}: its template cannot be shared: in {rare.sum():,} of {len(rare):,} "
            f"columns it seems to be of under {FEWEST_SUBJECTS} subjects. Build it from more."
        )
    log.warning(
        "%d columns have data from under %d subjects, so are left blank, and newcomers stay "
        "unaligned there",
        rare.sum(),
        FEWEST_SUBJECTS,
    )
    blank = np.isin(np.arange(plan.space.size), plan.columns[rare])
    rows = {"data": rare, "then/data": rare}
    if plan.targets:
        rows["targets/data"] = blank[plan.targets.values]
    kept = {n: np.where(rows[n][:, None], 0, x) if n in rows else x for n, x in arrays.items()}
    if COMMON in kept:
        kept[COMMON] = np.where(blank, np.median(kept[COMMON]), kept[COMMON])
    return kept


def _is_one_subjects(data: np.ndarray) -> np.ndarray:
    """A subject's features are z-scored, and a mean of several is smaller."""
    return np.abs(np.vecdot(data, data) / data.shape[1] - 1) < _ROUNDING


def _few_are_mapped(fitted: Transforms, plan: Plan, filled: np.ndarray) -> np.ndarray:
    """A fit does not record who has data where, but a column that has none draws on no other."""
    members = plan.neighbourhoods.members
    has_neighbours = np.isin(plan.columns, members.values[members.sizes[members.owners] > 1])
    can_tell = filled & has_neighbours & (fitted.settings.method != "identity")
    counts = np.where(can_tell, 0, FEWEST_SUBJECTS)
    noise = np.random.default_rng(0).standard_normal((len(filled), 8), np.float32)
    for own in _builders(fitted):
        outputs = ColumnMap(fitted, own)(noise)
        scaled = noise * (np.vecdot(outputs, noise) / np.vecdot(noise, noise))[:, None]
        counts += np.abs(outputs - scaled).max(axis=1) > _ROUNDING / 10
        if counts.min() >= FEWEST_SUBJECTS:
            break
    return counts < FEWEST_SUBJECTS
