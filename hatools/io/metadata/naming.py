"""Whose scan a file is, from its path; and the file name for a scan."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hatools.core.scan import Scan
from hatools.errors import HatoolsError, UsageError, listing, option
from hatools.names import HCP_VISIT, run_key

# Any extension, with what CIFTI and GIFTI put before theirs and gzip after.
_SUFFIX = re.compile(r"(\.([dp]{1,2}(tseries|scalar|conn)|d?label|func|shape))?\.\w+(\.gz)?$", re.I)
_HCP_RUN = re.compile(r"(?:^|[._])[rt]fMRI_([^.]+?)(?:_Atlas|_hp\d|_MSM|\.|$)", re.IGNORECASE)
# What HCP's and DCAN's pipelines put after a run's name.
_HCP_STEPS = re.compile(r"_(Atlas|DCANBOLDProc).*")
# Folders that hold a subject's files, and do not name the subject.
_INNER_FOLDER = re.compile(r"[rt]fMRI_.*|Results|files|func")
# From the surest, since `left` may be a run's name where something else gives the side.
_HEMISPHERES = (
    re.compile(r"(^|[._])hemi-(?P<side>[lr]h?|left|right)(?=[._]|$)", re.IGNORECASE),
    re.compile(r"^(?P<side>[lr])h\."),
    re.compile(r"[._](?P<side>[LR]|[lr]h)(?=[._]|$)"),
    re.compile(r"[._](cortex_?)?(?P<side>[lr]h|left|right)(?=[._]|$)", re.IGNORECASE),
    re.compile(r"[._](?P<side>[lr])$"),
    re.compile(r"^(?P<side>[lr]h|[Ll]eft|[Rr]ight|[LR])([._]|$)"),
)
_MGH = (".mgz", ".mgh")
# FreeSurfer's users put the mesh among a name's words, as in rest.fsa5.lh.mgz.
_FSAVERAGE = re.compile(r"[._](fsaverage[3-7]?|fsa[3-7]|fsnative)(?=[._]|$)")
_INTO = re.compile(r"_into-[^_]+(?=(_hemi-[LR]|_[^\W_]+)?$)")
# BIDS entities and suffixes that say how a file was derived, not what was acquired.
_DERIVED = re.compile(
    r"(space|den|res|desc|atlas|seg|stat|meas|measure|hemi|cohort|hash)(-.*)?"
    r"|bold|timeseries|boldmap|relmat|conmat"
)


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


def is_bids(path: Path) -> bool:
    return path.name.lower().startswith("sub-")


def follows_convention(path: Path) -> bool:
    """Whether the path is HCP's or BIDS's, and so surely says whose the file is."""
    return _by_convention(path) is not None


def entities_of(path: Path) -> tuple[str, ...]:
    """The words of a BIDS name that are neither the subject's nor the run's."""
    if not (is_bids(path) and (name := _by_convention(path))):
        return ()
    return tuple(
        word for word in _stem(path).split("_")[1:] if word and word not in name.run.split("_")
    )


def host_in(path: Path) -> str:
    """The `_into-OTHER` of a file's name, if it has one."""
    return found[0] if (found := _INTO.search(split_suffix(path.name)[0])) else ""


def variant_of(path: Path, name: Name) -> str:
    """What a file's name says beyond whose run it is, and which side.

    >>> variant_of(Path("sub-1_run-2_hemi-L_space-fsLR_bold.func.gii"), Name("sub-1", "run-2"))
    'space-fsLR_bold.func.gii'
    """
    own = {*run_key(name.subject), *run_key(name.run)}
    words = [word for word in _stem(path).split("_") if not own.issuperset(run_key(word))]
    stem, ending = split_suffix(path.name)
    if ending.lower() in _MGH and (mesh := _FSAVERAGE.search(stem)):
        words.append(mesh[1])
    # The two files of a pair are one variant.
    return ("_".join(words) + ending.removesuffix(".gz").replace(".hdr", ".img")).lstrip(".")


def split_hemisphere(stem: str) -> tuple[str, str]:
    """A surface file's stem without its side, and that side: `L`, `R` or nothing."""
    for pattern in _HEMISPHERES:
        if found := list(pattern.finditer(stem)):
            last = found[-1]
            return stem[: last.start()] + stem[last.end() :], last["side"][0].upper()
    return stem, ""


def has_side_before_ending(name: str) -> bool:
    """Whether a file's ending is that of a format with one hemisphere a file."""
    return name.lower().endswith((".gii", ".gii.gz", ".annot", *_MGH))


def other_hemisphere(path: Path) -> list[Path]:
    """The file beside a hemisphere's whose name differs only in its side, if there is one."""

    def parts(file: Path) -> tuple[str, str, str]:
        stem, ending = split_suffix(file.name)
        return (*split_hemisphere(stem), ending)

    stem, side, ending = parts(path)
    if not (side and has_side_before_ending(path.name)):
        return []
    wanted = stem, "R" if side == "L" else "L", ending
    found = [other for other in sorted(path.parent.glob(f"*{ending}")) if parts(other) == wanted]
    # Of several, such as a.rh.annot and a.R.annot, the one whose name is most alike.
    return sorted(
        found, key=lambda other: sum(map(str.__ne__, other.name, path.name, strict=False))
    )[:1]


def _stem(path: Path) -> str:
    stem = split_suffix(path.name)[0]
    stem = split_hemisphere(stem)[0] if has_side_before_ending(path.name) else stem
    return _INTO.sub("", _FSAVERAGE.sub("", stem) if path.suffix.lower() in _MGH else stem)


