"""Sums of rows times a few numbers each: the gradients and curvatures of linear models."""

import numpy as np

from domainshift._compute.memory import allocate
from domainshift._compute.native import contiguous, core, native
from domainshift._inputs.types import Floats, Matrix


def weighted_sums(X: Matrix, weights: Floats) -> Floats:
    """`X.T @ weights` in their dtype, with their column sums as a last row."""
    sums = np.empty((X.shape[1] + 1, weights.shape[1]), weights.dtype)
    core.weighted_sums(native(X), weights, sums)
    return sums


def weighted_scatter(X: Matrix, weights: Floats) -> Floats:
    """`X.T @ diag(weights) @ X` in float64, for weights that are not negative."""
    out = allocate((X.shape[1],) * 2, np.float64, "The Hessian", "Use fewer features.")
    core.weighted_scatter(native(X), np.sqrt(weights, dtype=np.float64), out)
    return out


def hessian_product(
    X: Matrix, direction: Floats, offset: Floats, diagonal: Floats, probabilities: Floats | None
) -> tuple[Floats, Floats]:
    """`change = X @ direction + offset`, and the `weighted_sums` of the rows' curvatures times it.

    A row's curvature is diag(diagonal), less `outer(diagonal, probabilities)` for a softmax.
    Both have the dtype of the results, and one column of `diagonal` may serve all outputs.
    """
    (n_rows, width), n_outputs = X.shape, direction.shape[1]
    change = np.empty((n_rows, n_outputs), diagonal.dtype)
    sums = np.empty((width + 1, n_outputs), diagonal.dtype)
    along, start = contiguous(direction, X.dtype), contiguous(offset, np.float64)
    core.hessian_product(native(X), along, start, diagonal, probabilities, change, sums)
    return change, sums
