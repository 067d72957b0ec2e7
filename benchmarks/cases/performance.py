"""Estimating a model's score without labels. The peers do less, and are yardsticks."""

from functools import partial

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import domainshift as ds
from benchmarks.case import Case, survey


def deployed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 50))
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X)) > 0
    model = HistGradientBoostingClassifier(early_stopping=False).fit(X[:10_000], y[:10_000])
    return model, X[10_000:20_000], y[10_000:20_000], X[20_000:] + 0.2


def fitting(n_domains):
    model, X, y, _ = deployed()
    yield partial(ds.PerformanceEstimator(model).fit, X, y, domains=np.arange(len(y)) % n_domains)
    yield partial(HistGradientBoostingClassifier(early_stopping=False).fit, X, y)


def estimating():
    model, X, y, X_target = deployed()
    yield partial(ds.PerformanceEstimator(model).fit(X, y).estimate, X_target)
    yield partial(model.predict_proba, X_target)


def in_one_call(scene):
    """The peer is the mean of the calibrated confidence, with no second opinion and no interval."""
    half = len(scene.source.y) // 2
    train, reference = scene.source.head(half), scene.source.take(slice(half, None))
    model, target = LogisticRegression().fit(train.X, train.y), scene.target.X
    yield partial(ds.estimate_performance, model, reference.X, reference.y, target)
    peer = CalibratedClassifierCV(FrozenEstimator(model), method="isotonic")
    yield lambda: peer.fit(reference.X, reference.y).predict_proba(target).max(axis=1).mean()


FIT = "`PerformanceEstimator.fit`, 10,000 × 50"
CASES = [
    Case(FIT, "fitting the boosted model", partial(fitting, 1), aim=None),
    Case(f"{FIT}, five domains", "fitting the boosted model", partial(fitting, 5), aim=None),
    Case("`PerformanceEstimator.estimate`, 10,000 × 50", "`predict_proba`", estimating, aim=None),
    *survey("`estimate_performance`", "calibrated confidence", in_one_call, aim=None),
]
