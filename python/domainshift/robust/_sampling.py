"""Draws from the posterior of a problem: its sampler, coordinates and length of run."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from domainshift._fitting.linear import loss_terms
from domainshift._fitting.progress import progress
from domainshift._inputs.parameters import check_count, check_seed, is_option
from domainshift._inputs.types import Floats
from domainshift.primitives import chains
from domainshift.primitives.algebra import cholesky, eigendecompose, multiply, solve_triangular
from domainshift.primitives.chains import Chains, Ellipsoids, Plan, Term
from domainshift.robust._problem import Problem, second_moments

# Up to this many features, proposals follow the whole curvature and not just its diagonal.
_FULL_CURVATURE = 128
# By default a run takes about so many operations, within limits on its steps.
_OPERATIONS = 1e11
# Drawing and moving a parameter takes as long as multiplying it by so many rows.
_ROWS_PER_PROPOSAL = 500
_LANGEVIN_STEPS, _GIBBS_SWEEPS = (500, 4000), (100, 400)


class Effort(NamedTuple):
    """The checked settings of a run. Without `n_steps`, they follow from the cost of one."""

    n_chains: int
    n_steps: int | None
    n_draws: int
    rng: np.random.Generator

    def require_memory(self, problem: Problem) -> None:
        """Room for the draws, and for the copies that turn them into models and diagnose them."""
        n_kept = min(self.n_draws, (self.n_steps or 2 * self.n_draws) // 2)
        remedy = "Lower n_draws, or use fewer features."
        problem.require_copies(3.5 * self.n_chains * n_kept, "Sampling", remedy)

    def plan(self, operations: float, limits: tuple[int, int]) -> Plan:
        n_steps = self.n_steps
        if n_steps is None:
            affordable = np.clip(_OPERATIONS / (operations * self.n_chains), *limits)
            n_steps = max(int(affordable), 2 * self.n_draws)
        watch = partial(progress, description="Sampling")
        return Plan(self.n_chains, n_steps, min(self.n_draws, n_steps // 2), self.rng, watch)


def check_effort(estimator: Any) -> Effort:
    n_steps = None
    if not is_option(estimator.n_steps, "auto"):
        n_steps = check_count("n_steps", estimator.n_steps, at_least=8, otherwise="'auto'")
    return Effort(
        check_count("n_chains", estimator.n_chains),
        n_steps,
        check_count("n_draws", estimator.n_draws, at_least=4),
        check_seed(estimator.random_state),
    )


def sample_classifier(
    problem: Problem,
    weights: Floats,
    start: Floats,
    effort: Effort,
    *,
    loss: str = "log_loss",
    limit: tuple[str, float] | None = None,
    exact: bool = True,
) -> Chains:
    """Weigh each group's `loss`; with a `limit`, keep that risk of each source within its bound."""

    def term(rows: slice, numbers: Floats, name: str) -> Term | None:
        if rows.start == rows.stop:
            return None
        X = problem.rows[rows].astype(np.float32, copy=False)
        return Term(X, problem.groups[rows], problem.y[rows], numbers, name)

    fitted_rows = slice(0, len(problem.y)) if weights[:-1].any() else problem.target_rows
    fitted, limited = term(fitted_rows, weights, loss), None
    if limit is not None:
        risk, bound = limit
        # Counts must survive the rounding of their product; losses, that of single precision.
        margin = 1 + 1e-14 if risk == "error" else 1 - 1e-5
        limited = term(problem.source_rows, bound * margin * problem.sizes[:-1], risk)
    n_rows = sum(passes * len(part.labels) for passes, part in ((2, fitted), (1, limited)) if part)
    plan = effort.plan(2.0 * (n_rows + _ROWS_PER_PROPOSAL) * start.size, _LANGEVIN_STEPS)
    root = _proposal_root(problem, weights, start)
    return chains.langevin_classes(start, 1.0, fitted, limited, root, plan, exact=exact)


def _proposal_root(problem: Problem, weights: Floats, start: Floats) -> Floats:
    """The inverse square root of the energy's curvature at the start, averaged over classes."""
    terms = loss_terms(problem.loss, problem.design.decide(start.T), problem.y)
    curvature = weights[problem.groups] * terms.mean_curvature() / max(problem.n_outputs - 1, 1)
    if start.shape[1] > _FULL_CURVATURE:
        return 1 / np.sqrt(1 + (problem.rows * problem.rows).T @ curvature)
    ((values, vectors),) = eigendecompose([problem.design.scatter(curvature)])
    return multiply(vectors.T / np.sqrt(1 + values.clip(0)), vectors)


def sample_regressor(
    problem: Problem, weights: Floats, start: Floats, effort: Effort, bound: float, *, exact: bool
) -> Chains:
    """Keep each source's mean squared error within `bound`. No step reads a row."""
    moments = second_moments(problem)
    precision, pull = _normal_posterior(problem, moments, weights)
    sources = moments[:-1] / problem.sizes[:-1, None, None]
    # In this basis the posterior's coordinates are independent, and the constraints nearly so.
    basis = _common_axes(sources[:, :-1, :-1].mean(axis=0), precision)
    posterior = Ellipsoids(
        pull @ basis,
        np.ones(len(basis)),
        np.array([multiply(basis.T, multiply(source[:-1, :-1], basis)) for source in sources]),
        sources[:, -1, :-1] @ basis,
        sources[:, -1, -1] - bound,
    )
    first = start @ precision @ basis
    operations = 4.0 * posterior.quadratics.size
    if exact:
        run = chains.gibbs_ellipsoids(posterior, first, effort.plan(operations, _GIBBS_SWEEPS))
    else:
        root, plan = np.ones(len(basis)), effort.plan(operations, _LANGEVIN_STEPS)
        run = chains.langevin_ellipsoids(posterior, first, root, plan, exact=False)
    draws = multiply(run.draws.reshape(-1, len(basis)), basis.T)
    return run._replace(draws=draws.reshape(run.draws.shape))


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
