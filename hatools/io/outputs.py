"""Where a command's scans go: a file, a folder, or standard output."""

import fcntl
import json
import os
import stat
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hatools import __version__
from hatools.core.scan import Scan
from hatools.errors import HatoolsError, UsageError, option, require_choice
from hatools.io import pipe
from hatools.io.disk.atomic import Staging, atomic_file, refuse_replacing, staged, together
from hatools.io.disk.files import writing
from hatools.io.disk.moving import is_stream, open_stream, standard_descriptor
from hatools.io.disk.spool import setting_aside
from hatools.io.disk.stopping import cleaning_up
from hatools.io.formats import FORMATS
from hatools.io.formats.base import Format
from hatools.io.formats.dispatch import (
    format_named,
    format_of,
    require_ending,
    usual_endings,
    write_scan,
)
from hatools.io.leftovers import without_leftovers
from hatools.io.metadata.file_names import atlas_of, is_in_tree, stem_for
from hatools.io.store import hdf5, scan_file
from hatools.notices import progress
from hatools.numerics.grouping import grouped

STANDARD_OUTPUT = "standard output"
_HOLDS_ANYTHING = "tsv"
"""A folder's format for a scan that its input's format cannot hold."""
_ATLAS = "{atlas}"
_DESCRIPTION = "dataset_description.json"
NO_SCANS = (
    "there are no scans. An iterator, such as a filter gives, can be used only once: "
    "keep its scans with list() to use them again."
)


def is_folder(output: str | Path) -> bool:
    return str(output).endswith("/") or Path(output).is_dir()


def _has_format(output: Path) -> bool:
    return output.name.lower().endswith(hdf5.SUFFIXES) or bool(format_of(output, to_write=True))


def _is_standard_output(output: str | Path) -> bool:
    linked = standard_descriptor(Path(output)) == 1 and not _has_format(Path(output))
    return output == "-" or linked


def check_output(output: str | Path | None, format: str | None = None) -> None:
    """Refuse a destination that is wrong whatever the scans are."""
    named = None
    require_choice("format", format or _HOLDS_ANYTHING, FORMATS)
    if output is None or _is_standard_output(output):
        if sys.stdout.isatty():
            raise UsageError(
                f"the output is binary. Name a file with {option('output')}, or pipe it to a command."
            )
    elif is_folder(output):
        return
    elif _has_format(path := Path(output)):
        named = format_of(path)
    elif not is_stream(path):
        raise UsageError(
            f"{option('output', output)}: expected a name ending in / or in {usual_endings()}."
        )
    if format and format != named:
        raise UsageError(f"{option('format', format)} is for a folder: {option('output', 'DIR/')}.")


def write_scans(
    scans: Iterable[Scan], output: str | Path | None, format: str | None = None
) -> None:
    """Write to an HDF5 file, a folder (`DIR/`), one scan's file, or standard output (`None`).

    With `{atlas}` in the path, each atlas has its own. A FIFO or device whose name gives no format
    gets what a pipe would. A sequence of scans is checked against the destination before any is
    loaded. An iterator's are taken one at a time.
    """
    check_output(output, format)
    if _ATLAS in str(output):
        _write_by_atlas(scans, str(output), format)
        return
    scans = list(_one_atlas(scans)) if isinstance(scans, Sequence) else _one_atlas(scans)
    with _destination(output, format, scans if isinstance(scans, Sequence) else []) as write:
        write(scans)


@contextmanager
def _destination(
    output: str | Path | None, format: str | None, known: Sequence[Scan]
) -> Iterator[Callable[[Iterable[Scan]], None]]:
    """A function that writes scans there, once the place has been checked for those `known`."""
    inputs = {source for scan in known for source in scan.sources}
    if output is None or _is_standard_output(output):
        with writing(STANDARD_OUTPUT):
            yield lambda scans: _to_standard_output(_each(scans))
    elif is_folder(output):
        with staged(Path(output), output) as staging:
            names = [_file_name(scan, _format_for(scan, format)) for scan in known]
            refuse_replacing((Path(output) / name for name in names), inputs)
            yield lambda scans: write_into(staging, scans, format)
    elif not _has_format(Path(output)):
        with writing(output), open_stream(Path(output)) as stream:
            yield lambda scans: pipe.write(_each(scans), stream)
    else:
        with atomic_file(Path(output), inputs) as (_, staging):
            yield lambda scans: write_file(scans, len(known), Path(output), staging)


def _one_atlas(scans: Iterable[Scan]) -> Iterator[Scan]:
    """Refuse a run in the parcels of several atlases, as no command could read those together."""
    before = None
    for scan in scans:
        run, atlas = (scan.subject, scan.run, scan.frames), atlas_of(scan)
        if before and before[0] == run and atlas and before[1] not in (None, atlas):
            example = option("output", f"{_ATLAS}.h5")
            raise UsageError(f"each atlas needs an output of its own. Name them as in {example}.")
        before = run, atlas
        yield scan


