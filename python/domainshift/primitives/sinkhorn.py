"""Entropic optimal transport between two sets of rows, and the divergence that it defines."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from domainshift._compute.memory import allocate
from domainshift._compute.native import serial_blas
from domainshift._compute.progress import progress
from domainshift._compute.sinkhorn import Limits, check_limits, check_rho, soft_minima, solve
from domainshift._compute.transport_cost import Cloud, make_cloud, squared_distances
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import check_weights
from domainshift._inputs.matrices import check_pair
from domainshift._inputs.parameters import check_flag, check_number
from domainshift._inputs.types import Column, Data, Floats, Matrix


@dataclass(frozen=True, eq=False)
class SinkhornResult:
    """The solution that `sinkhorn` finds. It holds copies of the rows, but not the plan.

    Attributes
    ----------
    cost : float
        The plan's total squared distance, `sum(P * C)`. It is computed when first read.
    objective : float
        The least value of the cost plus the penalties.
    epsilon : float
        The weight of the entropy, in the units of a squared distance.
    potentials : tuple of two ndarrays of shapes (n,) and (m,)
        `f` and `g`, with `P[i, j] = a[i] * b[j] * exp((f[i] + g[j] - C[i, j]) / epsilon)`.
    marginals : tuple of two ndarrays of shapes (n,) and (m,)
        The plan's row sums and column sums.
    error : float
        The summed error of the marginals, as a share of the plan's mass.
    n_iter : int
        The number of iterations.

    Examples
    --------
    >>> import domainshift as ds
    >>> result = ds.sinkhorn([[0.0], [1.0]], [[0.0], [2.0]], X_weight=[3, 1])
    >>> result.marginals[0]
    array([0.75, 0.25])
    """

    objective: float
    epsilon: float
    potentials: tuple[Floats, Floats] = field(repr=False)
    marginals: tuple[Floats, Floats] = field(repr=False)
    error: float
    n_iter: int
    # The centred rows and the columns' terms, and what the costs add to those.
    _softmax: tuple[Matrix, Matrix, Floats] = field(repr=False)
    _remaining_cost: float = field(repr=False)

    @property
    def cost(self) -> float:
        """The plan's total squared distance."""
        return self._cost

    @cached_property
    def _cost(self) -> float:
        means = np.empty(len(self.marginals[0]))
        soft_minima(*self._softmax, self.epsilon, mean_costs=means)
        return max(float(self.marginals[0] @ means) + self._remaining_cost, 0.0)

    def plan(self) -> Floats:
        """Compute the mass that each row of `X` sends to each row of `Y`.

        Returns
        -------
        ndarray of shape (n, m)
            In float32 if both inputs are, or else in float64.
        """
        X, Y, _ = self._softmax
        remedy = "OptimalTransport maps rows without storing it."
        plan = allocate((X.shape[0], Y.shape[0]), X.dtype, "The plan", remedy)
        soft_minima(*self._softmax, self.epsilon, shares=plan, masses=self.marginals[0])
        return plan


