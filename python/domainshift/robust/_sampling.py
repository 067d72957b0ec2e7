"""Draws from the posterior of a problem: its sampler, and the axes that it moves along."""

from dataclasses import replace

import numpy as np

from domainshift._compute.algebra import (
    affine,
    cholesky,
    eigendecompose,
    multiply,
    solve_triangular,
)
from domainshift._compute.chains import (
    Chains,
    Classes,
    Ellipsoids,
    Gibbs,
    Hamiltonian,
    LineSearch,
    Sweeps,
    Term,
)
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Floats, Matrix
from domainshift._linear.solver import loss_terms
from domainshift._models.subsamples import repeat_by_weight
from domainshift.robust._problem import Problem, second_moments
from domainshift.robust._runs import Posterior, RunPlan, run_for, run_until_mixed

# Rows are turned to principal axes up to this width, unless that would fill sparse ones.
_WIDEST_TURNED, _SPARSE_DENSITY = 2048, 0.1
# Narrow rows may be filled. Without a limit so may a few wide ones: all their rows then count in
# the curvature, which its diagonal describes poorly.
_WIDEST_FILLED, _MOST_FILLED = 128, 1 << 25
# Reflections cost a Gram matrix of the source rows, here 400 MB at most. They repay it where rows
# are few for the parameters, since each row is then a wall that stops single moves.
_MOST_WALLS, _WALLS_PER_PARAMETER = 10_000, 16
# With few parameters, sweeps mix well, and pass more easily between parts of the allowed set.
_MOST_ALWAYS_SWEPT = 32
# A limit narrows the posterior as if the sources were so many rows of unit curvature. Sweeps tune
# their own strides, and want the sources' axes; the others must still cross the whole prior.
_LIMIT_ROWS = {Sweeps: 100.0, Hamiltonian: 0.3, LineSearch: 0.0}
# For each exact sampler, the steps that tune it and the least steps between two draws.
_BURN_IN_AND_SPACING: dict[type[Chains], tuple[int, int]] = {
    Sweeps: (60, 3),
    Hamiltonian: (15, 1),
    Gibbs: (100, 6),
}
# The line search is not exact however long it runs. By default it takes about so many operations,
# within limits on its steps. Moving a parameter costs as much as multiplying it by so many rows.
_LINE_SEARCH_OPERATIONS, _LINE_SEARCH_STEPS, _ROWS_PER_MOVE = 1e11, (500, 4000), 500


def sample_classifier(
    problem: Problem,
    weights: Floats,
    start: Floats,
    plan: RunPlan,
    *,
    loss: str = "log_loss",
    limit: tuple[str, float] | None = None,
    exact: bool = True,
) -> Posterior:
    """Weigh each group's `loss`; with a `limit`, keep that risk of each source within its bound.

    A limit needs the rows of each source to weigh the same: see `with_repeated_sources`.
    """
    sampler = _exact_sampler(problem, loss, limit) if exact else LineSearch
    terms = loss_terms(problem.loss, problem.design.decide(start.T), problem.y)
    row_weights = weights[problem.groups] * problem.row_weights
    curvature = row_weights * terms.mean_curvature()
    curvature[problem.source_rows] += _LIMIT_ROWS[sampler] / problem.source_rows.stop
    rows, axes, scales = _principal_axes(problem, curvature, limit is not None)

    fitted = limited = None
    part = slice(0, len(problem.y)) if weights[:-1].any() else problem.target_rows
    if part.start < part.stop:
        # The samplers weigh groups, so each run of rows with one weight becomes a group.
        is_first = (np.diff([problem.groups[part], row_weights[part]], prepend=-1) != 0).any(axis=0)
        runs, run_weights = np.cumsum(is_first, dtype=np.int64) - 1, row_weights[part][is_first]
        fitted = Term(rows[part], runs, problem.y[part], run_weights, loss)
    if limit is not None:
        (risk, bound), part = limit, problem.source_rows
        # Counts must survive the rounding of their product; losses, that of single precision.
        margin = 1 + 1e-14 if risk == "error" else 1 - 1e-5
        limits = bound * margin * np.bincount(problem.groups[part])
        limited = Term(rows[part], problem.groups[part], problem.y[part], limits, risk)
    posterior = Classes(problem.n_outputs, fitted, limited)
    first = start if axes is None else multiply(start, axes.T)
    chains = sampler(posterior, first, scales, plan.n_chains, plan.rng)
    return _run(chains, plan, axes, 2.0 * (len(problem.y) + _ROWS_PER_MOVE) * start.size)


def with_repeated_sources(problem: Problem) -> Problem:
    """Give the rows of each source one weight, by repeating them: the samplers count errors."""
    taken, weights = [], []
    for group in range(len(problem.sources)):
        own = np.flatnonzero(problem.groups == group)
        drawn, equal = repeat_by_weight(take_rows(problem.rows, own), problem.row_weights[own])
        taken.append(own[drawn])
        weights.append(equal)
    rows = np.r_[*taken, problem.target_rows]
    kept = {name: take_rows(getattr(problem, name), rows) for name in ("rows", "y", "groups")}
    row_weights = np.concatenate([*weights, problem.row_weights[problem.target_rows]])
    return replace(problem, row_weights=row_weights, **kept)


