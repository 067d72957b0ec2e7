"""The effective number of labels among each row's nearest neighbours."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from domainshift._compute.batches import row_batches
from domainshift._compute.kernels import nearest_rows
from domainshift._compute.native import contiguous, core, native, thread_count
from domainshift._compute.progress import progress
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Floats, Integers, Matrix

# With more columns a tree rules out too few rows to beat the matrix products.
_WIDEST_FOR_TREE = 5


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
        return lambda rows: nearest_rows(rows, X, count)
    tree = KDTree(to_dense(X))
    return lambda rows: tree.query(to_dense(rows), count, workers=thread_count())[1]
