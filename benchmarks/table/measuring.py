"""MMD, its permutation test, the proxy A-distance and the shift report."""

from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import domainshift as ds
from benchmarks import inputs, printed
from benchmarks.table.harness import Case


def samples(n_rows, width):
    return inputs.dense(n_rows, width), inputs.dense(n_rows, width, seed=1) + 0.05


def cases():
    gamma = 1 / 128
    X, Y = samples(10_000, 32)
    yield Case(
        "`mmd`, 10,000 + 10,000 × 32",
        partial(ds.mmd, X, Y, gamma=gamma),
        "three `rbf_kernel` calls",
        partial(printed.mmd, X, Y, gamma),
        6,
        20_000**2 * 32,
    )
    classifier = make_pipeline(StandardScaler(), LogisticRegression())
    yield Case(
        "`proxy_a_distance`, the same",
        partial(ds.proxy_a_distance, X, Y),
        "`cross_val_score` of `LogisticRegression`",
        partial(cross_val_score, classifier, np.vstack([X, Y]), np.repeat([0, 1], len(X))),
    )
    X, Y = samples(2000, 32)
    yield Case(
        "`mmd_test`, 2,000 + 2,000 × 32, 1,000 permutations",
        partial(ds.mmd_test, X, Y, gamma=gamma, random_state=0),
        "a stored Gram matrix times all splits",
        partial(printed.mmd_test, X, Y, gamma, 1000),
        2,
        4000**2 * (32 + 1002),
    )
    X, Y = samples(50_000, 50)
    yield Case(
        "`shift_report`, 50,000 + 50,000 × 50",
        partial(ds.shift_report, X, Y),
        "one exact `mmd`",
        partial(ds.mmd, X, Y),
    )
