"""The two kinds of method: those that keep the columns, and those that give components."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from hatools.core.transform import Arrays, FitSettings
from hatools.errors import UsageError, option
from hatools.notices import log
from hatools.numerics.algebra import RegionData
from hatools.numerics.polar import diagonals
from hatools.runtime.device import Array, Device
from hatools.runtime.parallel import in_order
from hatools.space.geometry import Meshes, patches
from hatools.space.layout import Grayordinates

PRODUCTS = {
    "cross": ("target", "data"),
    "gram": ("data", "data"),
    "target_gram": ("target", "target"),
    "covariance": ("series", "series"),
}
"""The products that a method may ask for: the first side times the second's transpose.

The series are those that the map is for. With response features they are the data themselves.
"""

DISCARDED = "discarded"
"""The array of a `Network`'s map that says whether the linear start was kept in its place."""


def millimetres(space: Grayordinates, meshes: Meshes) -> np.ndarray:
    """Where each column is in the brain, columns x 3."""
    return np.concatenate([patch.points for patch, _ in patches(space, meshes)], dtype=np.float32)


def fewer_subjects() -> str:
    """The remedy for a cohort that is too large for a method."""
    return f"Build the template from fewer subjects, and add the rest with {option('template')}."


def refuse_if(wrong: object, reason: str) -> None:
    if wrong:
        raise UsageError(reason)


class Method:
    """What all methods have: defaults, refusals, and the settings that validation chooses among.

    A method sets the attributes that differ, and extends `check` with refusals of its own.
    """

    penalties: ClassVar[Sequence[float]] = ()
    """Those that validation chooses among, starting from the middle."""
    profile_penalties: ClassVar[Sequence[float]] = ()
    """The same for connectivity features, if they differ."""
    penalty_may_be_zero: ClassVar[bool] = False
    components: ClassVar[Sequence[int]] = ()
    """The numbers that validation chooses among."""
    passes: ClassVar[int] = 0
    """The default number; 0 if the method makes none."""
    matched: ClassVar[bool] = False
    """Whether all subjects must have the same columns."""
    labelled: ClassVar[bool] = False
    """Whether the training frames need labels. Then they need not be time-locked."""
    rotates: ClassVar[bool] = False
    """Whether the way back is the transpose."""
    keeps_scale: ClassVar[bool] = False
    """Whether identical subjects get the identity, or nearly."""
    places: ClassVar[Any] = None
    """A function such as `millimetres`, if the method must know where the columns are."""
    growth: ClassVar[int] = 1
    """The power of the number of subjects that the time for a template grows with."""

    @classmethod
    def with_defaults(cls, settings: FitSettings) -> FitSettings:
        """The settings, with the method's features, scheme and passes where none were given."""
        raise NotImplementedError

    @classmethod
    def check(cls, settings: FitSettings) -> None:
        """Refuse settings that the method cannot use. They have their defaults by now."""
        name = option("method", settings.method)
        frames = f"{name} needs {option('features', 'response')}"
        if settings.features != "response":
            refuse_if(cls.labelled, f"{frames}: labels belong to frames.")
            refuse_if(
                not cls.is_linear(settings),
                f"{frames}: a nonlinear map fitted on profiles does not hold for frames.",
            )
        refuse_if(
            settings.components and not cls.components,
            f"{name} keeps the columns, so it has no {option('components')}.",
        )
        idle = settings.penalty is not None and not cls.penalties
        refuse_if(idle, f"{name} has no {option('penalty')}.")
        refuse_if(settings.passes and not cls.passes, f"{name} makes no {option('passes')}.")
        refuse_if(
            settings.penalty == 0 and not cls.penalty_may_be_zero,
            f"{name} needs a {option('penalty')} above 0.",
        )

    @classmethod
    def advise(cls, settings: FitSettings) -> None:
        """Refuse or warn of settings that did harm on real data. A forced fit skips this."""

    @classmethod
    def check_size(cls, subjects: int, columns: int, rows: int, settings: FitSettings) -> None:
        """Refuse a cohort whose largest neighbourhood is past the method's limits."""

    @classmethod
    def is_linear(cls, settings: FitSettings) -> bool:
        """Whether the maps are matrices."""
        return True

    @classmethod
    def needs_series(cls, settings: FitSettings) -> bool:
        """Whether some frames must be kept beside the profiles."""
        return False

    @classmethod
    def candidates(cls, settings: FitSettings, most_components: int = 0) -> dict[str, list[Any]]:
        """The values that validation may try, for each setting that was left open."""
        for_profiles = cls.profile_penalties if settings.features == "connectivity" else ()
        lists: dict[str, list[Any]] = {
            "penalty": list(for_profiles or cls.penalties),
            "components": sorted({min(count, most_components) for count in cls.components}),
        }
        return {n: some for n, some in lists.items() if some and getattr(settings, n) is None}


