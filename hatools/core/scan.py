"""A scan: one run of one subject, which is what every command and function passes on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np

from hatools.core.origin import (
    Origin,
    mark_of_array,
    mark_of_edges,
    mark_of_maps,
    mark_of_profiles,
    mark_of_rows,
    same_maps,
    same_rows,
    shifts,
)
from hatools.errors import HatoolsError, UsageError, option
from hatools.names import acquisition_key, natural_order, run_key, subject_key
from hatools.notices import tally
from hatools.space.layout import Space

Kind = Literal["series", "maps", "connectome", "labels"]

_KIND_WORDS: dict[str, str] = {
    "series": "a time series",
    "maps": "maps",
    "connectome": "a connectome",
    "labels": "labels",
}
# From the fastest fMRI to the sparsest. Steps outside are milliseconds taken for seconds, or the reverse.
_SHORTEST_STEP, _LONGEST_STEP = 0.02, 30
# Steps within this share of each other drift apart by under a frame in a thousand.
_SAME_STEP = 1e-3
UNNAMED = "unnamed"
"""The run of an array that was given no name. Several are `unnamed-1`, `unnamed-2` and so on."""


@dataclass(frozen=True)
class Frames:
    """Which frames of a run of `length` a scan holds: `start:stop`, less the `dropped`."""

    length: int
    start: int
    stop: int
    dropped: tuple[int, ...] = ()

    @classmethod
    def whole(cls, length: int) -> Frames:
        return cls(length, 0, length)

    def __len__(self) -> int:
        return self.stop - self.start - len(self.dropped)

    def __str__(self) -> str:
        span = f"{self.start}:{self.stop}"
        return f"{span} less {len(self.dropped)}" if self.dropped else span

    @property
    def numbers(self) -> np.ndarray:
        """The original number of each row."""
        every = np.arange(self.start, self.stop)
        return np.setdiff1d(every, np.array(self.dropped, int)) if self.dropped else every


@dataclass(frozen=True)
class Stretch:
    """Frames `start:stop` of a run, which is known by its name and by the mark of its data."""

    run: str
    start: int
    stop: int
    origin: Origin | None = field(default=None, compare=False, repr=False)
    map_names: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """In a template of maps, a name for each row."""

    def __str__(self) -> str:
        return f"{self.run}[{self.start}:{self.stop}]"

    def __iter__(self) -> Iterator[Any]:
        return iter((self.run, self.start, self.stop))

    @property
    def mark(self) -> str:
        return self.origin.mark if self.origin else ""

    def spans_in(self, other: Stretch) -> list[tuple[int, int]]:
        """Where these frames meet `other`'s, as starts and stops in its numbering."""
        moves = shifts(self.mark, other.mark) if self.mark else set()
        # Any two arrays may both be unnamed, so there the data decide, if they can.
        by_data = self.run.partition("-")[0] == UNNAMED and self.mark and other.mark
        if not by_data and acquisition_key(self.run) == acquisition_key(other.run):
            moves.add(0)
        spans = [(self.start + move, self.stop + move) for move in moves]
        maps = same_maps(self.mark, other.mark) if "|" in self.mark else []
        maps += same_rows(self.mark, other.mark)
        spans += [(there, there + 1) for here, there in maps if self.start <= here < self.stop]
        return [(start, stop) for start, stop in spans if start < other.stop and other.start < stop]

    def overlaps(self, other: Stretch) -> bool:
        return bool(self.spans_in(other))


type Quality = tuple[tuple[str, float], ...]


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
    run: str | None = None
    """What the scan's run was called then, as `training` would call it."""
    quality: Quality = ()
    """Named measures of how well the subject's transform into the template was fitted."""


UNTRACED = Alignment("unknown", "unknown", (), True, "an unknown method")
"""For a scan that is known to be aligned, where another tool has lost the rest of the record."""


class Step(NamedTuple):
    """One command in a scan's history."""

    command: str
    """The line as it would be typed, for people to read."""
    version: str
    program: str = ""
    """Such as `ha-clean`. Empty for another tool's step."""
    options: Mapping[str, Any] = {}
    """By their Python names, as JSON values. A file is given by its name without its folder."""


class LabelEntry(NamedTuple):
    """What one key of a parcellation stands for."""

    key: int
    name: str
    colour: tuple[float, ...]
    """Red, green, blue and alpha, from 0 to 1."""


