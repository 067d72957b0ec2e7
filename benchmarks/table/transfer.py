"""Subspace alignment, TCA and importance weights, at the settings and objective of skada's."""

from functools import partial

import numpy as np
import skada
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


def cases():
    pairs = surf("amazon", "webcam"), surf("caltech", "amazon")
    # On SURF, skada's randomised PCA stops short of the components that ours converges to.
    for data in (*pairs, generated(50_000, 128)):
        yield case(ds.SubspaceAlignment(30), skada.SubspaceAlignmentAdapter(30, 0), data, 2)

    # skada's mu weighs the other term, and its bandwidth is 1 / d.
    for data in (*pairs, generated(2000, 64)):
        ours = ds.TCA(30, gamma=1 / data[1].shape[1], mu=10)
        yield case(ours, skada.TransferComponentAnalysisAdapter("rbf", 30, mu=0.1), data, 10)

    # One fit of the same penalised logistic regression on standardised rows.
    for data in (pairs[1], generated(100_000, 24)):
        counts = np.bincount(data[2] < 0)
        logistic = LogisticRegression(
            C=10 / data[1].shape[1],
            class_weight=dict(enumerate(counts.min() / counts)),
            max_iter=1000,
        )
        peer = skada.DiscriminatorReweightAdapter(make_pipeline(StandardScaler(), logistic))
        yield case(ds.ImportanceWeights(cv=None), peer, data, 2, "fit_weights")