def _unknown() -> list[Array]:
    raise AssertionError("a subspace has no columns")


@dataclass(frozen=True)
class LocalProblem:
    """A batch of neighbourhoods, padded with zeros to one size n. `solve` may overwrite it."""

    products: dict[str, Array]
    """Each is batch x n x n."""
    sizes: Array
    """How many columns each neighbourhood has without its padding."""
    rows: dict[str, int]
    """How many rows each side has: "data", "target" and "series"."""
    device: Device
    draft: bool
    """Whether the maps only shape the next template. Then they may be rough, and go one way."""
    in_subspace: bool = False
    """Whether the axes are those of a basis, and not columns."""
    powers: Callable[[], Sequence[Array]] = _unknown
    """Each column's sum of squares in the data and in the target, batch x n."""
    points: Callable[[], Sequence[Array]] = _unknown
    """Each column's place, batch x n x 3; and batch x n, with 1 where it is not padding."""
    weights: Array = None
    """Each column's share in the blend, batch x n, which falls from a searchlight's centre."""

    def mean_eigenvalue(self, name: str) -> Array:
        """The mean eigenvalue of one side's product with itself, batch x 1: the unit of penalties."""
        rank = self.sizes.clip(max=self.rows[PRODUCTS[name][0]])
        mean = diagonals(self.products[name]).sum(-1) / rank
        return (mean + (mean == 0))[:, None]


class Blended(Method):
    """A map from a neighbourhood's columns to the same columns, so that overlapping ones blend.

    `solve` uses the operations that NumPy and torch share.
    """

    passes = 3
    """For responses. Profiles, which have less noise, take one fewer."""
    matched = True
    keeps_scale: ClassVar[bool] = True
    any_basis: ClassVar[bool] = True
    """Whether the solution is the same in any orthonormal basis of the columns."""
    renews_template: ClassVar[bool] = True
    """Whether the last pass's maps make the template. Those that shrink the data must not."""
    whitens_targets: ClassVar[bool] = False
    """Whether profiles should be with decorrelated targets, so that no network counts many times."""

    def __init__(self, settings: FitSettings, back: bool = True) -> None:
        """`back` says whether the maps back to the subject are wanted too."""
        self.settings, self.penalty, self.back = settings, settings.penalty or 0.0, back

    @classmethod
    def with_defaults(cls, settings: FitSettings) -> FitSettings:
        features = settings.features or "connectivity"
        # Left open, a fit goes on until it converges. Methods that whiten did no better for that.
        converges = settings.scheme == "whole" and (cls.rotates or settings.method == "auto")
        usual = 0 if converges else cls.passes - (features == "connectivity")
        return replace(
            settings,
            features=features,
            scheme=settings.scheme or "searchlight",
            passes=settings.passes or usual,
            whitened_targets=cls.whitens_targets and features == "connectivity",
        )

    @classmethod
    def advise(cls, settings: FitSettings) -> None:
        if (settings.features, settings.scheme) == ("connectivity", "whole"):
            log.warning(
                "profiles seldom determine one map of all columns: on real data, %s matched worse "
                "than no alignment. Prefer searchlights, or check it with ha-isc.",
                option("scheme", "whole"),
            )

    @classmethod
    def needs_series(cls, settings: FitSettings) -> bool:
        """A method with a penalty whitens by frames, or validates the penalty on them."""
        return settings.features == "connectivity" and bool(cls.penalties)

    @classmethod
    def leaves_out_own(cls, settings: FitSettings) -> bool:
        """Whether a subject's last target is the mean of the others, and not the whole template."""
        return True

    @property
    def keeps_the_rest(self) -> bool:
        """Whether directions that hold no training data pass through."""
        return True

    def needs(self, draft: bool) -> Sequence[str]:
        return ("cross",)

    def solve(self, local: LocalProblem) -> list[Array]:
        """The maps, batch x outputs x inputs; then those back, unless they are the transposes."""
        raise NotImplementedError


