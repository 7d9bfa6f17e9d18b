"""Taking scans through their subjects' transforms."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from hatools.align.effects import effects_of
from hatools.align.labels import mapped_labels
from hatools.align.local.apply import ColumnMap
from hatools.align.quality import quality_of
from hatools.align.shared.apply import ComponentMap
from hatools.align.stored import StoredMap
from hatools.align.units import COMMON, MEAN, OWN, factors_for
from hatools.core.piped import is_piped
from hatools.core.scan import Alignment, Scan
from hatools.core.transform import SubjectTransform, Template, Transforms
from hatools.errors import HatoolsError, listing, option
from hatools.names import natural_order, subject_key
from hatools.notices import log
from hatools.space.layout import Space, digest
from hatools.space.matching import matching

EVERYONE = "all"


@dataclass(frozen=True)
class ApplySettings:
    reverse: bool = False
    """Start from the template's space."""
    to: str | None = None
    """End in this subject's space, or in that of `EVERYONE` in turn."""
    zscore: bool = True
    excluded: frozenset[str] = frozenset()
    """Those whom `EVERYONE` leaves out."""


def _kind_of_map(file: Transforms) -> type[StoredMap]:
    return ComponentMap if file.components else ColumnMap


class Routes:
    """The maps of all subjects in some files with one template. One subject's is held at a time."""

    def __init__(self, files: Sequence[Transforms]) -> None:
        self.files, self.known = files, _by_subject(files)
        self.subjects = sorted(
            (transform.subject for _, transform in self.known.values()),
            key=lambda subject: natural_order(subject_key(subject)),
        )
        self.latest: dict[bool, Any] = {}

    def __contains__(self, subject: str) -> bool:
        return subject_key(subject) in self.known

    def map(self, subject: str, reverse: bool) -> StoredMap:
        return _kind_of_map(self.files[0])(*self.known[subject_key(subject)], reverse, self.latest)

    def require(self, scan: Scan, subjects: Iterable[str], remedy: str = "") -> None:
        """Refuse the scan if any of these subjects has no transform."""
        if absent := sorted({subject for subject in subjects if subject not in self}):
            raise HatoolsError(
                f"{scan}: {listing((f.source for f in self.files), 2)} has no transform for "
                f"{listing(absent, 12)}, only for {listing(self.subjects)}. Fit one to its "
                f"{option('template')}, or correct the name with {option('pattern')}.{remedy}"
            )

    def is_nobodys(self, scan: Scan, reverse: bool) -> bool:
        """Whether a scan is a group's map or atlas, and not that of someone who has no transform."""
        if scan.subject in self or scan.kind == "series":
            return False
        if subject_key(scan.subject) == "group":
            return reverse or scan.kind == "labels" or bool(scan.alignment)
        forms = {_form_of(subject) for subject in self.subjects}
        if scan.alignment or scan.subject.lower().startswith("sub-"):
            return False
        # Where IDs are words, any file's name could be one.
        plain = scan.kind == "labels" and all("0" in form for form in forms)
        return (reverse or plain) and _form_of(scan.subject) not in forms


def _form_of(subject: str) -> str:
    return re.sub(r"\d+", "0", subject_key(subject))


def apply(
    scans: Iterable[Scan], files: Sequence[Transforms], settings: ApplySettings
) -> Iterator[Scan]:
    """Map each scan into the template, back from it, or on into other subjects' spaces."""
    routes = Routes(files)
    quality = cache(lambda subject, of_maps: quality_of(routes.map(subject, False), of_maps))
    for scan in map(Scan.marked, map(effects_of, scans)):
        if scan.kind != "labels":
            scan.require("series", "maps")
        reverse, to = settings.reverse, settings.to
        if routes.is_nobodys(scan, reverse):
            if not (reverse or scan.alignment):
                log.info("%s: is no subject's, so it is taken to be in the template's space", scan)
            reverse, to = True, to or EVERYONE
        ends = [to or scan.subject] if reverse or to else []
        if to == EVERYONE and to not in routes:
            ends = [subject for subject in routes.subjects if subject not in settings.excluded]
            if not ends:
                raise HatoolsError(f"{files[0].source}: {option('exclude')} leaves nobody in it.")
        starts = [] if reverse else [scan.subject]
        if not all(subject in routes for subject in (*starts, *ends)):
            others = [] if to or is_piped(scans) else [other.subject for other in scans]
            hint = f" If it is a group's, give {option('reverse', True)} {option('to', EVERYONE)}."
            unowned = scan.kind != "series" and scan.subject not in routes
            routes.require(scan, [*starts, *ends, *others], hint * unowned)
        if is_piped(scans) and len(ends) > 1:
            scan = replace(scan, load=cache(scan.load))
        forward = [routes.map(subject, False) for subject in starts]
        for maps in [[*forward, routes.map(end, True)] for end in ends] or [forward]:
            alignment = alignment_of(scan, maps)
            if forward and not scan.alignment:
                alignment = replace(alignment, quality=quality(scan.subject, scan.kind == "maps"))
            if scan.kind == "labels":
                yield replace(mapped_labels(scan, maps), alignment=alignment)
            else:
                yield replace(mapped(scan, maps, settings.zscore), alignment=alignment)


