"""The linear algebra that the component methods share. Matrices here are rows x columns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

# Up to here float64 costs no time that anyone would notice.
_SMALL = 5_000_000
# NumPy finds all eigenvectors and SciPy only those asked for, but SciPy holds up other threads.
_LARGEST_DECOMPOSED_WHOLE = 1500
# Up to here a matrix of rows x rows takes under 100 MB, and is quicker than iterating without it.
_MOST_ROWS_SQUARED = 3000
# Larger triangles are inverted by halves, which is mostly matrix products.
_LARGEST_INVERTED_WHOLE = 48


@dataclass(frozen=True, eq=False)
class RegionData:
    """One subject's features in one region, rows x columns, and what methods compute from them."""

    values: np.ndarray
    width: int
    """The region's number of columns, of which `values` may be a reduction."""
    labels: np.ndarray | None = None
    """Each row's class, from 0 to `classes - 1`, or `UNLABELLED`."""
    classes: int = 0
    site: str = ""
    points: np.ndarray | None = None
    reduction: np.ndarray | None = None
    """What `reduced` gives for the values, if that is known."""

    @classmethod
    def of(cls, values: np.ndarray) -> RegionData:
        return cls(values, values.shape[1])

    def part(self, rows: np.ndarray) -> RegionData:
        """Some rows, about their own mean."""
        values = self.values[rows]
        labels = None if self.labels is None else self.labels[rows]
        return replace(self, values=values - values.mean(axis=0), labels=labels, reduction=None)

    @cached_property
    def power(self) -> float:
        return float(np.vecdot(self.values.T, self.values.T).sum(dtype=float))

    @property
    def wide(self) -> bool:
        return self.values.shape[1] >= len(self.values)

    @property
    def _narrowest(self) -> np.ndarray:
        """Rows with the same inner products. Small data have them more exactly than a reduction."""
        as_they_are = self.reduction is None or self.values.size <= _SMALL
        return self.values if as_they_are else np.asarray(self.reduction)

    def row_products_times(self, matrix: np.ndarray) -> np.ndarray:
        """`values @ values.T @ matrix`, in float32."""
        return self._narrowest @ (self._narrowest.T @ matrix.astype(np.float32))

    @cached_property
    def products(self) -> np.ndarray:
        """The inner products of the rows or of the columns, whichever are fewer."""
        return gram(self._narrowest if self.wide else self.values.T)

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The left singular vectors and the squared singular values that are not zero, rising."""
        squares, vectors = np.linalg.eigh(self.products)
        keep = squares > squares[-1] * (1e-11 if self.values.size <= _SMALL else 1e-7)
        squares, vectors = squares[keep], vectors[:, keep]
        return vectors if self.wide else self.values @ (vectors / np.sqrt(squares)), squares

    @cached_property
    def indicator(self) -> np.ndarray:
        """Rows x classes, with 1 at each row's class."""
        assert self.labels is not None
        return (self.labels[:, None] == np.arange(self.classes)).astype(np.float32)

    def class_means(self, values: np.ndarray) -> np.ndarray:
        """Classes x columns, from `values` that have these rows' labels, less the classes' mean."""
        counts = self.indicator.sum(axis=0)[:, None]
        means = self.indicator.T @ values / np.maximum(counts, 1)
        return (means - means.sum(axis=0) / max(np.count_nonzero(counts), 1)) * (counts > 0)

    def scaled(self, penalty: float | None) -> float:
        """A penalty in the data's units: that multiple of their mean squared singular value."""
        # Any less would be lost in the rounding of the products.
        least = max(penalty or 0, 1e-9 if self.values.size <= _SMALL else 1e-4)
        return least * self.power / min(len(self.values), self.width) + 1e-30

    def smoother(self, penalty: float | None) -> np.ndarray:
        """`H`, such that `H @ H.T @ target` is what ridge regression fits."""
        vectors, squares = self.spectrum
        return vectors * np.sqrt(squares / (squares + self.scaled(penalty)))

    def ridge(self, target: np.ndarray, penalty: float | None) -> np.ndarray:
        """Weights, columns x the target's, that take the values nearest to `target`."""
        if self.wide:
            return self.values.T @ self._like(np.linalg.solve(self._penalised(penalty), target))
        return np.linalg.solve(self._penalised(penalty), self.values.T @ self._like(target))

    def hat(self, penalty: float | None) -> np.ndarray:
        """`smoother @ smoother.T`, without the cost of the spectrum."""
        inverse_root = _lower_inverse(np.linalg.cholesky(self._penalised(penalty)))
        if self.wide:
            hat = inverse_root.T @ inverse_root
            hat *= -self.scaled(penalty)
            return _plus_identity(hat, 1)
        root = self.values @ inverse_root.T
        return root @ root.T

    def _penalised(self, penalty: float | None) -> np.ndarray:
        return _plus_identity(self.products.copy(), self.scaled(penalty))

    def whitened_rotation(self, target: np.ndarray, penalty: float | None) -> np.ndarray:
        """The best weights `R` with `R'AR = I`, where `A = I + X'X / penalty`."""
        squares = self.spectrum[1]
        shrink = (1 + squares / self.scaled(penalty)) ** -0.5
        rotation = thin_polar(self._filtered(target, shrink))
        return rotation + self._filtered(self.values @ rotation, (shrink - 1) / squares)

    def rotation(self, target: np.ndarray) -> np.ndarray:
        """The best weights with orthonormal columns."""
        return thin_polar(self.values.T @ self._like(target))

    def _filtered(self, target: np.ndarray, gains: np.ndarray) -> np.ndarray:
        vectors = self.spectrum[0]
        return self.values.T @ self._like(vectors @ (gains[:, None] * (vectors.T @ target)))

    def _like(self, matrix: np.ndarray) -> np.ndarray:
        """A float64 factor would have NumPy copy large data to float64."""
        return matrix if self.values.size <= _SMALL else matrix.astype(np.float32)


