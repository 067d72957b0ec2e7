"""The effective number of labels among each row's nearest neighbours."""

import numpy as np

from domainshift._compute.batches import row_batches
from domainshift._compute.kernels import nearest_rows
from domainshift._compute.native import contiguous, core, native
from domainshift._compute.progress import progress
from domainshift._inputs.types import Floats, Integers, Matrix


def inverse_simpson(X: Matrix, codes: Integers, n_neighbours: int, perplexity: float) -> Floats:
    """The index of each row, for each column of `codes`, with neighbours weighed to a perplexity."""
    out, n_codes = np.empty(codes.shape), int(codes.max()) + 1
    rows, codes = native(X), contiguous(codes, np.int64)
    for batch in progress(row_batches(X.shape[0], n_neighbours), "Neighbours"):
        nearest = nearest_rows(X[batch], X, n_neighbours + 1)
        core.inverse_simpson(rows, batch.start, nearest, codes, n_codes, perplexity, out[batch])
    return out
