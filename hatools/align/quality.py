"""How well a subject's transform was fitted, by measures that owe nothing to the scans that it maps.

A poorer fit keeps less of any activation, so groups can be compared only if theirs are alike.
"""

import numpy as np

from hatools.align.methods import method_class
from hatools.align.stored import StoredMap
from hatools.align.units import COMMON, OWN
from hatools.core.scan import Quality
from hatools.core.transform import CHECKED

# The same for every subject, so a few are enough to compare them by.
_NOISE_MAPS = 8
# Any further ones differ by rounding.
_DIGITS = 4


def quality_of(forward: StoredMap, of_maps: bool) -> Quality:
    """The fit's check and, for maps, the size of what comes out of a flat map and of white noise.

    Those two load the transform, which a series is spared. They miss too much to serve without a
    check, except for the identity, which keeps everything but for its units.
    """
    settings, scores, found = forward.file.settings, forward.transform.scores, {}
    if not (is_identity := settings.method == "identity"):
        found["check"] = scores[CHECKED.index("aligned")] if scores else np.nan
        if not np.isfinite(found["check"]):
            return ()
    if (of_maps or is_identity) and method_class(settings.method).is_linear(settings):
        columns, units = forward.own_columns, forward.units
        probes = np.random.default_rng(0).standard_normal((len(columns), 1 + _NOISE_MAPS), "f")
        probes[:, 0] = 1
        if OWN in units:
            probes /= units[OWN][columns, None]
        kept = forward(probes)
        if COMMON in units:
            kept *= units[COMMON][columns, None]
        # Medians, since a column that hardly varied in training has a huge gain.
        found["broad"] = np.median(np.abs(kept[:, 0]))
        found["fine"] = np.median(np.sqrt(np.square(kept[:, 1:]).mean(axis=1)))
    return tuple((name, float(f"{x:.{_DIGITS}g}")) for name, x in found.items() if np.isfinite(x))