def sinkhorn(
    X: Data,
    Y: Data,
    *,
    epsilon: float = 0.1,
    tol: float = 1e-3,
    X_weight: Column = None,
    Y_weight: Column = None,
    rho: float | tuple[float | None, float | None] | None = None,
    relative: bool = True,
    max_iter: int = 1000,
    cache_size: float = 500,
) -> SinkhornResult:
    """Solve entropic optimal transport between two sets of rows (Cuturi 2013).

    With `C` the squared distances and `a` and `b` the rows' masses, the plan `P` has those
    marginals and the least `sum(P * C) + epsilon * KL(P | outer(a, b))`. Features count by their
    scale, so standardise those in different units first.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, n_features)
        One row for each row of the plan.
    Y : array, sparse matrix or frame of shape (m, n_features)
        One row for each column.
    epsilon : float, default=0.1
        The weight of the entropy, as a share of the mean cost. A smaller one gives a sharper plan,
        in more iterations.
    tol : float, default=1e-3
        The summed error of the marginals at which to stop. float32 reaches about 1e-6.
    X_weight : array of shape (n,), default=None
        The masses of the rows of `X`, which are scaled to add up to 1. By default they are equal.
    Y_weight : array of shape (m,), default=None
        The same for `Y`.
    rho : float, pair of floats or None, default=None
        Replaces a marginal's constraint by `rho` times its KL divergence from the masses (Chizat
        et al. 2018). It is a share of the mean cost: one for both sides, or one each for `X` and
        `Y`. None keeps a marginal exact.
    relative : bool, default=True
        If False, `epsilon` and `rho` are in the units of a squared distance.
    max_iter : int, default=1000
        The most iterations. A `ConvergenceWarning` gives the error if they are not enough.
    cache_size : float, default=500
        The megabytes in which to store the n by m kernel. The rest of it, or all if under a quarter
        fits, is computed again in each iteration. The result is the same.

    Returns
    -------
    SinkhornResult
        With the `cost`, the `potentials`, and a method `plan()`.

    References
    ----------
    .. [1] M. Cuturi. "Sinkhorn Distances: Lightspeed Computation of Optimal Transport." NIPS, 2013.
    .. [2] L. Chizat, G. Peyré, B. Schmitzer and F.-X. Vialard. "Scaling Algorithms for Unbalanced
       Optimal Transport Problems." Mathematics of Computation, 2018.

    Examples
    --------
    >>> import domainshift as ds
    >>> result = ds.sinkhorn([[0.0], [1.0]], [[100.0], [101.0]], epsilon=1, relative=False)
    >>> result.plan().round(3)
    array([[0.366, 0.134],
           [0.134, 0.366]])
    >>> round(result.cost, 2)
    10000.27
    """
    epsilon, relative = check_number("epsilon", epsilon, above=0), check_flag("relative", relative)
    limits = check_limits(tol, max_iter, cache_size)
    rhos: Any = rho if isinstance(rho, tuple | list) and len(rho) == 2 else (rho, rho)
    x_rho, y_rho = map(check_rho, rhos)
    with serial_blas:
        cost = squared_distances(*_check_clouds(X, Y, X_weight, Y_weight))
        unit = cost.unit if relative else 1.0
        x, y, epsilon = cost.x, cost.y, epsilon * unit
        found = solve(cost.relaxed(x_rho * unit, y_rho * unit), epsilon, limits)
        terms = y.terms(found.y_potentials, epsilon)
        beyond_terms = np.where(y.masses > 0, y.offsets - terms, 0)
        return SinkhornResult(
            found.objective,
            epsilon,
            (found.x_potentials + x.offsets, found.y_potentials + y.offsets),
            (found.mass * found.x_shares, found.mass * found.y_shares),
            found.error,
            found.n_iter,
            (x.rows, y.rows, terms),
            found.mass * float(found.x_shares @ x.offsets + found.y_shares @ beyond_terms),
        )


