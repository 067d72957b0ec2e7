"""Conjugate gradients, for a positive definite matrix that is known by its products."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from domainshift._inputs.types import Floats
from domainshift._inputs.warn import warn

MOST_ITERATIONS = 1000
_by_column = partial(np.einsum, "ij,ij->j")


def conjugate_gradients(
    product: Callable[[Floats], Floats],
    residual: Floats,
    goal: Callable[[Any], Any],
    remedy: str,
    *,
    precondition: Callable[[Floats], Floats] = lambda residual: residual,
    inner: Callable[[Floats, Floats], Any] = _by_column,
    should_stop: Callable[[Any], bool] = lambda length: False,
) -> Floats:
    """Solve `product(x) = residual`, overwriting `residual` and each result of `product`.

    Each column is a system of its own; with `inner=np.vdot`, the whole array is one. A system is
    solved once its squared residual, in the preconditioner's norm, has fallen from `start` to
    `goal(start)`, or once rounding leaves it no curvature. `should_stop` is told the length of each
    step. Reaching the limit on iterations gives a warning that ends in `remedy`.
    """
    solution, direction = np.zeros_like(residual), precondition(residual).copy()
    squares = inner(residual, direction)
    enough = goal(squares)
    for _ in range(MOST_ITERATIONS):
        if not (is_active := squares > enough).any():
            return solution
        image = product(direction)
        curvature = inner(direction, image)
        is_active &= curvature > 0
        length = squares / np.where(is_active, curvature, np.inf)
        image *= length
        residual -= image
        solution += np.multiply(direction, length, out=image)
        if should_stop(length):
            return solution
        preconditioned, previous = precondition(residual), np.where(is_active, squares, np.inf)
        squares = is_active * inner(residual, preconditioned)
        direction *= squares / previous
        direction += preconditioned
    if (squares > enough).any():
        message = f"Conjugate gradients did not converge in {MOST_ITERATIONS} iterations. {remedy}"
        warn(message, ConvergenceWarning)
    return solution
