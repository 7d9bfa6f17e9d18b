"""The template: a running mean of subjects, and each subject's target within it."""

from collections.abc import Sequence

import numpy as np

from hatools.align.features.extract import Features
from hatools.align.local.maps import Map, Receiver
from hatools.core.transform import Arrays
from hatools.runtime.device import Array, Device
from hatools.runtime.parallel import chunks
from hatools.space.layout import digest


class DeviceFeatures:
    """One subject's features, on the device."""

    def __init__(self, features: Features, device: Device) -> None:
        self.device, self.live = device, features.live
        self.values = device.put(features.values)
        self.series = None if features.series is None else device.put(features.series)

    def through(self, transform: Map | None, receive: Receiver) -> None:
        """Pass on the features as `transform` aligns them, or as they are."""
        if transform is not None:
            transform.apply(self.values, receive)
            return
        count, rows = self.values.shape
        parts = chunks(count, self.device.batch_values // rows)
        self.device.for_each(lambda part: receive(part, self.values[part]), parts)


class GroupSum:
    """The sum of subjects' features, and how many subjects are live in each column."""

    def __init__(self, shape: tuple[int, ...], device: Device) -> None:
        self.device = device
        self.total = device.zeros(*shape)
        self.counts = np.zeros(shape[0], np.float32)

    @classmethod
    def of(cls, arrays: Arrays, device: Device, copy: bool = False) -> GroupSum:
        """A stored sum. Only a copy can be added to."""
        group = cls((0,), device)
        total, group.counts = (np.array(arrays[n], copy=copy or None) for n in ("total", "counts"))
        group.total = device.put(total)
        return group

    def arrays(self) -> Arrays:
        return {"total": self.device.get(self.total), "counts": self.counts}

    def add(self, subject: DeviceFeatures, transform: Map | None, sign: int = 1) -> None:
        def add_rows(part: slice, aligned: Array) -> None:
            rows = self.total[part]
            rows += aligned if sign > 0 else -aligned

        subject.through(transform, add_rows)
        self.counts += sign * subject.live

    def mean(self) -> np.ndarray:
        return self.device.get(self.total) / np.maximum(self.counts, 1)[:, None]

    def target(
        self, subject: DeviceFeatures, transform: Map | None, member: bool, out: Array
    ) -> None:
        """Put the mean of the others in `out`. A `member` is in the sum, through `transform`.

        The target is zero where the subject is dead, and the subject's own where no one else is
        live, so that neither kind of column draws on its neighbours.
        """
        device = self.device
        others = self.counts - subject.live * member
        scale = device.put(subject.live * (others > 0) / np.maximum(others, 1))[:, None]

        def average(part: slice, own: Array) -> None:
            total = self.total[part] - own if member else self.total[part]
            device.xp.multiply(total, scale[part], out=out[part])

        subject.through(transform, average)
        alone = device.put(np.flatnonzero(subject.live & (others == 0)))
        out[alone] = subject.values[alone]


def first_sum(keys: Sequence[str]) -> str:
    """The name, in the scratch space, of the sum of these subjects' features."""
    return f"{keys[0]}.sum-{digest(*keys)}"
