"""Refusing to compare groups that aligned unequally well, which would pass for a difference."""

from collections.abc import Iterable, Sequence

import numpy as np

from hatools.core.scan import Scan
from hatools.errors import HatoolsError, listing, option
from hatools.numerics.familywise import LEVEL, MaximumTest
from hatools.numerics.grouping import grouped
from hatools.numerics.resampling import Resampling

# Fixed, so that no option of the maps' own test changes the verdict.
_RESAMPLING, _REFUSED_AT = Resampling(999, 0), 0.02
_WORDS = {
    "check": "score in the fit's check",
    "broad": "gain for broad patterns",
    "fine": "gain for fine patterns",
}


def require_equal_fits(
    scans: Iterable[Scan],
    subjects: Sequence[str],
    families: np.ndarray,
    second: np.ndarray,
    classes: Sequence[str],
) -> None:
    """Test the transforms' quality between the groups, as their maps would be tested."""
    own = grouped((scan for scan in scans if scan.alignment), lambda scan: scan.subject)
    test = MaximumTest(families, second, _RESAMPLING)
    if not own or test.least_p > LEVEL:
        return
    records = [[dict(s.alignment.quality) for s in own[n] if s.alignment] for n in subjects]
    anyway = f"or give {option('force', True)} to compare them anyway"
    if not (names := [n for n in _WORDS if all(n in each for row in records for each in row)]):
        lacking = [own[n][0] for n, row in zip(subjects, records, strict=True) if not all(row)]
        raise HatoolsError(
            f"{listing(lacking or [own[subjects[0]][0]], 2)}: there is no record of how well the "
            "transform was fitted, and a group that aligned less well would seem to differ. Apply a "
            "fit that has its check, which needs enough frames or maps and no low-pass filter; test "
            f"the unaligned maps; {anyway}."
        )
    values = np.array([[np.mean([each[n] for each in row]) for n in names] for row in records])
    p = np.nan_to_num(test.p(test.add(values).score), nan=1)
    # In groups so small that no p is much below 0.05, this test must still be able to fail.
    if p.min() <= min(max(_REFUSED_AT, 2 * test.least_p), LEVEL):
        worst = values[:, p.argmin()]
        means = (worst[side].mean() for side in (~second, second))
        found = " and ".join(f"{x:.3g} in {name}" for x, name in zip(means, classes, strict=True))
        raise HatoolsError(
            f"the groups aligned unequally well: their transforms' {_WORDS[names[p.argmin()]]} is "
            f"{found} (p = {p.min():.2g}). A poorer fit, as from more motion or less data, keeps less "
            "of any activation, which would pass for a difference. Match the groups' training data, "
            f"fit both in the same way, test the unaligned maps, {anyway}."
        )
