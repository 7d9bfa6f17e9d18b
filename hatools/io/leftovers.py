"""What an earlier call left in an output folder, and later commands would read."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from hatools.core.scan import Scan
from hatools.errors import HatoolsError, listing, option
from hatools.io.folders import files_in
from hatools.io.inputs import Reader
from hatools.io.metadata.naming import name_from_path
from hatools.io.tables.behavior import table_key
from hatools.names import run_key
from hatools.notices import silenced


def refuse_excluded(folder: Path, files: Iterable[Path]) -> None:
    """Refuse a folder, if it has any such `files` of subjects who are now excluded."""
    if shown := listing(files, 3):
        raise HatoolsError(
            f"{folder}: holds earlier results of subjects whom {option('exclude')} now leaves out, "
            f"which later commands would read: {shown}. Remove those subjects' files, or name "
            f"another folder. To add to this one, choose with {option('subject')}."
        )


def without_leftovers(scans: Iterable[Scan], folder: Path) -> Iterator[Scan]:
    """Pass the scans on, unless the folder has the like for a subject whom their pipeline excluded.

    A run that others have in the folder, and that is not among the scans, is another call's.
    """
    searched = {frozenset[str]()}
    stale: dict[Path, tuple[str, ...]] = {}
    for scan in scans:
        if scan.excluded not in searched and folder.is_dir():
            searched.add(scan.excluded)
            if found := _earlier_results(folder, scan):
                others = (path for path in files_in(folder) if path not in found)
                if set(found.values()) - {run_key(name_from_path(path).run) for path in others}:
                    refuse_excluded(folder, found)
            stale |= found
        if run_key(scan.run) in stale.values():
            refuse_excluded(folder, stale)
        yield scan


def _earlier_results(folder: Path, new: Scan) -> dict[Path, tuple[str, ...]]:
    """The excluded subjects' files from the command that made the `new` scan, with their runs."""

    def may_be_theirs(path: Path) -> bool:
        """Our names start with the subject's ID, which may have underscores and dots of its own."""
        starts = accumulate(re.split(r"(?=[_.])", path.name))
        return not new.excluded.isdisjoint(map(table_key, starts))

    programs = [step.program for step in new.history]
    homes = (Path(source).parent.resolve() for source in new.sources[:1])
    holds_inputs = any(home.is_relative_to(folder.resolve()) for home in homes)
    found = {}
    for path in files_in(folder, may_be_theirs):
        # What cannot be read will stop later commands by itself.
        with silenced(), suppress(HatoolsError):
            for old in Reader(needs_mask=False).scans_of([path]):
                before = [step.program for step in old.history]
                is_input = holds_inputs and before == programs[:-1]
                made_alike = before[-1:] == programs[-1:] and not is_input
                if made_alike and table_key(old.subject) in new.excluded:
                    found[path] = run_key(old.run)
    return found
