"""Explicit features on which a linear model is a kernel model, or a wide one in fewer columns."""

from typing import NamedTuple

import numpy as np

from domainshift._compute.algebra import multiply, pivoted_cholesky, solve_triangular
from domainshift._compute.batches import row_batches
from domainshift._compute.kernels import Kernel
from domainshift._compute.memory import require_memory
from domainshift._inputs.matrices import refuse_kernel_overflow
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Floats, Matrix


class Basis(NamedTuple):
    """Rows that span the features, and the Cholesky factor of their Gram matrix."""

    support: Matrix
    factor: Floats

    def dual(self, coef: Floats) -> Floats:
        """The weights on the support's kernel values that give `features @ coef`."""
        return solve_triangular(self.factor, coef, transposed=True)

    def primal(self, coef: Floats) -> Floats:
        """For the linear kernel, the same as weights on the original columns."""
        return multiply(self.dual(coef).T, self.support).T


def kernel_features(kernel: Kernel, X: Matrix, landmarks: Matrix | None) -> tuple[Floats, Basis]:
    """Features whose inner products are the kernel's, as far as the landmarks reach."""
    X = X.astype(np.float64, copy=False)
    if landmarks is None:
        return spanning_features(kernel, X)
    basis = spanning_features(kernel, landmarks)[1]
    values = kernel.matrix(basis.support, X)
    return np.ascontiguousarray(solve_triangular(basis.factor, values).T), basis


def spanning_features(kernel: Kernel, X: Matrix) -> tuple[Floats, Basis]:
    """Exact features, no more of them than rows."""
    n_rows = X.shape[0]
    require_memory(24 * n_rows**2, f"A kernel on {n_rows:,} rows", "Set n_landmarks lower.")
    X = X.astype(np.float64, copy=False)
    gram = kernel.matrix(X)
    refuse_kernel_overflow(gram.diagonal())
    if not gram.diagonal().any():
        gram[0, 0] = 1  # any one feature will do: all kernel values are zero
    factor, order = pivoted_cholesky(gram, n_rows * np.finfo(float).epsneg)
    features, rank, places = np.empty(factor.shape), factor.shape[1], np.argsort(order)
    for rows in row_batches(n_rows, rank):
        features[rows] = factor[places[rows]]
    return features, Basis(take_rows(X, order[:rank]).copy(), factor[:rank])
