"""Optimal transport. Peers get just the iterations that reach our error of the marginals."""

from functools import partial
from importlib import import_module

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import euclidean_distances

import domainshift as ds
from benchmarks import inputs, plain
from benchmarks.case import Case, survey, survey_estimator
from benchmarks.pairs import survey_step
from benchmarks.scenes import QUADRATIC_ROWS

EPSILON, TOL = 0.03, 1e-3


def scalings(costs, epsilon):
    """The kernel, its rows' and columns' scalings, and the iterations that reach `TOL`."""
    kernel = np.exp(costs / -epsilon)
    (n, m), n_iter = kernel.shape, 0
    sums = kernel.mean(axis=0)
    while n_iter < 1000:
        v, n_iter = 1 / (m * sums), n_iter + 1
        sums = (u := 1 / (n * (kernel @ v))) @ kernel
        if np.abs(v * sums - 1 / m).sum() <= TOL:
            break
    return kernel, u, v, n_iter


def plain_sinkhorn(X, Y, share):
    """The columns' scalings, epsilon, and the iterations that bring the error under `TOL`."""
    costs = euclidean_distances(X, Y, squared=True)
    _, _, v, n_iter = scalings(costs, epsilon := share * float(costs.mean()))
    return v, epsilon, n_iter


def plain_divergence(X, Y):
    def objective(costs):
        _, u, v, _ = scalings(costs, epsilon)
        return epsilon * (np.log(u * len(u)).mean() + np.log(v * len(v)).mean())

    between = euclidean_distances(X, Y, squared=True)
    epsilon = 0.1 * float(between.mean())
    within = sum(objective(euclidean_distances(Z, squared=True)) for Z in (X, Y))
    return objective(between) - within / 2


def plain_jdot(model, X, y, domains):
    """Five rounds, with a plan for each source on whole matrices."""
    X, sources = X if sp.issparse(X) else np.asarray(X), plain.rows_by_domain(domains)
    target, classifies = X[sources.pop("target")], is_classifier(model)
    values = np.eye(y.max() + 1)[y] if classifies else y[:, None]
    distances = [euclidean_distances(X[rows], target, squared=True) for rows in sources.values()]
    distances = [costs * (0.9 / costs.mean()) for costs in distances]
    for done in range(5):
        carried = 0
        if done:
            answers = -model.predict_log_proba(target) if classifies else model.predict(target)
        for rows, costs in zip(sources.values(), distances, strict=True):
            if done and classifies:
                costs = costs + values[rows] @ (0.1 * answers.T)
            elif done:
                costs = costs + (values[rows] - answers) ** 2 * (0.05 / values[rows].var())
            kernel, u, v, _ = scalings(costs, 0.03)
            carried += rows.sum() * v[:, None] * (kernel.T @ (u[:, None] * values[rows]))
        carried *= target.shape[0] / (domains != "target").sum()
        model.fit(target, carried.argmax(axis=1) if classifies else carried[:, 0])
    return model


class PlainTransport(plain.Step):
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


def divergence(scene):
    scene = scene.head(QUADRATIC_ROWS)
    X, Y = scene.source.X, scene.target.X
    return partial(ds.sinkhorn_divergence, X, Y), partial(plain_divergence, X, Y)


def jdot(kind, model, scene):
    scene = scene.head(QUADRATIC_ROWS)
    X, y = scene.X, scene.y if is_classifier(model) else scene.responses
    ours = partial(kind(model).fit, X, scene.hide(y), domains=scene.domains)
    return ours, partial(plain_jdot, clone(model), X, y, scene.domains)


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
    *survey("`sinkhorn_divergence`", "NumPy", divergence),
    *survey_step(
        "`OptimalTransport`", "NumPy", ds.OptimalTransport(), PlainTransport(), QUADRATIC_ROWS
    ),
    *(
        case
        for kind, model in ((ds.JDOTClassifier, LogisticRegression()), (ds.JDOTRegressor, Ridge()))
        for case in survey_estimator(
            f"`{kind.__name__}`", "predict", "NumPy", partial(jdot, kind, model)
        )
    ),
]
