"""Each estimator's `fit` on ten times the rows. It should take at most 11 times as long."""

import inspect
from functools import partial

import numpy as np
from sklearn.base import is_regressor
from sklearn.linear_model import LogisticRegression

import domainshift as ds
from benchmarks import inputs
from benchmarks.case import Case

# Kernel methods are linear in the rows once they use landmarks.
OPTIONS = {
    "MDA": {"n_landmarks": 300},
    "MDAClassifier": {"n_landmarks": 100},
    "TCA": {"n_landmarks": 300},
    "JDA": {"n_landmarks": 300},
    "SCL": {"n_components": 5, "n_pivots": 20},
    "LabelShiftClassifier": {"estimator": LogisticRegression()},
}


def fit(name, n_rows):
    model = getattr(ds, name)(**OPTIONS.get(name, {}))
    X, y, sites = inputs.labelled(n_rows, 20, n_classes=2)
    y = y + X[:, 0] if is_regressor(model) else y.astype(float)
    y[np.flatnonzero(sites == 0)[32:]] = np.nan
    X = inputs.counts(n_rows, 500, per_row=20) if name == "SCL" else X
    return partial(model.fit, X, y, domains=np.array(["target", "a", "b", "c"])[sites])


def stands_alone(kind):
    """Whether this is an estimator that is made without other estimators or settings."""
    if not hasattr(kind, "fit") or inspect.isabstract(kind):
        return False
    return all(p.default is not p.empty for p in inspect.signature(kind).parameters.values())


CASES = [
    Case(
        f"`{name}.fit`, 50,000 rows",
        "the same on 5,000",
        partial(map, partial(fit, name), (50_000, 5000)),
        aim=1 / 11,
        table="scaling",
    )
    for name in ds.__all__
    if name in OPTIONS or stands_alone(getattr(ds, name))
]
