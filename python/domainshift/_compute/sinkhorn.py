"""Solving entropic transport, and averaging by the plan without storing it."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning

from domainshift._compute.algebra import IN_BATCHES, multiply
from domainshift._compute.batches import row_batches
from domainshift._compute.memory import allocate
from domainshift._compute.native import core, native
from domainshift._compute.row_sums import weighted_sums
from domainshift._compute.transport_cost import Cost, Side
from domainshift._inputs.parameters import check_count, check_number
from domainshift._inputs.types import Floats, Matrix
from domainshift._inputs.warn import warn

# Below the first share of the spread, epsilon comes down from the second, and is divided by the
# third whenever the error is under the fourth.
_ANNEAL_BELOW, _ANNEAL_FROM, _ANNEAL_BY, _ANNEAL_AT = 0.01, 0.1, 3, 0.03
# Storing less of the kernel than this saves too little time for its memory.
_LEAST_STORED_SHARE = 0.25
# The kernel's rows are padded to so many values, and start on cache lines.
_PADDING, _CACHE_LINE = 16, 64


class Limits(NamedTuple):
    """When to stop, and the megabytes that the kernel may take."""

    tol: float
    max_iter: int
    cache_size: float


def check_limits(tol: object, max_iter: object, cache_size: object) -> Limits:
    return Limits(
        check_number("tol", tol, above=0),
        check_count("max_iter", max_iter, at_most=2**62),
        check_number("cache_size", cache_size, at_least=0),
    )


def check_rho(rho: object) -> float:
    """None, for an exact marginal, is an infinite penalty."""
    return math.inf if rho is None else check_number("rho", rho, above=0, otherwise="None")


class Solution(NamedTuple):
    """The potentials leave out their side's offsets. The marginals are `mass` times the shares."""

    x_potentials: Floats
    y_potentials: Floats
    x_shares: Floats
    y_shares: Floats
    mass: float
    objective: float
    error: float
    n_iter: int


def solve(
    cost: Cost,
    epsilon: float,
    limits: Limits,
    start: Floats | None = None,
    *,
    symmetric: bool = False,
) -> Solution:
    """Find the plan, from any `y_potentials` as a start, and warn if it is not within `tol`."""
    if not 1e-300 < epsilon < 1e300:
        raise ValueError(f"epsilon comes to {epsilon:g} in the cost's units; choose a milder one.")
    x_kept, y_kept = cost.x.masses > 0, cost.y.masses > 0
    kept = cost._replace(x=cost.x.take(x_kept), y=cost.y.take(y_kept), guess=cost.guess[y_kept])
    found = _solve(kept, epsilon, limits, None if start is None else start[y_kept], symmetric)
    if not found.error <= limits.tol:
        warn(
            f"Sinkhorn's iteration stopped at max_iter={limits.max_iter} with an error of "
            f"{found.error:.2g} in the marginals, above tol={limits.tol:g}. Raise max_iter, "
            "epsilon or tol.",
            ConvergenceWarning,
        )
    if x_kept.all() and y_kept.all():
        return found
    # Rows without mass change nothing, and have the potentials of any new row.
    x_shares, y_shares = np.zeros(len(x_kept)), np.zeros(len(y_kept))
    x_shares[x_kept], y_shares[y_kept] = found.x_shares, found.y_shares
    x_potentials = _reply(cost.x, kept.y, found.y_potentials, epsilon)
    y_potentials = _reply(cost.y, kept.x, found.x_potentials, epsilon)
    x_potentials[x_kept], y_potentials[y_kept] = found.x_potentials, found.y_potentials
    return Solution(x_potentials, y_potentials, x_shares, y_shares, *found[4:])


def _solve(
    cost: Cost, epsilon: float, limits: Limits, start: Floats | None, symmetric: bool
) -> Solution:
    n, m = len(cost.x.masses), len(cost.y.masses)
    kernel = _kernel_space(n, m, cost.x.rows.dtype, limits.cache_size)
    state = cost.guess if start is None else start, np.empty(n), np.empty(m)
    x, y = ((native(side.rows), side.masses, side.offsets, side.rho) for side in (cost.x, cost.y))
    n_iter = 0

    def iterate(blur: float, tol: float, most: int) -> float:
        nonlocal n_iter
        done, error = core.sinkhorn(x, y, blur, tol, most, symmetric, kernel, *state)
        n_iter += done
        return error

    # Annealing may take half of the iterations. It would spoil a start that is good already.
    spare = limits.max_iter // 2
    is_sharp = spare > 0 and not symmetric and epsilon < _ANNEAL_BELOW * cost.spread
    if is_sharp and (start is None or iterate(epsilon, 0, 1) > _ANNEAL_AT):
        blur = _ANNEAL_FROM * cost.spread
        while blur > 1.5 * epsilon and n_iter < spare:
            iterate(blur, _ANNEAL_AT, spare - n_iter)
            blur /= _ANNEAL_BY
    error = iterate(epsilon, limits.tol, limits.max_iter - n_iter)
    return Solution(*_restore_mass(cost, epsilon, *state), error, n_iter)


