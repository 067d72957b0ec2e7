"""Rows that are copies of each other."""

import numpy as np
import scipy.sparse as sp

from domainshift._compute.sampling import row_keys, sample_rows
from domainshift._inputs.types import Integers, Matrix

_JUDGING_ROWS = 200


def label_copies(X: Matrix) -> Integers:
    """A number for each row, counting from 0, that only its copies share.

    Where the columns have so few values that equal rows are to be expected, they are no copies.
    """
    n_rows = X.shape[0]
    keys, copies = np.unique(row_keys(X), return_inverse=True)
    if len(keys) == n_rows or n_rows * _chance_of_a_match(sample_rows(X, _JUDGING_ROWS)) >= 1:
        return np.arange(n_rows)
    return copies


def _chance_of_a_match(X: Matrix) -> float:
    """That two rows would be equal, if each column were drawn from its values by itself."""
    (n_rows, width), entries = X.shape, sp.coo_array(X)
    entries.eliminate_zeros()
    pairs, counts = np.unique(entries.col + 1j * entries.data.astype(float), return_counts=True)
    columns, shares = pairs.real.astype(np.int64), counts / n_rows
    zeros = 1 - np.bincount(columns, shares, width)
    return float(np.prod(np.bincount(columns, shares**2, width) + zeros**2))
