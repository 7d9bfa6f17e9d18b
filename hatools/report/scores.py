"""The rows of the report's tables, and which of them can show what alignment does."""

from collections.abc import Sequence
from typing import NamedTuple

from hatools.core.scan import Scan
from hatools.evaluate.paired import Difference
from hatools.evaluate.processing import control_of

DESIGNS = {
    "held-out": "held-out runs",
    "independent": "independent transforms",
    "unaligned": "no transform",
    "shared-transform": "shared transform",
    "training-run": "training run",
    "other-data": "not the same data",
    "unknown": "runs not recorded",
}
"""What a row rests on, in the page's words."""


class Score(NamedTuple):
    """One score of the set called `name`, against the reference."""

    scale: str
    name: str
    difference: Difference
    baseline: float | None = None

    @property
    def valid(self) -> bool:
        return self.difference.design in ("held-out", "independent")

    @property
    def misleads(self) -> bool:
        """Whether the row may change though alignment did no good and no harm."""
        return not self.valid and self.difference.design != "unaligned"

    @property
    def below_chance(self) -> bool:
        """Whether it is a prediction's r, and negative in either set."""
        row = self.difference
        return row.label.endswith(": r") and min(row.reference, row.value) < 0

    @property
    def secondary(self) -> bool:
        """Whether it is a prediction's second score, after r or AUC."""
        return self.difference.label.endswith((": mae", ": accuracy"))

    @property
    def at_ceiling(self) -> bool:
        return self.difference.reference == self.difference.value == 1


def shown_and_folded(rows: Sequence[Score]) -> tuple[list[Score], list[Score]]:
    """The valid rows with the controls' rows for the same runs, and then the rest."""
    valid = {(row.scale, row.difference.label) for row in rows if row.valid}
    aligned = any(row.difference.design != "unaligned" for row in rows)
    shown: list[Score] = []
    folded: list[Score] = []
    for row in rows:
        telling = (row.scale, row.difference.label) in valid or not aligned
        aside = row.misleads or row.at_ceiling or row.secondary
        (shown if telling and not aside else folded).append(row)
    return shown, folded


def treatment_of(scan: Scan) -> str:
    """`aligned`, `unaligned`, or the name of a control: `smooth` or `shuffle`."""
    return control_of(scan) or ("aligned" if scan.alignment else "unaligned")
