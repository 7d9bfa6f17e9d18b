"""What a scan's file is called in an output folder: `SUBJECT_RUN`, or as BIDS derivatives are."""

import re
from pathlib import PurePath

from hatools.core.distinct import host_of
from hatools.core.scan import Scan
from hatools.io.metadata.naming import file_stem, split_suffix
from hatools.space.layout import Grayordinates

# As fMRIPrep and XCP-D order the entities that follow a run's. Any others come first.
_ORDER = ("hemi", "space", "cohort", "atlas", "seg", "res", "den", "stat", "desc")
_CONTROLS = {"smooth": "smoothed", "shuffle": "shuffled"}


def is_in_tree(scan: Scan) -> bool:
    """Whether the scan came from a BIDS tree, and so goes into one."""
    return scan.in_tree and _is_bids(scan)


def _is_bids(scan: Scan) -> bool:
    """A lone file's suffix, with no entity such as `space-`, does not make it a derivative."""
    derivative = any("-" in word for word in scan.entities) or (scan.in_tree and scan.entities)
    return bool(derivative and re.fullmatch(r"sub-[^\W_]+", scan.subject))


def stem_for(scan: Scan, side: str = "") -> str:
    """The file's path in the folder, less its ending. `side` is such as `_hemi-L`."""
    if not _is_bids(scan):
        return file_stem(scan.subject, scan.run, host_of(scan)) + side
    words = [*scan.entities, *filter(None, [side.lstrip("_")])]
    entities = dict(word.split("-", 1) for word in words if "-" in word)
    for options in scan.steps("ha-parcellate"):
        key = "seg" if "seg" in entities else "atlas"
        entities[key] = _label(str(options.get("atlas", "")))
    entities["desc"] = _description(entities.get("desc", ""), scan)
    keys = sorted(entities, key=lambda key: _ORDER.index(key) if key in _ORDER else -1)
    words = [f"{key}-{entities[key]}" for key in keys if entities[key]]
    stem = file_stem(scan.subject, "_".join(filter(None, [scan.run, *words])), host_of(scan))
    stem += f"_{suffix}" if (suffix := _suffix(scan)) else ""
    if not scan.in_tree:
        return stem
    session = re.match(r"ses-[^\W_]+", scan.run)
    return "/".join([scan.subject, *([session[0]] if session else []), "func", stem])


def atlas_stem(atlas: str) -> str:
    """What stands for `{atlas}` in an output's path: the name, without a file's folder and ending."""
    return re.sub(r"[{}*]", "", split_suffix(PurePath(atlas).name)[0])


def atlas_of(scan: Scan) -> str | None:
    """The stem of the atlas that gave the scan's parcels or targets, if it was one of our commands."""
    steps = scan.steps("ha-connectome") if scan.targets else scan.steps("ha-parcellate")
    name = steps[-1].get("targets" if scan.targets else "atlas", "glasser") if steps else None
    return name and atlas_stem(name)


def _label(atlas: str) -> str:
    """An atlas's name in letters and digits, which is all that an entity may have."""
    own = re.search(r"(?:^|_)(?:atlas|seg)-([^_.]+)", atlas)
    return re.sub(r"[\W_]", "", own[1] if own else split_suffix(atlas)[0])


def _description(earlier: str, scan: Scan) -> str:
    """The stages that the run has been through, as in `denoisedAligned`."""
    ours = []
    for step in scan.history:
        if step.program == "ha-clean":
            ours.append("denoised")
        elif step.program == "ha-apply":
            ours.append(_CONTROLS.get(step.options.get("control", ""), "aligned"))
        elif step.program == "ha-transfer":
            ours.append("predicted")
    # Every later stage was preprocessed too.
    stages = dict.fromkeys(filter(None, ["" if ours and earlier == "preproc" else earlier, *ours]))
    return "".join(stage.capitalize() if n else stage for n, stage in enumerate(stages))


def _suffix(scan: Scan) -> str:
    """XCP-D's for what the scan has become, or else the one that it came with."""
    first = "" if "-" in scan.entities[-1] else re.sub(r"\W", "", scan.entities[-1])
    if scan.kind == "connectome":
        return "relmat"
    if scan.kind == "maps":
        return "boldmap" if first in ("bold", "timeseries") else first
    return "timeseries" if first == "bold" and not isinstance(scan.space, Grayordinates) else first
