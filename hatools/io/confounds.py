"""Confound and censoring tables from fMRIPrep, XCP-D and HCP."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from hatools.clean import Nuisance
from hatools.errors import HatoolsError
from hatools.io.files import reading
from hatools.io.matrix import open_text
from hatools.io.naming import file_for
from hatools.io.tables import fold, no_such_column
from hatools.scan import Scan

_MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
_DISPLACEMENT = "framewise_displacement"
# fMRIPrep's table is a menu of hundreds of columns, which are not meant to be used together.
_FROM_A_MENU = (*_MOTION, "csf", "white_matter")
_FLAGS = ("motion_outlier*", "non_steady_state_outlier*", "outlier*", "censor*", "drop")
_HEAD_RADIUS = 50


@dataclass(frozen=True, eq=False)
class _Table:
    path: Path
    columns: dict[str, np.ndarray]
    named: bool

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values())))

    def matching(self, *patterns: str) -> list[str]:
        return [name for name in self.columns if any(fnmatchcase(name, fold(p)) for p in patterns)]

    def stacked(self, names: Sequence[str]) -> np.ndarray:
        return np.column_stack([np.zeros((self.rows, 0)), *(self.columns[name] for name in names)])

    def is_flag(self, name: str) -> bool:
        return bool(np.isin(self.columns[name], (0, 1)).all())


@dataclass(frozen=True)
class NuisanceFiles:
    """Where each run's tables are, and what to take from them."""

    confounds: str | None = None
    censor: str | None = None
    columns: Sequence[str] = ()
    max_fd: float | None = None

    def __call__(self, scan: Scan) -> Nuisance:
        confounds, censor = (p and _read(file_for(p, scan)) for p in (self.confounds, self.censor))
        tables = [table for table in (confounds, censor) if table]
        rows = tables[0].rows
        if tables[-1].rows != rows:
            raise HatoolsError(
                f"{tables[0].path} has {rows} rows, and {tables[-1].path} {tables[-1].rows}."
            )
        drop = np.zeros(rows, bool)
        flags = _flags(censor) if censor else None
        if flags is not None:
            drop |= flags
        if self.max_fd is not None:
            displacement = next(
                (d for d in map(_displacement, tables[::-1]) if d is not None), None
            )
            if displacement is None and flags is None:
                raise HatoolsError(
                    f"{tables[-1].path}: has no {_DISPLACEMENT} or motion for --max-fd."
                )
            drop |= False if displacement is None else displacement > self.max_fd
        elif censor and flags is None:
            raise HatoolsError(
                f"{censor.path}: has no 0/1 flags. If it holds motion, add --max-fd MM."
            )
        regressors = self._regressors(confounds) if confounds else np.zeros((rows, 0))
        return Nuisance(regressors, drop, tuple(str(table.path) for table in tables))

    def _regressors(self, table: _Table) -> np.ndarray:
        for pattern in self.columns:
            if not table.matching(pattern):
                raise no_such_column(table.path, pattern, list(table.columns))
        from_menu = table.matching(*_FROM_A_MENU) if _DISPLACEMENT in table.columns else []
        values = table.stacked(table.matching(*self.columns) or from_menu or list(table.columns))
        # A difference between frames has no first value.
        values[0, np.isnan(values[0])] = 0
        return values


def _read(path: Path) -> _Table:
    with reading(path, "a table of numbers"):
        text = open_text(path)
        values = text.values()
    names = [fold(name) for name in text.names] or [str(n + 1) for n in range(values.shape[1])]
    if len(set(names)) < len(names):
        raise HatoolsError(f"{path}: two columns have one name.")
    return _Table(path, dict(zip(names, values.T, strict=True)), bool(text.names))


def _flags(table: _Table) -> np.ndarray | None:
    """Frames flagged to be dropped, if the table holds flags."""
    if not table.named and len(table.columns) == 1 and table.is_flag("1"):
        raise HatoolsError(
            f"{table.path}: cannot tell whether 1 means drop or keep. Give the column a header, "
            "'drop' or 'keep'."
        )
    # In XCP-D's outliers.tsv the column called displacement is a flag, with 1 for drop.
    names = [name for name in table.matching(*_FLAGS, _DISPLACEMENT) if table.is_flag(name)]
    flags = [table.columns[name] == 1 for name in names]
    flags += [table.columns[name] == 0 for name in table.matching("keep")]
    return np.logical_or.reduce(flags) if flags else None


def _displacement(table: _Table) -> np.ndarray | None:
    """Each frame's movement in millimetres: as stated, or from motion as Power et al. sum it."""
    if np.isfinite(table.columns.get(_DISPLACEMENT, np.nan)).any():
        return None if table.is_flag(_DISPLACEMENT) else table.columns[_DISPLACEMENT]
    if not table.named and len(table.columns) == 1:
        return table.columns["1"]
    if set(_MOTION) <= set(table.columns):
        motion = table.stacked(_MOTION)
    elif not table.named and len(table.columns) in (6, 12):
        if "movement_regressors" not in table.path.name.lower() and len(table.columns) == 6:
            raise HatoolsError(
                f"{table.path}: cannot tell the order and units of its motion. Give it the header "
                f"{' '.join(_MOTION)}, with rotations in radians."
            )
        motion = table.stacked(list(table.columns)[:6])
        motion[:, 3:] = np.radians(motion[:, 3:])
    else:
        return None
    steps = np.abs(np.diff(motion, axis=0, prepend=motion[:1]))
    return steps[:, :3].sum(axis=1) + _HEAD_RADIUS * steps[:, 3:].sum(axis=1)
