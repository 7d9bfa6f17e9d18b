"""What a fit produces: a template, and a map into it for each subject.

A linear map `W` takes a subject's data, columns x frames, to the template:
`aligned = W @ data`. Inside a fit, columns are numbered in the order of `Transforms.columns`.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from hatools.core.scan import Step, Stretch
from hatools.core.traits import Row
from hatools.names import shareable
from hatools.space.layout import Space
from hatools.space.neighbourhoods import Neighbourhoods, Ragged

Arrays = dict[str, np.ndarray]

CHECKED = ("unaligned", "smoothed", "aligned")
"""The ways in which a fit's check scores each subject's held-out data."""


def nested(prefix: object, arrays: Arrays) -> Arrays:
    """The arrays as a group called `prefix`."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def groups_in(arrays: Arrays, prefix: str) -> dict[str, Arrays]:
    """The groups inside the group `prefix`, by name."""
    groups: dict[str, Arrays] = {}
    for path, array in arrays.items():
        if path.startswith(f"{prefix}/"):
            _, group, name = path.split("/", 2)
            groups.setdefault(group, {})[name] = array
    return groups


@dataclass(frozen=True, init=False)
class FitSettings:
    """The choices that a template keeps, and passes on to every later fit to it.

    A fit settles those that are left open, so that its file outlives today's defaults. Any other
    keyword, such as `kernel` or `prior_length`, is a parameter that the method declares.
    """

    features: str = ""
    method: str = ""
    """If not given, auto for response features, and otherwise procrustes."""
    scheme: str = ""
    radius: float = 0
    """In millimetres. If not given, 5, or more where the columns are over 3 mm apart."""
    spacing: float = -1
    """Between searchlight centres. If not given, a share of the radius."""
    structures: str = "all"
    passes: int = 0
    atlas: str | None = None
    target_atlas: str | None = None
    classic: bool = False
    penalty: float | None = None
    components: int | None = None
    select_features: int | None = None
    refine_targets: bool = False
    seed: int = 0
    whitened_targets: bool = False
    """Whether profiles are with decorrelated targets. The method settles this."""
    of_maps: bool = False
    """Whether the training rows are maps, whose order means nothing. The scans settle this."""
    parameters: dict[str, Any] = field(default_factory=dict, hash=False)
    """The method's own, by name."""

    def __init__(self, *values: Any, **named: Any) -> None:
        common = [each.name for each in fields(self)]
        own = {name: named.pop(name) for name in sorted(named.keys() - common)}
        named["parameters"] = named.get("parameters", {}) | own
        # The method's parameters read as attributes, like the rest.
        vars(self).update(zip(common, values, strict=False), **named, **named["parameters"])

    def record(self) -> dict[str, Any]:
        """Every setting by name, as `FitSettings` takes them and files hold them."""
        common = asdict(self)
        own = common.pop("parameters")
        return common | own

    def without_folders(self) -> FitSettings:
        """The settings as files record them, once the atlases have been read."""
        atlas, targets = (name and shareable(name) for name in (self.atlas, self.target_atlas))
        return replace(self, atlas=atlas, target_atlas=targets)

    def __str__(self) -> str:
        discs = f" of {self.radius:g} mm, {self.spacing:g} mm apart"
        where = {
            "searchlight": f"searchlights{discs}",
            "parcels": f"parcels of {shareable(self.atlas or 'glasser')}",
        }
        method = f"classic {self.method}" if self.classic else self.method
        parts = [
            f"{method} on {self.features} features",
            self.refine_targets and "refined targets",
            where.get(self.scheme, self.scheme),
            self.select_features and f"{self.select_features} columns",
            self.components and f"{self.components} components",
            self.penalty is not None and f"penalty {self.penalty:g}",
        ]
        return ", ".join(part for part in parts if part)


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
    points: np.ndarray | None = None
    """Where each column of the space is, for the methods that ask."""
    names: tuple[str, ...] = ()
    """The parcels, for methods that give components."""

    @property
    def columns(self) -> np.ndarray:
        return self.neighbourhoods.tiles.values

    def places_of(self, columns: np.ndarray) -> np.ndarray:
        """Where these columns of the space are among the plan's."""
        places = np.empty(self.space.size, int)
        places[self.columns] = np.arange(len(self.columns))
        return places[columns]

    def among(self, places: np.ndarray) -> Plan:
        """The plan for these of its columns alone. A parcel that keeps none of them goes."""
        kept = np.unique(self.neighbourhoods.tiles.owners[places]) if self.names else ()
        neighbourhoods = self.neighbourhoods.among(self.columns[places])
        return replace(
            self, neighbourhoods=neighbourhoods, names=tuple(self.names[n] for n in kept)
        )


