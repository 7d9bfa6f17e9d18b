"""The VGG-16 model: a subject's runs are the channels of one image, and targets are learnt together."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np

from hatools.core.transform import Arrays
from hatools.errors import HatoolsError, option
from hatools.evaluate.edges import square
from hatools.names import run_key
from hatools.notices import log, progress
from hatools.numerics.folds import assign_folds
from hatools.numerics.standardize import mean_of_present
from hatools.predict import gaps
from hatools.predict.model import Model, Output, ParcelConnectomes, Task, Training, centred_on
from hatools.runtime.device import choose_device
from hatools.runtime.resources import require_memory

_HELD_BACK_SHARE = 6
"""One in this many training subjects is held back, to stop the training early."""
_FULL_WIDTH_RATE, _HIGHEST_RATE = 1e-4, 1e-3
"""Learning rates. Narrower layers want longer steps, up to the usual rate for Adam."""
_STATE = "network."
"""What the names of the network's weights start with, among a saved model's arrays."""


def _channels(connectomes: ParcelConnectomes) -> np.ndarray:
    """Subjects x runs: each scan's row of edges, or -1."""
    channels = {run_key(run): channel for channel, run in enumerate(connectomes.runs)}
    found = np.full((len(connectomes.rows), len(channels)), -1)
    for own, rows in zip(found, connectomes.rows, strict=True):
        for row in rows:
            scan = connectomes.edges.scans[row]
            if run_key(scan.visit) not in channels:
                raise HatoolsError(f"{scan}: the network has no channel for run '{scan.visit}'.")
            own[channels[run_key(scan.visit)]] = row
    return found


def _amounts(connectomes: ParcelConnectomes) -> np.ndarray:
    """What the network must not learn from: how much data each subject has, and which runs."""
    return np.column_stack([gaps.amounts(connectomes), _channels(connectomes) < 0])


class _Images:
    """Connectomes scaled edge by edge. A missing edge or run is the training mean."""

    def __init__(self, connectomes: ParcelConnectomes, scaling: Arrays) -> None:
        self.values, self.scaling = connectomes.edges.values, scaling
        self.rows = _channels(connectomes)

    def __call__(self, subjects: np.ndarray) -> np.ndarray:
        rows = self.rows[subjects]
        scaled = centred_on(self.values[rows], self.scaling["means"]) * self.scaling["scales"]
        return square((scaled * (rows >= 0)[..., None]).astype(np.float32))


