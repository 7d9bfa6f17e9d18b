"""What alignment does to a group's map of effects that follow each simulated subject's warp.

    python benchmarks/group_effects.py

Prints the table of docs/group.md: the correlation of the group's map, taken back, with each
subject's true map, and in brackets the peak t. Each is the mean of four effects.
Size is the SD of the maps that came back, over that of the true ones.
"""

import logging
from dataclasses import replace

import numpy as np

from hatools import api
from hatools.core.scan import Frames
from hatools.simulate.cohort import Simulation, _Group, simulate
from hatools.simulate.people import make_people
from hatools.simulate.scanner import Scanner
from hatools.space import hcp
from hatools.space.geometry import rough_positions

SUBJECTS, VERTICES, EACH, SMOOTHING, SEED = 12, 400, 4, 6.0, 0
PEOPLE = make_people(SUBJECTS, 0.3, 0.6, SEED)


def patch():
    cortex = hcp.cortex()
    left = next(iter(rough_positions(cortex, {})))[0]
    nearest = np.linalg.norm(left - left[9000], axis=1).argsort()[:VERTICES]
    return cortex.subset(np.isin(np.arange(cortex.size), nearest))


def effects(space, warp):
    """Subjects x maps x columns, true and with noise: areas, fine patterns, then sharp spots."""
    scanner = Scanner([points for points, _ in rough_positions(space, {})], SMOOTHING)
    group, rng, true = _Group(scanner.sources, SEED), np.random.default_rng(SEED), []
    by_area = rng.normal(size=(len(group.coarse.weights), EACH))
    by_pattern = rng.normal(size=(len(group.fine.weights), EACH))
    spots = rng.choice(group.points, EACH)
    for person in PEOPLE:
        area_of, patterns = group.layout(scores := person.scores["topography"], warp)
        places = scanner.kernel @ (group.points + warp * (group.warps @ scores) / 3**0.5)
        smooth = scanner.kernel @ np.hstack([by_area[area_of], patterns @ by_pattern])
        sharp = np.exp(-np.square(places[:, None] - spots).sum(axis=2) / 2)
        true.append(np.hstack([smooth, sharp]).T)
    true = np.array(true) / np.std(true, axis=2, keepdims=True).mean(axis=0)
    white = rng.normal(size=(SUBJECTS, 3 * EACH, len(group.points))) * scanner.noise_gains
    return true, true + 0.5 * np.array([(scanner.kernel @ own.T).T for own in white])


def row(space, warp, frames=2, method=None):
    settings = Simulation(["film"], frames, 0.72, True, warp, 0.5, 0.25, SMOOTHING, SEED)
    films, (true, noisy) = list(simulate(PEOPLE, space, {}, settings)), effects(space, warp)
    maps = [
        replace(film.as_maps(), run="task", frames=Frames.whole(len(own)), load=own.view)
        for film, own in zip(films, noisy.astype(np.float32), strict=True)
    ]
    fit = method and api.fit(films, features="response", method=method, force=True)
    group = api.group(api.apply(maps, fit) if fit else maps, permutations=0).maps
    effect, t = np.split(group.load(), 2)
    back = [s.load() for s in api.apply(group, fit, reverse=True)] if fit else [effect] * SUBJECTS
    r = np.nanmean(np.vectorize(np.corrcoef, signature="(n),(n)->(2,2)")(back, true)[..., 0, 1], 0)
    by_kind = (x.reshape(3, EACH).mean(axis=1) for x in (r, np.abs(t).max(axis=1)))
    cells = (f"{r:.2f} ({t:.1f})" for r, t in zip(*by_kind, strict=True))
    name = f"{method}: `{fit.settings.method}`, {frames} frames" if fit else "None"
    print(f"| {warp} mm | {name} | {' | '.join(cells)} | {np.std(back) / true.std():.2f} |")


if __name__ == "__main__":
    logging.getLogger("hatools").setLevel(logging.ERROR)
    space = patch()
    print("| Warp | Fit | Areas | Fine patterns | Sharp spots | Size |\n|---|---|---|---|---|---|")
    for fit in (), (1200, "auto"), (1200, "procrustes"), (100, "procrustes"):
        row(space, 3, *fit)
    for fit in (), (1200, "auto"):
        row(space, 6, *fit)
