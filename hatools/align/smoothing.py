"""Gaussian smoothing that averages away as much white noise as some maps do.

A rotation keeps all of the noise, and a blend of rotations does not: that loss is its blur.
"""

from collections.abc import Callable, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from hatools.space.geometry import Patch, VolumePatch, compact_groups
from hatools.space.neighbourhoods import settled_radius

# Averaged over thousands of columns, these give the noise that a map keeps to within a percent.
_PROBED_SUBJECTS, _PROBES, _SAMPLED_COLUMNS = 3, 24, 5000
# How far smoothing reaches, against the default radius: 6 mm on HCP's columns.
_REACH_PER_RADIUS = 1.2
FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))


class Neighbours(NamedTuple):
    """The pairs of columns that are within reach of each other, each column with itself among them."""

    outputs: np.ndarray
    inputs: np.ndarray
    squares: np.ndarray
    """Each pair's squared distance."""
    in_volume: np.ndarray
    """1 for the columns that are voxels."""
    reach: np.ndarray
    """One value, in millimetres."""

    def among(self, columns: np.ndarray) -> Neighbours:
        """For these columns alone, numbered in their order."""
        place = np.full(len(self.in_volume), -1, np.int32)
        place[columns] = np.arange(len(columns))
        outputs, inputs = place[self.outputs], place[self.inputs]
        kept = (outputs >= 0) & (inputs >= 0)
        pairs = outputs[kept], inputs[kept], self.squares[kept]
        return Neighbours(*pairs, self.in_volume[columns], self.reach)


def neighbours(parts: Sequence[tuple[Patch, slice]], columns: np.ndarray) -> Neighbours:
    """Among these columns of a space, numbered in their order."""
    reach = _REACH_PER_RADIUS * settled_radius(parts, None)
    outputs, inputs, lengths = [], [], []
    in_volume = np.zeros(len(columns), bool)
    for whole, part in parts:
        places = np.flatnonzero((columns >= part.start) & (columns < part.stop)).astype(np.int32)
        places = places[columns[places].argsort()]
        patch = whole.among(columns[places] - part.start)
        in_volume[places] = isinstance(patch, VolumePatch)
        for group in compact_groups(patch.points, ceil(len(places) / 256)) if len(places) else ():
            near, distances = patch.distances(group, reach)
            source, neighbour = np.nonzero(distances <= reach)
            outputs.append(places[group[source]])
            inputs.append(places[near[neighbour]])
            lengths.append(distances[source, neighbour])
    squares = np.concatenate(lengths, dtype=np.float32) ** 2
    pairs = np.concatenate(outputs), np.concatenate(inputs), squares
    return Neighbours(*pairs, in_volume.view(np.uint8), np.array([reach]))


def matching_sigmas(
    near: Neighbours, maps: Sequence[Callable[[np.ndarray], np.ndarray]], keeps_scale: bool
) -> np.ndarray:
    """Each column's width: one on the surface and one in the volume. The maps take columns x frames.

    No width matches maps that change the scale of the noise, so those get a usual one.
    """
    if not keeps_scale:
        return np.full(len(near.in_volume), near.reach[0] / FWHM_PER_SIGMA)
    noise = np.random.default_rng(0).standard_normal((len(near.in_volume), _PROBES), np.float32)
    probed = [each(noise) for each in maps[:_PROBED_SUBJECTS]]
    before, after = (noise**2).mean(axis=1), np.square(probed).mean(axis=(0, 2))
    sigmas = np.zeros(len(noise))
    for chosen in (near.in_volume == 0, near.in_volume == 1):
        if chosen.any():
            sample = np.flatnonzero(chosen)[:: 1 + chosen.sum() // _SAMPLED_COLUMNS]
            sigmas[chosen] = _matching_sigma(
                near, sample, after[chosen].sum() / before[chosen].sum()
            )
    return sigmas


def _matching_sigma(near: Neighbours, sample: np.ndarray, kept: float) -> float:
    """The width at which smoothing keeps that share of white noise's variance in the `sample`."""
    pairs, low, high = np.isin(near.outputs, sample), 0.05, float(near.reach[0]) / 2
    outputs, squares = near.outputs[pairs], near.squares[pairs]
    for _ in range(12):
        sigma = (low + high) / 2
        weights = np.exp(-squares / (2 * sigma**2))
        sums, powers = (np.bincount(outputs, x)[sample] for x in (weights, weights**2))
        low, high = (low, sigma) if (powers / sums**2).mean() < kept else (sigma, high)
    return (low + high) / 2


def gaussian(near: Neighbours, sigmas: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kernel's entries: their outputs, their inputs, and weights that sum to one for each output."""
    weights = np.exp(-near.squares / (2 * sigmas[near.outputs] ** 2))
    kept = weights >= 1e-4
    outputs, weights = near.outputs[kept], weights[kept]
    weights /= np.bincount(outputs, weights)[outputs]
    return outputs, near.inputs[kept], weights.astype(np.float32)