def _by_convention(path: Path) -> Name | None:
    # Not `resolve`: a link's target, as in DataLad, has lost the names.
    folders, stem = Path(os.path.abspath(path)).parts[1:-1], _stem(path)
    hcp = _HCP_RUN.search(stem)
    if "MNINonLinear" in folders[1:]:
        place = len(folders) - 1 - folders[::-1].index("MNINonLinear")
        run = folders[place + 2] if len(folders) > place + 2 else _HCP_STEPS.sub("", stem)
        return _in_hcp_tree(folders[:place], re.sub(r"^[rt]fMRI_", "", run))
    if hcp:
        return _in_hcp_tree([stem[: hcp.start()]] if hcp.start() else folders, hcp[1])
    words = stem.split("_")
    if words[0].lower().startswith("sub-"):
        return Name(words[0], _bids_run(words[1:], folders))
    # A name such as `rest.nii` or `task-rest_bold.nii` leaves the subject to its folder.
    if len(words) == 1 or "-" in words[0]:
        subjects = [folder for folder in folders[-3:] if folder.startswith("sub-")]
        return Name(subjects[-1], _bids_run(words, folders)) if subjects else None
    return None


def _in_hcp_tree(folders: Sequence[str], run: str) -> Name:
    """The name of an HCP run that lies under these folders, which may give a session too."""
    outer = ["", "", *(folder for folder in folders if not _INNER_FOLDER.fullmatch(folder))]
    subject, session = outer[-1], ""
    if subject.startswith("ses-"):
        subject, session = outer[-2:]
    elif outer[-2].startswith("ses-") and outer[-3].startswith("sub-"):
        subject, session = outer[-3:-1]
    elif visit := HCP_VISIT.search(subject):
        subject, session = subject[: visit.start()], f"ses-{visit[1]}"
    elif both := re.fullmatch(r"(.+)_(ses-[^_]+)", subject):
        subject, session = both.groups()
    words = run.removeprefix(f"{subject}_").split("_")
    if session and not any(word.startswith("ses-") for word in words):
        words.insert(0, session)
    return Name(subject, "_".join(words))


def _bids_run(words: list[str], folders: tuple[str, ...]) -> str:
    kept = [word for word in words if not _DERIVED.fullmatch(word)]
    if any(word.startswith("task-") for word in kept):
        kept = [word for word in kept if "-" in word]
    if not any(word.startswith("ses-") for word in kept):
        kept[:0] = [folder for folder in folders[-2:] if folder.startswith("ses-")][:1]
    return "_".join(kept)


def name_from_pattern(path: Path, pattern: str, known_run: str) -> Name:
    if not (match := match_pattern(path, pattern)):
        raise HatoolsError(f"{path}: does not match {option('pattern')} '{pattern}'.")
    convention = _by_convention(path)
    run = match.groupdict().get("run") or known_run or (convention.run if convention else "")
    return Name(match["subject"], run)


def match_pattern(path: Path, pattern: str) -> re.Match[str] | None:
    """Match the end of a path with `{subject}`, `{run}` and `*`, none of which spans folders."""
    if "{subject}" not in pattern:
        raise UsageError(f"{option('pattern')} '{pattern}' has no {{subject}}.")
    expression = ""
    for piece in re.split(r"(\{subject\}|\{run\}|\*)", pattern.removeprefix("./").lstrip("/")):
        if piece in ("{subject}", "{run}"):
            field = piece[1:-1]
            expression += f"(?P={field})" if f"<{field}>" in expression else f"(?P<{field}>[^/]+?)"
        else:
            expression += "[^/]*" if piece == "*" else re.escape(piece)
    ending = re.compile(f"(?:^|/){expression}$")
    return ending.search(os.path.abspath(path)) or ending.search(str(path))


def file_stem(subject: str, run: str, into: str | None = None) -> str:
    """`SUBJECT_RUN`, and `_into-OTHER` for a scan in another subject's anatomy.

    Whatever could leave the folder, hide the file or act as an option is quoted.
    """
    stem = "_".join(filter(None, (subject, run)))
    unsafe = r"^[.\-]|[/\\%\x00-\x1f\x7f]"
    host = f"_into-{re.sub(f'_|{unsafe}', _quoted, into)}" if into else ""
    return (re.sub(unsafe, _quoted, stem) or "unnamed") + host


def _quoted(character: re.Match[str]) -> str:
    return f"%{ord(character[0]):02X}"


def file_for(pattern: str, scan: Scan) -> Path:
    """The one file that a pattern names for a scan. It may leave out `sub-` and `run-`."""
    return file_named(pattern, Name(scan.subject, scan.run), next(iter(scan.sources), ""), scan)


def file_named(pattern: str, name: Name, source: str, shown: object) -> Path:
    """`file_for`, for a run that is in the file `source` if in any, and is `shown` so in errors."""
    folder = os.path.dirname(os.path.abspath(source)) if source else "."
    # XCP-D can put a hash of its settings among the run's words, in the names of all its files.
    words = os.path.basename(source).split("_") if source else []
    hashed = "_".join(w for w in words if w in name.run.split("_") or w.startswith("hash-"))
    runs = [hashed] * ("hash-" in hashed) + [name.run, name.run.upper()]
    tried = []
    for subject in dict.fromkeys((name.subject, name.subject.removeprefix("sub-"))):
        for run in dict.fromkeys((*runs, name.run.removeprefix("run-"))):
            filled = "*".join(map(glob.escape, pattern.split("*")))
            for field, value in (("{subject}", subject), ("{run}", run), ("{dir}", folder)):
                filled = filled.replace(field, glob.escape(value))
            found = sorted(glob.glob(filled))
            if len(found) > 1:
                raise HatoolsError(f"{shown}: '{pattern}' names several files: {listing(found)}.")
            if found:
                return Path(found[0])
            tried.append(filled)
    raise HatoolsError(f"{shown}: there is no file {tried[0]}, which '{pattern}' names for it.")
