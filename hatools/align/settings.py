"""Filling in the settings that a fit was not given, and refusing those that make no sense."""

from dataclasses import replace

from hatools.align.methods import METHODS
from hatools.align.methods.base import Blended, Components
from hatools.errors import UsageError, listing
from hatools.space.neighbourhoods import settled_spacing
from hatools.transform import FitSettings

FEATURES = ("connectivity", "response", "hybrid")
SCHEMES = ("searchlight", "parcels", "whole")


def settled(settings: FitSettings) -> FitSettings:
    """All but the penalty and the number of components, which validation chooses."""
    for name, known in (("method", METHODS), ("features", FEATURES), ("scheme", SCHEMES)):
        if (value := getattr(settings, name)) and value not in known:
            raise UsageError(f"there is no {name} '{value}'. There are: {listing(known, 20)}.")
    method = METHODS[settings.method]
    features = settings.features or ("response" if _needs_frames(settings) else "connectivity")
    usual_passes = method.passes or (2 if features == "connectivity" else 3)
    spacing = 0.0 if settings.classic and settings.spacing < 0 else settings.spacing
    result = replace(
        settings,
        features=features,
        scheme=settings.scheme or ("searchlight" if issubclass(method, Blended) else "whole"),
        spacing=settled_spacing(settings.radius, spacing),
        passes=settings.passes or (0 if method.passes is None else usual_passes),
    )
    _refuse_nonsense(result)
    return result


def is_linear(settings: FitSettings) -> bool:
    return METHODS[settings.method].linear or (settings.method, settings.kernel) == (
        "kernel",
        "linear",
    )


def _needs_frames(settings: FitSettings) -> bool:
    return METHODS[settings.method].labelled or not is_linear(settings)


def _refuse_nonsense(settings: FitSettings) -> None:
    method, name = METHODS[settings.method], f"--method {settings.method}"
    components = issubclass(method, Components)
    extras = settings.features == "hybrid" or settings.refine_targets or settings.select_features
    refusals = [
        (
            components and settings.scheme == "searchlight",
            f"{name} gives components, and those of neighbouring searchlights are unrelated, so "
            "they cannot be blended. Use --scheme whole or parcels. For a map of scores, give "
            "--method to ha-isc or ha-decode.",
        ),
        (
            components and settings.features == "hybrid",
            f"--features hybrid aligns the columns twice, and {name} leaves components. "
            "Use --features response.",
        ),
        (
            _needs_frames(settings) and settings.features != "response",
            f"{name} needs --features response: "
            + (
                "labels belong to frames."
                if method.labelled
                else "a nonlinear map fitted on profiles does not hold for frames."
            ),
        ),
        (
            settings.refine_targets and settings.features != "connectivity",
            "--refine-targets is for --features connectivity.",
        ),
        (
            settings.classic and (settings.method != "procrustes" or extras),
            "--classic is the published Procrustes algorithm, so it takes no other --method, "
            "hybrid features, refined targets or selection.",
        ),
        (
            settings.components is not None and not components,
            f"{name} keeps the columns, so it has no --components.",
        ),
        (settings.penalty is not None and not method.penalties, f"{name} has no --penalty."),
        (
            settings.penalty == 0 and settings.method != "promises",
            f"{name} needs a --penalty above 0.",
        ),
        (settings.passes and method.passes is None, f"{name} makes no --passes."),
    ]
    for wrong, reason in refusals:
        if wrong:
            raise UsageError(reason)
