"""Seeded trials of how often a test, an interval or a bound is wrong. Each should be at most 5%.

The tests run a few trials of each. `python tests/simulations.py 400` prints the rates of that many.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import domainshift as ds


def rate(trial, n_trials):
    return np.mean([trial(np.random.default_rng(seed)) for seed in range(n_trials)])


def visits(rng, n_patients, n_features=3, spread=0.5):
    """Rows that are more alike within a patient, and each row's patient."""
    patients = np.repeat(np.arange(n_patients), rng.integers(3, 12, n_patients))
    own = rng.normal(size=(n_patients, n_features))[patients]
    return own + spread * rng.normal(size=own.shape), patients


def two_classes(rng, n_rows, share, gap=0.5, n_features=10):
    y = 1 * (rng.random(n_rows) < share)
    return rng.normal(size=(n_rows, n_features)) + gap * np.outer(y, np.arange(n_features) < 3), y


def one_rule(rng, n_rows, move):
    X = rng.normal(size=(n_rows, 5)) + move * (np.arange(5) < 2)
    return X, 1 * (rng.random(n_rows) < expit(0.4 * (X[:, 0] + X[:, 1]) - 0.3))


def table(rng, n_rows):
    return pd.DataFrame(
        {
            "age": rng.normal(size=n_rows),
            "visits": rng.poisson(0.3, n_rows),
            "dose": np.where(rng.random(n_rows) < 0.1, np.nan, rng.exponential(size=n_rows)),
            "code": rng.zipf(1.2, n_rows).astype(str),
        }
    )


def alarm(make, rng, test=False):
    X, Y = make(rng, 150), make(rng, 100)
    return (
        ds.mmd_test(X, Y, random_state=0).pvalue <= 0.05 if test else ds.shift_report(X, Y).shifted
    )


def twice(rng, n_rows):
    return np.tile(rng.normal(size=(n_rows, 3)), (2, 1))


def resampled(rng, n_rows):
    return table(rng, n_rows).sample(2 * n_rows, replace=True, random_state=rng)


def discrete(rng, n_rows):
    return rng.poisson(1, (n_rows, 3))


def alarm_in_groups(how, rng):
    (X, ours), (Y, theirs) = visits(rng, 25), visits(rng, 10)
    if how == "test":
        return ds.mmd_test(X, Y, groups=(ours, theirs), random_state=0).pvalue <= 0.05
    if how == "given":
        return ds.shift_report(X, Y, groups=(ours, theirs)).shifted
    frames = pd.DataFrame(X).assign(patient=ours), pd.DataFrame(Y).assign(patient=theirs + 100)
    return ds.shift_report(*frames).shifted


FALSE_ALARMS = {
    "report, a mixed table": partial(alarm, table),
    "report, discrete rows": partial(alarm, discrete),
    "report, every row twice": partial(alarm, twice),
    "report, discrete rows twice": partial(alarm, lambda *size: np.tile(discrete(*size), (2, 1))),
    "report, rows drawn with replacement": partial(alarm, resampled),
    "report, groups given": partial(alarm_in_groups, "given"),
    "report, a column of patients": partial(alarm_in_groups, "column"),
    "mmd_test, every row twice": partial(alarm, twice, test=True),
    "mmd_test, groups": partial(alarm_in_groups, "test"),
}


class OnColumn(BaseEstimator):
    """A model of one column. Those of two columns that are alike are equally good."""

    def __init__(self, model, column):
        self.model, self.column = model, column

    def fit(self, X, y):
        self.model_ = clone(self.model).fit(X[:, [self.column]], y)
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.model_.predict(X[:, [self.column]])


class ColumnClassifier(ClassifierMixin, OnColumn):
    def predict_proba(self, X):
        return self.model_.predict_proba(X[:, [self.column]])


class ColumnRegressor(RegressorMixin, OnColumn):
    pass


def excludes_zero(rng, rows="independent", model=None, targets="c", **options):
    """Whether the interval for the gain of one of two equally good models leaves out 0."""
    domains, groups = np.repeat(list("abcd"), 120), np.arange(480)
    if rows in ("twice", "grouped"):
        groups = groups // (2 if rows == "twice" else 6)
    y = rng.integers(2, size=480)[groups]
    X = y[:, None] + rng.normal(size=(480, 2))[groups]
    if rows == "grouped":
        X, options = X + 0.3 * rng.normal(size=X.shape), options | {"groups": groups}
    if rows == "label shift":
        kept = (domains != "c") | (y == 1) | (rng.random(480) < 0.25)
        X, y, domains = X[kept], y[kept], domains[kept]
    kind = ColumnRegressor if isinstance(model, LinearRegression) else ColumnClassifier
    first, second = (kind(model or GaussianNB(), column) for column in (0, 1))
    result = ds.compare(
        {"first": first}, X, y, domains=domains, baseline=second, targets=targets, **options
    )
    row = result.summary().loc["first"]
    return not row["gain_low"] <= 0 <= row["gain_high"]


FRESH = {"protocol": "unlabelled", "score_on": "fresh", "n_repeats": 4}
INTERVAL_MISSES = {
    "one target": excludes_zero,
    "one target, 3 repeats": partial(excludes_zero, n_repeats=3),
    "one target, 10 labels": partial(excludes_zero, protocol=10, n_repeats=3),
    "one target, fresh rows": partial(excludes_zero, **FRESH),
    "one target, pairs": partial(excludes_zero, pairs=True),
    "one target, AUC": partial(excludes_zero, scoring="auc"),
    "one target, R²": partial(excludes_zero, model=LinearRegression()),
    "one target, every row twice": partial(excludes_zero, rows="twice"),
    "one target, groups": partial(excludes_zero, rows="grouped", protocol=3, n_repeats=2),
    "one target, label shift, F1": partial(excludes_zero, rows="label shift", scoring="f1"),
    "four domains": partial(excludes_zero, targets=None),
    "four domains, groups, 1-NN": partial(
        excludes_zero, rows="grouped", targets=None, model=KNeighborsClassifier(1)
    ),
}


def bound_fails(how, rng, shares=(0.05, 0.5), copies=1):
    (X, y), (T, y_target) = (two_classes(rng, 1000, share) for share in shares)
    model = LogisticRegression().fit(*two_classes(rng, 1000, shares[0]))
    if how == "report":
        model.fit(X, y)
        bound = ds.shift_report(X, T, y_source=y, model=model, max_rows=1000).bound
    elif how == "binomial":
        bound = ds.bounds.binomial(
            model, np.tile(T[:50], (copies, 1)), np.tile(y_target[:50], copies)
        )
    else:
        bound = ds.bounds.disagreement(model, X, y, T)
    return bound.value < 1 - model.score(*two_classes(rng, 20_000, shares[1]))


BOUND_FAILURES = {
    "report, label shift": partial(bound_fails, "report"),
    "disagreement, label shift": partial(bound_fails, "disagreement"),
    "disagreement, no shift": partial(bound_fails, "disagreement", shares=(0.3, 0.3)),
    "binomial, every row four times": partial(bound_fails, "binomial", copies=4),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for title, trials in (
        ("False alarms", FALSE_ALARMS),
        ("Intervals of compare that miss", INTERVAL_MISSES),
        ("Bounds that fail", BOUND_FAILURES),
    ):
        print(title)
        for name, trial in trials.items():
            print(f"  {name:<40}{rate(trial, int(sys.argv[1])):>6.1%}", flush=True)