def mapped(scan: Scan, maps: Sequence[StoredMap], zscore: bool) -> Scan:
    """The scan through each of the maps in turn. A series is z-scored before and after, if asked."""
    scan.require("series", "maps")
    standardize = zscore and scan.kind == "series"
    rescale = maps[0].file.settings.of_maps and not (standardize or scan.zscored)
    with matching(scan, maps[0].file.source):
        given = (
            replace(scan, load=_rescaled(scan.load, scan.space, maps[0], -1)) if rescale else scan
        )
        space, load = maps[0].map_scan(given, maps[1:], standardize)
    load = _rescaled(load, space, maps[-1], 1) if rescale else load
    sources = (*scan.sources, *(each.file.source for each in maps))
    return replace(
        scan, space=space, load=load, zscored=standardize or scan.zscored, sources=sources
    )


def _rescaled(
    load: Callable[[], np.ndarray], space: Space, stored: StoredMap, power: int
) -> Callable[[], np.ndarray]:
    """Values divided by the spread where a map starts (`power` -1), or times that where it ends."""

    def rescaled() -> np.ndarray:
        values, name = load(), OWN if stored.reverse == (power > 0) else COMMON
        if name not in stored.units:
            return values
        fitted = stored.own_space
        spread = factors_for(space, fitted, stored.units[name])
        if MEAN not in stored.units:
            return values * spread**power
        mean = factors_for(space, fitted, stored.units[MEAN])
        return values * spread + mean if power > 0 else (values - mean) / spread

    return rescaled


def matrix_of(transforms: Transforms, subject: str, reverse: bool = False) -> Any:
    """A subject's linear map as a SciPy sparse `W`, outputs x inputs: `aligned = data @ W.T`.

    Its sides are just what `apply` takes and gives, which also z-scores a series before and after.
    After a fit on maps, `W` is for maps in their own units. A nonlinear map is refused.
    """
    if not (found := _by_subject([transforms]).get(subject_key(subject))):
        raise HatoolsError(
            f"{transforms.source}: has no transform for subject '{subject}', only for "
            f"{listing(t.subject for t in transforms.subjects)}."
        )
    return _kind_of_map(transforms)(*found, reverse).matrix()


def template_of(transforms: Transforms) -> np.ndarray:
    """The template, rows x outputs: frames or targets, by columns or components.

    Columns that were not aligned are zeros. A method that uses labels has a row for each of
    `transforms.template.classes`.
    """
    return _kind_of_map(transforms).template(transforms, required_template(transforms).load())


def required_template(fitted: Transforms) -> Template:
    if fitted.template:
        return fitted.template
    if fitted.settings.classic:
        raise HatoolsError(
            f"{fitted.source}: holds no template: under {option('classic', True)} each searchlight "
            "has its own, which is not kept. Fit all subjects together, or leave that option out."
        )
    raise HatoolsError(
        f"{fitted.source}: holds no template, as it was itself fitted with {option('template')}. "
        "Name the file that it was fitted to."
    )


def _by_subject(files: Sequence[Transforms]) -> dict[str, tuple[Transforms, SubjectTransform]]:
    known: dict[str, tuple[Transforms, SubjectTransform]] = {}
    for file in files:
        if file.template_identity != files[0].template_identity:
            raise HatoolsError(
                f"{file.source} and {files[0].source} were fitted to different templates. "
                f"Fit them all with one {option('template')}."
            )
        for transform in file.subjects:
            if (key := subject_key(transform.subject)) in known:
                raise HatoolsError(
                    f"{file.source} and {known[key][0].source} both hold a transform for subject "
                    f"{transform.subject}. Keep one."
                )
            known[key] = file, transform
    return known


def alignment_of(scan: Scan, maps: Sequence[StoredMap]) -> Alignment:
    """The record of where `scan` will have been. Refuses one that starts in the wrong space."""
    before, template = scan.alignment, maps[0].file.template_identity
    if before:
        start = subject_key(before.into) if before.into else None
        wanted = None if maps[0].reverse else subject_key(scan.subject)
        if start != wanted or before.template != template:
            whose = f"subject {before.into}" if before.into else f"template {before.template}"
            needed = f"template {template}" if maps[0].reverse else f"subject {scan.subject}"
            raise HatoolsError(
                f"{scan}: is already aligned, in the space of {whose}; {maps[0].file.source} "
                f"starts from that of {needed}. Start from the original data."
            )
    used = [each.transform for each in maps]
    identities = [*([before.transform] if before else []), *(t.identity for t in used)]
    training = [*(before.training if before else ()), *(s for t in used for s in t.training)]
    return Alignment(
        template=template,
        transform=identities[0] if len(identities) == 1 else digest(*identities),
        training=tuple(dict.fromkeys(training)),
        in_template=(before or used[0]).in_template,
        method=used[0].method(maps[0].file.settings),
        into=used[-1].subject if maps[-1].reverse else None,
        run=scan.stretch_as_aligned.run,
        quality=before.quality if before else (),
    )
