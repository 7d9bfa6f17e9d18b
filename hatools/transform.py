"""What a fit produces: a template, and a map into it for each subject.

A map `W` is columns x columns, and takes a subject's data, columns x frames, to the template:
`aligned = W @ data`. Inside a fit, columns are numbered in the order of `Transforms.columns`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hatools.errors import UsageError
from hatools.scan import Step, Stretch
from hatools.space.layout import Space
from hatools.space.neighbourhoods import Neighbourhoods, Ragged

Arrays = dict[str, np.ndarray]

SPACING_PER_RADIUS = 0.85


@dataclass(frozen=True)
class FitSettings:
    """The choices that a template keeps, and passes on to every later fit to it."""

    features: str = "connectivity"
    method: str = "procrustes"
    scheme: str = "searchlight"
    radius: float = 5.0
    spacing: float = -1
    """Between searchlight centres. If not given, a share of the radius."""
    structures: str = "all"
    passes: int = 0
    """If not given, it depends on the features."""
    atlas: str | None = None
    target_atlas: str | None = None
    classic: bool = False

    def __post_init__(self) -> None:
        # Settled here, so that a file records the values used and outlives these defaults.
        if self.spacing < 0:
            object.__setattr__(
                self, "spacing", 0.0 if self.classic else round(SPACING_PER_RADIUS * self.radius, 6)
            )
        if not self.passes:
            object.__setattr__(self, "passes", 2 if self.features == "connectivity" else 3)
        if self.spacing > self.radius:
            raise UsageError(
                f"--spacing {self.spacing:g} would leave gaps between searchlights of "
                f"--radius {self.radius:g}. Keep the spacing within the radius."
            )

    def __str__(self) -> str:
        discs = f" of {self.radius:g} mm, {self.spacing:g} mm apart"
        where = {
            "searchlight": f"searchlights{discs}",
            "parcels": f"parcels of {self.atlas or 'glasser'}",
        }
        method = f"classic {self.method}" if self.classic else self.method
        return f"{method} on {self.features} features, {where.get(self.scheme, self.scheme)}"


@dataclass(frozen=True, eq=False)
class Tiling:
    """The shape that all subjects' sparse maps share, as dense blocks.

    Block `t` makes outputs `bounds[t]:bounds[t + 1]` from the columns `inputs[t]`. The blocks
    lie end to end in one flat array, and `filled` marks the entries that can be non-zero.
    """

    bounds: np.ndarray
    inputs: Ragged
    filled: np.ndarray

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each block starts in the flat array, and where the last ends."""
        return np.cumsum(np.concatenate([[0], np.diff(self.bounds) * self.inputs.sizes]))


@dataclass(frozen=True, eq=False)
class Plan:
    """Which columns a fit works on, and how. With these a template needs no other file."""

    space: Space
    neighbourhoods: Neighbourhoods
    targets: Ragged | None
    """The columns whose means are the connectivity targets."""

    @property
    def columns(self) -> np.ndarray:
        return self.neighbourhoods.tiles.values


@dataclass(frozen=True, eq=False)
class Template:
    """The mean of the aligned subjects' features, columns x rows."""

    plan: Plan
    subjects: tuple[str, ...]
    stretches: tuple[Stretch, ...]
    """For response features, the frames that the rows are."""
    load: Callable[[], np.ndarray] = field(repr=False)


@dataclass(frozen=True, eq=False)
class SubjectTransform:
    subject: str
    identity: str
    training: tuple[Stretch, ...]
    in_template: bool
    load: Callable[[], Arrays] = field(repr=False)


@dataclass(frozen=True, eq=False)
class Transforms:
    """The contents of a transform file."""

    settings: FitSettings
    space: Space
    columns: np.ndarray
    """The columns of `space` that are aligned. The others pass through."""
    tiling: Tiling | None
    """`None` where maps are stored as rotations of a subspace."""
    template_identity: str
    template: Template | None
    """`None` in a classic fit, and in one to another file's template."""
    subjects: tuple[SubjectTransform, ...]
    history: tuple[Step, ...] = ()
    source: str = "the fit"
