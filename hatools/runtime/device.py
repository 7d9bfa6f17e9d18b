"""Where the kernel runs. NumPy and torch share most spellings; the rest are here."""

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hatools.errors import HatoolsError, option, require_choice
from hatools.runtime import parallel

Array = Any
"""A NumPy array or a torch tensor."""


class Device:
    """The CPU, through NumPy."""

    xp: Any = np
    name = "cpu"
    batch_values = 200_000
    """Values in a batch of small matrices: enough that handling it costs little."""
    cached_values = 60_000
    """Values in each of three arrays that stay in a core's own cache together."""
    largest_iterated = 128
    """The size above which decomposing a matrix beats iterating on it."""

    def put(self, array: np.ndarray) -> Array:
        return array

    def get(self, array: Array) -> np.ndarray:
        return array

    def zeros(self, *shape: int) -> Array:
        return np.zeros(shape, np.float32)

    def empty(self, *shape: int) -> Array:
        return np.empty(shape, np.float32)

    def take(self, array: Array, rows: Array, axis: int = 0) -> Array:
        return array.take(rows, axis=axis, mode="clip")

    def contiguous(self, array: Array) -> Array:
        return np.ascontiguousarray(array)

    def add_at(self, flat: Array, places: Array, values: Array) -> None:
        np.add.at(flat, places, values)

    def in_order[T, R](self, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        return parallel.in_order(work, items)

    def for_each[T](self, work: Callable[[T], object], items: Sequence[T]) -> None:
        parallel.for_each(work, items)


class TorchDevice(Device):
    """A torch device, which brings its own parallelism."""

    batch_values = cached_values = 16_000_000
    """Enough to keep a GPU busy, in 64 MB."""
    largest_iterated = sys.maxsize

    def __init__(self, name: str) -> None:
        import torch

        self.xp, self.name = torch, name
        # NVIDIA's containers turn on TF32, whose 10 bits cannot hold a cross-product's faint
        # directions. The setting is the process's, so it cannot be put back while threads work.
        torch.set_float32_matmul_precision("highest")
        self._require_full_precision()

    def _require_full_precision(self) -> None:
        # Large enough for the tensor cores, with a last bit that only float32 keeps.
        matrix = self.put(np.eye(256, dtype=np.float32))
        if float(((1 + 2**-20) * matrix @ matrix)[0, 0]) == 1:
            raise HatoolsError(
                "the GPU rounds float32 products to TF32, which is too coarse for alignment. Unset "
                "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE and NVIDIA_TF32_OVERRIDE, or use "
                f"{option('device', 'cpu')}."
            )

    def put(self, array: np.ndarray) -> Array:
        return self.xp.tensor(array, device=self.name)

    def get(self, array: Array) -> np.ndarray:
        return array.cpu().numpy()

    def zeros(self, *shape: int) -> Array:
        return self.xp.zeros(shape, dtype=self.xp.float32, device=self.name)

    empty = zeros

    def take(self, array: Array, rows: Array, axis: int = 0) -> Array:
        return array[(slice(None),) * (axis % array.ndim) + (rows,)]

    def contiguous(self, array: Array) -> Array:
        return array

    def add_at(self, flat: Array, places: Array, values: Array) -> None:
        flat.index_put_((places,), values, accumulate=True)

    def in_order[T, R](self, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        return map(work, items)

    def for_each[T](self, work: Callable[[T], object], items: Sequence[T]) -> None:
        for item in items:
            work(item)


CPU = Device()


def choose_device(name: str) -> Device:
    """The device for `auto`, `cpu` or `cuda`."""
    require_choice("device", name, ("auto", "cpu", "cuda"))
    # torch takes seconds to import, so `auto` first looks for NVIDIA's driver.
    if name == "cpu" or (name == "auto" and not Path("/dev/nvidiactl").exists()):
        return CPU
    import torch

    if torch.cuda.is_available():
        return TorchDevice("cuda")
    if name == "auto":
        return CPU
    raise HatoolsError(
        f"{option('device', name)}: torch {torch.__version__} finds no GPU. "
        f"Use {option('device', 'cpu')}."
    )
