"""What a calibration check is, and the real data that its nulls are built from."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hatools import api

Draw = Callable[[np.random.Generator], ArrayLike]
"""Builds one data set, runs hatools on it, and says whether it claimed a finding.

It may give several verdicts, such as one for each of many noise targets.
"""


class Check(NamedTuple):
    """A claim that hatools prints, against a true null and against a planted effect."""

    claim: str
    null: str
    under_null: Draw
    planted: Draw
    draws: int = 400
    """Of the null. A quarter as many have the effect."""
    allowed: tuple[float, float] = (0.02, 0.08)
    """The rate of false findings. A guard has no lower limit."""


def data(name: str) -> Path:
    return Path(os.environ["HATOOLS_TEST_DATA"]) / name


@cache
def loaded(
    folder: str, files: str, pattern: str | None = None
) -> list[tuple[api.Scan, np.ndarray]]:
    """A data set's scans with their values, frames x columns, which must not be changed."""
    scans = api.read(sorted(data(folder).glob(files)), pattern)
    return [(scan, np.array(scan.load())) for scan in scans]
