"""Optimal transport. Peers get just the iterations that reach our error of the marginals."""

from functools import partial
from importlib import import_module

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import euclidean_distances

import domainshift as ds
from benchmarks import inputs, plain
from benchmarks.case import Case, survey, survey_estimator
from benchmarks.pairs import by_domain, linear_model, supervised
from benchmarks.scenes import QUADRATIC_ROWS

EPSILON, TOL = 0.03, 1e-3


def plain_sinkhorn(X, Y, share):
    """The columns' scalings, epsilon, and the iterations that bring the error under `TOL`."""
    costs = euclidean_distances(X, Y, squared=True)
    epsilon = share * float(costs.mean())
    kernel = np.exp(-costs / epsilon)
    (n, m), n_iter = kernel.shape, 0
    sums = kernel.mean(axis=0)
    while n_iter < 1000:
        v, n_iter = 1 / (m * sums), n_iter + 1
        sums = (1 / (n * (kernel @ v))) @ kernel
        if np.abs(v * sums - 1 / m).sum() <= TOL:
            break
    return v, epsilon, n_iter


class PlainTransport:
    """The entropic map of each source, on whole matrices."""

    def fit(self, X, domains):
        X, rows = plain.dense(X), plain.rows_by_domain(domains)
        self.target = X[rows.pop("target")]
        self.maps = {name: plain_sinkhorn(X[own], self.target, 0.1) for name, own in rows.items()}
        return self

    def transform(self, X, domains):
        X = np.array(plain.dense(X))
        for name, (v, epsilon, _) in self.maps.items():
            if (own := domains == name).any():
                weights = v * np.exp(-(euclidean_distances(X[own], self.target) ** 2) / epsilon)
                X[own] = weights @ self.target / weights.sum(axis=1, keepdims=True)
        return X


def samples(n_rows, dtype):
    return [rows.astype(dtype) for rows in inputs.two_samples(n_rows, 32)]


def sinkhorn_and_pot(n_rows, dtype):
    X, Y = samples(n_rows, dtype)
    yield partial(ds.sinkhorn, X, Y, epsilon=EPSILON, tol=TOL)
    ot, n_iter = import_module("ot"), plain_sinkhorn(X, Y, EPSILON)[2]
    masses = np.full(n_rows, 1 / n_rows, dtype)

    def peer():
        costs = ot.dist(X, Y)
        epsilon = EPSILON * float(costs.mean())
        return ot.sinkhorn(masses, masses, costs, epsilon, numItermax=n_iter, warn=False)

    yield peer


def map_and_skada(n_rows, dtype):
    X, sides = np.vstack(both := samples(n_rows, dtype)), np.repeat([1, -1], n_rows)
    ours = ds.OptimalTransport(EPSILON, tol=TOL, target_domain=-1)
    yield partial(ours.fit_transform, X, domains=sides)
    _, epsilon, n_iter = plain_sinkhorn(*both, EPSILON)
    peer = plain.skada().EntropicOTMappingAdapter(epsilon, max_iter=n_iter)
    yield partial(peer.fit_transform, X, np.zeros(len(X), int), sample_domain=sides)


def sinkhorn(scene):
    scene = scene.head(QUADRATIC_ROWS)
    X, Y = scene.source.X, scene.target.X
    return partial(ds.sinkhorn, X, Y), partial(plain_sinkhorn, X, Y, 0.1)


def transport(scene):
    return by_domain(ds.OptimalTransport(), PlainTransport(), scene.head(QUADRATIC_ROWS))


def jdot(scene):
    return supervised(ds.JDOTRegressor(Ridge()), 0, linear_model, scene.head(QUADRATIC_ROWS))


CASES = [
    *(
        Case(
            f"`{work}`, {n_rows:,}² × 32, {dtype.__name__}",
            against,
            partial(calls, n_rows, dtype),
            aim,
        )
        for work, against, calls, aim in (
            ("sinkhorn", "POT `sinkhorn`, with its cost matrix", sinkhorn_and_pot, 5),
            (
                "OptimalTransport.fit_transform",
                "skada `EntropicOTMappingAdapter`",
                map_and_skada,
                30,
            ),
        )
        for n_rows in (1000, 5000)
        for dtype in (np.float64, np.float32)
    ),
    *survey("`sinkhorn`", "NumPy", sinkhorn),
    *survey_estimator("`OptimalTransport`", "transform", "NumPy", transport),
    *survey("`JDOTRegressor`, fit", "one linear model", jdot, aim=None),
]
