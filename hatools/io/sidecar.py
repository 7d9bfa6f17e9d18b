"""The JSON file that holds a scan's header and space where its own format cannot.

The entry is under `hatools`, then the data file's name ending, so it can share a BIDS sidecar.
"""

import json
from functools import lru_cache
from pathlib import Path

from hatools.errors import HatoolsError
from hatools.io.atomic import Staging
from hatools.io.files import reading
from hatools.io.header import header_of, to_json
from hatools.io.naming import split_suffix
from hatools.scan import Scan
from hatools.space.layout import Record, Space, space_from_record

VERSION = 1


def _contents(path: Path) -> Record:
    sidecar = path.with_name(f"{split_suffix(path.name)[0]}.json")
    if not sidecar.is_file():
        return {}
    with reading(sidecar, "a JSON object"):
        return dict(json.loads(sidecar.read_bytes()))


def read(path: Path) -> tuple[Record | None, Space | None, float | None]:
    """The header and space stored for a file, and BIDS's repetition time."""
    contents = _contents(path)
    entry = contents.get("hatools", {}).get(split_suffix(path.name)[1])
    if entry is None:
        return None, None, contents.get("RepetitionTime")
    if entry["version"] > VERSION:
        raise HatoolsError(f"{path}: its sidecar is from a later hatools. Upgrade to read it.")
    return entry["header"], _space(to_json(entry["space"])), None


@lru_cache(maxsize=4)
def _space(text: str) -> Space:
    """Cached, so that a cohort's scans share one space in memory."""
    return space_from_record(json.loads(text))


def write(scan: Scan, name: str, staging: Staging) -> None:
    stem, suffix = split_suffix(name)
    contents = _contents(staging.folder / name)
    entry = {"version": VERSION, "header": header_of(scan), "space": scan.space.record()}
    contents.setdefault("hatools", {})[suffix] = entry
    staging.path(f"{stem}.json").write_text(to_json(contents) + "\n")