class Vgg16(Model):
    """A convolutional network on the connectomes of each subject's runs."""

    averages_runs = False

    def __init__(
        self, connectomes: ParcelConnectomes, training: Training, seed: int, fits: int
    ) -> None:
        self.connectomes, self.training, self.seed, self.fits = connectomes, training, seed, fits
        self.step_ends: list[float] = []
        size = connectomes.edges.scans[0].space.size
        self.device = choose_device(training.device).name
        if self.device == "cpu":
            # Bytes for the weights with their optimizer's state, and for a batch's activations.
            needed = 3e9 * training.width**2 + 48_000 * size**2 * training.width
            job = f"{option('model', 'vgg16')} on {size} parcels"
            require_memory(needed, job, f"Use a smaller {option('width')}.")

    def predict(self, tasks: Sequence[Task]) -> list[Output]:
        # Each permutation gets a network of its own.
        variants, design = range(tasks[0].residuals.shape[2]), tasks[0].split.design
        parts = (self._fit(tasks, variant) for variant in variants)
        found = np.stack([self.apply(p, self.connectomes, design, self.device) for p in parts], 2)
        ends = np.cumsum([task.residuals.shape[1] for task in tasks])[:-1]
        outputs = []
        for (split, _), own in zip(tasks, np.split(found, ends, axis=1), strict=True):
            explained = split.explained(own[split.train].reshape(len(split.train), -1))
            outputs.append(Output(own - explained.reshape(own.shape)))
        return outputs

    def train(self, tasks: Sequence[Task]) -> list[Arrays]:
        return [self._fit(tasks, 0)]

    def _fit(self, tasks: Sequence[Task], variant: int) -> Arrays:
        """Train one network on all targets. `variant` is 0 for the data, and else a permutation."""
        from hatools.numerics.training import seeded
        from hatools.predict import network

        columns, amounts = [], _amounts(self.connectomes)
        for split, residuals in tasks:
            columns.append(np.full((len(self.connectomes.rows), residuals.shape[1]), np.nan))
            held = gaps.with_amounts(split, amounts)
            columns[-1][split.train] = held.residuals(residuals[:, :, variant])
        targets = np.hstack(columns)
        subjects = np.flatnonzero(np.isfinite(targets).any(axis=1))
        rng = np.random.default_rng(self.seed)
        low = np.nanmin(targets, axis=0)
        span = np.maximum(np.nanmax(targets, axis=0) - low, 1e-12)
        groups = tasks[0].split.groups[subjects]
        groups = groups if len(np.unique(groups)) > 2 else subjects
        held_back = assign_folds(groups, 0 * groups, _HELD_BACK_SHARE, rng) == 1
        part = self._scaling(subjects)
        part |= {"low": low, "span": span, "width": np.array([self.training.width])}
        images = _Images(self.connectomes, part)
        with seeded(self.seed, self.device):
            model = _network(part, self.connectomes).to(self.device)
            network.train(
                model,
                images,
                (targets - low) / span,
                (subjects[~held_back], subjects[held_back]),
                progress(range(self.training.epochs), "Epochs"),
                min(_FULL_WIDTH_RATE / self.training.width, _HIGHEST_RATE),
                rng,
                self._announce_time,
            )
        everyone = replace(tasks[0].split, train=subjects)
        part |= gaps.trend(everyone, amounts, span * network.outputs(model, images, subjects))
        return part | {
            _STATE + name: np.atleast_1d(v.cpu().numpy()) for name, v in model.state_dict().items()
        }

    def _scaling(self, subjects: np.ndarray) -> Arrays:
        """Each edge's mean and scale among these subjects. An edge that many lack is scaled to 0."""
        rows = np.concatenate([self.connectomes.rows[subject] for subject in subjects])
        means = mean_of_present(self.connectomes.edges.values[rows])
        centred = centred_on(self.connectomes.edges.values[rows], means)
        spread = np.sqrt(np.einsum("se,se->e", centred, centred) / len(rows))
        spread[(~np.isfinite(self.connectomes.edges.values[rows])).mean(axis=0) > gaps.RARE] = 0
        return {"means": means, "scales": np.divide(1, spread, where=spread > 0, out=0 * spread)}

    def _announce_time(self, steps: int) -> None:
        """Log how long the training should take, timing the second step since the first warms up."""
        if len(self.step_ends) < 2:
            self.step_ends.append(time.perf_counter())
            if len(self.step_ends) == 2:
                # A little more than the steps, for scoring the held-back subjects.
                epoch = 1.1 * steps * (self.step_ends[1] - self.step_ends[0])
                total = timedelta(seconds=round(epoch * self.training.epochs * self.fits))
                log.info(
                    "vgg16: about %.1f s an epoch; %d networks should take %s at most, less if they stop early",
                    epoch,
                    self.fits,
                    total,
                )

    @staticmethod
    def apply(
        part: Arrays, connectomes: ParcelConnectomes, design: np.ndarray, device: str
    ) -> np.ndarray:
        import torch

        from hatools.predict import network

        model = _network(part, connectomes).to(choose_device(device).name)
        state = {
            name: torch.tensor(part[_STATE + name]).reshape(v.shape)
            for name, v in model.state_dict().items()
        }
        model.load_state_dict(state)
        images = _Images(connectomes, part)
        scaled = network.outputs(model, images, np.arange(len(connectomes.rows)))
        return gaps.detrended(part["low"] + scaled * part["span"], _amounts(connectomes), part)


def _network(part: Arrays, connectomes: ParcelConnectomes) -> Any:
    from hatools.predict.network import vgg16

    size = connectomes.edges.scans[0].space.size
    return vgg16(len(connectomes.runs), size, len(part["low"]), float(part["width"][0]))