class Components(Method):
    """A map from one region's columns to fewer components. An instance has the region's data."""

    components: ClassVar[Sequence[int]] = (2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 150)
    reducible: ClassVar[bool] = True
    """Whether `build` gives the same for any orthonormal basis of each subject's columns."""
    shared: ClassVar[Sequence[str]] = ()
    """The template's arrays that `project` needs."""
    trial_columns: ClassVar[int] = 2000
    """The most that validation works on, if the method is not reducible."""
    trial_rows: ClassVar[int | None] = None
    """If given, validation holds out no more blocks once it has scored so many rows."""
    tuned_as: ClassVar[type[Components] | None] = None
    """A quicker method whose validation serves for this one."""
    response: ClassVar[str] = "shared"
    """The template's array that `shared_response` gives."""
    extends: ClassVar[bool] = False
    """Whether new subjects need `extend`."""

    def __init__(self, subjects: Sequence[RegionData], device: str = "cpu") -> None:
        self.subjects, self.device = subjects, device

    @classmethod
    def with_defaults(cls, settings: FitSettings) -> FitSettings:
        features, scheme = settings.features or "response", settings.scheme or "whole"
        return replace(
            settings, features=features, scheme=scheme, passes=settings.passes or cls.passes
        )

    @classmethod
    def check(cls, settings: FitSettings) -> None:
        name = option("method", settings.method)
        refuse_if(
            settings.scheme == "searchlight",
            f"{name} gives components, and those of neighbouring searchlights are unrelated, so "
            f"they cannot be blended. Use {option('scheme', 'whole')} or parcels. For a map of "
            f"scores, give {option('method')} to ha-isc or ha-decode.",
        )
        refuse_if(
            settings.features == "hybrid",
            f"{option('features', 'hybrid')} aligns the columns twice, and {name} leaves "
            f"components. Use {option('features', 'response')}.",
        )
        super().check(settings)

    @classmethod
    def advise(cls, settings: FitSettings) -> None:
        refuse_if(
            settings.features == "connectivity",
            f"{option('method', settings.method)} on connectivity features loses detail, and "
            f"matches subjects worse than no alignment does. Use {option('features', 'response')} "
            f"for a film or task, and {option('method', 'procrustes')} or regularized for rest. "
            f"{option('force', True)} fits it anyway.",
        )

    @classmethod
    def most_components(cls, rows: int, columns: int, classes: int) -> int:
        return max(1, min((classes if cls.labelled else rows) - 1, columns))

    def build(self, settings: FitSettings) -> Arrays:
        """The region's template."""
        raise NotImplementedError

    def extend(self, template: Arrays, settings: FitSettings) -> Arrays:
        """What new subjects need to add to a template, together, before each is aligned."""
        raise NotImplementedError

    def align(self, rows: RegionData, template: Arrays, settings: FitSettings) -> Arrays:
        """One subject's map."""
        raise NotImplementedError

    @classmethod
    def project(cls, arrays: Arrays, values: np.ndarray) -> np.ndarray:
        """Rows x columns to rows x components, through a map and the shared arrays."""
        return values @ arrays["weights"]

    @classmethod
    def weights(cls, arrays: Arrays) -> np.ndarray:
        """The matrix that a linear `project` multiplies by, columns x components."""
        return arrays["weights"]

    @classmethod
    def shared_response(cls, template: Arrays) -> np.ndarray:
        """What a region's template holds of the group, as rows (or classes) x components."""
        return template[cls.response]

    @classmethod
    def each[T, R](cls, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Do the work of several regions or folds, side by side."""
        return list(in_order(work, items))

    @classmethod
    def device_for(cls, choose: Callable[[], Device]) -> str:
        """The name of the device that the method works on."""
        return "cpu"

    @classmethod
    def way_back(cls, rows: RegionData, aligned: np.ndarray) -> Arrays:
        """What `invert` needs beyond the map: a regression of the columns on the components."""
        if cls.rotates:
            return {}
        return {"reverse": np.linalg.pinv(aligned, 1e-4) @ rows.values}

    @classmethod
    def invert(cls, arrays: Arrays, aligned: np.ndarray) -> np.ndarray:
        return aligned @ (arrays["weights"].T if cls.rotates else arrays["reverse"])


class Network(Components):
    """A method that trains networks with torch, which brings its own threads and can use a GPU."""

    @classmethod
    def is_linear(cls, settings: FitSettings) -> bool:
        return False

    @classmethod
    def each[T, R](cls, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        return list(map(work, items))

    @classmethod
    def device_for(cls, choose: Callable[[], Device]) -> str:
        return choose().name