def _write_by_atlas(scans: Iterable[Scan], pattern: str, format: str | None) -> None:
    """A run's atlases come together, so all scans are set aside before any output is written."""

    def path_for(scan: Scan) -> str:
        if not (atlas := atlas_of(scan)):
            raise UsageError(f"{scan}: was made with no atlas, to stand for {_ATLAS} in {pattern}.")
        return pattern.replace(_ATLAS, atlas)

    known = grouped(scans, path_for) if isinstance(scans, Sequence) else {}
    keep, waiting, writers = setting_aside(), defaultdict(list), {}
    with together(), ExitStack() as stack:

        def prepare(path: str) -> None:
            if path not in writers:
                writers[path] = stack.enter_context(_destination(path, format, known.get(path, [])))

        for path in known:
            prepare(path)
        for scan in _each(scans):
            prepare(path := path_for(scan))
            waiting[path].append(keep(scan))
        for path, own in waiting.items():
            with writing(path):
                writers[path](iter(own))


def _each(scans: Iterable[Scan], staging: Staging | None = None) -> Iterator[Scan]:
    """The scans, of which there must be some. No file of the `staging` may replace their sources."""
    scan = None
    for scan in progress(scans, "Scans"):
        if staging:
            staging.protect(scan.sources)
        yield scan
    if scan is None:
        raise HatoolsError(NO_SCANS)


def output_is_redirected() -> bool:
    return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)


def _to_standard_output(scans: Iterable[Scan]) -> None:
    if output_is_redirected():
        with redirected_file() as path:
            scan_file.write(scans, path)
    else:
        pipe.write(scans, sys.stdout.buffer)


@contextmanager
def redirected_file() -> Iterator[Path]:
    """A path to the file that the shell made standard output. A failure leaves it empty."""
    if os.fstat(sys.stdout.fileno()).st_size:
        raise HatoolsError(
            f"{STANDARD_OUTPUT}: is a file with something in it. Use > or {option('output')}."
        )
    if sys.__stderr__ and os.path.sameopenfile(sys.stdout.fileno(), sys.__stderr__.fileno()):
        raise HatoolsError(
            f"{STANDARD_OUTPUT}: is the file that messages go to, which would corrupt it. "
            f"Use {option('output')}, or send them elsewhere with 2>."
        )
    # HDF5 reads back what it writes, and the shell opened the file for writing only.
    path = f"/dev/fd/{sys.stdout.fileno()}"
    if sys.platform == "darwin":
        path = os.fsdecode(fcntl.fcntl(sys.stdout, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    finished = False
    with cleaning_up(lambda: None if finished else os.truncate(path, 0)):
        yield Path(path)
        finished = True


def _format_for(scan: Scan, chosen: str | None) -> Format:
    """A scan's format in a folder: the chosen one, or else that of its input."""
    keeps_own = scan.format in FORMATS and format_named(scan.format).ending_for(scan)
    return format_named(chosen or (scan.format if keeps_own else _HOLDS_ANYTHING))


def _file_name(scan: Scan, format: Format, tag: str = "") -> str:
    return stem_for(scan, tag) + require_ending(scan, format)


def earlier_files(folder: Path, scan: Scan, format: str | None) -> list[Path]:
    """The files in a folder that writing the scan there would replace."""
    chosen = _format_for(scan, format)
    paths = (folder / _file_name(part, chosen, tag) for tag, part in chosen.split(scan))
    return [path for path in paths if path.exists()]


def write_into(staging: Staging, scans: Iterable[Scan], format: str | None) -> None:
    """Stage a file for each scan, or for each part of it if the format splits scans."""
    written: dict[str, str] = {}
    for whole in without_leftovers(_each(scans, staging), staging.folder):
        require_ending(whole, chosen := _format_for(whole, format))
        for tag, scan in chosen.split(whole):
            name = _file_name(scan, chosen, tag)
            if name.casefold() in written:
                raise HatoolsError(
                    f"{written[name.casefold()]} and {scan} would both be written to "
                    f"{staging.folder / name}. Write an .h5 file, or rename one with {option('manifest')}."
                )
            written[name.casefold()] = str(scan)
            write_scan(scan, chosen, name, staging)
        if is_in_tree(whole) and _DESCRIPTION not in staging.moves:
            _describe_dataset(staging)


def _describe_dataset(staging: Staging) -> None:
    """BIDS tools know a folder of derivatives by this file."""
    if not os.path.lexists(staging.folder / _DESCRIPTION):
        maker = {"Name": "hatools", "Version": __version__}
        about = {"Name": "hatools", "BIDSVersion": "1.9.0", "DatasetType": "derivative"}
        staging.path(_DESCRIPTION).write_text(
            json.dumps(about | {"GeneratedBy": [maker]}, indent=2)
        )


def write_file(scans: Iterable[Scan], count: int, output: Path, staging: Staging) -> None:
    """Stage an HDF5 file, or another format's single scan. There are at least `count` scans."""
    if (name := format_of(output)) is None:
        scan_file.write(_each(scans, staging), staging.path(output.name))
        return
    for number, scan in enumerate(_each(scans, staging)):
        if number or count > 1:
            raise HatoolsError(
                f"{output}: holds one scan, and there are more. Write an .h5 or a DIR/."
            )
        require_ending(scan, format := format_named(name))
        format.check_name(scan, output)
        write_scan(scan, format, output.name, staging)