@dataclass(frozen=True, eq=False)
class Template:
    """What subjects are aligned to. `man 5 hatools-hdf5` lists the arrays."""

    plan: Plan
    subjects: tuple[str, ...]
    stretches: tuple[Stretch, ...]
    """For response features, the frames that the rows are."""
    load: Callable[[], Arrays] = field(repr=False)
    classes: tuple[str, ...] = ()
    check: Callable[[], Arrays] = field(default=dict, repr=False)
    """Loads what newcomers are checked against, which is nothing if the fit had no check."""
    unnamed: int = 0
    """How many subjects built a template that was shared without their names."""

    @property
    def size(self) -> int:
        """How many subjects built it."""
        return len(self.subjects) or self.unnamed


class Networks(NamedTuple):
    """In how many of a subject's regions a network was kept, and in how many its linear start."""

    kept: int
    discarded: int

    def __str__(self) -> str:
        if self.kept and self.discarded:
            return f"network discarded in {self.discarded} of {sum(self)} regions"
        return "network discarded" if self.discarded else "network kept"


@dataclass(frozen=True, eq=False)
class SubjectTransform:
    subject: str
    identity: str
    training: tuple[Stretch, ...]
    in_template: bool
    load: Callable[[], Arrays] = field(repr=False)
    space: Space | None = None
    """The subject's own columns, if they are not the file's."""
    scores: tuple[float, ...] | None = None
    """From the fit's check, in the order of `CHECKED`. NaN where one does not apply."""
    networks: Networks | None = field(default=None, kw_only=True)
    """`None` unless the method trains them, and the file records what became of them."""

    def method(self, settings: FitSettings) -> str:
        """How the map was fitted, in words. After a semicolon is what became of any network."""
        return f"{settings}; {self.networks}" if self.networks else str(settings)


def check_rows(subjects: Sequence[SubjectTransform]) -> list[Row]:
    """The scores of each subject who was checked, and then their mean."""
    scores = [(own.subject, own.scores) for own in subjects if own.scores]
    if scores:
        scores.append(("mean", tuple(np.mean([own for _, own in scores], axis=0).tolist())))
    return [{"subject": name, **dict(zip(CHECKED, own, strict=True))} for name, own in scores]


@dataclass(frozen=True, eq=False)
class Transforms:
    """The contents of a transform file."""

    settings: FitSettings
    space: Space
    columns: np.ndarray
    """The columns of `space` that are aligned. The others pass through."""
    tiling: Tiling | None
    """`None` where maps act on a subspace, or give components."""
    template_identity: str
    template: Template | None
    """`None` in a classic fit, and in one to another file's template."""
    subjects: tuple[SubjectTransform, ...]
    """Empty in a template that was written alone, to share."""
    history: tuple[Step, ...] = ()
    source: str = "the fit"
    components: Space | None = None
    """What the maps give, unless they keep the columns."""
    shared: Callable[[], Arrays] = field(default=dict, repr=False)
    """What every subject's map needs besides its own arrays."""
    validation: tuple[Row, ...] = ()
    """The score of each penalty and number of components that was tried."""
    verdict: str = ""
    """What the fit said of its check: the gain and who stands out, or why there is none."""

    @property
    def check(self) -> list[Row]:
        """Each subject's score unaligned, smoothed and aligned, then the mean; or no rows."""
        return check_rows(self.subjects)

    def in_memory(self) -> Transforms:
        """The same fit with all its arrays loaded, so that it outlives its file and can be pickled."""

        def held(load: Callable[[], Arrays]) -> Callable[[], Arrays]:
            return partial(dict, load())

        template = self.template
        return replace(
            self,
            template=template
            and replace(template, load=held(template.load), check=held(template.check)),
            subjects=tuple(replace(own, load=held(own.load)) for own in self.subjects),
            shared=held(self.shared),
        )
