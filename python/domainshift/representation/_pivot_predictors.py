"""The weights, of shape (features, pivots), that predict SCL's pivots from the other features."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from domainshift._compute.algebra import (
    affine,
    cholesky,
    copy_dense,
    multiply,
    outer_product,
    refusing_singular,
    rescale,
    solve_cholesky,
)
from domainshift._compute.batches import BATCH_VALUES, row_batches
from domainshift._compute.memory import allocate, require_memory
from domainshift._compute.progress import progress
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.types import Floats, Mask, Matrix
from domainshift._linear.conjugate_gradients import conjugate_gradients
from domainshift._linear.solver import Design, Penalty, solve_linear
from domainshift.primitives.moments import cell_moments, group_means

_REMEDY = "Use fewer features or pivots."
_BATCH_PIVOTS = 64
_RESIDUAL = 1e-4
_HUBER_TOLERANCE = 1e-5


class PivotTasks(NamedTuple):
    """The rows; and tables, with one row a pivot, of where it is and (sparse) of what is hidden."""

    X: Matrix
    present: Matrix
    hidden: Matrix

    def weights(self, dtype: type) -> Floats:
        return allocate(self.hidden.shape[::-1], dtype, "The pivot predictors", _REMEDY)

    def batches(self, height: int) -> Iterator[tuple[slice, Mask]]:
        """Runs of pivots, each with the features that they may use."""
        width = max(height, BATCH_VALUES // _BATCH_PIVOTS)
        batches = row_batches(self.hidden.shape[0], width, at_least=16)
        for pivots in progress(batches, "Pivot predictors"):
            yield pivots, ~self.hidden[pivots].T.toarray(order="C")

    def covariances(self, pivots: slice, mean: Floats) -> Floats:
        """The centred rows' products with each pivot's signs."""
        present = self.present[pivots].astype(np.float64)
        is_dense = isinstance(present, np.ndarray)
        products = multiply(present, self.X) if is_dense else to_dense(present @ self.X)
        return 2 * (products.T - np.outer(mean, present.sum(axis=1)))


def ridge_by_factorising(tasks: PivotTasks, ridge: float) -> Floats:
    """All predictors from one inverse, each corrected for the features that it may not use."""
    width, hidden = tasks.X.shape[1], tasks.hidden
    needed = np.unique(hidden.indices)
    remedy = 'Set solver="iterative".'
    require_memory(8 * width * (width + 3 * len(needed)), "Factorising", remedy)
    tasks = tasks._replace(X=tasks.X.astype(np.float64, copy=False))
    mean, solve = _ridge_system(tasks.X, ridge)
    weights = solve(tasks.covariances(slice(None), mean))
    units = np.zeros((width, len(needed)))
    units[needed, np.arange(len(needed))] = 1
    inverse = solve(units)
    corrections = np.zeros((len(needed), weights.shape[1]))
    sizes = np.diff(hidden.indptr)
    # Pivots that hide as many features are solved together.
    for size in np.unique(sizes).tolist():
        alike = np.flatnonzero(sizes == size)[:, None]
        for batch in row_batches(len(alike), size**2):
            pivots = alike[batch]
            columns = hidden.indices[hidden.indptr[pivots] + np.arange(size)]
            places = np.searchsorted(needed, columns)
            blocks, sides = inverse[columns[..., None], places[:, None]], weights[columns, pivots]
            corrections[places, pivots] = np.linalg.solve(blocks, sides[..., None])[..., 0]
    weights -= multiply(inverse, corrections)
    weights[hidden.T.nonzero()] = 0
    return weights


def _ridge_system(X: Matrix, ridge: float) -> tuple[Floats, Callable[[Floats], Floats]]:
    """The mean, and a solver for the scatter plus the ridge."""
    if 2 * X.shape[0] < X.shape[1]:
        rows = rescale(X, mean := group_means(X)[0])
        gram = outer_product(rows)
        # Woodbury's identity divides a difference by the ridge, which must not be tiny.
        if ridge > 1e-6 * np.trace(gram):
            small = _ridge_solver(gram, ridge)
            return mean, lambda b: (b - multiply(rows.T, small(multiply(rows, b)))) / ridge
    moments = cell_moments(X)
    return moments.means[0], _ridge_solver(moments.scatters[0], ridge)


def _ridge_solver(system: Floats, ridge: float) -> Callable[[Floats], Floats]:
    system.flat[:: len(system) + 1] += ridge
    with refusing_singular("penalty is too small for features of this size; raise it."):
        return partial(solve_cholesky, cholesky(system))


def ridge_iteratively(tasks: PivotTasks, ridge: float, variances: Floats) -> Floats:
    """Conjugate gradients on batches of pivots, in memory that is linear in the features."""
    X, weights = tasks.X, tasks.weights(np.float32)
    mean = group_means(X)[0]
    # In units of each feature's own diagonal entry, so that float32 holds any scale.
    roots = 1 / np.sqrt(X.shape[0] * variances + ridge)
    scatter, height = _scaled_scatter(X, mean, roots)
    diagonal = (ridge * roots**2).astype(np.float32)[:, None]
    for pivots, free in tasks.batches(height):

        def system(columns: Floats, free: Mask = free) -> Floats:
            product = scatter(columns)
            product += diagonal * columns
            product *= free
            return product

        sides = (tasks.covariances(pivots, mean) * roots[:, None] * free).astype(np.float32, "C")
        solved = conjugate_gradients(system, sides, lambda s: _RESIDUAL**2 * s, "Raise penalty.")
        weights[:, pivots] = solved * roots[:, None]
    return weights


def _scaled_scatter(
    X: Matrix, mean: Floats, roots: Floats
) -> tuple[Callable[[Floats], Floats], int]:
    """Multiplication by the scatter of the scaled features, and the most rows that it holds."""
    if isinstance(X, np.ndarray):
        rows = rescale(X, mean, roots).astype(np.float32, copy=False)
        return lambda columns: multiply(rows.T, multiply(rows, columns)), max(X.shape)
    sparse = (X @ sp.diags_array(roots)).astype(np.float32)
    sparse.sort_indices()
    transposed, centre = sparse.T.tocsr(), (mean * roots).astype(np.float32)
    total = X.shape[0] * centre[:, None]
    # Short rows, such as a word and its neighbours, have a scatter no larger than themselves.
    if np.square(np.diff(X.indptr), dtype=float).sum() <= 16 * X.nnz:
        gram = (transposed.astype(np.float64) @ sparse).astype(np.float32)
        gram.sort_indices()
        return lambda columns: affine(gram, columns) - total * (centre @ columns), X.shape[1]
    return (
        lambda columns: affine(transposed, affine(sparse, columns, offset=-(centre @ columns))),
        max(X.shape),
    )


def modified_huber(tasks: PivotTasks, ridge: float) -> Floats:
    """A batch of pivots at a time, as the outputs of one linear model."""
    design, weights = Design(tasks.X.astype(np.float32)), tasks.weights(np.float32)
    penalty = Penalty(np.array([[ridge / design.n_rows]]))
    for pivots, free in tasks.batches(max(tasks.X.shape)):
        y = np.ascontiguousarray(to_dense(tasks.present[pivots]).T)
        start = np.zeros((1, design.width, y.shape[1]), np.float32)
        start[0, -1] = 2 * y.mean(axis=0) - 1
        free = np.vstack([free, np.ones(y.shape[1], bool)])
        solution, _ = solve_linear(
            [design], y, "modified_huber", penalty, start, free=free, tol=_HUBER_TOLERANCE
        )
        weights[:, pivots] = solution[0, :-1]
    return weights


def cooccurrence(tasks: PivotTasks, together: Matrix) -> Floats:
    """Each feature's counts with the pivots, as shares of their sum."""
    weights = tasks.weights(np.float64)
    copy_dense(sp.csr_array(together.T, dtype=np.float64), weights)
    weights[tasks.hidden.T.nonzero()] = 0
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1)
    return weights
