"""Entropic transport in the log domain, written plainly and sharing no code with the product."""

from types import SimpleNamespace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import kl_div, softmax


def soft_minima(costs, masses, epsilon):
    costs = costs - epsilon * np.log(masses)
    least = costs.min(axis=1)
    return least - epsilon * np.log(np.exp((least[:, None] - costs) / epsilon).sum(axis=1))


def sinkhorn(C, epsilon, a=None, b=None, rho=(None, None), symmetric=False):
    """The plan, the potentials, and the primal objective."""
    a, b = (np.full(n, 1 / n) if w is None else w for n, w in zip(C.shape, (a, b), strict=True))
    damping = [1 if weight is None else weight / (weight + epsilon) for weight in rho]
    g, change = np.zeros(len(b)), np.inf
    while change > 1e-12 * epsilon:
        f, before = damping[0] * soft_minima(C - g, b, epsilon), g
        g = (f + g) / 2 if symmetric else damping[1] * soft_minima(C.T - f, a, epsilon)
        change = np.abs(g - before).max()
    plan = np.outer(a, b) * np.exp((np.add.outer(f, g) - C) / epsilon)
    objective = (plan * C).sum() + epsilon * kl_div(plan, np.outer(a, b)).sum()
    for weight, sums, masses in zip(rho, (plan.sum(1), plan.sum(0)), (a, b), strict=True):
        objective += (weight or 0) * kl_div(sums, masses).sum()
    return SimpleNamespace(plan=plan, f=f, g=g, objective=objective)


def divergence(X, Y, epsilon, a=None, b=None, rho=None):
    def value(P, Q, p, q):
        return sinkhorn(cdist(P, Q, "sqeuclidean"), epsilon, p, q, (rho, rho), P is Q).objective

    return value(X, Y, a, b) - (value(X, X, a, a) + value(Y, Y, b, b)) / 2


def entropic_map(new, Y, g, epsilon):
    return softmax((g - cdist(new, Y, "sqeuclidean")) / epsilon, axis=1) @ Y


def barycentres(plan, values):
    return plan @ values / plan.sum(axis=1, keepdims=True)
