"""Fits with one multiplier for each source, found by maximising a concave dual."""

import numpy as np
from scipy.optimize import minimize

from domainshift._inputs.types import Floats
from domainshift.robust._problem import Problem


def minimax(problem: Problem, strength: float = 1.0) -> tuple[Floats, Floats]:
    """The fit with the least worst loss, and the weights of the sources whose mode it is.

    The worst source counts against the prior as `strength` times all the source rows do.
    """
    sizes = problem.sizes[:-1]
    total = strength * sizes.sum()
    parameters = problem.solve(problem.weights(strength, 0))
    scale = float(problem.risks(parameters).max()) or 1.0

    def negative_dual(shares: Floats) -> tuple[float, Floats]:
        nonlocal parameters
        parameters = problem.solve(problem.weights(total * shares.clip(0) / sizes, 0), parameters)
        losses = problem.risks(parameters)
        prior = (parameters**2).sum() / (2 * total * problem.likelihood)
        return -(shares @ losses + prior) / scale, -losses / scale

    shares = minimize(
        negative_dual,
        sizes / sizes.sum(),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(sizes),
        constraints={"type": "eq", "fun": lambda q: q.sum() - 1, "jac": np.ones_like},
        options={"ftol": max(1e-13, np.finfo(problem.rows.dtype).eps / 10), "maxiter": 200},
    ).x.clip(0)
    weights = total * shares / sizes
    return problem.solve(problem.weights(weights, 0), parameters), weights


def constrained_mode(
    problem: Problem, target_weight: float, bound: float, inside: Floats
) -> Floats:
    """The target's posterior mode among fits with no source's mean loss above `bound`.

    `inside` is such a fit.
    """
    sizes, parameters = problem.sizes[:-1], inside
    # A multiplier of one is a source as heavy as the target and the prior together.
    unit = target_weight * problem.sizes[-1] + 1 / (problem.likelihood * bound)

    def negative_dual(multipliers: Floats) -> tuple[float, Floats]:
        nonlocal parameters
        weights = problem.weights(unit * multipliers / sizes, target_weight)
        parameters = problem.solve(weights, parameters)
        losses = problem.row_losses(parameters)
        excess = problem.source_means(losses) - bound
        energy = target_weight * (losses * problem.row_weights)[problem.target_rows].sum()
        energy += (parameters**2).sum() / (2 * problem.likelihood)
        return -(energy / unit + multipliers @ excess) / bound, -excess / bound

    found = minimize(
        negative_dual,
        np.full(len(sizes), 1 / len(sizes)),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * len(sizes),
        options={"ftol": 1e-14, "gtol": 1e-9},
    )
    # Losses are convex, so this share of the way to `inside` removes what excess is left.
    excess = 1e-12 * bound - bound * negative_dual(found.x)[1]
    room = np.maximum(bound - problem.risks(inside), 0)
    share = (excess[excess > 0] / (excess + room)[excess > 0]).max(initial=0)
    return parameters + share * (inside - parameters)
