"""The one value that flows between commands."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from hatools.errors import HatoolsError
from hatools.names import natural_order, run_key, subject_key
from hatools.space.layout import Space

Kind = Literal["series", "maps", "connectome"]

_KIND_WORDS = {"series": "a time series", "maps": "maps", "connectome": "a connectome"}


@dataclass(frozen=True)
class Frames:
    """Which frames of a run of `length` a scan holds: `start:stop`, less the `dropped`."""

    length: int
    start: int
    stop: int
    dropped: tuple[int, ...] = ()

    @classmethod
    def whole(cls, length: int) -> "Frames":
        return cls(length, 0, length)

    def __len__(self) -> int:
        return self.stop - self.start - len(self.dropped)

    def __str__(self) -> str:
        span = f"{self.start}:{self.stop}"
        return f"{span} less {len(self.dropped)}" if self.dropped else span

    @property
    def numbers(self) -> np.ndarray:
        """The original number of each row."""
        return np.setdiff1d(np.arange(self.start, self.stop), np.array(self.dropped, int))


class Stretch(NamedTuple):
    """Frames `start:stop` of a run."""

    run: str
    start: int
    stop: int

    def __str__(self) -> str:
        return f"{self.run}[{self.start}:{self.stop}]"

    def overlaps(self, other: "Stretch") -> bool:
        same_run = run_key(self.run) == run_key(other.run)
        return same_run and self.start < other.stop and other.start < self.stop


@dataclass(frozen=True)
class Alignment:
    """The transform that a scan went through."""

    template: str
    transform: str
    training: tuple[Stretch, ...]
    in_template: bool
    method: str
    """The fit's settings, in words."""
    into: str | None = None
    """The subject whose own space the scan was mapped into; `None` is the template's."""


class Step(NamedTuple):
    """One command in a scan's history."""

    command: str
    version: str


@dataclass(frozen=True, eq=False)
class Scan:
    """One subject's run: what it is, and a function that gives its values.

    `load()` returns float32 rows x columns, which callers must not change. Rows are frames,
    maps or, in a connectome, the columns again. Loading is put off so that a whole cohort can be
    checked before any of it is read; a scan from a pipe can be loaded once.
    """

    subject: str
    run: str
    space: Space
    frames: Frames
    """The rows of a series or of maps; for a connectome, the frames that it was computed on."""
    load: Callable[[], np.ndarray] = field(repr=False)
    kind: Kind = "series"
    step: float | None = None
    onset: float = 0.0
    """The time of the run's frame 0, in `unit`s like `step`."""
    unit: str = "SECOND"
    map_names: tuple[str, ...] = ()
    measure: str | None = None
    """What a connectome holds; `None` if another tool made it."""
    fisher_z: bool = False
    zscored: bool = False
    alignment: Alignment | None = None
    history: tuple[Step, ...] = ()
    part: int | None = None
    """Which part of its run this is, where a statistic was given several."""
    format: str = "npy"
    """The file format that the scan first came in, which is the default for folders."""
    sources: tuple[str, ...] = ()
    """The files read for this scan in this pipeline, its own first. No output may replace one."""

    def __str__(self) -> str:
        name = f"{self.subject} {self.run}".strip()
        if not self.sources:
            return name
        return f"{self.sources[0]} ({name})" if self.sources[0].endswith(".h5") else self.sources[0]

    @property
    def shape(self) -> tuple[int, int]:
        rows = self.space.size if self.kind == "connectome" else len(self.frames)
        return rows, self.space.size

    @property
    def visit(self) -> str:
        """What the statistics call this scan's run."""
        return f"{self.run}_part-{self.part}".lstrip("_") if self.part else self.run

    @property
    def stretch(self) -> Stretch:
        return Stretch(self.run, self.frames.start, self.frames.stop)

    @property
    def sort_key(self) -> tuple[object, ...]:
        run = "_".join(run_key(self.run))
        return natural_order(subject_key(self.subject)), natural_order(run), self.frames.start

    def require(self, *kinds: Kind, remedy: str = "") -> None:
        """Refuse a scan that is none of these kinds."""
        if self.kind not in kinds:
            wanted = " or ".join(_KIND_WORDS[kind] for kind in kinds)
            message = f"{self}: holds {_KIND_WORDS[self.kind]}; expected {wanted}. {remedy}"
            raise HatoolsError(message.strip())

    def keeping(self, rows: np.ndarray) -> "Scan":
        """The series without the frames where `rows` is false. The rest keep their numbers."""
        if rows.all():
            return self
        dropped = tuple(sorted((*self.frames.dropped, *self.frames.numbers[~rows].tolist())))
        frames = replace(self.frames, dropped=dropped)
        return replace(self, frames=frames, load=lambda: self.load().T.compress(rows, axis=1).T)

    def described(self) -> "Scan":
        """The scan without its hold on any data, to keep after they have been used."""
        return replace(self, load=_no_data)

    def within(self, start: int, stop: int | None) -> "Scan":
        """The part of a series whose original frame numbers are in `start:stop`."""
        self.require("series", remedy="Leave out --frames.")
        stop = self.frames.stop if stop is None else stop
        frames = Frames(
            self.frames.length,
            max(start, self.frames.start),
            stop,
            tuple(number for number in self.frames.dropped if start <= number < stop),
        )
        if stop > self.frames.stop or frames.start + len(frames.dropped) >= stop:
            raise HatoolsError(
                f"{self}: has frames {self.frames}, so it cannot give --frames {start}:{stop}. "
                "Frames count from 0, and the end is left out."
            )
        first = int(np.searchsorted(self.frames.numbers, start))
        return replace(self, frames=frames, load=lambda: self.load()[first : first + len(frames)])


def require_same_step(first: Scan, other: Scan) -> None:
    """Refuse to pair the frames of runs that were sampled at different rates."""
    if first.step and other.step and abs(first.step - other.step) > 1e-3 * first.step:
        raise HatoolsError(
            f"{other}: has a frame every {other.step:g} s, and {first} one every "
            f"{first.step:g} s, so their frames do not correspond. Use --features connectivity."
        )


def _no_data() -> np.ndarray:
    raise AssertionError("only the description of this scan was kept")
