"""A statistic in each region of an atlas: the regions, their corrected p, and their map."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hatools.core.scan import Scan
from hatools.errors import option
from hatools.evaluate.connectomes import Region
from hatools.evaluate.score_maps import MapRegions
from hatools.numerics.resampling import p_value
from hatools.space.atlas import Assignment, Atlas, assign, group_by_label
from hatools.space.layout import Columns, Grayordinates, Parcels, Space
from hatools.space.matching import Mismatch, matching
from hatools.space.networks import Networks, listed_networks, merged_into_networks


@dataclass(frozen=True, eq=False)
class Regions:
    """An atlas laid on connectomes like `scan`."""

    scan: Scan
    atlas: Atlas
    assignment: Assignment
    each: list[Region]
    """One for each of the atlas's parcels, in its order. Some may have no columns."""

    def map(self, maps: Mapping[str, Mapping[Region, float]], name: str, dense: bool) -> Scan:
        """Named maps, of parcels or `dense` on the grayordinates. A region without a value is NaN."""
        space = brain_of(self.scan) if dense else self.assignment.parcels
        regions = MapRegions.of_parcels(self.assignment.members, space, dense)
        values = {
            title: np.array([own.get(region, np.nan) for region in self.each])
            for title, own in maps.items()
        }
        return regions.scan(values, self.scan, name)


def brain_of(scan: Scan) -> Space:
    """The grayordinates that a scan's columns are, or are made of."""
    return scan.space.brain if isinstance(scan.space, Parcels) else scan.space


def regions_of(scan: Scan, atlas: Atlas) -> Regions:
    """Each region has all the values of its columns.

    Those are a fine connectome's profiles there, or the edges of the parcels that it covers most of.
    """
    with matching(scan, f"the atlas {atlas.name}"):
        if not isinstance(brain_of(scan), Grayordinates):
            raise Mismatch(f"its {scan.space} are not parcels with places in the brain")
        found = assign(atlas, brain_of(scan))
    named = zip(found.parcels.names, _columns(scan.space, found), strict=True)
    return Regions(
        scan, atlas, found, [Region(name, own, n) for n, (name, own) in enumerate(named)]
    )


def networks_of(scan: Scan, networks: Networks, source: str) -> list[Region]:
    """Regions that have only the values with both ends inside them. Messages name the `source`."""

    def regions_in(space: Space) -> list[Region]:
        with matching(scan, source):
            if not isinstance(networks, Atlas):
                listed = listed_networks(space, networks).items()
                return [Region(name, own, n) for n, (name, own) in enumerate(listed)]
            if isinstance(space, Columns):
                raise Mismatch(
                    f"its {space} are not parcels with places in the brain. Give a table with a "
                    f"network column, or {option('networks', 'names')} if their names tell"
                )
        return regions_of(replace(scan, space=space), merged_into_networks(networks)).each

    regions = regions_in(scan.space)
    rows = regions_in(scan.targets) if scan.targets else regions
    return [replace(own, rows=ends.columns) for own, ends in zip(regions, rows, strict=True)]


def _columns(space: Space, found: Assignment) -> list[np.ndarray]:
    if not isinstance(space, Parcels):
        return found.members
    overlap = np.array([np.bincount(space.labels[m], minlength=space.size) for m in found.members])
    inside = np.flatnonzero(overlap.any(axis=0))
    return group_by_label(inside, overlap.argmax(axis=0)[inside], len(overlap))


class Maximum:
    """Corrects p over regions, by each permutation's best region (Westfall and Young 1993).

    Every region must be given the same permutations, in the same order.
    """

    def __init__(self) -> None:
        self.observed: dict[Region, float] = {}
        self.null = np.zeros(0)

    def add(
        self, region: Region, observed: float, null: np.ndarray, standardize: bool = True
    ) -> None:
        """Add a region's statistic. Without `standardize`, it must mean the same in every region.

        The data count as one of the permutations in the mean and spread, so the test stays exact.
        """
        scores = np.append(null, observed)
        if standardize:
            scores = (scores - scores.mean()) / (scores.std() or 1)
        self.observed[region] = float(scores[-1])
        self.null = np.fmax(self.null, scores[:-1]) if len(self.null) else scores[:-1]

    def p(self, region: Region) -> float:
        """Once all regions have been added."""
        return p_value(self.observed[region], self.null)
