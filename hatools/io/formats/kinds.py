"""Telling maps from a time series in NIfTI, GIFTI and MGH, which seldom say which they hold.

The time step is no guide: a stack of betas has 0, 1 or the run's, and so may a series.
"""

import re
from pathlib import Path

from hatools.core.scan import Scan

STATISTICS = (3, 4, 5, 1001)
"""The intent codes of t, F, z and a parameter's estimate."""
LABELS = 1002

# What SPM, FSL, AFNI, nilearn, FitLins and GLMsingle call their results.
_OF_MAPS = re.compile(
    r"(desc-)?(betas?(md)?|(var)?copes?|[ztf]stats?|spm[tf]|stats|statmaps?|contrasts?|coefs?)\d*"
)
_OF_SERIES = {"bold", "timeseries"}


def _words(path: Path) -> list[str]:
    return re.split(r"[_.]", path.name.lower().partition(".nii")[0])


def is_called_series(path: Path, rows: str | None) -> bool:
    """Whether the user's `rows` or a word of the file's name says that it holds a series."""
    return rows == "frames" or bool(_OF_SERIES & set(_words(path)))


def is_called_maps(path: Path) -> bool:
    words = _words(path)
    # The first of several words may be a subject's name.
    return any(map(_OF_MAPS.fullmatch, words[len(words) > 1 :])) and not _OF_SERIES & set(words)


def as_maps_if(scan: Scan, path: Path, rows: str | None, stated: bool) -> Scan:
    """The scan as maps if the user's `rows`, the header (`stated`) or a word of the file's name says so."""
    maps = rows == "maps" or (rows != "frames" and (stated or is_called_maps(path)))
    return scan.as_maps() if maps else scan
