"""Maps of a score in each searchlight or parcel, with or without a model of its own in each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hatools.align import validation
from hatools.align.fit import training_responses
from hatools.align.methods import method_class
from hatools.align.methods.base import Components
from hatools.align.settings import settled
from hatools.align.shared.components import aligned_afresh, validate_components
from hatools.core.scan import Scan
from hatools.core.transform import FitSettings
from hatools.errors import HatoolsError, UsageError, listing, option
from hatools.evaluate.score_maps import MapRegions
from hatools.names import select_runs
from hatools.notices import progress
from hatools.numerics.algebra import RegionData
from hatools.runtime.parallel import in_order
from hatools.space import atlas as atlases
from hatools.space.atlas import Atlas
from hatools.space.geometry import patches
from hatools.space.layout import Columns, Grayordinates, Space, column_names
from hatools.space.matching import matching
from hatools.space.mesh import Meshes
from hatools.space.neighbourhoods import searchlights, settled_radius, settled_spacing

Score = Callable[[list[np.ndarray]], float]
"""From each subject's held-out rows x columns in one neighbourhood."""


@dataclass(frozen=True)
class Mapping:
    """The settings of a map of scores."""

    scheme: str = "searchlight"
    radius: float | None = None
    spacing: float | None = None
    atlas: Atlas | None = None
    meshes: Meshes = field(default_factory=dict)
    dense: bool = False
    """Whether a parcel's score goes on each of its columns."""
    model: FitSettings | None = None
    """The component method to fit in each neighbourhood."""
    train: Sequence[str] = ()
    force: bool = False
    """Whether to fit that even on runs that show no time-locking."""

    def held_out(self, scans: Iterable[Scan]) -> Iterable[Scan]:
        if not self.train:
            return scans
        scans = list(scans)
        training = set(select_runs(self.train, (scan.run for scan in scans)))
        return [scan for scan in scans if scan.run not in training]


def regions_of(scan: Scan, mapping: Mapping) -> MapRegions:
    """The searchlights or parcels to score."""
    space = scan.space
    if mapping.scheme == "searchlight":
        with matching(scan):
            parts = patches(space, mapping.meshes)
            radius = settled_radius(parts, mapping.radius)
        discs = searchlights(parts, radius, settled_spacing(radius, mapping.spacing))
        # A column shows the searchlight with the nearest centre, which gives it the most weight.
        order, shown = discs.weights.argsort(kind="stable"), np.full(space.size, -1)
        shown[discs.members.values[order]] = discs.members.owners[order]
        return MapRegions(list(discs.members), space, shown)
    members, parcels = parcels_of(scan, mapping.atlas)
    return MapRegions.of_parcels(members, space if mapping.dense else parcels, mapping.dense)


def parcels_of(scan: Scan, atlas: Atlas | None) -> tuple[list[np.ndarray], Space]:
    """Each parcel's columns, and the parcels. Components are grouped by their names, `PARCEL:cN`."""
    prefixes = [name.rpartition(":")[0] for name in column_names(scan.space)]
    if prefixes and all(prefixes) and isinstance(scan.space, Columns):
        place = {name: number for number, name in enumerate(dict.fromkeys(prefixes))}
        labels = np.array([place[name] for name in prefixes])
        members = atlases.group_by_label(np.arange(len(labels)), labels, len(place))
        return members, Columns(len(place), tuple(place))
    atlas = atlas or atlases.built_in("glasser")
    with matching(scan, f"the atlas {atlas.name}"):
        found = atlases.assign(atlas, scan.space)
    return found.members, found.parcels


def regions_by_name(scan: Scan, atlas: Atlas | None) -> dict[str, np.ndarray]:
    """Each parcel's columns. Without an atlas, columns that have no places are one region."""
    named = all(":" in name for name in column_names(scan.space) or [""])
    if not (atlas or named or isinstance(scan.space, Grayordinates)):
        return {"all": np.arange(scan.space.size)}
    members, parcels = parcels_of(scan, atlas)
    return dict(zip(column_names(parcels), members, strict=True))


def named_columns(scan: Scan, atlas: Atlas | None, names: Sequence[str]) -> np.ndarray:
    regions = regions_by_name(scan, atlas)
    known = {name.casefold(): columns for name, columns in regions.items() if len(columns)}
    if unknown := [name for name in names if name.casefold() not in known]:
        raise HatoolsError(
            f"{scan}: has no region {listing(unknown)}. There are: {listing(regions, 12)}."
        )
    return np.unique(np.concatenate([known[name.casefold()] for name in names]))


class LocalModels:
    """A component method fitted in each neighbourhood apart (Zhang et al. 2016, for SRM)."""

    def __init__(self, scans: Sequence[Scan], mapping: Mapping, regions: MapRegions) -> None:
        assert mapping.model is not None
        settings = settled(replace(mapping.model, features="response"))
        self.method = method_class(settings.method)
        if not issubclass(self.method, Components) or self.method.labelled or self.method.places:
            raise UsageError(
                f"{option('method', settings.method)} cannot be fitted for a map of scores."
            )
        self.features = training_responses(scans, mapping.train, mapping.force)
        filled = [columns for columns in regions.members if len(columns)]
        subjects = validation.spread(list(self.features))
        sample = [self.rows(subjects, own) for own in validation.spread(filled, validation.REGIONS)]
        tried = validate_components(self.method, sample, settings, "cpu")
        self.settings = validation.chosen(settings, tried)

    def rows(self, subjects: Sequence[str], columns: np.ndarray) -> list[RegionData]:
        return [RegionData.of(self.features[subject][columns].T) for subject in subjects]

    def aligned(
        self, subjects: Sequence[str], columns: np.ndarray, held: list[np.ndarray]
    ) -> list[np.ndarray]:
        model = self.method(self.rows(subjects, columns))
        return [own for (own,) in aligned_afresh(model, self.settings, [[x] for x in held])]


def scores_by_region(
    regions: MapRegions,
    subjects: Sequence[str],
    held: Sequence[np.ndarray],
    score: Score,
    models: LocalModels | None,
) -> np.ndarray:
    """`held` is each subject's rows x columns."""
    if models and (lacking := set(subjects) - set(models.features)):
        raise HatoolsError(f"{listing(sorted(lacking))} lack the training runs.")

    def one(columns: np.ndarray) -> float:
        local = [own[:, columns] for own in held]
        if not any(own.any() for own in local):
            return np.nan
        return score(models.aligned(subjects, columns, local) if models else local)

    scores = in_order(one, regions.members)
    return np.array(list(progress(scores, "Neighbourhoods", len(regions.members))))
