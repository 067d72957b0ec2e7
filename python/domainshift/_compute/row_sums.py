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
) -> Floats:
    """The `weighted_sums` of each row's curvature times `X @ direction + offset`, in one pass.

    A row's curvature is diag(diagonal), less `outer(diagonal, probabilities)` for a softmax.
    Both have the dtype of the result, and one column of `diagonal` may serve all outputs.
    """
    sums = np.empty((X.shape[1] + 1, direction.shape[1]), diagonal.dtype)
    along, start = contiguous(direction, X.dtype), contiguous(offset, np.float64)
    core.hessian_product(native(X), along, start, diagonal, probabilities, sums)
    return sums
