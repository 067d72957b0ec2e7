"""Sums of rows times a few numbers each: the gradients and curvatures of linear models."""

import numpy as np

from domainshift._inputs.types import Floats, Matrix
from domainshift.primitives.native import contiguous, core, native


def weighted_sums(X: Matrix, weights: Floats) -> Floats:
    """`X.T @ weights` in float64, with the column sums of the weights as a last row."""
    sums = np.empty((X.shape[1] + 1, weights.shape[1]))
    core.weighted_sums(native(X), weights.astype(np.float64, copy=False), sums)
    return sums


def bend(
    X: Matrix, direction: Floats, offset: Floats, diagonal: Floats, shares: Floats | None
) -> tuple[Floats, Floats]:
    """`moved = X @ direction + offset`, and the `weighted_sums` of each row's curvature times that.

    A row's curvature is diag(diagonal), less `outer(diagonal, shares)` if there are shares. Both
    are float64, and one column of `diagonal` may serve all. The rows are read once.
    """
    (n_rows, width), n_outputs = X.shape, direction.shape[1]
    moved, sums = np.empty((n_rows, n_outputs)), np.empty((width + 1, n_outputs))
    along, start = contiguous(direction, X.dtype), contiguous(offset, np.float64)
    core.bend(native(X), along, start, diagonal, shares, moved, sums)
    return moved, sums
