"""Subspace alignment, TCA and importance weights, at the settings and objective of skada's."""

from dataclasses import replace
from functools import partial

import numpy as np
import skada
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import domainshift as ds
from benchmarks import inputs
from benchmarks.table.harness import Case


def surf(source, target):
    data = ds.datasets.fetch_office_caltech()
    parts = [data.X[data.domains == name] for name in (source, target)]
    X = np.vstack(parts)
    X = StandardScaler().fit_transform(X / X.sum(axis=1, keepdims=True))
    return f"SURF {source} to {target}", X, np.repeat([1, -1], list(map(len, parts)))


def generated(n_rows, width):
    X = np.vstack([inputs.dense(n_rows, width), inputs.dense(n_rows, width, seed=1) + 0.05])
    return "Gaussian rows", X, np.repeat([1, -1], n_rows)


def case(ours, peer, data, target, method="fit_transform"):
    name, X, sides = data
    ours.set_params(target_domain=-1)
    return Case(
        f"`{type(ours).__name__}.{method}`, {name}, {len(X):,} × {X.shape[1]}",
        partial(getattr(ours, method), X, domains=sides),
        f"skada `{type(peer).__name__}`",
        partial(peer.fit_transform, X, sample_domain=sides),
        target,
    )


def weights_peer(data, **options):
    """One fit of the same penalised logistic regression on standardised rows."""
    counts = np.bincount(data[2] < 0)
    balance = dict(enumerate(counts.min() / counts))
    logistic = LogisticRegression(
        C=10 / data[1].shape[1], class_weight=balance, max_iter=1000, **options
    )
    return skada.DiscriminatorReweightAdapter(make_pipeline(StandardScaler(), logistic))


def converged_components(X, sides):
    """ARPACK is the quickest of scikit-learn's solvers that finds them to the end."""
    return [PCA(30, svd_solver="arpack").fit_transform(X[sides == side]) for side in (1, -1)]


def cases():
    pairs = surf("amazon", "webcam"), surf("caltech", "amazon")
    for data in (*pairs, generated(50_000, 128)):
        default = case(ds.SubspaceAlignment(30), skada.SubspaceAlignmentAdapter(30, 0), data, 2)
        yield default
        if data[0].startswith("SURF"):  # where skada's randomised PCA stops short
            peer = partial(converged_components, *data[1:])
            yield replace(default, against="`PCA` of each domain, converged", peer=peer)

    # skada's mu weighs the other term, and its bandwidth is 1 / d.
    for data in (*pairs, generated(2000, 64)):
        ours = ds.TCA(30, gamma=1 / data[1].shape[1], mu=10)
        yield case(ours, skada.TransferComponentAnalysisAdapter("rbf", 30, mu=0.1), data, 10)

    ours = ds.ImportanceWeights(cv=None)
    for data in (generated(100_000, 24), pairs[1]):
        yield case(ours, weights_peer(data), data, 2, "fit_weights")
    # The loosest power of ten that comes within 1e-9 of our objective.
    converged = case(ours, weights_peer(pairs[1], tol=1e-6), pairs[1], 2, "fit_weights")
    yield replace(converged, against="the same, converged")
