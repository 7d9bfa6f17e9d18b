"""An atlas for each scan: one for everyone, or each subject's own.

`ha-apply --reverse` makes an own atlas from a transform, which is a fingerprint and has seen its
training run. Means within that atlas must carry the transform's record, as aligned scans do.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from hatools.core.scan import UNTRACED, Alignment, Scan
from hatools.errors import HatoolsError, option
from hatools.io.formats.atlas_file import read_atlas
from hatools.io.formats.base import Hints
from hatools.io.formats.dispatch import read_scan
from hatools.io.masks import is_pattern
from hatools.io.metadata.naming import file_for, host_in, other_hemisphere
from hatools.names import subject_key
from hatools.notices import silenced
from hatools.space.atlas import Atlas
from hatools.space.layout import digest


@dataclass(frozen=True)
class TracedAtlas:
    """An atlas, with the transform that took it `into` one subject's anatomy, if any did."""

    atlas: Atlas
    alignment: Alignment | None
    files: tuple[str, ...] = ()
    """Those that a pattern named, which no output may replace."""

    def recorded_in(self, scan: Scan) -> Scan:
        """The scan with the record that its means will need. One in another anatomy is refused."""
        made, before = self.alignment, scan.alignment
        sources = (*scan.sources, *self.files)
        if not (made and made.into):
            return replace(scan, sources=sources)
        host = before.into if before else scan.subject
        if not host:
            raise HatoolsError(
                f"{scan}: is aligned to a template, and {self.atlas.name} is subject {made.into}'s "
                "own atlas. Give the group's atlas, or the scans as they were before alignment."
            )
        if subject_key(host) != subject_key(made.into):
            pattern = option("atlas", "'own/atlas_into-{subject}.dlabel.nii'")
            raise HatoolsError(
                f"{scan}: is in the anatomy of subject {host}, and {self.atlas.name} is subject "
                f"{made.into}'s own atlas. Give everyone their own, as in {pattern}, or the group's."
            )
        return replace(scan.marked(), alignment=_through_both(scan, made), sources=sources)


def _through_both(scan: Scan, made: Alignment) -> Alignment:
    """The record of any transform that the scan went through, and of the one that `made` its atlas."""
    if made.template == UNTRACED.template:
        return UNTRACED
    if before := scan.alignment:
        training = tuple(dict.fromkeys(before.training + made.training))
        return replace(
            before, transform=digest(before.transform, made.transform), training=training
        )
    # The parcels are common to all subjects. Another identity keeps their means from aligned ones.
    return replace(made, template=f"{made.template}-own-parcels", into=None, run=scan.run)


def read_traced(
    name: str | Path, cortex_only: bool, labels: Path | None = None, is_own: bool = False
) -> TracedAtlas:
    """A subject's own atlas keeps its empty parcels, so that everyone's are the same list."""
    alignment = _alignment_of(Path(name))
    atlas = read_atlas(name, cortex_only, labels, with_empty=is_own or bool(alignment))
    return TracedAtlas(atlas, alignment)


def atlas_finder(
    name: str, cortex_only: bool, labels: Path | None
) -> Callable[[Scan], TracedAtlas]:
    """What gives each scan's atlas, from a built-in one's name, a file's, or a pattern for files."""
    if not is_pattern(Path(name)):
        everyones = read_traced(name, cortex_only, labels)
        return lambda scan: everyones

    @lru_cache(maxsize=4)
    def own(path: Path) -> TracedAtlas:
        files = tuple(map(str, (path, *other_hemisphere(path))))
        return replace(read_traced(path, cortex_only, labels, is_own=True), files=files)

    return lambda scan: own(file_for(name, scan))


def _alignment_of(path: Path) -> Alignment | None:
    """From the file's header or, where that is lost, from the `_into-SUBJECT` in its name."""
    if not path.is_file():
        return None
    # Many an atlas is not readable as a scan, and `read_atlas` reports any that is damaged.
    with suppress(HatoolsError), silenced():
        if (alignment := read_scan(path, Hints(needs_mask=False)).alignment) and alignment.into:
            return alignment
    host = unquote(host_in(path).removeprefix("_into-"))
    return replace(UNTRACED, into=host) if host else None
