"""The legal values of parameters. The commands take their options' types from the same objects."""

import os
import re
from collections.abc import Iterable
from math import inf
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from hatools.errors import UsageError, Wording, listing, option
from hatools.io.formats import FORMATS
from hatools.names import is_path

ATLASES = "glasser, glasser-subcortex, cole-anticevic, cole-anticevic-networks, yeo7, yeo17"


def _refuse(name: str, value: object, expected: str) -> NoReturn:
    shown = f"a {type(value).__name__}" if getattr(value, "ndim", 0) else repr(value)
    raise UsageError(f"{option(name)} is {shown}; expected {expected}.")


class Legal:
    """What a parameter may be. This one takes anything."""

    def checked(self, name: str, value: Any) -> Any:
        """The value in its one usual form, or a `UsageError`."""
        return value

    def is_list(self, value: Any) -> bool:
        """Whether a value is `@FILE`, which stands for those that the file lists."""
        return False


class Text(Legal):
    def checked(self, name: str, value: Any) -> str:
        return str(value) if isinstance(value, str | Real) else _refuse(name, value, "text")


class Subjects(Text):
    """IDs between commas, or `@FILE`, for which a `Path` stands too."""

    def checked(self, name: str, value: Any) -> str:
        return f"@{value}" if isinstance(value, Path) else super().checked(name, value)

    def is_list(self, value: Any) -> bool:
        return str(value).startswith("@")


class Switch(Legal):
    def checked(self, name: str, value: Any) -> bool:
        return bool(value) if value in (True, False) else _refuse(name, value, "True or False")


class OneOf(Legal):
    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def checked(self, name: str, value: Any) -> str:
        if value not in self.choices:
            _refuse(name, value, f"one of {listing(self.choices, len(self.choices))}")
        return str(value)


class Number(Legal):
    """A finite number from `least` to `most`, or `above` the least."""

    def __init__(self, least: int, most: int | None = None, above: bool = False) -> None:
        self.least, self.most, self.above = least, most, above

    def checked(self, name: str, value: Any) -> float:
        whole, most = isinstance(self, Whole), inf if self.most is None else self.most
        number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
        if not (number and self.least <= value <= most and value < inf) or (
            self.above and value == self.least
        ):
            start = f"above {self.least}" if self.above else f"from {self.least}"
            end = "" if self.most is None else f" to {self.most}"
            _refuse(name, value, f"a {'whole' if whole else 'finite'} number {start}{end}")
        return int(value) if whole else float(value)


class Whole(Number):
    """A whole number from `least` to `most`."""


class Place(Legal):
    """A path, or a pattern for paths. It stays text, as a `Path` would lose a folder's slash."""

    def checked(self, name: str, value: Any) -> Any:
        return os.fspath(value) if is_path(value) else _refuse(name, value, "a path")


class Output(Place):
    """Where to write a further result. `True` asks for it in the `Table` alone."""

    def checked(self, name: str, value: Any) -> Any:
        return (value or None) if isinstance(value, bool) else super().checked(name, value)


class Input(Place):
    """A file to read, which no output may replace."""

    def checked(self, name: str, value: Any) -> Any:
        return Path(super().checked(name, value))


class Atlas(Place):
    """A label file, or one of `ATLASES`."""


class InputOrValue(Input):
    """A file to read, or what it would hold, such as a DataFrame."""

    def checked(self, name: str, value: Any) -> Any:
        return Path(value) if is_path(value) else value


class Named(Legal):
    """Sets of files or scans by their names: a dict, or `[NAME=]FILE` once or several times."""

    def checked(self, name: str, value: Any) -> Any:
        return [value] if is_path(value) else value


class Several(Legal):
    """One value or a list of them, so that a lone string is not taken letter by letter."""

    def __init__(self, each: Legal) -> None:
        self.each = each

    def checked(self, name: str, value: Any) -> tuple[Any, ...]:
        # Rows, as in a `Table`.
        if isinstance(value, list) and value and isinstance(value[0], dict):
            from pandas import DataFrame

            value = DataFrame(value)
        tabular = hasattr(value, "columns") or (
            isinstance(self.each, InputOrValue) and not isinstance(value, list | tuple)
        )
        lone = is_path(value) or tabular or not isinstance(value, Iterable)
        return tuple(self.each.checked(name, item) for item in ([value] if lone else value))


class FrameRange(NamedTuple):
    start: int
    stop: int | None

    def __str__(self) -> str:
        return f"{self.start}:{self.stop or ''}"


class Span(Legal):
    """Frames as `(start, stop)` or `"A:B"`."""

    def checked(self, name: str, value: Any) -> FrameRange:
        value = (value.start, value.stop) if isinstance(value, slice) and not value.step else value
        pair = isinstance(value, tuple | list)
        text = ":".join("" if end is None else str(end) for end in value) if pair else str(value)
        match = re.fullmatch(r"([0-9]*):([0-9]*)", text.strip())
        if not match or (match[2] and int(match[2]) <= int(match[1] or 0)):
            _refuse(
                name,
                value,
                "A:B with A before B, as in 0:600 or 600:" + ", or (A, B)" * (not Wording.flags),
            )
        return FrameRange(int(match[1] or 0), int(match[2]) if match[2] else None)


class Band(Legal):
    """Two frequencies in hertz. An open side is 0, which may be given as `inf` or `None` too."""

    def checked(self, name: str, value: Any) -> tuple[float, float]:
        pair = list(value) if isinstance(value, Iterable) else []
        low, high = [0 if edge is None else edge for edge in pair] if len(pair) == 2 else (0, 0)
        numbers = isinstance(low, Real) and isinstance(high, Real)
        if not (numbers and 0 <= low < (high or inf) and (low or 0 < high < inf)):
            _refuse(name, value, "a low and a higher frequency in hertz, of which one may be 0")
        return float(low), 0.0 if high == inf else float(high)


NAMES = Several(Text())
SUBJECTS = Several(Subjects())
POSITIVE = Number(0, above=True)

READING: dict[str, Legal] = {
    "pattern": Place(),
    "manifest": Input(),
    "mix_releases": Switch(),
    "variant": Text(),
    "subject": SUBJECTS,
    "exclude": SUBJECTS,
    "run": NAMES,
    "mask": Input(),
    "frames": Span(),
    "rows": OneOf("frames", "regions", "maps"),
    "header": Switch(),
}
"""The options of `read`, which every function that takes scans takes too."""

TABLE: dict[str, Legal] = {"output": Place(), "json": Switch()}
"""Where and how to save a table."""

SHARED: dict[str, Legal] = {
    **READING,
    **TABLE,
    "atlas": Atlas(),
    "atlas_labels": Input(),
    "behavior": Several(InputOrValue()),
    "components": Whole(1),
    "device": OneOf("auto", "cpu", "cuda"),
    "epochs": Whole(1),
    "events": Place(),
    "format": OneOf(*FORMATS),
    "groups": Text(),
    "id_column": Text(),
    "ignore": NAMES,
    "labels": InputOrValue(),
    "lag": Number(0),
    "map": Output(),
    "missing": NAMES,
    "penalty": Number(0),
    "permutations": Whole(0, 1_000_000),
    "plot": Place(),
    "radius": POSITIVE,
    "seed": Whole(0),
    "similarity": Output(),
    "spacing": Number(0),
    "structures": OneOf("all", "cortex"),
    "surfaces": Several(Input()),
    "target": Text(),
    "tr": POSITIVE,
    "train": NAMES,
    "window": Whole(1),
}
"""Parameters that mean the same wherever they appear."""
