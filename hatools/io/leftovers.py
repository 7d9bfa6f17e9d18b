"""What an earlier call left in an output folder, and later commands would read."""

import re
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from hatools.errors import HatoolsError, listing, option
from hatools.io.folders import files_in
from hatools.io.inputs import Reader
from hatools.io.subjects import SubjectChoice
from hatools.notices import silenced


def refuse_excluded(folder: Path, subjects: SubjectChoice, program: str) -> None:
    """Refuse a folder that holds the program's results for a subject who is now excluded."""

    def may_be_theirs(path: Path) -> bool:
        """Our names start with the subject's ID, which may have underscores and dots of its own."""
        return any(map(subjects.excludes, accumulate(re.split(r"(?=[_.])", path.name))))

    def is_theirs(path: Path) -> bool:
        # What cannot be read will stop later commands by itself.
        with silenced(), suppress(HatoolsError):
            scans = Reader(needs_mask=False).scans_of([path])
            return any(subjects.excludes(scan.subject) and scan.steps(program) for scan in scans)
        return False

    if not (subjects.excluded.given and folder.is_dir()):
        return
    if stale := list(filter(is_theirs, files_in(folder, may_be_theirs))):
        raise HatoolsError(
            f"{folder}: holds earlier results of subjects whom {option('exclude')} now leaves out, "
            f"which later commands would read: {listing(stale, 3)}. Remove those subjects' files, or "
            f"name another folder. To add to this one, choose with {option('subject')}."
        )
