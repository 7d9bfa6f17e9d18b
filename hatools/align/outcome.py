"""What each way of fitting hands back."""

from collections.abc import Callable
from dataclasses import dataclass

from hatools.align.reading import Member
from hatools.space.layout import Space
from hatools.traits import Row
from hatools.transform import Arrays, FitSettings, Plan, Tiling


@dataclass(frozen=True)
class Outcome:
    settings: FitSettings
    """With the choices of validation."""
    plan: Plan
    """With only the selected columns."""
    template: Callable[[], Arrays]
    map_of: Callable[[Member], Arrays]
    tiling: Tiling | None = None
    components: Space | None = None
    shared: Callable[[], Arrays] = dict
    classes: tuple[str, ...] = ()
    validation: tuple[Row, ...] = ()
