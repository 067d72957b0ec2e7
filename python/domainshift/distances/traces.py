"""Trace similarity: whether two samples have kernel features of the same size."""

from typing import NamedTuple

import numpy as np

from domainshift._compute.kernels import make_kernel
from domainshift._inputs.matrices import check_pair
from domainshift._inputs.types import Data
from domainshift._inputs.warn import warn


class TraceSimilarity(NamedTuple):
    """The traces of two Gram matrices, each divided by its number of rows.

    Attributes
    ----------
    source, target : float
        The mean of k(x, x) in each sample.
    ratio : float
        The smaller over the larger, so 1 where they are alike.

    Examples
    --------
    >>> import domainshift as ds
    >>> source, target, ratio = ds.trace_similarity([[1, 0], [0, 1]], [[2, 0], [0, 2]])
    >>> source, target, ratio
    (1.0, 4.0, 0.25)
    """

    source: float
    target: float
    ratio: float


def trace_similarity(
    X: Data,
    Y: Data,
    *,
    kernel: str = "linear",
    gamma: float | str = "median",
    degree: int = 3,
    coef0: float = 1.0,
) -> TraceSimilarity:
    """Compare the mean of k(x, x) in two samples, which sets their Rademacher complexities.

    It sees only the lengths of rows, so it misses a rotation. It warns if all rows have the same
    k(x, x), as with `rbf`, `laplacian` and `cosine` or rows of unit length.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, d)
        The rows of the source.
    Y : array, sparse matrix or frame of shape (m, d)
        The rows of the target.
    kernel : {"rbf", "laplacian", "linear", "polynomial", "cosine"}, default="linear"
        The kernel, as in `gram`.
    gamma : float or "median", default="median"
        The kernel's scale. `"median"` sets it from the rows of `X`.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1.0
        The constant of the polynomial kernel.

    Returns
    -------
    TraceSimilarity
        The mean of k(x, x) in the `source` and in the `target`, and their `ratio`.

    Examples
    --------
    >>> import domainshift as ds
    >>> ds.trace_similarity([[1, 0], [0, 1]], [[2, 0], [0, 2]])
    TraceSimilarity(source=1.0, target=4.0, ratio=0.25)
    """
    X, Y = check_pair(X, Y)
    chosen = make_kernel(X, kernel, gamma, degree, coef0)
    diagonals = chosen.diagonal(X), chosen.diagonal(Y)
    both = np.concatenate(diagonals)
    if chosen.name == "cosine" or np.ptp(both) <= 1e-5 * abs(both[0]):
        warn(
            f"With kernel={kernel!r}, k(x, x) is the same for these rows, so the traces say "
            "nothing about the shift. Use mmd."
        )
    source, target = (float(diagonal.mean()) for diagonal in diagonals)
    smaller, larger = sorted((source, target), key=abs)
    return TraceSimilarity(source, target, smaller / larger if larger else 1.0)
