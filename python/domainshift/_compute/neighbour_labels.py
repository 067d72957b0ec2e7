"""The effective number of labels among each row's nearest neighbours."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from domainshift._compute.batches import row_batches
from domainshift._compute.kernels import Kernel, nearest_rows
from domainshift._compute.native import contiguous, core, native, thread_count
from domainshift._compute.progress import progress
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Floats, Integers, Matrix

# With more columns a tree rules out too few rows to beat the matrix products.
_WIDEST_FOR_TREE = 5
# Up to here, a batch of stored distances has enough rows to repay a pass over all.
_MOST_ROWS_STORED = 32_000


def inverse_simpson(X: Matrix, codes: Integers, n_neighbours: int, perplexity: float) -> Floats:
    """Each row's index for each column of `codes`, with neighbours weighed to a perplexity."""
    out, n_codes = np.empty(codes.shape), int(codes.max()) + 1
    rows, codes, search = native(X), contiguous(codes, np.int64), _search(X, n_neighbours + 1)
    for batch in progress(row_batches(X.shape[0], n_neighbours), "Neighbours"):
        nearest = search(take_rows(X, batch))
        core.inverse_simpson(rows, batch.start, nearest, codes, n_codes, perplexity, out[batch])
    return out


def _search(X: Matrix, count: int) -> Callable[[Matrix], Integers]:
    """A function that finds the `count` rows of `X` nearest to each of its own, exactly."""
    if X.shape[1] > _WIDEST_FOR_TREE:
        search = _from_stored_distances if X.shape[0] <= _MOST_ROWS_STORED else nearest_rows
        return lambda rows: search(rows, X, count)
    tree = KDTree(to_dense(X))
    return lambda rows: tree.query(to_dense(rows), count, workers=thread_count())[1]


def _from_stored_distances(rows: Matrix, X: Matrix, count: int) -> Integers:
    nearest = np.empty((rows.shape[0], count), np.int64)
    for batch in row_batches(rows.shape[0], X.shape[0]):
        distances = Kernel("squared_distance").matrix(take_rows(rows, batch), X)
        core.smallest_in_rows(distances, nearest[batch])
    return nearest