def _exact_sampler(
    problem: Problem, loss: str, limit: tuple[str, float] | None
) -> type[Hamiltonian | Sweeps | LineSearch]:
    if limit is None:
        return Hamiltonian
    # Trajectories are reflected only by errors, and need a loss with slopes to follow.
    if limit[0] != "error" or loss == "error":
        return Sweeps
    if problem.n_outputs * problem.rows.shape[1] <= _MOST_ALWAYS_SWEPT:
        return Sweeps
    # Sweeps catch up sooner with more classes, each of which adds walls.
    size = problem.rows.shape[1] * np.sqrt(problem.n_outputs)
    has_few_walls = problem.source_rows.stop <= min(_MOST_WALLS, _WALLS_PER_PARAMETER * size)
    return Hamiltonian if has_few_walls else Sweeps


def _principal_axes(
    problem: Problem, curvature: Floats, is_limited: bool
) -> tuple[Matrix, Floats | None, Floats]:
    """The rows along the axes of their `curvature`, those axes, and the spread along each.

    The prior is the same along any axes. Rows that are not turned keep theirs, given as None.
    """
    X = problem.rows.astype(np.float32, copy=False)
    width, n_values = X.shape[1], X.shape[0] * X.shape[1]
    may_fill = width <= _WIDEST_FILLED or (not is_limited and n_values <= _MOST_FILLED)
    if width > _WIDEST_TURNED or (not may_fill and (X != 0).sum() < _SPARSE_DENSITY * n_values):
        return X, None, 1 / np.sqrt(1 + (X * X).T @ curvature)
    ((values, axes),) = eigendecompose([problem.design.scatter(curvature)])
    return affine(X, axes.T), axes, 1 / np.sqrt(1 + values.clip(0))


def sample_regressor(
    problem: Problem, weights: Floats, start: Floats, plan: RunPlan, bound: float, *, exact: bool
) -> Posterior:
    """Keep each source's mean squared error within `bound`. No step reads a row."""
    moments = second_moments(problem)
    precision, linear_term = _normal_posterior(problem, moments, weights)
    sources = moments[:-1] / problem.sizes[:-1, None, None]
    # In this basis the posterior's coordinates are independent, and the constraints nearly so.
    basis = _common_axes(sources[:, :-1, :-1].mean(axis=0), precision)
    posterior = Ellipsoids(
        linear_term @ basis,
        np.ones(len(basis)),
        np.array([multiply(basis.T, multiply(source[:-1, :-1], basis)) for source in sources]),
        sources[:, -1, :-1] @ basis,
        sources[:, -1, -1] - bound,
    )
    first = start @ precision @ basis
    chains: Chains
    if exact:
        chains = Gibbs(posterior, first, plan.n_chains, plan.rng)
    else:
        chains = LineSearch(posterior, first, np.ones(len(basis)), plan.n_chains, plan.rng)
    return _run(chains, plan, basis.T, 4.0 * posterior.quadratics.size)


def _run(chains: Chains, plan: RunPlan, axes: Floats | None, operations: float) -> Posterior:
    """`operations` is the cost of one step of one chain in a line search."""
    if isinstance(chains, LineSearch) and plan.n_steps is None:
        affordable = _LINE_SEARCH_OPERATIONS / (operations * plan.n_chains)
        n_steps = max(int(np.clip(affordable, *_LINE_SEARCH_STEPS)), 2 * plan.n_draws)
        plan = plan._replace(n_steps=n_steps)
    if plan.n_steps is None:
        return run_until_mixed(chains, plan, axes, *_BURN_IN_AND_SPACING[type(chains)])
    return run_for(chains, plan, axes, plan.n_steps)


def _common_axes(matrix: Floats, precision: Floats) -> Floats:
    """The basis of `scipy.linalg.eigh(matrix, precision)`, in steps that Ctrl-C can stop."""
    factor = cholesky(precision.copy())
    whitened = solve_triangular(factor, solve_triangular(factor, matrix).T)
    ((_, vectors),) = eigendecompose([whitened])
    return solve_triangular(factor, vectors.T, transposed=True)


def normal_root(problem: Problem, weights: Floats) -> Floats:
    """Rows whose outer products sum to the covariance of a regression's unconstrained posterior."""
    precision, _ = _normal_posterior(problem, second_moments(problem), weights)
    return solve_triangular(cholesky(precision), np.eye(len(precision)))


def _normal_posterior(problem: Problem, moments: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The precision, and the precision times the mean."""
    total = np.einsum("g,gij->ij", 2 * problem.likelihood * weights, moments)
    return total[:-1, :-1] + np.eye(len(total) - 1), total[-1, :-1]
