"""The few columns whose series are kept as each subject is read, for the fit's check."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hatools.align.features.extract import Features
from hatools.align.validation import spread
from hatools.core.scan import Scan
from hatools.core.transform import Arrays, Plan
from hatools.numerics.standardize import zscored
from hatools.space.layout import Space
from hatools.space.matching import locate_all
from hatools.space.neighbourhoods import Ragged

# A twelfth of the columns, but enough for a steady score, and under 2% of HCP's.
_SHARE, _FEWEST_COLUMNS, _MOST_COLUMNS = 1 / 12, 800, 1600
# Several of the usual searchlights across, and most of the widest that is chosen.
_PATCH_COLUMNS = 260
# A region that has one map is kept whole up to here, as its size decides how well that is fitted.
_REGION_COLUMNS = 2000


class Sample(NamedTuple):
    """Some columns of a space, with those that are near each other together."""

    space: Space
    regions: Ragged
    """A list for each sampled parcel, or one for all."""
    parcels: np.ndarray
    """The numbers of those parcels in the plan."""

    def on(self, plan: Plan) -> Sample:
        """The same parcels on the plan of a subject who has columns of their own."""
        return _of_parcels(plan, self.parcels)


def sample_of(plan: Plan, scheme: str) -> Sample:
    """Evenly spread patches of searchlights, or parcels."""
    wanted = int(np.clip(_SHARE * len(plan.columns), _FEWEST_COLUMNS, _MOST_COLUMNS))
    if scheme == "searchlight":
        return Sample(plan.space, Ragged.of([_patches(plan.columns, wanted)]), np.zeros(1, int))
    tiles = plan.neighbourhoods.tiles
    count = max(round(wanted / tiles.sizes.mean()), 1)
    return _of_parcels(plan, np.array(spread(range(len(tiles)), count)))


def _of_parcels(plan: Plan, parcels: np.ndarray) -> Sample:
    regions = [_patches(plan.neighbourhoods.tiles[parcel], _REGION_COLUMNS) for parcel in parcels]
    return Sample(plan.space, Ragged.of(regions), parcels)


def _patches(columns: np.ndarray, most: int) -> np.ndarray:
    if len(columns) <= most:
        return columns
    patches = np.array_split(columns, -(-len(columns) // _PATCH_COLUMNS))
    return np.concatenate(spread(patches, most // _PATCH_COLUMNS))


class Read(NamedTuple):
    features: Features
    sample: Arrays
    """Z-scored `series`, columns x frames, then the targets' beside profiles; the regions' `bounds`."""


def read_with_sample(
    read: Callable[[Sequence[Scan]], Features], scans: Sequence[Scan], sample: Sample | None
) -> Read:
    """A subject's features and the sample's series, from one reading."""
    if sample is None:
        return Read(read(scans)._replace(means=None), {})
    taken = {}

    def load(scan: Scan) -> np.ndarray:
        values, where = scan.load(), locate_all(sample.space, scan.space)
        taken[scan] = zscored(values.T, where[sample.regions.values])[0]
        return values

    features = read([replace(scan, load=partial(load, scan)) for scan in scans])
    series = np.hstack([taken[scan] for scan in scans])
    if features.means is not None:
        series = np.vstack([series, features.means])
    else:
        # As in the features, a dropped frame is zeros.
        spans = (scan.frames for scan in scans)
        present = np.concatenate([np.isin(np.arange(f.start, f.stop), f.numbers) for f in spans])
        kept, series = series, np.zeros((len(series), len(present)), np.float32)
        series[:, present] = kept
    return Read(features._replace(means=None), {"series": series, "bounds": sample.regions.bounds})
