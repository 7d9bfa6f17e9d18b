"""A tiled map applied to a long run, in strips of frames that stay in cache.

OpenBLAS multiplies small matrices where they lie, and first copies larger ones, which for a tile's
few outputs costs half as much again. So each product is kept small, and starts on a cache line.
"""

from math import ceil, prod
from typing import NamedTuple, Self

import numpy as np

from hatools.align.local.maps import Block, Receiver, TiledMap
from hatools.runtime.parallel import chunks, for_each

# What OpenBLAS calls small, in multiplications, and the frames and outputs that it takes at a time.
_SMALL_PRODUCT, _STRIP_FRAMES, _OUTPUTS = 1_000_000, 64, 6
# A tile with more outputs than this repays the copying.
_MOST_OUTPUTS = 64
# Neighbouring tiles share most of their inputs, so about this many outputs are made together.
_GROUP_OUTPUTS = 256
# Gathering a piece of a column costs about as much as this many more frames would.
_PIECE_COST = 16
_LINE_BYTES = 64


def empty_pieces(columns: int, frames: int) -> np.ndarray:
    """Room for a run as pieces x columns x frames. The last piece may reach beyond its end."""
    widths = [strips * _STRIP_FRAMES for strips in range(1, 6)] + [frames] * (
        frames < _STRIP_FRAMES
    )
    width = min(widths, key=lambda width: ceil(frames / width) * (width + _PIECE_COST))
    return _aligned(ceil(frames / width), columns, width)


def _aligned(*shape: int) -> np.ndarray:
    size = 4 * prod(shape)
    room = np.empty(size + _LINE_BYTES, np.uint8)
    return room[-room.ctypes.data % _LINE_BYTES :][:size].view(np.float32).reshape(shape)


class Strips(NamedTuple):
    """A `Map` for data from `empty_pieces`."""

    flat: np.ndarray
    groups: list[list[Block]]

    @classmethod
    def of(cls, tiled: TiledMap, wanted: np.ndarray) -> Self:
        """Makes the outputs in the mask `wanted`, and some that lie near them."""
        blocks = tiled.form.blocks
        groups = [
            blocks[part]
            for part in chunks(len(blocks), _GROUP_OUTPUTS * len(blocks) // len(wanted))
        ]
        return cls(tiled.flat, [group for group in groups if wanted[_outputs(group)].any()])

    def used(self, size: int) -> np.ndarray:
        """A mask of the columns that are read or made."""
        used = np.zeros(size, bool)
        for block in (block for group in self.groups for block in group):
            used[block.inputs] = used[block.outputs] = True
        return used

    def apply(self, data: np.ndarray, receive: Receiver) -> None:
        for_each(lambda group: receive(_outputs(group), self._product(group, data)), self.groups)

    def _product(self, group: list[Block], data: np.ndarray) -> np.ndarray:
        pieces, _, width = data.shape
        outputs = _outputs(group)
        result = _aligned(outputs.stop - outputs.start, pieces, width)
        room, steps = _aligned(max(len(block.inputs) for block in group), width), []
        for block in group:
            weights, inputs = block.of(self.flat), room[: len(block.inputs)]
            own = result[block.outputs.start - outputs.start :][: len(weights)]
            strip, parts = _division(len(weights), len(inputs), width)
            strips = inputs.reshape(len(inputs), -1, strip).swapaxes(0, 1)
            into = own.reshape(len(own), pieces, -1, strip).transpose(1, 2, 0, 3)
            products = [(weights[part], into[:, :, part]) for part in parts]
            steps.append((block.inputs, inputs, strips, products))
        for number, piece in enumerate(data):
            for columns, inputs, strips, products in steps:
                piece.take(columns, 0, inputs, "clip")
                for weights, into in products:
                    np.matmul(weights, strips, out=into[number])
        return result.swapaxes(0, 1)


def _outputs(group: list[Block]) -> slice:
    return slice(group[0].outputs.start, group[-1].outputs.stop)


def _division(outputs: int, inputs: int, width: int) -> tuple[int, list[slice]]:
    """The frames in each of a tile's products, and the outputs."""
    most = _SMALL_PRODUCT // (inputs * _STRIP_FRAMES)
    if outputs > _MOST_OUTPUTS or most < 2 * _OUTPUTS or width % _STRIP_FRAMES:
        return width, [slice(None)]
    return _STRIP_FRAMES, chunks(outputs, most if most >= outputs else most - most % _OUTPUTS)
