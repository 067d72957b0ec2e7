"""Centred and rescaled rows that stay sparse if they were."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from domainshift._compute import algebra
from domainshift._compute.batches import row_batches
from domainshift._compute.kernels import Kernel, nearest_rows
from domainshift._features.column_units import scale_columns
from domainshift._inputs.types import Array, Floats, Integers, Matrix
from domainshift._linear.conjugate_gradients import conjugate_gradients
from domainshift.primitives.moments import group_means, means_and_variances

TINY = 1e-12
_WIDEST_STORED_PRODUCT = 2048
_SPARE_AXES, _POWER_STEPS = 10, 3


class Centred(NamedTuple):
    """The matrix `base - left @ right`. A dense `base` has the second term folded in."""

    base: Matrix
    left: Floats
    right: Floats

    @classmethod
    def plain(cls, X: Matrix) -> "Centred":
        return cls(X, np.empty((X.shape[0], 0), X.dtype), np.empty((0, X.shape[1]), X.dtype))

    @classmethod
    def of(
        cls,
        X: Matrix,
        centres: Floats,
        scales: Floats | None = None,
        groups: Integers | None = None,
    ) -> "Centred":
        """`(X - centres) * scales`. With `groups`, both have one row for each group."""
        if not sp.issparse(X):
            return cls.plain(algebra.rescale(X, centres, scales, groups))
        centres = np.atleast_2d(centres)
        groups = np.zeros(X.shape[0], np.int64) if groups is None else groups
        if scales is not None:
            scales = np.atleast_2d(scales)
            X = with_values(X, X.data * scales[np.repeat(groups, np.diff(X.indptr)), X.indices])
            centres = centres * scales
        return cls(X, np.eye(len(centres), dtype=X.dtype)[groups], centres.astype(X.dtype))

    @classmethod
    def scaled(cls, X: Matrix, scale: Floats) -> "Centred":
        """`X * scale`, not centred."""
        return cls.plain(scale_columns(X, scale))

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    @property
    def has_offsets(self) -> bool:
        return len(self.right) > 0

    def take(self, rows: Array | slice) -> "Centred":
        return Centred(self.base[rows], self.left[rows], self.right)

    def averaged(self, averages: sp.csr_array) -> "Centred":
        averages = averages.astype(self.base.dtype)
        base = averages @ self.base
        base = base.sorted_indices() if sp.issparse(base) else base
        return Centred(base, averages @ self.left, self.right)

    def minus(self, centres: Floats, groups: Integers) -> "Centred":
        moved = Centred.of(self.base, centres, None, groups)
        return Centred(
            moved.base, np.hstack([self.left, moved.left]), np.vstack([self.right, moved.right])
        )

    def times_rows(self, factors: Floats) -> "Centred":
        column = factors.astype(self.base.dtype)[:, None]
        if not sp.issparse(self.base):
            return Centred.plain(self.base * column)
        values = self.base.data * np.repeat(column, np.diff(self.base.indptr))
        return Centred(with_values(self.base, values), self.left * column, self.right)

    def times_columns(self, factors: Floats) -> "Centred":
        right = (self.right * factors).astype(self.right.dtype)
        return Centred(scale_columns(self.base, factors), self.left, right)

    def unit(self, floor: float = 0.0) -> "Centred":
        """Rows of length one, or less where their squared length is not large beside `floor`."""
        return self.times_rows(1 / np.sqrt(self.squares() + floor + TINY))

    def squares(self) -> Floats:
        squares = row_norms(self.base, squared=True)
        if not self.has_offsets:
            return squares
        twice_cross = 2 * algebra.affine(self.base, self.right.T)
        extra = algebra.multiply(self.left, algebra.outer_product(self.right)) - twice_cross
        return np.maximum(squares + np.einsum("ij,ij->i", self.left, extra), 0)

    def outermost_first(self) -> Integers:
        """Return an order of the rows that does not depend on the units that they came in."""
        return np.argsort(-self.squares().round(4), kind="stable")

    def means(self, groups: Integers | None = None, n_groups: int = 1) -> Floats:
        means = group_means(self.base, groups, n_groups)
        if self.has_offsets:
            means -= algebra.multiply(group_means(self.left, groups, n_groups), self.right)
        return means

    def variances(self, groups: Integers, n_groups: int) -> Floats:
        variances = means_and_variances(self.base, groups, n_groups)[1]
        for group in np.unique(groups) if self.has_offsets else ():
            base, left, right = self.take(np.flatnonzero(groups == group))
            left = left - left.mean(axis=0)
            extra = (left.T @ left) @ right - 2 * (base.T @ left).T
            variances[group] += np.einsum("kj,kj->j", right, extra) / len(left)
        return np.maximum(variances, 0)

    def dot(self, V: Floats) -> Floats:
        if not sp.issparse(self.base):
            return algebra.multiply(self.base, V)
        product = algebra.affine(self.base, V)
        if self.has_offsets:
            product -= algebra.multiply(self.left, algebra.multiply(self.right, V))
        return product

    def transposed_dot(self, U: Floats) -> Floats:
        if not sp.issparse(self.base):
            return algebra.multiply(self.base.T, U)
        product = self.base.T @ U.astype(self.base.dtype, copy=False)
        if self.has_offsets:
            product -= algebra.multiply(self.right.T, algebra.multiply(self.left.T, U))
        return product

    def scatter_dot(self, V: Floats) -> Floats:
        return self.transposed_dot(self.dot(V))

    def inner(self, other: "Centred") -> Floats:
        """The inner product of each row with each of `other`."""
        products = Kernel("linear").matrix(self.base, other.base)
        if self.has_offsets:
            products -= algebra.multiply(self.left, other.dot(self.right.T).T)
        if other.has_offsets:
            products -= algebra.multiply(algebra.affine(self.base, other.right.T), other.left.T)
        return products

    def by_distances(self, other: "Centred", reduce: Callable[[Floats, slice], Array]) -> Array:
        """`reduce(squared distances to other, rows)` for one block of rows after another."""
        blocks = row_batches(self.shape[0], other.shape[0])
        return np.concatenate([reduce(self.take(rows)._distances(other), rows) for rows in blocks])

    def _distances(self, other: "Centred") -> Floats:
        if not (self.has_offsets or other.has_offsets):
            return Kernel("squared_distance").matrix(self.base, other.base)
        distances = self.inner(other)
        distances *= -2
        distances += other.squares()
        distances += self.squares()[:, None]
        return distances

    def nearest(self, count: int, other: "Centred | None" = None) -> Integers:
        """The nearest rows of `other`; without it, each row's nearest other rows."""
        if not (self.has_offsets or (other is not None and other.has_offsets)):
            return nearest_rows(self.base, None if other is None else other.base, count)

        def pick(distances: Floats, rows: slice) -> Integers:
            each, picks = np.arange(len(distances)), []
            if other is None:
                distances[each, rows.start + each] = np.inf
            for _ in range(count):  # for so few, quicker than a partition
                picks.append(distances.argmin(axis=1))
                distances[each, picks[-1]] = np.inf
            return np.column_stack(picks)

        return self.by_distances(self if other is None else other, pick)

    def column_products(self) -> Floats | None:
        """`X.T @ X`, where storing it is cheaper than going through the rows each time."""
        n_rows, width = self.shape
        if sp.issparse(self.base) or width > min(max(2 * n_rows, 256), _WIDEST_STORED_PRODUCT):
            return None
        return algebra.outer_product(self.base.T)


