"""`ha-group`: any column at p <= 0.05, in real noise that has been through real transforms."""

from functools import cache, partial

import numpy as np
from checks import Check, loaded

from hatools import api
from hatools.numerics.familywise import LEVEL, MaximumTest
from hatools.numerics.resampling import Resampling

COLUMNS, PERMUTATIONS, DRAWS = 200, 99, 600
# Two groups get the larger of two p-values, which is cautious.
CAUTIOUS = 0.01, 0.08


@cache
def aligned(folder, method):
    """Each subject's run 2 as maps with a mean of zero, through transforms fitted on run 1."""
    found = loaded(folder, "*.nii")
    ((structure, _),) = space = found[0][0].space
    points = space.millimetres(structure)
    live = np.all([values.std(axis=0) > 0 for _, values in found], axis=0)
    near = np.linalg.norm(points - points[live][live.sum() // 2], axis=1).argsort()
    near = near[live[near]][:COLUMNS]

    def cut(scan, values, kind):
        values = values[:, near] - values[:, near].mean(axis=0)
        return api.Scan.from_array(
            values, scan.subject, scan.run, kind=kind, coordinates=points[near]
        )

    training = [cut(scan, values[:400], scan.kind) for scan, values in found[::2]]
    # One subject hardly agrees with the others in so small a patch, which suits a null.
    fit = api.fit(training, features="response", method=method, radius=7, penalty=1, force=True)
    maps = api.apply([cut(scan, values, "maps") for scan, values in found[1::2]], fit)
    return [values / values.std() for scan in maps for values in [scan.load()]]


def draw(
    rng,
    effect=0,
    *,
    source=("sherlock", "ridge"),
    sizes=(16,),
    groups=None,
    noise=1,
    gaps=0,
    statistic="t",
):
    """One map each, of moments or videos that nobody else has. Relatives share half their variance.

    `sizes` are the families' sizes, or the number of unrelated subjects. Group 1 is `noise` times
    as noisy, and has the effect.
    """
    brains = aligned(*source)
    family = np.arange(sizes[0]) if len(sizes) == 1 else np.repeat(np.arange(len(sizes)), sizes)
    count, rows = len(family), len(brains[0])
    gap = rows // (2 * count)
    moments = (rng.integers(rows) + gap * rng.permutation(2 * count)) % rows
    owners = rng.permutation(max(count, len(brains)))[:count] % len(brains)
    values = np.array([brains[owner][row] for owner, row in zip(owners, moments, strict=False)])
    if len(sizes) > 1:
        shared = [brains[owners[n]][moments[count + n]] for n in family]
        values = (values + shared) / 2**0.5
    marked = np.ones(count, bool) if groups is None else np.array(groups, bool)
    values[marked] *= noise
    values[marked, :10] += effect * max(noise, 1)
    values[(rng.random(values.shape) < gaps) & marked[:, None]] = np.nan
    resampling = Resampling(PERMUTATIONS, int(rng.integers(2**31)))
    test = MaximumTest(family, marked if groups else None, resampling, statistic == "t")
    return (test.p(test.add(values).score) <= LEVEL).any()


def check(claim, null, **design):
    allowed = CAUTIOUS if "groups" in design else (0.02, 0.08)
    draws = partial(draw, **design), partial(draw, effect=1.5, **design)
    return Check(f"`ha-group`{claim}: any column's p", null, *draws, DRAWS, allowed)


FAMILIES = (1, 2, 3, 4) * 3
TWO = " `--target`"
CHECKS = [
    check("", "16 frames of *Sherlock*, through `ridge`"),
    check(
        "",
        "13 subjects' betas of different videos, through `ridge`",
        source=("actions", "ridge"),
        sizes=(13,),
    ),
    check(
        " `--statistic mean`",
        "The same, through `regularized`",
        source=("actions", "regularized"),
        sizes=(13,),
        statistic="mean",
    ),
    check(
        "", "*Sherlock*, 12 families of 1 to 4, a fifth of values missing", sizes=FAMILIES, gaps=0.2
    ),
    check(TWO, "*Sherlock*, 12 against 12", sizes=(24,), groups=[0, 1] * 12),
    check(
        TWO,
        "24 against 8 who are three times as noisy",
        sizes=(32,),
        groups=[0, 0, 0, 1] * 8,
        noise=3,
    ),
    check(
        TWO,
        "8 against 24 who are three times as noisy and lack a fifth",
        sizes=(32,),
        groups=[1, 1, 1, 0] * 8,
        noise=3,
        gaps=0.2,
    ),
    check(
        TWO,
        "12 families of 1 to 4, five of which span the groups",
        sizes=FAMILIES,
        groups=[int(each) for each in "1 01 000 0011 0 11 011 0100 1 01 111 0000" if each != " "],
    ),
    check(
        TWO,
        "12 lone subjects against 8 families of 3 who are twice as noisy",
        sizes=(1,) * 12 + (3,) * 8,
        groups=[0] * 12 + [1] * 24,
        noise=2,
    ),
]
