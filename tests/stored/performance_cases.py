"""Estimators of a score, for a classifier and for a regressor."""

from sklearn.base import is_classifier

import domainshift as ds
from stored.store import sites, small_mda


def rows(model, start):
    X, y, domains = sites(150, gap=0.7)
    part = slice(start, None, 3)
    return X[part], (y if is_classifier(model) else y + X[:, 0])[part], domains[part]


def cases():
    for branch, model in {
        "classes": small_mda(),
        "numbers": ds.learners.LandmarkRidgeRegressor(8),
    }.items():
        model.fit(*rows(model, 0)[:2])
        X, y, _ = rows(model, 1)
        yield ds.PerformanceEstimator(model), branch, (X, y, None)
