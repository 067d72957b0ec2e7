"""The rows as a first layer sees them: centred, scaled by one number, and in few columns.

The layer starts as a combination of rows, and its optimiser adds only multiples of rows. So it can
be trained in any orthonormal basis that spans them, with the same result.
"""

import math

import numpy as np
from torch import Tensor

from domainshift._compute.algebra import (
    multiply,
    outer_product,
    pivoted_cholesky,
    rescale,
    solve_triangular,
)
from domainshift._compute.batches import row_batches
from domainshift._compute.memory import require_memory
from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift.neural._backend import Backend
from domainshift.neural._batches import product
from domainshift.primitives.moments import means_and_variances

_ROW_LENGTH = 10.0


class Coordinates:
    """Rows less their mean, at a root mean square length that suits the default learning rate."""

    def __init__(self, X: Matrix, backend: Backend) -> None:
        self.backend = backend
        [self._mean], variances = means_and_variances(X)
        self._rows, self._centre = self._reduce(X)
        self.width: int = self._rows.shape[1]
        spread = math.sqrt(variances.sum())
        self._scale = _ROW_LENGTH / spread if spread else 1.0

    def times(self, rows: Integers, weights: Tensor) -> Tensor:
        """The coordinates of some rows, times a matrix."""
        batch = self._rows[rows]
        if isinstance(batch, np.ndarray):
            batch -= self._centre
            return product(batch, weights, self.backend) * self._scale
        centre = self.backend.floats(self._centre)
        return (product(batch, weights, self.backend) - centre @ weights) * self._scale

    def for_raw_rows(self, weights: Floats, bias: Floats) -> tuple[Floats, Floats]:
        """The layer that gives on the user's rows what this one gives on the coordinates."""
        weights = self._expand(weights * self._scale)
        return weights, bias - np.einsum("i,ij->j", self._mean, weights)

    def _reduce(self, X: Matrix) -> tuple[Matrix, Floats]:
        """The rows in the basis, and their mean there."""
        return X, self._mean

    def _expand(self, weights: Floats) -> Floats:
        """Weights in the basis as weights on the user's columns."""
        return weights


class _UsedColumns(Coordinates):
    """Sparse rows without the columns that are empty, as most are after hashing."""

    def _reduce(self, X: Matrix) -> tuple[Matrix, Floats]:
        self._columns = np.union1d(X.indices, [0])
        return X[:, self._columns], self._mean[self._columns]

    def _expand(self, weights: Floats) -> Floats:
        expanded = np.zeros((len(self._mean), weights.shape[1]), weights.dtype)
        expanded[self._columns] = weights
        return expanded


class _RowSpan(Coordinates):
    """Wide rows as the pivoted Cholesky factor of their Gram matrix, which keeps all distances."""

    def _reduce(self, X: Matrix) -> tuple[Matrix, Floats]:
        n_rows, self._X = len(X), X
        require_memory(3 * X.itemsize * n_rows**2, "The Gram matrix", "Use float32 or fewer rows.")
        self._blocks = row_batches(X.shape[1], n_rows, at_least=n_rows)
        gram = np.zeros((n_rows, n_rows), X.dtype)
        for columns in self._blocks:
            gram += outer_product(self._centred(columns))
        factor, order = pivoted_cholesky(gram, 16 * float(np.finfo(X.dtype).eps))
        if (rank := factor.shape[1]) == 0:
            return np.zeros((n_rows, 1), X.dtype), np.zeros(1)
        self._factor, self._pivots = factor[:rank], order[:rank]
        return factor[np.argsort(order)], np.zeros(rank, X.dtype)

    def _expand(self, weights: Floats) -> Floats:
        shares = np.zeros((len(self._X), weights.shape[1]), weights.dtype)
        if self._rows.any():
            shares[self._pivots] = solve_triangular(self._factor, weights, transposed=True)
        return np.vstack([multiply(self._centred(columns).T, shares) for columns in self._blocks])

    def _centred(self, columns: slice) -> Floats:
        return rescale(self._X[:, columns], self._mean[columns])


def choose_coordinates(X: Matrix, n_visits: int, backend: Backend) -> Coordinates:
    """The cheapest coordinates, given how many times a row will meet a unit in training."""
    if not isinstance(X, np.ndarray):
        return _UsedColumns(X, backend)
    n_rows, width = X.shape
    saving = 4 * n_visits * (width - n_rows)
    return (_RowSpan if saving > 2 * n_rows**2 * width else Coordinates)(X, backend)
