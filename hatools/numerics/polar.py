"""Polar factors and square roots of many matrices at once.

The scaled Newton-Schulz step `X <- X (a I - b X'X)` keeps the singular vectors and drives every
singular value to one. For searchlights it is several times faster than an SVD, and it suits a
GPU. On a CPU, large matrices go quicker by an eigendecomposition.
"""

from functools import cache
from math import floor, log2, sqrt

from hatools.runtime.device import Array, Device
from hatools.runtime.parallel import chunks

# A matrix with a singular value below the schedule's bound goes round again, with the next.
_FURTHER_BOUNDS = (3e-2, 1e-3, 1e-3)
# How near one a singular value must come: about the rounding of a float32 product.
_TOLERANCE = 1e-5
# The steepest step would fold the largest singular values down to nearly zero, where float32
# loses them.
_CUSHION = 0.04
# Below this, float32 rounding could make an eigenvalue negative, and the iteration diverge.
_FAINTEST_ROOT = 3e-3


@cache
def _schedule(smallest: float, tolerance: float = _TOLERANCE) -> list[tuple[float, float]]:
    """Steps `(a, b)` that take all of `[smallest, 1]` to one, each as steep as is safe."""
    steps = []
    while smallest < 1 - tolerance:
        low = max(smallest, _CUSHION)
        stretch = sqrt(3 / (1 + low + low**2))
        a, b = 1.5 * stretch, 0.5 * stretch**3
        steps.append((a, b))
        smallest = a * smallest - b * smallest**3
    return steps


def diagonals(batch: Array) -> Array:
    """A view of each matrix's diagonal. The batch must be contiguous."""
    return batch.reshape(len(batch), -1)[:, :: batch.shape[-1] + 1]


def add_to_diagonal(batch: Array, value: Array) -> None:
    view = diagonals(batch)
    view += value


def norms(batch: Array, device: Device) -> Array:
    """Each matrix's Frobenius norm."""
    flat = batch.reshape(len(batch), -1)
    return device.xp.sqrt(device.xp.linalg.vecdot(flat, flat))


def square_roots(batch: Array, device: Device) -> tuple[Array, Array]:
    """`(I + A)^(1/2)` and its inverse, for each positive semidefinite `A`, which is overwritten."""
    xp = device.xp
    largest = (1 + norms(batch, device))[:, None, None]
    smallest = float(largest.max()) ** -0.5
    if batch.shape[-1] > 2 * device.largest_iterated or smallest < _FAINTEST_ROOT:
        values, vectors = xp.linalg.eigh(batch)
        roots = (1 + values.clip(min=0))[:, None, :] ** 0.5
        return (vectors * roots) @ vectors.mT, (vectors / roots) @ vectors.mT
    add_to_diagonal(batch, 1)
    batch /= largest
    root, inverse = batch, None
    # The polar step, taken on the root without forming it. Whitening needs no more digits.
    for a, b in _schedule(2 ** (floor(2 * log2(smallest)) / 2), 1e-3):
        factor = root * -b if inverse is None else (inverse * -b) @ root
        add_to_diagonal(factor, a)
        root, inverse = root @ factor, factor if inverse is None else factor @ inverse
    if inverse is None:
        return root, root * 1
    return root * largest**0.5, inverse * largest**-0.5


def polar(batch: Array, device: Device, smallest: float, thorough: bool = True) -> Array:
    """`U V'` for each `U s V'` in a contiguous batch x n x n, which is overwritten.

    Singular values must be at most about one, and are expected to be above `smallest`. Unless
    `thorough`, the directions of any below it come out too short.
    """
    if batch.shape[-1] > device.largest_iterated * (1 if thorough else 3):
        batch = _by_eigenvectors(batch, device)
    else:
        batch = _iterate(batch, device, smallest)
    for bound in _FURTHER_BOUNDS if thorough else ():
        shortfall = (1 - device.xp.linalg.vecdot(batch, batch)).sum(-1)
        unfinished = shortfall > 1e-3 + 2 * _TOLERANCE * batch.shape[-1]
        if not unfinished.any():
            break
        batch[unfinished] = _iterate(batch[unfinished], device, bound)
    return batch


def _iterate(batch: Array, device: Device, smallest: float) -> Array:
    """In place, a few matrices at a time, so that every step finds them in cache."""
    xp = device.xp
    for part in chunks(len(batch), device.cached_values // batch.shape[-1] ** 2):
        matrices = batch[part]
        spare, factor = xp.empty_like(matrices), xp.empty_like(matrices)
        diagonal = diagonals(factor)
        for a, b in _schedule(smallest):
            xp.multiply(matrices, -b, out=spare)
            xp.matmul(spare.mT, matrices, out=factor)
            diagonal += a
            xp.matmul(matrices, factor, out=spare)
            matrices, spare = spare, matrices
        batch[part] = matrices
    return batch


def _by_eigenvectors(batch: Array, device: Device) -> Array:
    """`X (X'X)^(-1/2)`. The square needs float64, and even so the faintest directions fall short."""
    xp = device.xp
    exact = xp.asarray(batch, dtype=xp.float64)
    squares, vectors = xp.linalg.eigh(exact.mT @ exact)
    left = exact @ (vectors * (abs(squares) + 1e-16)[:, None, :] ** -0.5)
    return xp.asarray(left, dtype=xp.float32) @ xp.asarray(vectors, dtype=xp.float32).mT
