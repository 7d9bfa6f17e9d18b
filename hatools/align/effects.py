"""Of a group's maps, only the effects keep their meaning through a transform.

It mixes columns with weights of either sign, so a mixed p is no p, and may well look significant.
"""

import numpy as np

from hatools.core.scan import Scan
from hatools.errors import HatoolsError, option
from hatools.notices import log

_TESTS = ("t", "p")


def effects_of(scan: Scan) -> Scan:
    """A group's scan without its maps of t and p. Any other scan is as it was."""
    if scan.kind not in ("maps", "series") or not (tests := _tests_in(scan)).any():
        return scan
    if tests.all():
        raise HatoolsError(
            f"{scan}: holds only a group's t or p, which mean nothing once columns are mixed. Move "
            f"the effects, or take everyone to one brain with {option('to')} and test them there."
        )
    log.info(
        "%s: only the effects go through. Its %d maps of t and p cannot be mixed", scan, tests.sum()
    )
    return scan.keeping(~tests)


def _tests_in(scan: Scan) -> np.ndarray:
    """A mask of the maps of t and p: by their names or, if those are lost, by their places."""
    parts = [name.strip().rpartition(" ")[::2] for name in scan.map_names]
    made = scan.steps("ha-group")
    effects = {stem for stem, layer in parts if layer == "effect"}
    ours = bool(made) or scan.subject == "group"
    # Where the header is lost too, "faces t" is still known by the "faces effect" beside it.
    tests = np.array([layer in _TESTS and (ours or stem in effects) for stem, layer in parts], bool)
    # A scan loses its origin when another program changes which maps it holds.
    if tests.any() or effects or not (made and scan.origin):
        return tests
    layers = 1 + (made[-1].get("statistic") == "t") + bool(made[-1].get("permutations"))
    return scan.frames.numbers >= scan.frames.length / layers
