"""The group's maps: an effect, its t and a family-wise p, for one group or between two."""

from collections.abc import Sequence

import numpy as np

from hatools.core.scan import Alignment, Frames, Scan
from hatools.core.traits import Behavior, Row
from hatools.errors import HatoolsError, listing, option
from hatools.evaluate.equal_fits import require_equal_fits
from hatools.evaluate.subject_maps import SubjectMaps
from hatools.notices import log, progress
from hatools.numerics.familywise import LEVEL, MaximumTest
from hatools.numerics.resampling import Resampling
from hatools.space.layout import digest


def group_maps(
    maps: SubjectMaps,
    behavior: Behavior | None,
    statistic: str,
    resampling: Resampling,
    force: bool,
) -> tuple[Scan, list[Row]]:
    """A scan of every effect, then every t and every p; and a row for each of the subjects' maps."""
    subjects, families, second, classes = _design(maps, behavior)
    contrast = " - ".join(classes[::-1]) or None
    if second is not None and not force:
        require_equal_fits(maps.places, subjects, families, second, classes)
    test = MaximumTest(families, second, resampling, studentised=statistic == "t")
    stacked, found, counts = maps.read(subjects), {}, {}
    for place in progress(range(len(maps.names)), "Testing maps"):
        values = stacked(place)
        found[place], counts[place] = test.add(values), int(np.isfinite(values).any(axis=1).sum())
    if empty := [place for place, own in found.items() if np.isnan(own.effect).all()]:
        names, each = (
            listing(maps.names[n] or "the map" for n in empty),
            " a group" * bool(contrast),
        )
        if len(empty) == len(found):
            raise HatoolsError(
                f"{listing(maps.places, 2)}: no column of {names} has values from two subjects"
                f"{each}. See the subjects, runs and maps with ha-info."
            )
        log.warning("left out, with fewer than two subjects%s: %s", each, names)
        found = {place: own for place, own in found.items() if place not in empty}
    if untested := sum(int(np.isnan(own.score).sum()) for own in found.values()):
        log.info("not tested, being constant or in too few subjects: %d columns", untested)
    _warn_if_hopeless(test, families, resampling)

    layers = {"effect": [own.effect for own in found.values()]}
    if statistic == "t":
        layers["t"] = [own.t for own in found.values()]
    shown = layers["t" if statistic == "t" else "effect"]
    ps = [
        test.p(own.score if resampling.permutations else own.score * np.nan)
        for own in found.values()
    ]
    if resampling.permutations:
        layers["p"] = ps
    # Two groups are always tested by t, so no one size of their difference is the threshold.
    has_threshold = statistic == "t" or second is None
    rows: list[Row] = []
    for (place, own), values, p in zip(found.items(), shown, ps, strict=True):
        freedoms = np.sort(own.freedom[np.isfinite(own.freedom)])
        usual = freedoms[len(freedoms) // 2] if len(freedoms) and has_threshold else np.nan
        rows.append(
            {
                "map": maps.names[place] or "#1",
                "subjects": counts[place],
                "peak": float(values[np.nan_to_num(np.abs(values), nan=-1).argmax()]),
                "threshold": test.threshold(usual),
                "surviving": int((p <= LEVEL).sum()) if resampling.permutations else None,
                "columns": int(np.isfinite(own.score).sum()),
                "p": float(np.fmin.reduce(p)),
                "contrast": contrast,
            }
        )
    labels = [f"{maps.names[place]} {layer}".strip() for layer in layers for place in found]
    result = np.array([row for layer in layers.values() for row in layer], np.float32)
    return _as_scan(result, labels, maps, statistic), rows


def _design(
    maps: SubjectMaps, behavior: Behavior | None
) -> tuple[list[str], np.ndarray, np.ndarray | None, Sequence[str]]:
    """The subjects to test, their families and, with two groups, a mask of the second and their names."""
    subjects = np.array(maps.subjects, object)
    if len(subjects) < 2:
        raise HatoolsError(
            f"{listing(maps.places, 2)}: a group needs two or more subjects, and there is only "
            f"{subjects[0]}. If that is wrong, name them with {option('pattern')} or {option('manifest')}."
        )
    related = behavior.groups if behavior else None
    families = np.arange(len(subjects)) if related is None else related
    if not (behavior and behavior.targets):
        return list(subjects), families, None, ()
    target = behavior.two_classes()
    if not (known := np.isfinite(target.values)).all():
        log.warning("left out, having no %s: %s", target.name, listing(subjects[~known]))
    second = target.values[known] == 1
    if min(second.sum(), (~second).sum()) < 2:
        raise HatoolsError(f"{target.name}: needs two or more subjects in each class.")
    return list(subjects[known]), families[known], second, target.classes


def _warn_if_hopeless(test: MaximumTest, families: np.ndarray, resampling: Resampling) -> None:
    if resampling.permutations and test.least_p > LEVEL:
        count = len(np.unique(families))
        units = f"{count} subjects" if count == len(families) else f"{count} families"
        log.warning(
            "nothing can reach p = %g: with these %s it is at least %.3g",
            LEVEL,
            units,
            test.least_p,
        )
    elif 0 < resampling.permutations < 1 / LEVEL - 1:
        few = option("permutations", resampling.permutations)
        log.warning("nothing can reach p = %g with %s", LEVEL, few)


def _as_scan(values: np.ndarray, names: Sequence[str], maps: SubjectMaps, run: str) -> Scan:
    """The group as a subject in its members' space, from which `ha-apply` can go back to a brain."""
    like, alignment = next(iter(maps.places)), None
    if records := [scan.alignment for scan in maps.places if scan.alignment]:
        first, transforms = records[0], sorted({record.transform for record in records})
        inside = any(record.in_template for record in records)
        # No map that a transform was fitted on has gone into these.
        alignment = Alignment(
            first.template, digest(*transforms), (), inside, first.method, first.into, run
        )
    return Scan(
        "group",
        run,
        maps.space,
        Frames.whole(len(values)),
        values.view,
        "maps",
        map_names=tuple(names),
        alignment=alignment,
        history=like.history,
        format=like.format,
        in_memory=True,
    )
