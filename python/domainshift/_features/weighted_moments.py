"""The means and variances of columns whose rows have weights."""

import numpy as np

from domainshift._compute.batches import CACHED_VALUES, row_batches
from domainshift._inputs.types import Floats, Matrix
from domainshift.primitives.moments import means_and_variances


def weighted_means_and_variances(X: Matrix, weights: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and variance. One that is constant up to rounding has a variance of 0."""
    [plain_means], [plain_variances] = means_and_variances(X)
    if weights.min() == weights.max():
        return plain_means, plain_variances
    shares, (n_rows, width) = weights / weights.sum(), X.shape
    batches = row_batches(n_rows, width, values=CACHED_VALUES)
    if isinstance(X, np.ndarray):
        means = plain_means + sum(shares[rows] @ (X[rows] - plain_means) for rows in batches)
        variances = sum(shares[rows] @ (X[rows] - means) ** 2 for rows in batches)
    else:
        means, stored = shares @ X, np.repeat(shares, np.diff(X.indptr))
        has_zeros = np.bincount(X.indices, minlength=width) < n_rows
        zeros = has_zeros * (1 - np.bincount(X.indices, stored, width)).clip(0)
        squares = stored * (X.data - means[X.indices]) ** 2
        variances = np.bincount(X.indices, squares, width) + zeros * means**2
    return np.where(plain_variances > 0, means, plain_means), (plain_variances > 0) * variances