def _plus_identity(matrix: np.ndarray, multiple: float) -> np.ndarray:
    matrix[np.diag_indices_from(matrix)] += multiple
    return matrix


def _lower_inverse(lower: np.ndarray) -> np.ndarray:
    """The inverse of a lower triangle. NumPy has only the general one, at eight times the work."""
    if len(lower) <= _LARGEST_INVERTED_WHOLE:
        return np.linalg.inv(lower)
    half, inverse = len(lower) // 2, np.zeros_like(lower)
    inverse[:half, :half] = first = _lower_inverse(lower[:half, :half])
    inverse[half:, half:] = last = _lower_inverse(lower[half:, half:])
    inverse[half:, :half] = -last @ (lower[half:, :half] @ first)
    return inverse


def gram(values: np.ndarray) -> np.ndarray:
    """`values @ values.T`, in float64."""
    values = values.astype(float) if values.size <= _SMALL else values
    return (values @ values.T).astype(float, copy=False)


def reduced(values: np.ndarray) -> np.ndarray:
    """The same rows in an orthonormal basis of their own span, so with no more columns than rows.

    The mean over the new columns follows the mean over the old, which SRM starts from.
    """
    from scipy.linalg import solve_triangular
    from scipy.linalg.lapack import dpstrf

    products = gram(values)
    factor, order, rank, _ = dpstrf(products, tol=1e-6 * products.diagonal().max(), lower=True)
    if not rank:
        return np.zeros((len(values), 1), np.float32)
    factor, sums = np.tril(factor)[:, :rank], values @ np.ones(values.shape[1], values.dtype)
    along = solve_triangular(factor[:rank], sums[order[:rank] - 1], lower=True)
    # The reflection that swaps that direction with the direction of all ones.
    mirror = along / (np.linalg.norm(along) or 1) - rank**-0.5
    factor -= np.outer(factor @ mirror, mirror * 2 / (mirror @ mirror or 1))
    return factor[order.argsort()].astype(np.float32)


def thin_polar(matrix: np.ndarray) -> np.ndarray:
    """`U V'` for `U s V'`. Directions that the matrix lacks are left out, not made up."""
    exact = matrix.astype(float)
    squares, vectors = np.linalg.eigh(exact.T @ exact)
    vectors = vectors[:, (keep := squares > 1e-13 * squares[-1])]
    return (exact @ (vectors / np.sqrt(squares[keep]) @ vectors.T)).astype(matrix.dtype)


def leading(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A symmetric matrix's largest eigenvalues, falling, and their vectors with settled signs."""
    size = len(matrix)
    if size <= _LARGEST_DECOMPOSED_WHOLE:
        values, vectors = (part[..., -count:] for part in np.linalg.eigh(matrix))
    else:
        from scipy.linalg import eigh

        values, vectors = eigh(matrix, subset_by_index=(max(size - count, 0), size - 1))
    return _in_order(values, vectors)


def leading_of_mean(
    subjects: Sequence[RegionData],
    square: Callable[[RegionData], np.ndarray],
    root: Callable[[RegionData], np.ndarray],
    count: int,
    spare: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """`leading` of the subjects' mean `square`, which is `root @ root.T` and rows x rows.

    With many rows that is never formed. Otherwise up to `spare` vectors come at little more cost.
    """
    size, width = len(subjects[0].values), subjects[0].values.shape[1]
    if (
        size <= _MOST_ROWS_SQUARED
        or size < 2 * max(width, count)
        or 6 * size < len(subjects) * width
    ):
        return leading(mean_of(map(square, subjects)), max(count, spare))
    from scipy.sparse.linalg import LinearOperator, eigsh

    roots = [root(rows).astype(np.float32) for rows in subjects]
    mean = LinearOperator(
        (size, size), lambda v: mean_of(r @ (v.astype(np.float32) @ r) for r in roots), dtype=float
    )
    return _in_order(*eigsh(mean, count, which="LA", v0=np.cos(np.arange(size)), tol=1e-6))


class Leading:
    """`leading_of_mean`, kept for validation, which asks for one count after another."""

    def __init__(
        self,
        subjects: Sequence[RegionData],
        square: Callable[[RegionData], np.ndarray],
        root: Callable[[RegionData], np.ndarray],
        spare: int,
    ) -> None:
        self.solve = partial(leading_of_mean, subjects, square, root, spare=spare)
        self.values, self.vectors = np.zeros(0), np.zeros((0, 0))

    def first(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        if len(self.values) < count:
            self.values, self.vectors = self.solve(count)
        return self.values[:count], self.vectors[:, :count]


def _in_order(values: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    signs = np.sign(np.cos(np.arange(len(vectors))) @ vectors)
    return values[::-1], (vectors * np.where(signs == 0, 1, signs))[:, ::-1]


def mean_of(matrices: Iterable[np.ndarray]) -> np.ndarray:
    """The mean, with one of them in memory at a time."""
    total, count = np.zeros(()), 0
    for matrix in matrices:
        total, count = total + matrix, count + 1
    return total / count


def consensus(
    subjects: Sequence[RegionData],
    start: np.ndarray,
    aligned: Callable[[RegionData, np.ndarray], np.ndarray],
    passes: int,
) -> np.ndarray:
    """Generalised Procrustes analysis: align everyone to the template, average, and again."""
    for _ in range(passes):
        start = mean_of(aligned(rows, start) for rows in subjects)
    return start
