"""From a command's arguments or standard input to named scans, in a fixed order."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from hatools.core.distinct import distinct_data, distinct_names, joins_among
from hatools.core.piped import Piped
from hatools.core.releases import one_release, pipeline_of
from hatools.core.scan import Scan
from hatools.errors import HatoolsError, UsageError, listing, option, require_choice
from hatools.io import pipe
from hatools.io.disk.files import reading
from hatools.io.folders import files_in, only_runs
from hatools.io.formats import FORMATS
from hatools.io.formats.base import Hints
from hatools.io.formats.dispatch import format_named, format_of, read_scan
from hatools.io.formats.label_volume import read_label_volume
from hatools.io.masks import Mask, is_pattern, masks_of, read_mask, takes_mask
from hatools.io.metadata import sidecar
from hatools.io.metadata.naming import (
    Name,
    entities_of,
    follows_convention,
    match_pattern,
    name_from_path,
    name_from_pattern,
    split_suffix,
)
from hatools.io.store import hdf5, scan_file
from hatools.io.streams import paths_in, spooled
from hatools.io.subjects import SubjectChoice
from hatools.io.tables.manifest import read_manifest
from hatools.io.variants import one_variant
from hatools.names import RunChoice, run_key, subject_key
from hatools.notices import log
from hatools.numerics.grouping import grouped
from hatools.space.layout import Grayordinates, Space

STANDARD_INPUT = "standard input"


@dataclass(frozen=True)
class Reader:
    """Reads a command's inputs: names their scans, and keeps the chosen subjects, runs and frames."""

    pattern: str | None = None
    manifest: Path | None = None
    mask: Path | None = None
    frames: tuple[int, int | None] | None = None
    runs: Sequence[str] | None = None
    subjects: SubjectChoice = field(default_factory=SubjectChoice)
    variant: str | None = None
    """Which of a run's files to take from a folder that has several."""
    needs_mask: bool = True
    """If not, a NIfTI file with no mask is taken whole."""
    absolute: bool = False
    """Whether scans must load in any working folder."""
    compared: bool = True
    """Whether the scans will be compared, so that the same data must not come twice."""
    mix_releases: bool = False
    runs_seen: list[str] = field(default_factory=list)
    """Grows to hold the name of every run in the input, chosen or not."""
    rows: str | None = None
    """As in `Hints`."""
    header: bool | None = None
    """Whether a text file's first row is names, where its values do not show."""
    fitted: Space | None = None
    """The columns of the transform that the scans are for, which stand in for per-run masks."""
    _from_folders: set[str] = field(default_factory=set)
    _passed_over: list[Name] = field(default_factory=list)
    """The runs in folders that `runs` chose among, without opening them."""

    def __post_init__(self) -> None:
        require_choice(
            "kind of rows", self.rows or "frames", ("frames", "regions", "maps", "labelled")
        )

    def read(self, arguments: Sequence[str | Path]) -> Iterable[Scan]:
        """A sorted list if the inputs are files, whose headers are then all checked; else a
        `Piped`. No arguments, or `-`, mean standard input."""
        paths, streams = self.expand(arguments)
        return self.checked(self.scans_of(paths), streams)

    def checked(self, stored: Sequence[Scan], streams: Sequence[Iterator[Scan]]) -> Iterable[Scan]:
        """The chosen scans, unless two have one name or their data cannot go together."""
        scans = distinct_names(self.select(stored, streams))
        scans = scans if self.mix_releases else one_release(scans)
        scans = distinct_data(scans) if self.compared else scans
        return Piped(scans) if streams else list(scans)

    def expand(self, arguments: Sequence[str | Path]) -> tuple[list[Path], list[Iterator[Scan]]]:
        """The files and the streams that the arguments stand for."""
        paths: list[Path] = []
        streams: list[Iterator[Scan]] = []
        for argument in arguments or list(self._manifest) or ["-"]:
            if argument == "-":
                if sys.stdin is None or sys.stdin.isatty():
                    raise UsageError("no input. Name files, or pipe in scans or a list of paths.")
                self._open_stream(sys.stdin.buffer, STANDARD_INPUT, paths, streams)
            else:
                paths.append(Path(argument))
        named: list[Path] = []
        for path in paths:
            if os.path.exists(path) and not (path.is_file() or path.is_dir()):
                with reading(path, "readable"):
                    self._open_stream(path.open("rb"), str(path), named, streams)
            else:
                named.append(path)
        folders = dict.fromkeys(filter(os.path.isdir, named))
        if self.variant and not folders:
            raise UsageError(f"{option('variant')} is for a folder, and no input is one.")
        files = self._runs_in(list(folders)) if folders else []
        # A glob may catch sidecars.
        named = [path for path in named if path not in folders and path.suffix != ".json"]
        if not (named or folders or streams):
            raise HatoolsError(f"{paths[0]}: is a sidecar. Name the data file beside it.")
        for path in self._of_chosen_subjects(named):
            with reading(path, "readable"):
                if _start_of(path).startswith(pipe.SIGNATURE):
                    self._open_stream(path.open("rb"), str(path), files, streams)
                else:
                    files.append(path)
        return files, streams

    def _runs_in(self, folders: Sequence[Path]) -> list[Path]:
        """One file, or one a side, for each chosen run of each chosen subject."""
        found = {path: self._name_by_path(path) for f in folders for path in self._files_in(f)}
        named = {path: found[path] for path in self._of_chosen_subjects(list(found))}
        if not self.manifest:
            named = {path: named[path] for path in only_runs(named, found)}
        shown = listing(folders, 3)
        if not named and not self.subjects.seen:
            raise HatoolsError(f"{shown}: holds no runs. Name their files.")
        if self.runs and all(map(self._is_named_by_path, named)):
            choice = RunChoice(self.runs, (name.run for name in named.values()))
            self._passed_over.extend(named.values())
            named = {path: name for path, name in named.items() if choice.takes(name.run)}
        files = one_variant(named, self.variant, shown) if named else []
        self._from_folders.update(map(os.path.abspath, files))
        return files

    def _files_in(self, folder: Path) -> list[Path]:
        if self.manifest:
            top = Path(os.path.abspath(folder))
            files = [path for path in self._manifest if path.is_relative_to(top)]
        elif pattern := self.pattern:
            files = files_in(folder, lambda path: bool(match_pattern(path, pattern)))
        else:
            files = files_in(folder)
        if not files and self._naming_option:
            raise HatoolsError(f"{folder}: holds no runs that {self._naming_option} names.")
        return files

    def _name_by_path(self, path: Path) -> Name:
        return self._given_name(path, "") or name_from_path(path)

    def _is_named_by_path(self, path: Path) -> bool:
        """Whether the path tells subject and run, which an HDF5 file's or a bare name's need not."""
        if self._naming_option:
            return bool(self._name_by_path(path).run)
        return follows_convention(path) and path.suffix.lower() not in hdf5.SUFFIXES

    def _of_chosen_subjects(self, paths: list[Path]) -> list[Path]:
        """Less those whose paths say that they are somebody else's, which are never opened."""
        if not self.subjects:
            return paths
        owners = {path: self._name_by_path(path) for path in paths}
        # A name such as all_runs.h5 only looks like SUBJECT_RUN, so some ID must bear that out.
        borne_out = self.subjects.are_among(name.subject for name in owners.values() if name.run)

        def is_anothers(path: Path, name: Name) -> bool:
            sure = bool(self._naming_option) or follows_convention(path)
            holds_one = path.suffix.lower() not in hdf5.SUFFIXES
            likely = self.subjects.excludes(name.subject) or (borne_out and holds_one)
            return (sure or (likely and bool(name.run))) and not self.subjects.takes(name.subject)

        return [path for path in paths if not is_anothers(path, owners[path])]

    def scans_of(self, paths: Iterable[Path]) -> list[Scan]:
        """The files' scans in order of subject and run, duplicates included."""
        paths = list(paths)
        masks = self._masks(paths)
        each = chain.from_iterable(self._read_file(path, masks.get(path)) for path in paths)
        scans: list[Scan] = []
        for scan in sorted(each, key=lambda s: (s.sort_key, str(s))):
            same_run = scans and scans[-1].sort_key == scan.sort_key
            if same_run and (both := _joined(scans[-1], scan)):
                scans[-1] = both
            else:
                scans.append(scan)
        return [scan.marked() for scan in scans]

    def _masks(self, paths: Sequence[Path]) -> dict[Path, Mask]:
        if self.mask and not is_pattern(self.mask):
            return dict.fromkeys(paths, Mask(read_mask(self.mask), self.mask))
        volumes = {path: self._name_by_path(path) for path in paths if takes_mask(path)}
        return masks_of(volumes, str(self.mask or ""), self.needs_mask, self.fitted)

    def _read_file(self, path: Path, mask: Mask | None) -> list[Scan]:
        place = path.absolute() if self.absolute else path
        if is_hdf5(path):
            return self._renamed(path, scan_file.read(place))
        voxels, mask_file = mask or (None, None)
        scan = None
        if (
            self.fitted
            and (takes_mask(path) or format_of(path) == "mgh")
            and not sidecar.is_ours(path)
        ):
            scan = None if self.rows else read_label_volume(place, self.fitted)
            # A group's map has no mask beside it, and the fit says which voxels are wanted.
            if isinstance(self.fitted, Grayordinates) and not self.fitted.on_surface.any():
                voxels = voxels or self.fitted
        scan = scan or read_scan(place, Hints(voxels, self.needs_mask, self.rows, self.header))
        name = self._given_name(path, scan.run) or (
            Name(scan.subject, scan.run) if scan.subject else name_from_path(path)
        )
        helpers = (str(helper) for helper in (self.manifest, mask_file) if helper)
        sources, pipeline = (*scan.sources, *helpers), scan.pipeline or pipeline_of(path.name)
        found = os.path.abspath(path)
        in_tree = found in self._from_folders and Path(found).parent.name == "func"
        scan = replace(scan, sources=sources, pipeline=pipeline, in_tree=scan.in_tree or in_tree)
        # A run that was named otherwise may hold any of these words.
        if not (scan.entities or self._naming_option) and name == name_from_path(path):
            scan = replace(scan, entities=entities_of(path))
        return [scan.renamed(*name)]

    def _given_name(self, path: Path, known_run: str) -> Name | None:
        """What the manifest or the pattern calls a file."""
        if self.manifest:
            if (name := self._manifest.get(Path(os.path.abspath(path)))) is None:
                raise HatoolsError(f"{path}: is not listed in {self.manifest}.")
            return name
        return name_from_pattern(path, self.pattern, known_run) if self.pattern else None

    def _renamed(self, path: Path, scans: list[Scan]) -> list[Scan]:
        """An HDF5 file's scans, under any name given to the file. No two names may become one."""
        renamed: list[Scan] = []
        origins: dict[Name, tuple[str, str]] = {}
        for scan in scans:
            if (given := self._given_name(path, scan.run)) is None:
                return scans
            name, own = Name(given.subject, given.run or scan.run), (scan.subject, scan.run)
            if scan.subject != scans[0].subject or origins.setdefault(name, own) != own:
                several = "runs" if scan.subject == scans[0].subject else "subjects"
                raise UsageError(
                    f"{path}: holds several {several}, and {self._naming_option} gives a file one "
                    f"name. Leave it out, or write one file a scan with {option('output', 'DIR/')}."
                )
            sources = (*scan.sources, str(self.manifest)) if self.manifest else scan.sources
            renamed.append(replace(scan, sources=sources).renamed(*name))
        return renamed

    @property
    def _naming_option(self) -> str | None:
        return option("manifest") if self.manifest else option("pattern") if self.pattern else None

    def _open_stream(
        self, stream: BinaryIO, name: str, paths: list[Path], streams: list[Iterator[Scan]]
    ) -> None:
        """Add what a stream holds: another command's scans, an HDF5 file, or one path a line."""
        start = stream.read(len(pipe.MAGIC))
        if not start.startswith((pipe.SIGNATURE, hdf5.SIGNATURE)):
            paths += paths_in(stream, start, name)
        elif self._naming_option:
            raise UsageError(
                f"{name}: holds scans that have no paths for {self._naming_option} to name. "
                "Give it to the command that reads the files."
            )
        elif start == hdf5.SIGNATURE:
            paths.append(
                Path(f"/dev/fd/{stream.fileno()}") if stream.seekable() else spooled(stream)
            )
        else:
            streams.append(pipe.read(stream, name, start))

    def select(self, stored: Sequence[Scan], streams: Sequence[Iterator[Scan]]) -> Iterator[Scan]:
        """The chosen scans of the files and then of the streams, cut to the chosen frames."""
        with self.subjects.checking():
            stored = [scan for scan in stored if self.subjects.takes(scan.subject)]
            piped = (scan for scan in chain(*streams) if self.subjects.takes(scan.subject))
            names = [*self._passed_over, *(Name(scan.subject, scan.run) for scan in stored)]
            choice = RunChoice(self.runs or (), (name.run for name in names))
            subjects = {subject_key(name.subject): name.subject for name in names}
            taken = set()
            self.runs_seen.extend(choice.known.values())
            stored = self._without_joins(
                [s for s in stored if choice.takes(s.run) or not self.runs]
            )
            for scan in chain(stored, (scan.marked(reloadable=False) for scan in piped)):
                if run_key(scan.run) not in choice.known:
                    self.runs_seen.append(scan.run)
                subjects.setdefault(key := subject_key(scan.subject), scan.subject)
                if choice.takes(scan.run) or not self.runs:
                    if excluded := self.subjects.excluded_keys:
                        scan = replace(scan, excluded=_union(excluded, scan.excluded))
                    taken.add(key)
                    yield scan.within(*self.frames) if self.frames else scan
        choice.require_all_used()
        if self.runs and (lacking := [name for key, name in subjects.items() if key not in taken]):
            log.warning(
                "left out, having no run that %s names: %s", option("run"), listing(lacking)
            )

    def _without_joins(self, scans: list[Scan]) -> list[Scan]:
        """Less the concatenations that pipelines put in a folder beside the runs themselves."""
        if not self._from_folders:
            return scans
        subjects = grouped(scans, lambda scan: subject_key(scan.subject)).values()
        joins = {
            whole: None
            for own in subjects
            for whole, _ in joins_among(own)
            if os.path.abspath(whole.sources[0]) in self._from_folders
        }
        if joins:
            log.info("left out, as concatenations of other runs: %s", listing(joins, 2))
        return [scan for scan in scans if scan not in joins]

    @cached_property
    def _manifest(self) -> dict[Path, Name]:
        return read_manifest(self.manifest) if self.manifest else {}


_union = lru_cache(maxsize=4)(frozenset[str].union)
"""Cached, so that a cohort's scans share one set in memory."""


def _joined(first: Scan, second: Scan) -> Scan | None:
    """One scan from two files of a run, if their format keeps a scan in parts."""
    alike = first.format == second.format and first.format in FORMATS
    return format_named(first.format).join(first, second) if alike else None


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(pipe.MAGIC))


def is_hdf5(path: Path) -> bool:
    return path.suffix.lower() in hdf5.SUFFIXES or _start_of(path) == hdf5.SIGNATURE


def stem_of(path: Path) -> str:
    """A file's name without its ending, if that is a known one: `a.h5` gives `a`, and `a.b` stays."""
    known = path.suffix.lower() in hdf5.SUFFIXES or format_of(path)
    return split_suffix(path.name)[0] if known else path.name