type LabelTable = tuple[LabelEntry, ...]


@dataclass(frozen=True, eq=False)
class Scan:
    """One subject's run: what it is, and a function that gives its values.

    `load()` returns float32 rows x columns, which callers must not change. Rows are frames, maps
    or, in a connectome, its `targets` or else the columns again. Loading is put off so that a whole
    cohort can be checked before any of it is read; a scan from a pipe can be loaded once.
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
    origin: Origin | None = field(default=None, repr=False)
    """A fingerprint (the mark) of the data that this scan was made from. Every filter keeps it."""
    pipeline: tuple[str, ...] = ()
    """How HCP registered and cleaned the run, if its first file's name said."""
    start_time: float = 0.0
    """BIDS's `StartTime`: the seconds from the events' zero to frame 0, after slice timing."""
    entities: tuple[str, ...] = ()
    """The rest of its first file's BIDS name, such as `space-fsLR`, and lastly `bold`."""
    in_tree: bool = False
    """Whether it was found in a BIDS folder, so that an output folder is laid out as one."""
    taken: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What a plain matrix's rows and columns were taken for, as `ha-info --long` shows it."""
    in_memory: bool = False
    """Whether the data began as a caller's array or image, so that no source is their own file."""
    targets: Space | None = field(default=None, repr=False)
    """The rows of a fine connectome: the parcels that each column was correlated with."""
    label_tables: tuple[LabelTable, ...] = field(default=(), repr=False)
    """For labels, whose values are keys and cannot be averaged: a table for each row."""
    excluded: frozenset[str] = field(default=frozenset(), repr=False)
    """The subjects whom this pipeline left out. An output folder may not keep their old results."""

    @staticmethod
    def from_array(
        values: Any,
        subject: str | int,
        run: str | int = UNNAMED,
        *,
        kind: Kind | None = None,
        tr: float | None = None,
        columns: Sequence[str] | None = None,
        map_names: Sequence[str] | None = None,
        coordinates: Any = None,
        mesh: Any = None,
        mask: Any = None,
        rows: str | None = None,
    ) -> Scan:
        """Make a scan of an array, for any function of `hatools.api`.

        Parameters
        ----------
        values : array or DataFrame, shape (frames, columns)
            They are neither copied nor changed. A frame that is all NaN counts as censored.
        subject, run : str or int
            Name the run if a subject has several. Training frames are recognised by their data,
            and by the run's name if it has one.
        kind : {"series", "maps", "connectome"}, optional
            By default a series, or a connectome if the array is symmetric or triangular.
        tr : float, optional
            The seconds from one frame to the next.
        columns, map_names : sequence of str, optional
            Names for the columns, and for the rows of maps. By default a DataFrame's own.
        coordinates : array, shape (columns, 3), optional
            Where each column is, in millimetres. Searchlights need this, `mesh` or `mask`.
        mesh : optional
            A surface with a vertex for each column: `(points, triangles)`, a nilearn mesh, or a
            GIFTI image or its path. For two hemispheres, `(left, right)`, left columns first.
        mask : nibabel image or path, optional
            Its voxels are the columns, in the order of `volume[mask != 0]` and of nilearn.
        rows : {"frames", "regions", "maps"}, optional
            Settles an array that is refused for looking transposed. "maps" is as for `kind`.

        Returns
        -------
        Scan

        Examples
        --------
        >>> values = np.random.default_rng(0).standard_normal((100, 12))
        >>> scan = Scan.from_array(values, "sub-01", "movie", tr=2.0)
        >>> scan.subject, scan.kind, scan.shape
        ('sub-01', 'series', (100, 12))
        """
        from hatools.core.arrays import scan_of_array  # That module imports this one.
        from hatools.space.placement import placement_of

        placement = placement_of(coordinates, mesh, mask)
        name = str(subject), str(run)
        return scan_of_array(values, *name, placement, kind, tr, columns, map_names, rows)

    def __post_init__(self) -> None:
        # `replace` may change the data with the name, so the mark is dropped. `renamed` keeps it.
        if self.origin and self.origin.name != (self.subject, self.run):
            subject, run = self.origin.name
            same_subject = subject_key(subject) == subject_key(self.subject)
            if not (same_subject and run_key(run) == run_key(self.run)):
                object.__setattr__(self, "origin", None)

    def __str__(self) -> str:
        if self.in_memory:
            return name_in_words(self.subject, self.run)
        name = f"{self.subject} {self.run}".strip()
        if not self.sources:
            return name
        return f"{self.sources[0]} ({name})" if self.sources[0].endswith(".h5") else self.sources[0]

    @property
    def shape(self) -> tuple[int, int]:
        rows = (self.targets or self.space).size if self.kind == "connectome" else len(self.frames)
        return rows, self.space.size

    @property
    def is_square(self) -> bool:
        """Whether this is a connectome between its own columns, and not a fine one."""
        return self.kind == "connectome" and self.targets is None

    @property
    def row_names(self) -> tuple[str, ...]:
        """The maps' names, or their numbers where a format must have names."""
        return self.map_names or tuple(f"#{n + 1}" for n in range(len(self.frames)))

    @property
    def visit(self) -> str:
        """The run's name, with the part's number if the run came in parts."""
        return f"{self.run}_part-{self.part}".lstrip("_") if self.part else self.run

    @property
    def stretch(self) -> Stretch:
        return Stretch(self.run, self.frames.start, self.frames.stop, self.origin)

    @property
    def stretch_as_aligned(self) -> Stretch:
        """`stretch` with any `mixed_frames`, under the run's name when it went through its transform."""
        start, stop = self.mixed_frames or (self.frames.start, self.frames.stop)
        run = self.alignment.run if self.alignment else None
        return Stretch(self.run if run is None else run, start, stop, self.origin)

    @property
    def mixed_frames(self) -> tuple[int, int] | None:
        """The start and stop of the frames that were low-passed together, if any were.

        None of those is independent of the rest: the filter ties each to its neighbours, and a
        regression among the few dimensions that it leaves ties the distant ones.
        """
        spans = (step["filtered_frames"] for step in self.steps("ha-clean") if step.get("low_pass"))
        return next(map(tuple, spans), None)

    @property
    def was_trained_on(self) -> bool:
        """Whether a transform that the scan went through was fitted on any of its frames."""
        training = self.alignment.training if self.alignment else ()
        return any(stretch.overlaps(self.stretch_as_aligned) for stretch in training)

    @property
    def knows_frames(self) -> bool:
        """Another tool's connectome does not say which frames it was computed on."""
        return self.kind != "connectome" or self.measure is not None

    @cached_property
    def sort_key(self) -> tuple[object, ...]:
        run = "_".join(run_key(self.run))
        return natural_order(subject_key(self.subject)), natural_order(run), self.frames.start

    def require(self, *kinds: Kind, remedy: str = "") -> None:
        """Refuse a scan that is none of these kinds."""
        if self.kind not in kinds:
            if self.kind == "labels":
                remedy = (
                    f"Keys cannot be averaged: give it as {option('atlas')}, or make a 0/1 map of "
                    "each label, as wb_command -cifti-all-labels-to-rois does."
                )
            wanted = " or ".join(_KIND_WORDS[kind] for kind in kinds)
            message = f"{self}: holds {_KIND_WORDS[self.kind]}; expected {wanted}. {remedy}"
            raise HatoolsError(message.strip())

    def require_like(self, kind: str, other: object) -> None:
        """Refuse a series beside maps, or maps beside a series."""
        if self.kind != kind:
            raise HatoolsError(
                f"{self}: holds {_KIND_WORDS[self.kind]}, and {other} {_KIND_WORDS[kind]}. Give one "
                f"kind, or say what they all are with {option('rows', 'maps')} or {option('rows', 'frames')}."
            )

    def as_maps(self) -> Scan:
        """A series' frames as maps, which have no times."""
        return replace(self, kind="maps", step=None, onset=0.0) if self.kind == "series" else self

    def seconds_a_frame(self, given: float | None = None) -> float:
        """The step by which to place events: the user's `given` one, else the scan's own."""
        tr = option("tr")
        stated = self.step if self.unit == "SECOND" else None
        if not (step := given or stated):
            raise UsageError(f"{self}: does not say how many seconds a frame takes. Give {tr}.")
        if not is_plausible_step(step):
            raise UsageError(
                f"{tr if given else self}: has a frame every {step:g} s; expected "
                f"{_SHORTEST_STEP} to {_LONGEST_STEP} s. Give {tr}, in seconds."
            )
        if stated and abs(step - stated) > _SAME_STEP * step:
            tally(f"scans whose own step, {stated:g} s, gives way to {tr}", 1, str(self))
        return step

    def steps(self, program: str) -> list[Mapping[str, Any]]:
        """The options of each time that the scan went through a command."""
        return [step.options for step in self.history if step.program == program]

    def renamed(self, subject: str, run: str) -> Scan:
        """The same data under another name."""
        old = self.origin
        origin = old and Origin((subject, run), old.known, lambda: old.mark or old.known)
        return replace(self, subject=subject, run=run, origin=origin)

    def mark_of(self, values: np.ndarray) -> str:
        """The mark of what `load` gave."""
        if self.targets:
            return mark_of_profiles(values, self.frames.start)
        if self.kind == "labels":
            return ""  # Two people may well have the same.
        if self.kind == "connectome":
            return mark_of_edges(values, self.frames.start)
        if self.kind == "maps":
            return mark_of_maps(values, self.frames.numbers)
        may_be_maps = self.in_memory and self.step is None
        return (mark_of_array if may_be_maps else mark_of_rows)(values, self.frames.numbers)

    def marked(self, reloadable: bool = True) -> Scan:
        """The scan with an `origin`. If it has none, its own data are marked when first loaded.

        If the mark is wanted before that, a `reloadable` scan is loaded to find it.
        """
        if self.origin:
            return self
        origin = Origin((self.subject, self.run))
        if reloadable:
            origin.find = lambda: self.mark_of(self.load())

        def load() -> np.ndarray:
            values = self.load()
            if origin.known is None:
                origin.settle(self.mark_of(values))
            return values

        return replace(self, origin=origin, load=load)

    def keeping(self, rows: np.ndarray) -> Scan:
        """The scan without the frames or maps where `rows` is false. The rest keep their numbers."""
        if rows.all():
            return self
        dropped = tuple(sorted((*self.frames.dropped, *self.frames.numbers[~rows].tolist())))
        frames = replace(self.frames, dropped=dropped)
        names = tuple(compress(self.map_names, rows))
        return replace(
            self,
            frames=frames,
            map_names=names,
            load=lambda: self.load().T.compress(rows, axis=1).T,
        )

    def described(self) -> Scan:
        """The scan's description alone, which can be kept without keeping its data in memory."""
        return replace(self, load=_no_data)

    def within(self, start: int, stop: int | None) -> Scan:
        """The part of a series, or the maps, whose original frame numbers are in `start:stop`."""
        self.require("series", "maps", remedy=f"Leave out {option('frames')}.")
        stop = self.frames.stop if stop is None else stop
        frames = Frames(
            self.frames.length,
            max(start, self.frames.start),
            stop,
            tuple(number for number in self.frames.dropped if start <= number < stop),
        )
        if stop > self.frames.stop or frames.start + len(frames.dropped) >= stop:
            raise HatoolsError(
                f"{self}: has frames {self.frames}, so it cannot give {option('frames')} "
                f"{start}:{stop}. Frames count from 0, and the end is left out."
            )
        first = int(np.searchsorted(self.frames.numbers, start))
        rows = slice(first, first + len(frames))
        return replace(
            self, frames=frames, map_names=self.map_names[rows], load=lambda: self.load()[rows]
        )


def name_in_words(subject: str, run: str) -> str:
    return f"subject '{subject}'" + f", run '{run}'" * (run != UNNAMED)


def is_plausible_step(seconds: float | None) -> bool:
    return seconds is not None and _SHORTEST_STEP <= seconds <= _LONGEST_STEP


def require_same_step(first: Scan, other: Scan) -> None:
    """Refuse to pair the frames of runs that were sampled at different rates."""
    if first.step and other.step and abs(first.step - other.step) > _SAME_STEP * first.step:
        remedy = f"Use {option('features', 'connectivity')}."
        if not (is_plausible_step(first.step) and is_plausible_step(other.step)):
            remedy = "If a header is wrong, give RepetitionTime in a JSON sidecar."
        raise HatoolsError(
            f"{other}: has a frame every {other.step:g} s, and {first} one every "
            f"{first.step:g} s, so their frames do not correspond. {remedy}"
        )


def _no_data() -> np.ndarray:
    raise AssertionError("only the description of this scan was kept")
