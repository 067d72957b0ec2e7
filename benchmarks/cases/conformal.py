"""Conformal sets and intervals around a linear model, against MAPIE and against NumPy."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict

import domainshift as ds
from benchmarks import inputs, plain
from benchmarks.case import Case, survey, survey_estimator

N_ROWS, WIDTH, N_TRAINED = 100_000, 50, 2000


def calls(has_classes, allows_for_shift):
    """Calibrate, and then answer as many rows. MAPIE ignores the domains and the target."""
    X, y, domains = inputs.labelled(2 * N_ROWS + N_TRAINED, WIDTH, n_classes=5)
    y = y if has_classes else y + X[:, 0]
    model = (LogisticRegression() if has_classes else Ridge()).fit(X[-N_TRAINED:], y[-N_TRAINED:])
    X, y, domains, new = X[:N_ROWS], y[:N_ROWS], domains[:N_ROWS], X[N_ROWS:-N_TRAINED]
    method = "predict_set" if has_classes else "predict_interval"

    def ours():
        kind = ds.ConformalClassifier if has_classes else ds.ConformalRegressor
        conformal = kind(FrozenEstimator(model), assume_held_out=True, target_domain="new")
        options = {"domains": domains, "X_target": new} if allows_for_shift else {}
        return getattr(conformal.fit(X, y, **options), method)(new)

    yield ours
    from mapie.classification import SplitConformalClassifier
    from mapie.regression import SplitConformalRegressor

    peer = SplitConformalClassifier if has_classes else SplitConformalRegressor
    yield lambda: getattr(peer(model, prefit=True).conformalize(X, y), method)(new)


class PlainConformal:
    """Split conformal for a frozen model, or else on five folds; weighted if there is a target."""

    def __init__(self, model):
        self.model, self.classifies = model, is_classifier(model)
        self.method = "predict_proba" if self.classifies else "predict"

    def fit(self, X, y, X_target=None):
        if isinstance(self.model, FrozenEstimator):
            outputs = getattr(self.model, self.method)(X)
        else:
            outputs = cross_val_predict(self.model, X, y, method=self.method)
            self.model = clone(self.model).fit(X, y)
        scores = 1 - outputs[np.arange(len(y)), y] if self.classifies else abs(outputs - y)
        if X_target is None:
            self.odds, self.threshold = None, np.quantile(scores, 0.9, method="higher")
            return self
        both = sp.vstack([X, X_target]) if sp.issparse(X) else np.vstack([X, X_target])
        sides, odds = (
            np.arange(both.shape[0]) >= len(y),
            plain.scaled_logistic(X, C=10 / X.shape[1]),
        )
        weights = np.exp(cross_val_predict(odds, both, sides, method="decision_function")[~sides])
        self.odds, order = odds.fit(both, sides), scores.argsort()
        self.scores, self.totals = np.append(scores[order], np.inf), weights[order].cumsum()
        return self

    def thresholds(self, X):
        if self.odds is None:
            return self.threshold
        own = np.exp(self.odds.decision_function(X if sp.issparse(X) else np.asarray(X)))
        return self.scores[self.totals.searchsorted(0.9 * (self.totals[-1] + own)), None]

    def predict_set(self, X):
        return 1 - self.model.predict_proba(X) <= self.thresholds(X)

    def predict_interval(self, X):
        return self.model.predict(X)[:, None] + self.thresholds(X) * np.array([-1, 1])


def fits(kind, model, scene, is_frozen=True, is_weighted=False):
    """The source is the even rows and the target the odd ones, so that weights can join them."""
    y = scene.y if is_classifier(model) else scene.responses
    if is_frozen:
        model = FrozenEstimator(clone(model).fit(scene.head(N_TRAINED).X, y[:N_TRAINED]))
    X, options = scene.X, {}
    if is_weighted:
        X, X_target = (scene.take(np.arange(first, len(y), 2)).X for first in (0, 1))
        y, options = y[::2], {"X_target": X_target}
    ours = kind(model, assume_held_out=True)
    return partial(ours.fit, X, y, **options), partial(PlainConformal(model).fit, X, y, **options)


def surveys(kind, model, method):
    name, frozen = f"`{kind.__name__}`", partial(fits, kind, model)
    return [
        *survey_estimator(f"{name}, frozen", method, "NumPy", frozen),
        *survey_estimator(f"{name}, weighted", method, "NumPy", partial(frozen, is_weighted=True)),
        *survey(f"{name}, fit on folds", "`cross_val_predict`", partial(frozen, is_frozen=False)),
    ]


CASES = [
    *(
        Case(
            f"`{name}`, {how}, {N_ROWS:,} × {WIDTH}",
            "MAPIE",
            partial(calls, name == "ConformalClassifier", aim is None),
            aim=aim,
        )
        for name in ("ConformalClassifier", "ConformalRegressor")
        for how, aim in (("source rows", 1), ("held-out domains and weights", None))
    ),
    *surveys(ds.ConformalClassifier, LogisticRegression(), "predict_set"),
    *surveys(ds.ConformalRegressor, Ridge(), "predict_interval"),
]