def _kernel_space(n: int, m: int, dtype: np.dtype[Any], megabytes: float) -> Floats:
    width = -(-m // _PADDING) * _PADDING
    rows = int(min(n, 1e6 * megabytes / (width * dtype.itemsize)))
    rows *= rows >= _LEAST_STORED_SHARE * n
    space = allocate((rows + 1, width), dtype, "The stored kernel", "Lower cache_size.").ravel()
    skipped = -space.ctypes.data % _CACHE_LINE // dtype.itemsize
    return space[skipped : skipped + rows * width].reshape(rows, width)


def _restore_mass(
    cost: Cost, epsilon: float, potentials: Floats, minima: Floats, y_shares: Floats
) -> tuple[Floats, Floats, Floats, Floats, float, float]:
    """The kernel scales the plan to a mass of 1. Find the true mass, and potentials to match."""
    x, y = cost.x, cost.y
    x_rho, x_values = x.rho + epsilon, minima + x.offsets
    of_x = _soft_mean(x_values, x.masses, x_rho)
    of_y = _soft_mean(potentials + y.offsets, y.masses, y.rho)
    total, rho = of_x + of_y, x_rho + y.rho
    if math.isinf(x.rho):
        shift = 0.0 if math.isinf(y.rho) else -of_y
        return minima - shift, potentials + shift, x.masses, y_shares, 1.0, total
    if not math.isinf(rho):  # The mass is at most 1, which an unfinished solution may not show.
        total = max(total, 0.0)
    mass, shift = math.exp(-total / rho), of_x - total * x_rho / rho
    x_shares = softmax(np.log(x.masses) - x_values / x_rho)
    objective = total if math.isinf(rho) else -rho * math.expm1(-total / rho)
    x_potentials = (x_values - shift) * x.rho / x_rho - x.offsets
    return x_potentials, potentials + shift, x_shares, y_shares, mass, objective


def _soft_mean(values: Floats, masses: Floats, rho: float) -> float:
    """`-rho log mean exp(-values / rho)`, which tends to the mean as `rho` grows."""
    mean = float(masses @ values)
    if math.isinf(rho):
        return mean
    exponents = (mean - values) / rho
    if exponents.max() < 1:
        return mean - rho * math.log1p(masses @ np.expm1(exponents))
    return mean - rho * float(logsumexp(exponents, b=masses))


def _reply(side: Side, other: Side, potentials: Floats, epsilon: float) -> Floats:
    minima = soft_minima(side.rows, other.rows, other.terms(potentials, epsilon), epsilon)
    return minima - (minima + side.offsets) * epsilon / (side.rho + epsilon)


def soft_minima(
    X: Matrix,
    Y: Matrix,
    terms: Floats,
    epsilon: float,
    *,
    mean_costs: Floats | None = None,
    shares: Floats | None = None,
    masses: Floats | None = None,
) -> Floats:
    """The soft minimum of each row of the costs `terms - 2 * X @ Y.T`.

    It can also write each row's softmax, times any `masses`, and its mean cost under that softmax.
    """
    minima = np.empty(X.shape[0])
    core.soft_minima(native(X), native(Y), terms, epsilon, minima, mean_costs, shares, masses)
    return minima


def soft_averages(X: Matrix, Y: Matrix, terms: Floats, epsilon: float, values: Matrix) -> Floats:
    """The mean of the rows of `values` under the softmax of each row of those costs."""
    (n, _), (m, width) = X.shape, values.shape
    out = allocate((n, width), X.dtype, "The output", IN_BATCHES)
    batches = row_batches(n, max(m, width), at_least=96)
    space = allocate((batches[0].stop, m), X.dtype, "A batch of the plan", "Use fewer rows.")
    for rows in batches:
        soft_minima(X[rows], Y, terms, epsilon, shares=(shares := space[: rows.stop - rows.start]))
        if sp.issparse(values):
            out[rows] = weighted_sums(values, np.ascontiguousarray(shares.T))[:-1].T
        else:
            out[rows] = multiply(shares, values)
    return out


def carried_to_y(cost: Cost, solution: Solution, epsilon: float, values: Floats) -> Floats:
    """For each row of `y`, the mean `values` of the rows of `x` that the plan sends there."""
    terms, mean = cost.x.terms(solution.x_potentials, epsilon), cost.x.masses @ values
    # About their mean, values keep their digits in float32.
    return mean + soft_averages(cost.y.rows, cost.x.rows, terms, epsilon, values - mean)