def sinkhorn_divergence(
    X: Data,
    Y: Data,
    *,
    epsilon: float = 0.1,
    tol: float = 1e-3,
    X_weight: Column = None,
    Y_weight: Column = None,
    rho: float | None = None,
    relative: bool = True,
    max_iter: int = 1000,
    cache_size: float = 500,
) -> float:
    """The Sinkhorn divergence between two samples (Feydy et al. 2019).

    It is the `objective` of `sinkhorn(X, Y)`, less half of that of each sample with itself, all at
    one epsilon. It is 0 for equal samples, and the squared length of the shift for a shifted copy.
    As epsilon falls it tends to the squared Wasserstein distance.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, n_features)
        The rows of one sample.
    Y : array, sparse matrix or frame of shape (m, n_features)
        The rows of the other.
    epsilon : float, default=0.1
        The weight of the entropy, as a share of the mean squared distance between the samples.
    tol : float, default=1e-3
        The summed error of the marginals at which to stop.
    X_weight : array of shape (n,), default=None
        The masses of the rows of `X`, which are scaled to add up to 1. By default they are equal.
    Y_weight : array of shape (m,), default=None
        The same for `Y`.
    rho : float, default=None
        The penalty on both marginals, as in `sinkhorn`, which limits what an outlier can add. By
        default they are exact.
    relative : bool, default=True
        If False, `epsilon` and `rho` are in the units of a squared distance.
    max_iter : int, default=1000
        The most iterations for each of the three problems.
    cache_size : float, default=500
        The megabytes in which to store a kernel, as in `sinkhorn`.

    Returns
    -------
    float
        In the units of a squared distance, and never negative.

    References
    ----------
    .. [1] J. Feydy, T. Séjourné, F.-X. Vialard, S. Amari, A. Trouvé and G. Peyré. "Interpolating
       between Optimal Transport and MMD using Sinkhorn Divergences." AISTATS, 2019.

    Examples
    --------
    >>> import domainshift as ds
    >>> round(ds.sinkhorn_divergence([[0.0], [1.0]], [[3.0], [4.0]]), 6)
    9.0
    """
    limits = check_limits(tol, max_iter, cache_size)
    with serial_blas:
        clouds = _check_clouds(X, Y, X_weight, Y_weight)
        unit = squared_distances(*clouds).unit if check_flag("relative", relative) else 1.0
        return float(_divergences(clouds, epsilon, rho, unit, limits)[0, 1])


def pairwise_divergences(
    pooled: Matrix,
    parts: list[Matrix],
    *,
    epsilon: float = 0.1,
    tol: float = 1e-3,
    rho: float | None = None,
    relative: bool = True,
    max_iter: int = 1000,
    cache_size: float = 500,
) -> Floats:
    """The divergences between parts of the pooled rows, whose mean cost sets one epsilon."""
    limits = check_limits(tol, max_iter, cache_size)
    with serial_blas:
        unit = 2 * make_cloud(pooled).variance if check_flag("relative", relative) else 1.0
        return _divergences(list(map(make_cloud, parts)), epsilon, rho, unit or 1.0, limits)


def _divergences(
    clouds: list[Cloud], epsilon: float, rho: float | None, unit: float, limits: Limits
) -> Floats:
    epsilon, rho = check_number("epsilon", epsilon, above=0) * unit, check_rho(rho) * unit
    own = []
    for cloud in clouds:
        cost = squared_distances(cloud, cloud).relaxed(rho, rho)
        own.append(solve(cost, epsilon, limits, -cost.y.offsets, symmetric=True))
    values = np.zeros((len(clouds), len(clouds)))
    for i, j in progress(list(combinations(range(len(clouds)), 2)), "Divergences"):
        cost = squared_distances(clouds[i], clouds[j]).relaxed(rho, rho)
        # A side's own potentials are exact for a copy of it, where errors would matter most.
        start = own[j].y_potentials + cost.y.rows @ (2 * (clouds[j].mean - clouds[i].mean))
        objective = solve(cost, epsilon, limits, start).objective
        values[i, j] = values[j, i] = max(objective - (own[i].objective + own[j].objective) / 2, 0)
    return values


def _check_clouds(X: Data, Y: Data, X_weight: Column, Y_weight: Column) -> list[Cloud]:
    require_same_order(X=X, X_weight=X_weight)
    require_same_order(Y=Y, Y_weight=Y_weight)
    clouds = []
    for rows, weights, name in zip(check_pair(X, Y), (X_weight, Y_weight), "XY", strict=True):
        if weights is not None:
            weights = check_weights(weights, rows.shape[0], rows.shape[0], f"{name}_weight")
        clouds.append(make_cloud(rows, weights))
    return clouds
