"""Whose scan a file is, from its path; and the file name for a scan."""

import glob
import os
import re
from pathlib import Path
from typing import NamedTuple

from hatools.errors import HatoolsError, UsageError, listing
from hatools.scan import Scan

_SUFFIX = re.compile(
    r"(\.(dtseries|ptseries|dscalar|pscalar|dconn|pconn|dlabel|func|shape|label))?"
    r"\.(nii|gii|npy|tsv|csv|1d|txt|xlsx|h5|hdf5)(\.gz)?$",
    re.IGNORECASE,
)
_HCP_RUN = re.compile(r"(?:^|[._])[rt]fMRI_([^.]+?)(?:_Atlas|_hp\d|_MSM|\.|$)", re.IGNORECASE)
_HEMISPHERE = re.compile(r"^[lr]h\.|[._](hemi-)?([LR]|[lr]h)(?=[._]|$)")
# BIDS entities and suffixes that say how a file was derived, not what was acquired.
_DERIVED = {
    "space",
    "den",
    "res",
    "desc",
    "atlas",
    "seg",
    "stat",
    "meas",
    "measure",
    "hemi",
    "cohort",
}
_BIDS_SUFFIXES = {"bold", "timeseries", "boldmap", "relmat", "conmat"}


class Name(NamedTuple):
    subject: str
    run: str


def split_suffix(name: str) -> tuple[str, str]:
    """A file name's stem and its whole ending, such as `.dtseries.nii`."""
    match = _SUFFIX.search(name)
    return (name[: match.start()], match[0]) if match else (name, "")


def name_from_path(path: Path) -> Name:
    """By HCP's tree, by BIDS, or as `SUBJECT_RUN.ext`."""
    if name := _by_convention(path):
        return name
    subject, _, run = _stem(path).partition("_")
    return Name(subject, run)


def _stem(path: Path) -> str:
    stem, suffix = split_suffix(path.name)
    return _HEMISPHERE.sub("", stem) if suffix.lower().endswith(".gii") else stem


def _by_convention(path: Path) -> Name | None:
    # Not `resolve`: a link's target, as in DataLad, has lost the names.
    folders, stem = Path(os.path.abspath(path)).parts[1:-1], _stem(path)
    hcp = _HCP_RUN.search(stem)
    if "MNINonLinear" in folders[1:]:
        place = len(folders) - 1 - folders[::-1].index("MNINonLinear")
        run_folder = folders[place + 2] if len(folders) > place + 2 else stem
        return Name(folders[place - 1], re.sub(r"^[rt]fMRI_", "", run_folder))
    if hcp:
        outer = (f for f in reversed(folders) if not re.match(r"[rt]fMRI_|Results$", f))
        return Name(stem[: hcp.start()] or next(outer, ""), hcp[1])
    words = stem.split("_")
    if words[0].lower().startswith("sub-"):
        return Name(words[0], _bids_run(words[1:], folders))
    # A name such as `rest.nii` or `task-rest_bold.nii` leaves the subject to its folder.
    if len(words) == 1 or "-" in words[0]:
        subjects = [folder for folder in folders[-3:] if folder.startswith("sub-")]
        return Name(subjects[-1], _bids_run(words, folders)) if subjects else None
    return None


def _bids_run(words: list[str], folders: tuple[str, ...]) -> str:
    kept = [w for w in words if w.partition("-")[0] not in _DERIVED and w not in _BIDS_SUFFIXES]
    if any(word.startswith("task-") for word in kept):
        kept = [word for word in kept if "-" in word]
    if not any(word.startswith("ses-") for word in kept):
        kept[:0] = [folder for folder in folders[-2:] if folder.startswith("ses-")][:1]
    return "_".join(kept)


def name_from_pattern(path: Path, pattern: str, known_run: str) -> Name:
    """Match the end of a path with `{subject}`, `{run}` and `*`, none of which spans folders."""
    if "{subject}" not in pattern:
        raise UsageError(f"--pattern '{pattern}' has no {{subject}}.")
    expression = ""
    for piece in re.split(r"(\{subject\}|\{run\}|\*)", pattern.removeprefix("./").lstrip("/")):
        if piece in ("{subject}", "{run}"):
            field = piece[1:-1]
            expression += f"(?P={field})" if f"<{field}>" in expression else f"(?P<{field}>[^/]+?)"
        else:
            expression += "[^/]*" if piece == "*" else re.escape(piece)
    for text in (os.path.abspath(path), str(path)):
        if match := re.search(f"(?:^|/){expression}$", text):
            convention = _by_convention(path)
            run = (
                match.groupdict().get("run") or known_run or (convention.run if convention else "")
            )
            return Name(match["subject"], run)
    raise HatoolsError(f"{path}: does not match --pattern '{pattern}'.")


def file_stem(subject: str, run: str) -> str:
    """`SUBJECT_RUN`, with whatever could leave the folder, hide the file or act as an option quoted."""
    stem = "_".join(filter(None, (subject, run)))
    unsafe = r"^[.\-]|[/\\%\x00-\x1f\x7f]"
    return re.sub(unsafe, lambda m: f"%{ord(m[0]):02X}", stem) or "unnamed"


def file_for(pattern: str, scan: Scan) -> Path:
    """The one file that a pattern names for a scan. It may leave out `sub-` and `run-`."""
    folder = os.path.dirname(os.path.abspath(scan.sources[0])) if scan.sources else "."
    tried = []
    for subject in dict.fromkeys((scan.subject, scan.subject.removeprefix("sub-"))):
        for run in dict.fromkeys((scan.run, scan.run.upper(), scan.run.removeprefix("run-"))):
            filled = "*".join(map(glob.escape, pattern.split("*")))
            for field, value in (("{subject}", subject), ("{run}", run), ("{dir}", folder)):
                filled = filled.replace(field, glob.escape(value))
            found = sorted(glob.glob(filled))
            if len(found) > 1:
                raise HatoolsError(f"{scan}: '{pattern}' names several files: {listing(found)}.")
            if found:
                return Path(found[0])
            tried.append(filled)
    raise HatoolsError(f"{scan}: there is no file {tried[0]}, which '{pattern}' names for it.")
