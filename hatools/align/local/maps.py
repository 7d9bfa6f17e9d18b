"""A subject's map, in the two forms that it is stored and applied in."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from hatools.core.transform import Arrays, Tiling
from hatools.runtime.device import CPU, Array, Device
from hatools.runtime.parallel import chunks
from hatools.runtime.resources import require_memory

Receiver = Callable[[slice, Array], object]
"""Takes some rows of a result while they are still in cache. Calls may come from any thread."""


class Map(Protocol):
    def apply(self, data: Array, receive: Receiver) -> None:
        """Compute `W @ data`, a few columns at a time, for data of shape [pieces x] columns x rows."""


class LocalMap(Map, Protocol):
    def arrays(self) -> Arrays:
        """What to store."""


class Block(NamedTuple):
    outputs: slice
    inputs: Array
    place: slice

    def of(self, flat: Array) -> Array:
        """This block's part of a flat array, as outputs x inputs."""
        return flat[self.place].reshape(-1, len(self.inputs))


class TiledForm:
    """Sparse maps as dense blocks, which multiply many times faster than a sparse matrix."""

    def __init__(self, tiling: Tiling, device: Device = CPU) -> None:
        self.tiling, self.device = tiling, device
        rows, places = tiling.bounds.tolist(), tiling.offsets.tolist()
        self.size = places[-1]
        self.blocks = [
            Block(
                slice(*rows[t : t + 2]), device.put(inputs.astype(int)), slice(*places[t : t + 2])
            )
            for t, inputs in enumerate(tiling.inputs)
        ]
        self.filled = device.put(tiling.filled)
        # Stored values are packed and unpacked in parts, to use every thread.
        parts = chunks(self.size, device.batch_values * 4)
        ends = np.cumsum([0, *(np.count_nonzero(tiling.filled[part]) for part in parts)]).tolist()
        self.parts = [(part, slice(*ends[i : i + 2])) for i, part in enumerate(parts)]
        self.stored_size = ends[-1]

    def restore(self, arrays: Arrays, reverse: bool = False) -> LocalMap:
        if reverse and "reverse" not in arrays:
            values = self.device.put(arrays["values"][self._transposition])
        else:
            values = self.device.put(arrays["reverse" if reverse else "values"])
        flat = self.device.zeros(self.size)

        def unpack(parts: tuple[slice, slice]) -> None:
            flat[parts[0]][self.filled[parts[0]]] = values[parts[1]]

        self.device.for_each(unpack, self.parts)
        return TiledMap(self, flat)

    def matrix(self, arrays: Arrays) -> Any:
        """Stored values as a SciPy matrix, outputs x inputs. They are already in CSR's order."""
        from scipy.sparse import csr_array

        inputs, counts = [], [np.zeros(1, int)]
        for block, columns in zip(self.blocks, self.tiling.inputs, strict=True):
            filled = block.of(self.tiling.filled)
            inputs.append(np.broadcast_to(columns, filled.shape)[filled])
            counts.append(filled.sum(axis=1))
        starts = np.concatenate(counts).cumsum()
        return csr_array(
            (arrays["values"], np.concatenate(inputs), starts), shape=(len(starts) - 1,) * 2
        )

    @cached_property
    def _transposition(self) -> np.ndarray:
        """The order of the stored values in the transpose, whose pattern is the same."""
        places = np.arange(self.stored_size, dtype=np.min_scalar_type(self.stored_size))
        return self.matrix({"values": places}).tocsc().data


class TiledMap(NamedTuple):
    form: TiledForm
    flat: Array
    reverse: Array = None
    """The way back, if it is not the transpose."""

    def apply(self, data: Array, receive: Receiver) -> None:
        device = self.form.device

        def multiply(block: Block) -> None:
            receive(block.outputs, block.of(self.flat) @ device.take(data, block.inputs, -2))

        device.for_each(multiply, self.form.blocks)

    def arrays(self) -> Arrays:
        both = {"values": self.flat, "reverse": self.reverse}
        return {name: self._packed(flat) for name, flat in both.items() if flat is not None}

    def _packed(self, flat: Array) -> np.ndarray:
        form = self.form
        values = form.device.empty(form.stored_size)

        def pack(parts: tuple[slice, slice]) -> None:
            values[parts[1]] = flat[parts[0]][form.filled[parts[0]]]

        form.device.for_each(pack, form.parts)
        return form.device.get(values)


class SubspaceForm(NamedTuple):
    """Maps that act on a subspace, for a region too large for a full matrix."""

    device: Device = CPU

    def restore(self, arrays: Arrays, reverse: bool = False) -> LocalMap:
        core = arrays.get("reverse", arrays["core"].T) if reverse else arrays["core"]
        basis, keeps = self.device.put(arrays["basis"]), "drops_the_rest" not in arrays
        return SubspaceMap(self.device, basis, keeps, self.device.put(core))

    def matrix(self, arrays: Arrays) -> np.ndarray:
        """The map in full, outputs x inputs."""
        size = len(arrays["basis"])
        # Bytes an entry, with the indices and copies that a sparse matrix of it takes.
        require_memory(48 * size**2, f"a matrix of {size:,} columns", "Apply the map instead.")
        return through(self.restore(arrays), np.eye(size, dtype=np.float32))


class SubspaceMap(NamedTuple):
    """`basis core basis'`, with orthonormal `basis`. The rest is left as it is, or dropped."""

    device: Device
    basis: Array
    keeps_the_rest: bool
    core: Array
    reverse: Array = None

    def apply(self, data: Array, receive: Receiver) -> None:
        inside, rest = self.basis.mT @ data, float(self.keeps_the_rest)
        change = self.core @ inside - rest * inside
        self.device.for_each(
            lambda rows: receive(rows, rest * data[..., rows, :] + self.basis[rows] @ change),
            chunks(len(self.basis), 1024),
        )

    def arrays(self) -> Arrays:
        parts = {"basis": self.basis, "core": self.core, "reverse": self.reverse}
        stored = {name: self.device.get(part) for name, part in parts.items() if part is not None}
        return stored if self.keeps_the_rest else {**stored, "drops_the_rest": np.ones(1, np.uint8)}


@lru_cache(maxsize=2)
def form_of(tiling: Tiling | None) -> TiledForm | SubspaceForm:
    return TiledForm(tiling) if tiling else SubspaceForm()


def stages_of(arrays: Arrays) -> list[Arrays]:
    """A subject's stored maps, in the order that they are applied. Hybrid features make two."""
    later = {n.removeprefix("then/"): array for n, array in arrays.items() if n.startswith("then/")}
    return [arrays, later] if later else [arrays]


def through(transform: Map, data: Array, device: Device = CPU) -> Array:
    """All of `W @ data` at once."""
    result = device.empty(*data.shape)

    def store(part: slice, values: Array) -> None:
        result[..., part, :] = values

    transform.apply(data, store)
    return result