def with_values(X: Matrix, values: Floats) -> Matrix:
    """A sparse matrix with the pattern and dtype of `X`."""
    return sp.csr_array((values.astype(X.dtype, copy=False), X.indices, X.indptr), X.shape)


def unit_rows(X: Floats, floor: float = 0.0) -> Floats:
    return Centred.plain(X).unit(floor).base


def principal_axes(rows: Centred, count: int) -> Floats:
    """Orthonormal columns that span about the `count` leading right singular vectors."""
    width, stored = rows.shape[1], rows.column_products()
    if width <= count:
        return np.eye(width)
    n_axes = min(count + _SPARE_AXES, width)
    axes: Floats = np.random.default_rng(0).standard_normal((width, n_axes))
    product = rows.scatter_dot if stored is None else partial(algebra.multiply, stored)
    for _ in range(_POWER_STEPS):
        grown = product(axes).astype(np.float64)
        if not grown.any():
            return np.eye(width, 1)
        axes = algebra.multiply(grown, inverse_root(algebra.outer_product(grown.T), 1e-10))
    return axes[:, -count:]


def inverse_root(matrix: Floats, cutoff: float) -> Floats:
    """W with `W.T @ matrix @ W = I`, on eigenvalues above `cutoff` of the largest, ascending."""
    [(values, vectors)] = algebra.eigendecompose([matrix])
    values[-1] = max(values[-1], TINY**2)
    kept = values > cutoff * values[-1]
    return vectors[kept].T / np.sqrt(values[kept])


def ridge_solver(rows: Centred, ridge: float) -> Callable[[Floats], Floats]:
    """A function from responses to the coefficients of their ridge regression on `rows`."""
    if (stored := rows.column_products()) is None:
        return lambda Y: conjugate_gradients(
            lambda V: rows.scatter_dot(V) + ridge * V,
            rows.transposed_dot(Y),
            lambda squares: np.finfo(squares.dtype).eps * squares.max(),
            "Standardise the features.",
        )
    system = stored.astype(np.float64)
    rounding = float(np.finfo(stored.dtype).eps) * np.trace(system)
    system.flat[:: len(system) + 1] += max(ridge, rounding)
    factor = algebra.cholesky(system)
    return lambda Y: algebra.solve_cholesky(factor, rows.transposed_dot(Y))
