"""The interface of the engines, each of which takes one kind of method from features to maps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hatools.align.cohort import StoredSubject
from hatools.align.features.extract import SAMPLED_FRAMES, Features
from hatools.align.features.probes import PROBED_COLUMNS
from hatools.align.features.reader import FeatureReader
from hatools.align.features.timelock import TimeLocking
from hatools.align.job import Job, SentToWorkers
from hatools.core.scan import Scan
from hatools.core.traits import Row
from hatools.core.transform import Arrays, FitSettings, Networks, Plan, Template, Tiling
from hatools.runtime.device import Device
from hatools.space.layout import Space


class StoredCohort(NamedTuple):
    subjects: list[StoredSubject]
    key: str
    """A digest of the subjects and settings, which starts the names of the fit's scratch files."""
    locking: TimeLocking


class Solution(NamedTuple):
    """What an engine hands back. `fit.py` names it, to make `Transforms` and its `Template`."""

    settings: FitSettings
    """With the choices of validation."""
    plan: Plan
    """With only the selected columns."""
    map_of: Callable[[StoredSubject], Arrays]
    template: Callable[[], Arrays] | None = None
    """Loads the template's arrays, if one was built."""
    tiling: Tiling | None = None
    components: Space | None = None
    shared: Callable[[], Arrays] = dict
    validation: tuple[Row, ...] = ()
    classes: tuple[str, ...] = ()
    networks: Sequence[Networks] = ()
    """Each subject's, in the cohort's order, if the method trains any."""


@dataclass(frozen=True, eq=False)
class Engine(SentToWorkers):
    """One fit's engine. This base keeps each subject's features, and fits nothing."""

    reader: FeatureReader
    choose_device: Callable[[], Device]
    template: Template | None = None
    """The one that subjects join, if they do not build their own."""

    starts_from_mean: ClassVar[bool] = False
    """Whether the subjects' features should be summed as they are read."""

    def joining(self, template: Template) -> Engine:
        """The engine whose `fit` aligns subjects to this template, and leaves it as it is."""
        return replace(self, template=template)

    def with_reader(self, **changes: Any) -> Engine:
        return replace(self, reader=replace(self.reader, **changes))

    def check_plan(self) -> None:
        """Refuse neighbourhoods that are too large or too small, whoever the subjects are."""

    def keep(self, scans: Sequence[Scan], features: Features) -> Arrays:
        """What to store of a subject who has just been read."""
        return features.arrays()

    def fit(self, cohort: StoredCohort, job: Job) -> Solution:
        """Align the stored subjects, skipping any work that is in the scratch space."""
        raise NotImplementedError

    def time_locked_to(self) -> np.ndarray | None:
        """The template's responses, something x frames, against which newcomers are tested."""
        return None

    @property
    def panel(self) -> int:
        """How many subjects' probes of time-locking `fit` needs, even if the test is skipped."""
        return 0

    @property
    def work(self) -> float:
        """What the time of a fit and the size of a map grow with, from one plan to another."""
        return len(self.reader.plan.columns)

    @property
    def feature_bytes(self) -> int:
        """The size of one subject's features."""
        return 4 * len(self.reader.plan.columns) * self.reader.rows

    @property
    def probe_bytes(self) -> int:
        """About how much of them the test of time-locking keeps a copy of."""
        columns = min(len(self.reader.plan.columns), PROBED_COLUMNS)
        return 4 * columns * self.reader.rows * self.reader.time_locked

    @property
    def selected_share(self) -> float:
        """The share of the columns that selection keeps."""
        return min(
            (self.reader.settings.select_features or np.inf) / len(self.reader.plan.columns), 1
        )

    def map_bytes(self) -> float:
        """About how large one subject's stored map will be."""
        return 0

    def memory_bytes(self, subjects: int, map_bytes: float) -> float:
        """About how much `fit` holds at once."""
        return 0

    def scratch_bytes(self, subjects: int, map_bytes: float) -> float:
        """The scratch space at the fit's peak."""
        reader = self.reader
        series = (
            4
            * len(reader.plan.columns)
            * SAMPLED_FRAMES
            * reader.method.needs_series(reader.settings)
        )
        # Refining the targets stores plain profiles first, which are a third of the size.
        features = self.feature_bytes * (1 + reader.settings.refine_targets / 3)
        return subjects * (features + series + self.probe_bytes + map_bytes)
